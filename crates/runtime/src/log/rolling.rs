//! A file that rolls at 5 MB and keeps five, as the logs of AWS's tools do.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

const ROLL_AT: u64 = 5 << 20;
const KEPT: u32 = 5;

/// A log file that is opened by name for each write. So it follows a /var/log that a step has moved, keeps no volume
/// busy, and can be shared by several processes.
#[derive(Clone, PartialEq)]
pub struct RollingFile {
    /// `None` if its directory is not safe to use.
    pub path: Option<PathBuf>,
    pub mode: u32,
}

impl RollingFile {
    /// Appends, after rolling the file if it is full. This can block.
    pub fn append(&self, bytes: &[u8], may_create: bool) -> io::Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let is_full = fs::symlink_metadata(path)
            .is_ok_and(|found| found.is_file() && found.len() > 0 && found.len() + bytes.len() as u64 > ROLL_AT);
        if is_full {
            let numbered = |number: u32| path.with_added_extension(number.to_string());
            // Renaming over a file makes ext4 write the new one out at once.
            _ = fs::remove_file(numbered(KEPT));
            for number in (1..KEPT).rev() {
                _ = fs::rename(numbered(number), numbered(number + 1));
            }
            _ = fs::rename(path, numbered(1));
        }
        let mut options = OpenOptions::new();
        options.append(true).create(may_create || is_full).mode(self.mode).custom_flags(nix::libc::O_NOCTTY);
        options.open(path)?.write_all(bytes)
    }
}
