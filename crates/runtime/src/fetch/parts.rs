//! Reads a large file from S3 in parallel ranges, and returns its bytes in order.
//!
//! The ranges are only a help. The first request, which asked for the whole file, stays open beside them, and delivers
//! the rest if they fail. A signed URL is checked only at the start of a request, so that one also outlives the URL.

use std::collections::VecDeque;
use std::ops::Range;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{ACCEPT_RANGES, CONTENT_ENCODING};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::{sleep, timeout};

use super::range::{FileVersion, RangeReader};
use crate::http::{Cause, Error, Response, Result, Task};
use crate::log;

/// The length above which a file is worth a second request.
pub const LARGE: u64 = 8 << 20;
const PART: u64 = 1536 << 10;
/// With `PART`, this is the window: the memory that holds what has arrived early.
const MOST_PARTS: usize = 14;
/// How much is returned at a time: so little that the allocator does not call mmap for each.
const CHUNK: usize = 96 << 10;
/// How long a part may stall, and how long it may trickle. Either holds up all the others.
const SILENCE: Duration = Duration::from_secs(3);
const LONGEST_TRY: Duration = Duration::from_secs(20);
/// How often to look whether a part has fallen behind most others. A new connection is then likely to be faster.
const LAG: Duration = Duration::from_secs(1);
/// S3 fails a request now and then. The ranges are dropped after so many failed tries of one part, or so many throttled
/// ones close together.
const MOST_FAILURES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// The first request reads one byte for so many that the parts bring. A server closes a connection that is not read.
const PLAIN_SLOWER_BY: u64 = 64;

/// Whether a download may take the window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Connections {
    One,
    Several,
}

pub struct Parts {
    length: u64,
    /// How much of the file has been returned.
    position: u64,
    /// The first request. It is behind `position` once a part has been used.
    plain: RangeReader,
    /// The part whose turn it is, and how much of it has been returned.
    buffer: Vec<u8>,
    returned: usize,
    ranges: Ranges,
}

enum Ranges {
    NotStarted,
    Running(Box<Window>),
    Dropped,
}

struct Window {
    version: FileVersion,
    /// Where the ranges began, and where the first of `parts` starts.
    began_at: u64,
    next_at: u64,
    /// Dropping the sender ends the task with what it has.
    parts: VecDeque<(Task<FirstTry>, oneshot::Sender<()>)>,
    /// The bytes after the last of `parts`.
    unrequested: Range<u64>,
    spare_buffers: Vec<Vec<u8>>,
    /// Rises with each throttled request, and falls with each part that arrives at its first try.
    throttled: u32,
    _permit: OwnedSemaphorePermit,
}

struct FilePart {
    bytes: Vec<u8>,
    rest: RangeReader,
}

type FirstTry = (FilePart, Result<()>);

impl Parts {
    /// The file's length, if it should be read in parts. A proxy may compress anew for each request, so the ranges of
    /// an encoded file need not fit together.
    pub fn length_to_split(response: &Response) -> Option<u64> {
        let offers_ranges = response.header(ACCEPT_RANGES).is_some_and(|unit| unit.eq_ignore_ascii_case("bytes"));
        let is_encoded = response.headers().contains_key(CONTENT_ENCODING);
        response.length().filter(|length| *length > LARGE && offers_ranges && !is_encoded)
    }

    pub fn new(plain: RangeReader, length: u64) -> Self {
        Self { length, position: 0, plain, buffer: Vec::new(), returned: 0, ranges: Ranges::NotStarted }
    }

    pub async fn next(&mut self, connections: Connections) -> Result<Option<Bytes>> {
        if connections == Connections::Several
            && matches!(self.ranges, Ranges::NotStarted)
            && self.length - self.position > LARGE
            && let Ok(permit) = self.plain.version.fetcher.window.clone().try_acquire_owned()
        {
            let window = Window::open(self.plain.version.for_parts(), self.position + PART..self.length, permit);
            self.ranges = Ranges::Running(window.into());
        }
        if self.returned == self.buffer.len() {
            self.take_part().await;
        }
        let chunk = match self.buffer[self.returned..].chunks(CHUNK).next() {
            Some(chunk) => {
                self.returned += chunk.len();
                Some(Bytes::copy_from_slice(chunk))
            }
            None if self.position == self.length => None,
            None => self.read_plain().await?,
        };
        self.position += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        Ok(chunk)
    }

    /// Fills `buffer`, if the next bytes are to come from a range.
    async fn take_part(&mut self) {
        let Ranges::Running(window) = &mut self.ranges else { return };
        while self.returned == self.buffer.len() && (window.next_at..self.length).contains(&self.position) {
            let due = window.began_at + (self.position - window.began_at) / PLAIN_SLOWER_BY;
            while self.plain.position < due && matches!(self.plain.receive().await, Ok(Some(_))) {}
            // The first request's last chunk reaches into the first part.
            let overlap = (self.position - window.next_at) as usize;
            match window.exchange(std::mem::take(&mut self.buffer)).await {
                Ok(bytes) => (self.returned, self.buffer) = (overlap.min(bytes.len()), bytes),
                Err(error) => {
                    log::info(format!("Going on without ranges for {}: {error}", window.version.location()));
                    (self.returned, self.ranges) = (0, Ranges::Dropped);
                    return;
                }
            }
        }
    }

    /// The first request catches up. If it has broken, the rest is requested as after any broken connection.
    async fn read_plain(&mut self) -> Result<Option<Bytes>> {
        while let behind @ 1.. = self.position.saturating_sub(self.plain.position) {
            let Ok(Some(chunk)) = self.plain.receive().await else { break };
            if chunk.len() as u64 > behind {
                return Ok(Some(chunk.slice(behind as usize..)));
            }
        }
        if self.plain.position != self.position {
            self.plain = RangeReader::part(self.plain.version.clone(), self.position..self.length);
        }
        self.plain.next().await
    }
}

impl Window {
    fn open(version: FileVersion, range: Range<u64>, permit: OwnedSemaphorePermit) -> Self {
        let mut window = Self {
            version,
            began_at: range.start,
            next_at: range.start,
            parts: VecDeque::new(),
            unrequested: range,
            spare_buffers: Vec::new(),
            throttled: 0,
            _permit: permit,
        };
        window.fill();
        window
    }

    fn fill(&mut self) {
        while self.parts.len() < MOST_PARTS && !self.unrequested.is_empty() {
            let Range { start, end } = self.unrequested;
            self.unrequested.start = start.saturating_add(PART).min(end);
            let rest = RangeReader::part(self.version.clone(), start..self.unrequested.start);
            let mut bytes = self.spare_buffers.pop().unwrap_or_default();
            bytes.clear();
            bytes.reserve_exact(PART as usize);
            let (going, stop) = oneshot::channel();
            self.parts.push_back((Task::spawn(FilePart { bytes, rest }.first_try(stop)), going));
        }
    }

    /// Takes the buffer of the last part, and returns the whole of the next one.
    async fn exchange(&mut self, used: Vec<u8>) -> Result<Vec<u8>> {
        self.spare_buffers.push(used);
        self.fill();
        let (mut part, mut result) = self.take_first().await?;
        self.throttled = self.throttled.saturating_sub(result.is_ok().into());
        let mut failures = 0;
        while !part.rest.is_complete() {
            if let Err(error) = result {
                failures += 1;
                self.throttled += u32::from(error.cause == Cause::Throttled);
                let is_refusal = error.cause == Cause::Final || error.retry_at.is_some();
                if is_refusal || failures.max(self.throttled) >= MOST_FAILURES {
                    return Err(error);
                }
                sleep(RETRY_PAUSE * failures).await;
            }
            log::info(format!("Resuming {} at byte {}", self.version.location(), part.rest.position));
            result = part.fetch().await;
        }
        self.next_at = part.rest.position;
        Ok(part.bytes)
    }

    async fn take_first(&mut self) -> Result<FirstTry> {
        let (task, going) = self.parts.pop_front().ok_or_else(|| Error::permanent("no range is left"))?;
        let mut first = pin!(task.join());
        loop {
            let finished = self.parts.iter().filter(|(other, _)| other.is_finished()).count();
            match timeout(LAG, &mut first).await {
                Ok(first) => return first,
                Err(_) if 2 * finished >= self.parts.len() => break,
                Err(_) => {}
            }
        }
        drop(going);
        first.await
    }
}

impl FilePart {
    async fn first_try(mut self, stop: oneshot::Receiver<()>) -> FirstTry {
        let result = tokio::select! {
            biased;
            result = self.fetch() => result,
            _ = stop => Ok(()),
        };
        (self, result)
    }

    /// One try at what it still lacks.
    async fn fetch(&mut self) -> Result<()> {
        timeout(LONGEST_TRY, self.receive()).await.map_err(|_| Error::new(Cause::Transient, "a range was too slow"))?
    }

    async fn receive(&mut self) -> Result<()> {
        let silent = |_| Error::new(Cause::Transient, "a range stalled");
        if !timeout(SILENCE, self.rest.request()).await.map_err(silent)?? {
            return Err(Error::permanent("a range was refused, or was not the one asked for"));
        }
        while let Some(chunk) = timeout(SILENCE, self.rest.receive()).await.map_err(silent)?? {
            self.bytes.extend_from_slice(&chunk);
        }
        Ok(())
    }
}
