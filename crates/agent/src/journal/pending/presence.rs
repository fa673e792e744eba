//! Whether the process that stored a piece of work is still alive, and may yet do it.
//!
//! Each such process locks one byte of the runtime directory, at a random offset that is its id. The kernel drops the lock
//! with the process, so this needs no /proc and no space on a disk, and no reboot or reused pid can mislead it.

use std::fs::File;

use nix::fcntl::{FcntlArg, fcntl};
use nix::libc;
use serde::{Deserialize, Serialize};

use crate::journal::open_directory;
use cfn_boot_runtime::Layout;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId(u32);

/// This process counts as alive until it is dropped.
pub struct Presence {
    pub id: ProcessId,
    _directory: Option<File>,
}

impl Presence {
    pub fn new(layout: &Layout) -> Self {
        Self::under(ProcessId(fastrand::u32(2..)), layout)
    }

    /// Several processes can share an id. It is alive while any of them is.
    pub fn under(id: ProcessId, layout: &Layout) -> Self {
        let directory = open_directory(&layout.runtime()).ok();
        _ = directory.as_ref().map(|directory| fcntl(directory, FcntlArg::F_OFD_SETLK(&id.byte(libc::F_RDLCK))));
        Self { id, _directory: directory }
    }
}

impl ProcessId {
    pub(super) const NOBODY: Self = Self(0);
    pub const ANY_INIT: Self = Self(1);

    pub fn is_alive(self, layout: &Layout) -> bool {
        let mut lock = self.byte(libc::F_WRLCK);
        File::open(layout.runtime()).is_ok_and(|directory| fcntl(&directory, FcntlArg::F_OFD_GETLK(&mut lock)).is_ok())
            && lock.l_type != libc::F_UNLCK as libc::c_short
    }

    fn byte(self, kind: libc::c_int) -> libc::flock {
        let (l_type, l_whence) = (kind as libc::c_short, libc::SEEK_SET as libc::c_short);
        libc::flock { l_type, l_whence, l_start: self.0.into(), l_len: 1, l_pid: 0 }
    }
}
