//! One run's access to the file system. Every `Directory` carries it, and hands it on to those that are opened from it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::link_trust::LinkTrust;
use super::selinux_policy::SelinuxPolicy;

/// The default leaves no mark on a link, as a plan needs. Each fact about the machine is read once, when first needed.
#[derive(Default)]
pub struct FileSystem {
    pub links: LinkTrust,
    /// The directories that have been searched for abandoned temporary names.
    pub(super) searched: Mutex<BTreeSet<PathBuf>>,
    selinux: OnceLock<Option<SelinuxPolicy>>,
    has_proc: OnceLock<bool>,
    boot: OnceLock<Option<u32>>,
    umask: OnceLock<u32>,
}

impl FileSystem {
    pub fn for_run() -> Arc<Self> {
        Arc::new(Self { links: LinkTrust::marking(), ..Self::default() })
    }

    pub fn umask(&self) -> u32 {
        *self.umask.get_or_init(umask)
    }

    pub(super) fn selinux(&self) -> Option<&SelinuxPolicy> {
        self.selinux.get_or_init(SelinuxPolicy::load).as_ref()
    }

    pub(super) fn has_proc(&self) -> bool {
        *self.has_proc.get_or_init(|| Path::new("/proc/self/fd").exists())
    }

    /// The start of the kernel's id for this boot.
    pub(super) fn boot(&self) -> Option<u32> {
        *self.boot.get_or_init(|| {
            u32::from_str_radix(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.get(..8)?, 16).ok()
        })
    }
}

/// Reads the mask without setting it, which would race with other threads.
pub fn umask() -> u32 {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let read = status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok());
    read.unwrap_or_else(|| {
        let mask = nix::sys::stat::umask(nix::sys::stat::Mode::S_IRWXO);
        nix::sys::stat::umask(mask);
        mask.bits()
    })
}
