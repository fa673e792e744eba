//! What a step knows of a file that it has written, so that the record of the run need not read the file again.

use std::fs::Metadata;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use flate2::CrcReader;
use serde::{Deserialize, Serialize};

/// The kernel's clock for files ticks every 10 ms at the slowest.
const CLOCK_TICK: Duration = Duration::from_millis(20);
const SMALL_FILE: u64 = 256 << 10;

pub struct Written {
    pub path: PathBuf,
    /// The stamp and the CRC-32, for a regular file whose bytes passed through this process.
    pub content: Option<(Stamp, u32)>,
}

/// A file's size, its time of modification in nanoseconds since 1970, and its inode. They change with its content.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp(u64, i64, u64);

impl Stamp {
    pub fn of(found: &Metadata) -> Self {
        Self(found.len(), found.mtime().saturating_mul(1_000_000_000).saturating_add(found.mtime_nsec()), found.ino())
    }

    pub fn size(self) -> u64 {
        self.0
    }

    /// Leaves out the inode, which a copy of the file system need not keep.
    pub fn has_size_and_time_of(self, other: Self) -> bool {
        (self.0, self.1) == (other.0, other.1)
    }

    /// False for a small file that is so new that another write could still leave it with the same stamp.
    pub fn is_reliable(self) -> bool {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        self.0 > SMALL_FILE || now.abs_diff(self.1.unsigned_abs().into()) > CLOCK_TICK.as_nanos()
    }
}

/// The CRC-32. It finds any accidental change, and is many times faster than a disk, which SHA-256 is not.
pub fn checksum(content: impl Read) -> io::Result<u32> {
    let mut content = CrcReader::new(content);
    io::copy(&mut BufReader::with_capacity(32 << 10, &mut content), &mut io::sink())?;
    Ok(content.crc().sum())
}

pub fn checksum_of(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
