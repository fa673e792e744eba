//! What reaches the supervisor: signals, and the worker's events, which come through a pipe a line of JSON at a time.

use std::collections::VecDeque;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::apply::End;
use crate::host::signals::Inbox;
use crate::host::tree::Mark;
use crate::journal::Record;
use cfn_boot_runtime::aws::cloudformation::Resource;
use cfn_boot_runtime::aws::imds::Identity;
use cfn_boot_runtime::{Failure, http, log, threads};

/// After this many small reads in a row, events gather in the pipe. Waking for each costs more than a small step does.
const READS_AT_ONCE: usize = 32;
const GATHERING: Duration = Duration::from_millis(1);
/// How often background requests get a turn if they have no thread.
const TURN_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Debug, Serialize, Deserialize)]
pub enum WorkerEvent {
    /// Already in the journal.
    Recorded(Record),
    /// What the worker has learned from IMDS, since a step may cut the supervisor off from it.
    Identity(Identity),
    /// The resource that the metadata came from is of a type that takes no signal.
    TakesNoSignal(Resource),
    /// Why the resource to signal cannot be found, where another try would find the same.
    Unresolvable(String),
    Marked(Mark),
    Output(Vec<String>),
    /// Masked text that went to a log file.
    Logged(String),
    WaitingFor(String),
    Ended(Result<End, Failure>),
}

/// Everything that the supervisor waits for.
pub enum Wake {
    Worker(WorkerEvent),
    WorkerGone,
    Signal(Signal),
}

#[derive(Clone)]
pub struct EventSender(Arc<Mutex<PipeWriter>>);

impl EventSender {
    pub fn new(pipe: PipeWriter) -> Self {
        Self(Arc::new(Mutex::new(pipe)))
    }

    /// If the supervisor is gone, a signal is on its way to end this process.
    pub fn send(&self, event: &WorkerEvent) {
        let line = serde_json::to_string(event).unwrap_or_default() + "\n";
        _ = threads::lock(&self.0).write_all(line.as_bytes());
    }
}

/// The supervisor's end. It needs no thread.
#[derive(Default)]
pub struct EventReceiver {
    signals: Option<Inbox>,
    worker: Option<PipeReader>,
    unfinished_line: Vec<u8>,
    ready: VecDeque<Wake>,
    /// Since the last one that filled the buffer.
    small_reads: usize,
}

impl EventReceiver {
    pub fn listen_for_signals(&mut self) {
        self.signals =
            Inbox::for_ending().inspect_err(|error| log::warn(format!("cannot handle signals: {error}"))).ok();
    }

    pub fn listen_to_worker(&mut self, pipe: PipeReader) {
        self.worker = Some(pipe);
    }

    /// Does not wait.
    pub fn has_signal(&mut self) -> bool {
        let is_ready = self.ready.drain(..).any(|wake| matches!(wake, Wake::Signal(_)));
        is_ready || self.signals.as_ref().is_some_and(|inbox| inbox.take().is_some())
    }

    /// `None` at the deadline, even if the worker is still sending events.
    pub fn next(&mut self, deadline: Option<Instant>) -> Option<Wake> {
        loop {
            let time_left = deadline.map_or(Some(Duration::MAX), |end| end.checked_duration_since(Instant::now()))?;
            if let Some(wake) = self.ready.pop_front() {
                return Some(wake);
            }
            let has_no_thread = http::take_turn_if_threadless();
            self.wait(if has_no_thread { time_left.min(TURN_INTERVAL) } else { time_left });
        }
    }

    fn wait(&mut self, timeout: Duration) {
        if self.small_reads >= READS_AT_ONCE {
            std::thread::sleep(GATHERING);
        }
        let descriptors = self.worker.iter().map(AsFd::as_fd).chain(self.signals.iter().map(AsFd::as_fd));
        let mut watched: Vec<_> = descriptors.map(|each| PollFd::new(each, PollFlags::POLLIN)).collect();
        _ = poll(&mut watched, PollTimeout::try_from(timeout.saturating_add(GATHERING)).unwrap_or(PollTimeout::MAX));
        let is_ready = |watched: Option<&PollFd>| watched.is_some_and(|each| each.any() == Some(true));
        let (has_events, may_have_signal) = (is_ready(watched.first()), is_ready(watched.last()));
        if has_events {
            self.read_events();
        }
        if may_have_signal {
            self.ready.extend(self.signals.as_ref().and_then(Inbox::take).map(Wake::Signal));
        }
    }

    fn read_events(&mut self) {
        let mut buffer = [0; 16 << 10];
        let length = match self.worker.as_mut().map(|pipe| pipe.read(&mut buffer)) {
            None => return,
            Some(Err(error)) if error.kind() == io::ErrorKind::Interrupted => return,
            Some(Ok(0) | Err(_)) => {
                self.worker = None;
                return self.ready.push_back(Wake::WorkerGone);
            }
            Some(Ok(length)) => length,
        };
        self.small_reads = if length < buffer.len() { self.small_reads.saturating_add(1) } else { 0 };
        for piece in buffer[..length].split_inclusive(|byte| *byte == b'\n') {
            self.unfinished_line.extend(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.unfinished_line);
                self.ready.extend(serde_json::from_slice(&line).ok().map(Wake::Worker));
            }
        }
    }
}
