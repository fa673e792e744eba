//! One run at a time. The kernel drops the lock with its last holder, so a crash leaves none behind.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use cfn_boot_runtime::layout::{Layout, make_private_directory};

/// A lock on a directory, which needs no space on a full disk. Empty if no directory could be opened.
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] Option<File>);

impl Lock {
    /// `None` if another run has it. `status` holds it for an instant, hence the wait.
    pub fn acquire(layout: &Layout, timeout: Duration) -> Option<Self> {
        let directory = open_directory(&layout.runtime()).or_else(|_| open_directory(&layout.state()));
        directory.map_or(Some(Self(None)), |directory| Self::on(directory, timeout))
    }

    /// `None` if another process keeps it for that long. A file system without locks refuses nobody.
    pub fn on(file: File, timeout: Duration) -> Option<Self> {
        let started = Instant::now();
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if started.elapsed() >= timeout {
                return None;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Some(Self(Some(file)))
    }

    pub fn is_held(layout: &Layout) -> bool {
        File::open(layout.runtime())
            .is_ok_and(|directory| matches!(directory.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }
}

/// Opens a private directory in order to lock it, and makes it if it is missing.
pub(crate) fn open_directory(directory: &Path) -> io::Result<File> {
    make_private_directory(directory).and_then(|()| File::open(directory))
}
