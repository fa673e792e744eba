//! Sends lines to CloudWatch Logs in the background. Whatever goes wrong is a warning.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use tokio::sync::Notify;

use super::buffer::{Buffer, LogLine};
use crate::signal;
use cfn_boot_runtime::aws::{Access, Aws, logs};
use cfn_boot_runtime::http::{self, Cause, Error, Result, Task};
use cfn_boot_runtime::log;
use cfn_boot_runtime::threads::lock;

const INTERVAL: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(16);
/// Between tries while the signal waits.
const HURRIED_PAUSE: Duration = Duration::from_millis(400);
/// With this much waiting, lines come faster than one batch for each `INTERVAL` can carry.
const URGENT_BYTES: usize = 256 << 10;

pub struct Streamer {
    group: String,
    access: Access,
    state: Mutex<UploadState>,
    changed: Notify,
    wake: Notify,
    task: OnceLock<Task<()>>,
}

#[derive(Default)]
struct UploadState {
    buffer: Buffer,
    bytes_since_batch: usize,
    /// Lines have been taken from the buffer, and not accepted yet.
    has_batch: bool,
    is_flushing: bool,
    refusals: u64,
}

impl UploadState {
    fn is_sent(&self) -> bool {
        self.buffer.is_empty() && !self.has_batch
    }
}

impl Streamer {
    pub fn new(group: String, access: Access) -> Arc<Self> {
        let (state, changed, wake, task) = Default::default();
        Arc::new(Self { group, access, state, changed, wake, task })
    }

    pub fn start(self: &Arc<Self>) {
        self.task.get_or_init(|| Task::spawn(self.clone().run()));
    }

    pub fn add(&self, text: &str) {
        let mut state = lock(&self.state);
        state.buffer.add(text);
        let before = state.bytes_since_batch;
        state.bytes_since_batch = before.saturating_add(text.len());
        if before < URGENT_BYTES && state.bytes_since_batch >= URGENT_BYTES {
            self.wake.notify_one();
        }
    }

    pub fn flush(&self, limit: Duration) -> bool {
        let refusals = {
            let mut state = lock(&self.state);
            state.is_flushing = true;
            state.refusals
        };
        self.wake.notify_one();
        let is_waiting = |state: &UploadState| !state.is_sent() && state.refusals == refusals;
        let wait = async {
            while let Some(change) = Some(self.changed.notified()).filter(|_| is_waiting(&lock(&self.state))) {
                change.await;
            }
        };
        let waited = http::block_on(async { tokio::time::timeout(limit, wait).await.map_err(Error::permanent) });
        let mut state = lock(&self.state);
        state.is_flushing = false;
        let is_sent = state.is_sent();
        drop(state);
        if waited.is_err() {
            let limit = log::format_duration(limit);
            log::warn(format!(
                "the log group {} has not accepted the last lines of the log within {limit}",
                self.group
            ));
        }
        is_sent
    }

    async fn run(self: Arc<Self>) {
        // Its own, so that the signal never waits for a lookup of credentials that began here.
        let mut sender =
            LogUploader { aws: Aws::new(self.access.clone()), group: &self.group, stream: None, last_time: 0 };
        let mut warned = BTreeSet::new();
        loop {
            let batch = self.next_batch().await;
            let mut pause = INTERVAL;
            while let Err(error) = sender.send(&batch).await {
                if warned.insert(error.code.clone()) {
                    log::warn(format!("cannot send the log to the log group {}: {error}", self.group));
                }
                // This batch will never be taken. Other refusals can end, as when a new IAM policy takes effect.
                if error.code == logs::INVALID && sender.stream.is_some() {
                    break;
                }
                let is_flushing = {
                    let mut state = lock(&self.state);
                    state.refusals += u64::from(error.cause == Cause::Final);
                    state.is_flushing
                };
                self.changed.notify_waiters();
                self.pause(if is_flushing { HURRIED_PAUSE } else { pause.mul_f64(0.5 + fastrand::f64() / 2.0) }).await;
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }

    /// Call it when the last batch is done with.
    async fn next_batch(&self) -> Vec<LogLine> {
        let mut is_due = {
            let mut state = lock(&self.state);
            state.has_batch = false;
            state.is_flushing || state.bytes_since_batch >= URGENT_BYTES
        };
        self.changed.notify_waiters();
        loop {
            if is_due {
                let mut state = lock(&self.state);
                let batch = state.buffer.take_batch();
                state.bytes_since_batch = if state.buffer.is_empty() { 0 } else { URGENT_BYTES };
                state.has_batch = !batch.is_empty();
                if state.has_batch {
                    return batch;
                }
            }
            self.pause(INTERVAL).await;
            is_due = true;
        }
    }

    async fn pause(&self, time: Duration) {
        _ = tokio::time::timeout(time, self.wake.notified()).await;
    }
}

struct LogUploader<'a> {
    aws: Arc<Aws>,
    group: &'a str,
    /// Its name, once it exists.
    stream: Option<String>,
    last_time: u64,
}

impl LogUploader<'_> {
    async fn send(&mut self, batch: &[LogLine]) -> Result<()> {
        let name = match self.stream.take() {
            Some(name) => name,
            None => self.create_stream().await?,
        };
        let events = self.events(batch);
        let result = logs::Stream { group: self.group, name: &name }.put(&self.aws, &events).await;
        // Someone may have deleted it.
        self.stream = Some(name).filter(|_| !result.as_ref().is_err_and(|error| error.code == logs::NOT_FOUND));
        if !result? {
            let error = Error::permanent("lines were rejected because of their timestamps; check the machine's clock");
            return Err(Error { code: logs::INVALID.to_owned(), ..error });
        }
        self.last_time = events.last().map_or(0, |event| event.timestamp);
        Ok(())
    }

    async fn create_stream(&self) -> Result<String> {
        let name = signal::sender_name(&self.aws).await;
        logs::Stream { group: self.group, name: &name }.create(&self.aws).await.map(|()| name)
    }

    fn events(&self, batch: &[LogLine]) -> Vec<logs::Event> {
        let (now, instant) = (self.aws.clock.now(), std::time::Instant::now());
        let since_1970 = now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        // Readers sort by time, so rounding must not put a batch before the last one. A clock that was set back may.
        let earliest = Some(self.last_time).filter(|last| u128::from(*last) <= since_1970.as_millis()).unwrap_or(0);
        let event = |line: &LogLine| logs::Event {
            timestamp: earliest.max(since_1970.saturating_sub(instant - line.at).as_millis() as u64),
            message: line.text.clone(),
        };
        batch.iter().map(event).collect()
    }
}
