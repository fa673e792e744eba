//! Reads a large file from S3 in parallel ranges, and returns its bytes in order.
//!
//! The ranges are only a help. The first request, which asked for the whole file, stays open beside them, and delivers
//! the rest if they fail. A signed URL is checked only at the start of a request, so that one also outlives the URL.

use std::collections::VecDeque;
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{ACCEPT_RANGES, CONTENT_ENCODING};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::part::{Chunk, FilePart, SHORT_PART, Storage};
use super::queue::Ticket;
use super::range::{FileVersion, RangeReader};
use super::{Fetcher, Timing};
use crate::http::{Cause, Error, Response, Result, Task};
use crate::log;

/// The length above which a file is worth a second request.
pub const LARGE: u64 = 8 << 20;
/// The most for a part that is written to a file. A fleet pays for each request, and S3 throttles by their number.
const LONG_PART: u64 = 16 << 20;
/// How many parts are under way at once. Times `SHORT_PART`, it is the memory that an archive takes.
const MOST_PARTS: usize = 14;
/// How often to look whether a part has fallen behind most others. A new connection is then likely to be faster.
const LAG: Duration = Duration::from_secs(1);
/// S3 fails a request now and then. The ranges are dropped after so many failed tries of one part, or so many throttled
/// ones close together.
const MOST_FAILURES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// The first request reads one byte for so many that the parts bring. A server closes a connection that is not read.
const PLAIN_SLOWER_BY: u64 = 64;

pub struct Parts {
    length: u64,
    /// How much of the file has been returned.
    position: u64,
    /// The first request. It is behind `position` once a part has been used.
    plain: RangeReader,
    /// The last chunk of the first request, which may reach into the first part.
    last_plain: Bytes,
    ranges: Ranges,
    ticket: Arc<Ticket>,
}

enum Ranges {
    NotStarted,
    Running(Box<Window>),
    Dropped,
}

struct Window {
    version: FileVersion,
    storage: Storage,
    ticket: Arc<Ticket>,
    began_at: u64,
    part_length: u64,
    /// The part that is being read. It is complete.
    current: Option<FilePart>,
    /// Dropping the sender ends the task with what it has.
    parts: VecDeque<(Task<FirstTry>, oneshot::Sender<()>)>,
    /// The bytes after the last of `parts`.
    unrequested: Range<u64>,
    /// Rises with each throttled request, and falls with each part that arrives at its first try.
    throttled: u32,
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

    pub fn new(plain: RangeReader, length: u64, ticket: Arc<Ticket>) -> Self {
        Self { length, position: 0, plain, last_plain: Bytes::new(), ranges: Ranges::NotStarted, ticket }
    }

    /// Later requests go through `fetcher`.
    pub fn hand_to(&mut self, fetcher: &Fetcher) {
        self.plain.version.fetcher = fetcher.clone();
        if let Ranges::Running(window) = &mut self.ranges {
            window.version.fetcher = fetcher.clone();
        }
    }

    /// Without `storage` no ranges start. A part that has started keeps the storage that it began with.
    pub async fn next(&mut self, storage: Option<&Storage>) -> Result<Option<Chunk>> {
        if let (Some(storage), Ranges::Running(window)) = (storage, &mut self.ranges)
            && window.storage != *storage
        {
            window.part_length = part_length(window.unrequested.end - window.unrequested.start, storage);
            window.storage = storage.clone();
        }
        if let (Some(storage), Ranges::NotStarted) = (storage, &self.ranges)
            && self.length - self.position > LARGE
            && self.ticket.may_use_ranges()
        {
            let (version, range) = (self.plain.version.for_parts(), self.position + SHORT_PART..self.length);
            self.ranges = Ranges::Running(Window::open(version, range, storage.clone(), self.ticket.clone()).into());
        }
        if self.position == self.length {
            return Ok(None);
        }
        let chunk = match self.read_part().await? {
            Some(chunk) => Some(chunk),
            None => self.read_plain().await?.map(Chunk::from),
        };
        self.position += chunk.as_ref().map_or(0, |chunk| chunk.bytes.len() as u64);
        Ok(chunk)
    }

    /// `None` if the next bytes are to come from the first request.
    async fn read_part(&mut self) -> Result<Option<Chunk>> {
        let Ranges::Running(window) = &mut self.ranges else { return Ok(None) };
        let Some(brought) = self.position.checked_sub(window.began_at) else { return Ok(None) };
        loop {
            if let Some(part) = window.current.as_ref().filter(|part| part.range.contains(&self.position)) {
                // Nothing else here waits, and the other parts need this thread.
                tokio::task::yield_now().await;
                return part.read(self.position).map(Some);
            }
            while self.plain.position < window.began_at + brought / PLAIN_SLOWER_BY
                && let Ok(Some(chunk)) = self.plain.receive().await
            {
                self.last_plain = chunk;
            }
            match window.advance().await {
                Ok(()) => {}
                Err(error) if error.disk_error().is_some() => return Err(error),
                // A command may have cut the network for a moment. A new try gets the ranges back.
                Err(error) if error.cause != Cause::Final && window.version.fetcher.timing == Timing::Early => {
                    return Err(error);
                }
                Err(error) => {
                    log::info(format!("Continuing without ranges for {}: {error}", window.version.location()));
                    self.ranges = Ranges::Dropped;
                    return Ok(None);
                }
            }
        }
    }

    /// The first request catches up. If it has broken, the rest is requested as after any broken connection.
    async fn read_plain(&mut self) -> Result<Option<Bytes>> {
        while self.plain.position < self.position {
            match self.plain.receive().await {
                Ok(Some(chunk)) => (self.last_plain, ()) = (chunk, self.ticket.note_read()),
                _ => self.plain = RangeReader::part(self.plain.version.clone(), self.position..self.length),
            }
        }
        if self.plain.position == self.position {
            let Some(chunk) = self.plain.next().await? else { return Ok(None) };
            self.last_plain = chunk;
        }
        let unread = (self.plain.position - self.position) as usize;
        let mut chunk = self.last_plain.slice(self.last_plain.len() - unread..);
        // No byte of a file may have two writers.
        if let Ranges::Running(window) = &self.ranges {
            chunk.truncate((window.began_at - self.position) as usize);
        }
        Ok(Some(chunk))
    }
}

impl Window {
    fn open(version: FileVersion, range: Range<u64>, storage: Storage, ticket: Arc<Ticket>) -> Self {
        let part_length = part_length(range.end - range.start, &storage);
        let (began_at, parts) = (range.start, VecDeque::new());
        let mut window = Self {
            version,
            storage,
            ticket,
            began_at,
            part_length,
            current: None,
            parts,
            unrequested: range,
            throttled: 0,
        };
        window.fill(Vec::new());
        window
    }

    /// The first new part takes `buffer`.
    fn fill(&mut self, mut buffer: Vec<u8>) {
        buffer.clear();
        while self.parts.len() < MOST_PARTS && !self.unrequested.is_empty() {
            let Range { start, end } = self.unrequested;
            self.unrequested.start = start.saturating_add(self.part_length).min(end);
            let range = start..self.unrequested.start;
            let mut part = FilePart::new(self.version.clone(), range, self.storage.clone(), self.ticket.clone());
            part.buffer = std::mem::take(&mut buffer);
            let (going, stop) = oneshot::channel();
            self.parts.push_back((Task::spawn(part.first_try(stop)), going));
        }
    }

    /// Cancels all parts, and requests everything from `start` again.
    fn restart_at(&mut self, start: u64) {
        self.parts.clear();
        (self.unrequested.start, self.throttled) = (start, 0);
        self.part_length = part_length(self.unrequested.end - start, &self.storage);
        self.fill(Vec::new());
    }

    /// Makes the next part the current one, once it is complete.
    async fn advance(&mut self) -> Result<()> {
        let used = self.current.take().map(|part| part.buffer);
        self.fill(used.unwrap_or_default());
        let (mut part, mut result) = self.take_first().await?;
        // What an early try met says nothing about the network that the step has.
        if result.is_err() && part.rest.version.fetcher.timing != self.version.fetcher.timing {
            self.restart_at(part.range.start);
            (part, result) = self.take_first().await?;
        }
        part.rest.version.fetcher = self.version.fetcher.clone();
        self.throttled = self.throttled.saturating_sub(result.is_ok().into());
        let mut failures = 0;
        loop {
            match result {
                Err(error) if error.disk_error().is_some() => return Err(error),
                _ if part.rest.is_complete() => break,
                Err(error) => {
                    failures += 1;
                    self.throttled += u32::from(error.cause == Cause::Throttled);
                    let is_refusal = error.cause == Cause::Final || error.retry_at.is_some();
                    if is_refusal || failures.max(self.throttled) >= MOST_FAILURES {
                        return Err(error);
                    }
                    sleep(RETRY_PAUSE * failures).await;
                }
                Ok(()) => {}
            }
            log::info(format!("Resuming {} at byte {}", self.version.location(), part.rest.position));
            result = part.fetch().await;
        }
        self.current = Some(part);
        Ok(())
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

/// Parts in a file are of equal length, and fill whole rounds of the connections, so that none is idle at the end.
fn part_length(length: u64, storage: &Storage) -> u64 {
    let rounds = length.div_ceil(LONG_PART * MOST_PARTS as u64).max(1);
    match storage {
        Storage::Memory => SHORT_PART,
        Storage::File(_) => length.div_ceil(rounds * MOST_PARTS as u64).max(SHORT_PART),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_takes_few_requests_in_whole_rounds() {
        let requests = |length: u64| length.div_ceil(part_length(length, &Storage::File(Default::default())));
        assert_eq!([0, 9 << 20, 64 << 20, 320_000_000, 3_200_000_000].map(requests), [0, 6, 14, 28, 196]);
        assert!(part_length(u64::MAX, &Storage::File(Default::default())) <= LONG_PART);
    }
}
