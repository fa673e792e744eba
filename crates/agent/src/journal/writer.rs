//! Writes the journal. This never fails a run, and never waits long for a disk that has stopped.

use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread::Thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};

use super::read::JOURNAL;
use super::store::Store;
use super::{Record, read};
use crate::host::fork;
use cfn_boot_runtime::{Layout, log, threads};

/// For a write that the signal waits for.
const SHORT_TIMEOUT: Duration = Duration::from_secs(5);
/// For a write that only steps wait for. A sync may queue behind all that the last step wrote.
const LONG_TIMEOUT: Duration = Duration::from_secs(30);
/// Jobs that nobody waits for gather for this long, which saves waking the thread for each.
const GATHERING: Duration = Duration::from_millis(2);

type Job = Box<dyn FnOnce(&mut Store) + Send>;

pub struct Journal {
    store: Arc<Mutex<Store>>,
    /// Starts with the first write after the opening, so that the worker can be forked in between.
    thread: Option<JournalWriter>,
    unfinished_jobs: usize,
    /// Whether a job has timed out, and the thread has not caught up since.
    is_stuck: bool,
}

struct JournalWriter {
    jobs: Sender<Job>,
    done: Receiver<()>,
    thread: Thread,
}

impl Journal {
    /// Replaces any earlier journal.
    pub fn create(layout: &Layout, records: &[Record]) -> Self {
        Self::unwritten(read::places(layout, JOURNAL), lines(records)).write_first()
    }

    /// Continues the journal that `read` finds.
    pub fn reopen(layout: &Layout, records: &[Record]) -> Self {
        let mut bytes = read::newest(layout, JOURNAL).ok().flatten().map(|(_, bytes)| bytes).unwrap_or_default();
        if bytes.is_empty() {
            return Self::discarded();
        } else if !bytes.ends_with(b"\n") {
            bytes.push(b'\n');
        }
        bytes.extend(lines(records));
        let mut journal = Self::unwritten(read::places(layout, JOURNAL), bytes);
        if matches!(records, [Record::Suspended { .. }]) {
            journal.perform(LONG_TIMEOUT, Store::keep_spare);
            return journal;
        }
        journal.write_first()
    }

    /// For a run that must leave the journal of another run alone.
    pub fn discarded() -> Self {
        Self::unwritten(Vec::new(), Vec::new())
    }

    pub fn remove(layout: &Layout) {
        Store::new("the journal", read::places(layout, JOURNAL), Vec::new()).remove();
    }

    fn unwritten(places: Vec<PathBuf>, bytes: Vec<u8>) -> Self {
        let store = Arc::new(Mutex::new(Store::new("the journal", places, bytes)));
        Self { store, thread: None, unfinished_jobs: 0, is_stuck: false }
    }

    /// Does the first write in a child, since there may be no thread before the worker is forked.
    fn write_first(self) -> Self {
        let mut store = threads::lock(&self.store);
        let write = || {
            store.write_all();
            0
        };
        match fork::child(write) {
            Ok(child) => {
                if fork::exit_code_within(SHORT_TIMEOUT, child).is_none() {
                    _ = kill(child, Signal::SIGKILL);
                    warn_of_delay(SHORT_TIMEOUT);
                }
                store.adopt();
            }
            Err(_) => store.write_all(),
        }
        drop(store);
        self
    }

    /// Replaces the journal in one move.
    pub fn rewrite(&mut self, records: &[Record]) {
        let bytes = lines(records);
        self.perform(SHORT_TIMEOUT, move |store| store.replace(bytes));
    }

    pub fn append(&mut self, record: &Record) {
        let (line, precedes_reboot) = (line(record), matches!(record, Record::Rebooting { .. }));
        self.perform(LONG_TIMEOUT, move |store| {
            store.append(&line);
            if precedes_reboot {
                store.keep_spare();
            }
        });
    }

    /// Does not wait for the write. For a record whose loss would only repeat a step that is safe to repeat.
    pub fn append_soon(&mut self, record: &Record) {
        let line = line(record);
        self.queue(move |store| store.append(&line));
    }

    pub fn sync(&mut self) {
        self.perform(LONG_TIMEOUT, Store::sync);
    }

    /// Gives the records from `append_soon` a moment to be written, before this process exits.
    pub fn flush(&mut self) {
        self.await_jobs(Duration::from_millis(100));
    }

    /// Gives a slow disk more time, once nothing else is left to do.
    pub fn close(mut self) {
        self.await_jobs(LONG_TIMEOUT);
    }

    /// While an earlier job is stuck, this one is queued behind it and not waited for.
    fn perform(&mut self, timeout: Duration, job: impl FnOnce(&mut Store) + Send + 'static) {
        self.is_stuck = self.is_stuck && !self.await_jobs(Duration::ZERO);
        self.queue(job);
        if !self.is_stuck && !self.await_jobs(timeout) {
            self.is_stuck = true;
            warn_of_delay(timeout);
        }
    }

    fn queue(&mut self, job: impl FnOnce(&mut Store) + Send + 'static) {
        self.thread = self.thread.take().or_else(|| start_thread(self.store.clone()));
        match &self.thread {
            Some(writer) => self.unfinished_jobs += usize::from(writer.jobs.send(Box::new(job)).is_ok()),
            None => job(&mut threads::lock(&self.store)),
        }
    }

    /// Returns whether all are finished.
    fn await_jobs(&mut self, timeout: Duration) -> bool {
        let Some(writer) = self.thread.as_ref().filter(|_| self.unfinished_jobs > 0) else { return true };
        writer.thread.unpark();
        while self.unfinished_jobs > 0 && writer.done.recv_timeout(timeout).is_ok() {
            self.unfinished_jobs -= 1;
        }
        self.unfinished_jobs == 0
    }
}

fn start_thread(store: Arc<Mutex<Store>>) -> Option<JournalWriter> {
    let ((jobs, queue), (report, done)) = (mpsc::channel::<Job>(), mpsc::channel());
    let work = move || {
        for first in &queue {
            for job in std::iter::once(first).chain(queue.try_iter()) {
                job(&mut threads::lock(&store));
                _ = report.send(());
            }
            std::thread::park_timeout(GATHERING);
        }
    };
    threads::note_start();
    let thread = threads::builder().ok()?.spawn(work).ok()?.thread().clone();
    Some(JournalWriter { jobs, done, thread })
}

fn warn_of_delay(waited: Duration) {
    let waited = log::format_duration(waited);
    let risk = "a power loss now could repeat a step";
    log::warn(format!("the journal is not on the disk after {waited}; the run continues, but {risk}"));
}

fn lines(records: &[Record]) -> Vec<u8> {
    records.iter().flat_map(line).collect()
}

fn line(record: &Record) -> Vec<u8> {
    (serde_json::to_string(record).unwrap_or_default() + "\n").into_bytes()
}
