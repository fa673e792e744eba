//! One run at a time. The kernel drops the lock with its last holder, so a crash leaves none behind.

use std::fs::{File, TryLockError};
use std::time::{Duration, Instant};

use crate::layout::{Layout, make_private_folder};

/// On a folder, which takes no room on a full disk. Empty where no folder could be had.
pub struct Lock(#[expect(dead_code, reason = "held for its lock")] Option<File>);

impl Lock {
    /// `None` if another run has it. `status` holds it for an instant, hence the patience.
    pub fn acquire(layout: &Layout, patience: Duration) -> Option<Self> {
        let open = |folder| make_private_folder(folder).and_then(|()| File::open(folder)).ok();
        let (runtime, state) = (layout.runtime(), layout.state());
        let Some(folder) = open(&runtime).or_else(|| open(&state)) else { return Some(Self(None)) };
        let started = Instant::now();
        while let Err(TryLockError::WouldBlock) = folder.try_lock() {
            if started.elapsed() >= patience {
                return None;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Some(Self(Some(folder)))
    }

    pub fn is_held(layout: &Layout) -> bool {
        let is_held = |folder| {
            File::open(folder).is_ok_and(|folder| matches!(folder.try_lock_shared(), Err(TryLockError::WouldBlock)))
        };
        is_held(layout.runtime())
    }
}
