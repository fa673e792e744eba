//! One range of a large file, and where it waits until the bytes before it have been read.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::queue::Ticket;
use super::range::{FileVersion, RangeReader};
use crate::http::{Cause, Error, Obstacle, Result};

/// The length of a part that waits in memory, and the least of any other.
pub const SHORT_PART: u64 = 1536 << 10;
/// How much is returned at a time: so little that the allocator does not call mmap for each.
const CHUNK: u64 = 96 << 10;
/// How long a part may stall, and how long each `SHORT_PART` of it may take. Either holds up all the others.
const SILENCE: Duration = Duration::from_secs(3);
const SLOWEST: Duration = Duration::from_secs(20);
/// How much is saved between two requests to the kernel to begin writing it to the disk.
const WRITE_BACK: u64 = 8 << 20;

/// Where the parts of a download are kept.
#[derive(Clone)]
pub enum Storage {
    Memory,
    /// At their offsets. A task that is being cancelled must not keep the file open, or the kernel would not run it.
    File(Weak<File>),
}

impl PartialEq for Storage {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(file), Self::File(other)) => file.ptr_eq(other),
            _ => matches!((self, other), (Self::Memory, Self::Memory)),
        }
    }
}

/// The next bytes of a download.
pub struct Chunk {
    pub bytes: Bytes,
    /// The file that has them at their offset already.
    saved_in: Weak<File>,
}

impl From<Bytes> for Chunk {
    fn from(bytes: Bytes) -> Self {
        Self { bytes, saved_in: Weak::new() }
    }
}

impl Chunk {
    pub fn save_in(&self, file: &Arc<File>, offset: u64) -> io::Result<()> {
        if self.saved_in.as_ptr() != Arc::as_ptr(file) {
            file.write_all_at(&self.bytes, offset)?;
        }
        let end = offset + self.bytes.len() as u64;
        if offset / WRITE_BACK != end / WRITE_BACK {
            begin_writing(file, offset - offset % WRITE_BACK, WRITE_BACK);
        }
        Ok(())
    }
}

pub struct FilePart {
    pub range: Range<u64>,
    pub rest: RangeReader,
    storage: Storage,
    /// For `Storage::Memory`. It is passed on from part to part.
    pub buffer: Vec<u8>,
    ticket: Arc<Ticket>,
}

impl FilePart {
    pub fn new(version: FileVersion, range: Range<u64>, storage: Storage, ticket: Arc<Ticket>) -> Self {
        Self { rest: RangeReader::part(version, range.clone()), range, storage, buffer: Vec::new(), ticket }
    }

    /// Dropping the sender of `stop` ends it with what it has.
    pub async fn first_try(mut self, stop: oneshot::Receiver<()>) -> (Self, Result<()>) {
        let result = tokio::select! {
            biased;
            result = self.fetch() => result,
            _ = stop => Ok(()),
        };
        (self, result)
    }

    /// One try at what it still lacks.
    pub async fn fetch(&mut self) -> Result<()> {
        let silent = |_| Error::new(Cause::Transient, "a range stalled");
        if !timeout(SILENCE, self.rest.request()).await.map_err(silent)?? {
            return Err(Error::permanent("a range was refused, or was not the one asked for"));
        }
        let (mut timed_from, mut waited, mut last) = (self.rest.position, Duration::ZERO, 0);
        while waited < SLOWEST {
            self.ticket.give_way_in_range(last).await;
            let (offset, asked) = (self.rest.position, Instant::now());
            let Some(bytes) = timeout(SILENCE, self.rest.receive()).await.map_err(silent)?? else { return Ok(()) };
            (waited, last) = (waited + asked.elapsed(), bytes.len());
            if self.rest.position - timed_from >= SHORT_PART {
                (timed_from, waited) = (self.rest.position, Duration::ZERO);
            }
            self.ticket.note_read();
            self.write(&bytes, offset).map_err(of_disk)?;
        }
        Err(Error::new(Cause::Transient, "a range was too slow"))
    }

    fn write(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let Storage::File(file) = &self.storage else {
            self.buffer.reserve_exact((self.range.end - offset) as usize);
            self.buffer.extend_from_slice(bytes);
            return Ok(());
        };
        opened(file)?.write_all_at(bytes, offset)
    }

    /// Its bytes from an offset in the whole file. Those in a file are read back, so the digests cover what is there.
    pub fn read(&self, offset: u64) -> Result<Chunk> {
        let length = CHUNK.min(self.range.end - offset) as usize;
        let Storage::File(file) = &self.storage else {
            return Ok(Bytes::copy_from_slice(&self.buffer[(offset - self.range.start) as usize..][..length]).into());
        };
        let mut bytes = vec![0; length];
        opened(file).and_then(|file| file.read_exact_at(&mut bytes, offset)).map_err(of_disk)?;
        Ok(Chunk { bytes: bytes.into(), saved_in: file.clone() })
    }
}

fn opened(file: &Weak<File>) -> io::Result<Arc<File>> {
    file.upgrade().ok_or_else(|| io::Error::other("the download was cancelled"))
}

fn of_disk(error: io::Error) -> Error {
    Error::permanent(&error).with_obstacle(Obstacle::Disk(error.kind()))
}

/// Lets the disk work while the network does, so that little is left for the sync at the end.
#[cfg(target_os = "linux")]
fn begin_writing(file: &File, offset: u64, length: u64) {
    use nix::libc::{SYNC_FILE_RANGE_WRITE, sync_file_range};
    use std::os::fd::AsRawFd;
    // SAFETY: the call takes only numbers, and the descriptor is open. It does not wait, so it hides no error from a sync.
    unsafe { sync_file_range(file.as_raw_fd(), offset.cast_signed(), length.cast_signed(), SYNC_FILE_RANGE_WRITE) };
}

#[cfg(not(target_os = "linux"))]
fn begin_writing(_file: &File, _offset: u64, _length: u64) {}
