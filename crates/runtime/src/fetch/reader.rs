//! Carries a download from the network thread to its step: first what a prefetch has received, and then the rest.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use tokio::sync::mpsc;

use super::Timing;
use super::body::{Body, Encoding};
use super::part::{Chunk, Storage};
use super::progress::{ProgressDisplay, Transfer};
use super::spool::Spool;
use crate::http::{self, Error, Result, Task};

/// Lets the network run this many chunks ahead of the reader, and no further.
const CHUNKS_AHEAD: usize = 8;

/// Whether a large file may be read in ranges.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Connections {
    One,
    Several,
}

/// A download that has had its answer.
pub struct Started {
    pub spool: Spool,
    /// What came after that, if the spool could not take it.
    pub unsaved: Option<Chunk>,
    /// `None` if that is all of it.
    pub rest: Option<Body>,
    pub transfer: Transfer,
    pub encoding: Encoding,
    pub timing: Timing,
}

impl Started {
    pub fn new(body: Body, sha256: Option<[u8; 32]>, timing: Timing) -> Self {
        let (transfer, encoding) = (Transfer::start(body.length), body.encoding);
        Self { spool: Spool::new(sha256), unsaved: None, rest: Some(body), transfer, encoding, timing }
    }
}

pub struct BodyReader {
    pub started: Started,
    connections: Connections,
    feed: Option<Feed>,
    has_md5: bool,
    /// How much of the spool `read` has returned, and what it has not returned of the last chunk.
    spool_position: u64,
    current: Bytes,
    /// Set at the end, so that a task that died is not taken for a complete download.
    end: Option<Result<()>>,
    progress: ProgressDisplay,
}

/// A body that the network thread is reading.
struct Feed {
    chunks: mpsc::Receiver<Result<Option<Chunk>>>,
    _task: Task<()>,
}

impl Feed {
    fn start(mut body: Body, storage: Option<Storage>) -> Self {
        let (sender, chunks) = mpsc::channel(CHUNKS_AHEAD);
        let task = Task::spawn(async move {
            loop {
                let next = body.next(storage.as_ref()).await;
                let is_last = !matches!(next, Ok(Some(_)));
                if sender.send(next).await.is_err() || is_last {
                    break;
                }
            }
        });
        Self { chunks, _task: task }
    }

    fn next(&mut self) -> Result<Option<Chunk>> {
        http::block_on(async {
            self.chunks.recv().await.ok_or_else(|| Error::permanent("the download was interrupted"))?
        })
    }
}

impl BodyReader {
    pub fn new(started: Started, connections: Connections, progress: ProgressDisplay) -> Self {
        let (has_md5, current) = (started.rest.as_ref().is_some_and(Body::has_md5), Bytes::new());
        Self { started, connections, feed: None, has_md5, spool_position: 0, current, end: None, progress }
    }

    /// Has the network thread go on with the download. Only the first call counts.
    pub fn go_on(&mut self, storage: Storage) {
        if let Some(body) = self.started.rest.take() {
            self.feed = Some(Feed::start(body, (self.connections == Connections::Several).then_some(storage)));
        }
    }

    /// The next bytes after the spool. Call `go_on` first.
    pub fn next_chunk(&mut self) -> io::Result<Option<Chunk>> {
        if let Some(chunk) = self.started.unsaved.take() {
            return Ok(Some(chunk));
        }
        let transfer = &mut self.started.transfer;
        if self.end.is_none() {
            match self.feed.as_mut().map_or(Ok(None), Feed::next) {
                Ok(Some(chunk)) => {
                    transfer.add(chunk.bytes.len());
                    self.progress.show(transfer);
                    return Ok(Some(chunk));
                }
                Ok(None) => (self.end, ()) = (Some(Ok(())), self.progress.finish(transfer)),
                Err(error) => self.end = Some(Err(error)),
            }
        }
        match self.end.clone() {
            Some(Err(error)) => Err(io::Error::new(error.disk_error().unwrap_or(io::ErrorKind::Other), error)),
            _ => Ok(None),
        }
    }

    /// The error of the transfer, if any. An error in the content is not one.
    pub fn transfer_error(mut self) -> Option<Error> {
        // A reader that gave up early may have met damage that only the ETag can prove.
        while self.has_md5 && self.feed.is_some() && matches!(self.next_chunk(), Ok(Some(_))) {}
        self.end?.err().filter(|error| error.disk_error().is_none())
    }
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.go_on(Storage::Memory);
        if self.spool_position < self.started.spool.digests.length {
            let length = self.started.spool.read_at(buffer, self.spool_position)?;
            self.spool_position += length as u64;
            return Ok(length);
        }
        while self.current.is_empty() {
            let Some(chunk) = self.next_chunk()? else { return Ok(0) };
            self.current = chunk.bytes;
        }
        let length = buffer.len().min(self.current.len());
        self.current.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
