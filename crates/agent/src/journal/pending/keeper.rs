//! Carries the pending work over to a state directory that a step has replaced, as by mounting a volume on /var.

use std::os::unix::fs::MetadataExt;

use super::file::{read, update};
use super::work::PendingWork;
use cfn_boot_runtime::{Layout, log};

/// Make it before the first step, and drop it after the last.
pub struct Keeper<'a> {
    layout: &'a Layout,
    /// With the device and inode of its directory. `None` if nothing was stored.
    kept: Option<(PendingWork, Option<(u64, u64)>)>,
}

impl<'a> Keeper<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let work = read(layout).ok().filter(|work| *work != PendingWork::default());
        Self { layout, kept: work.map(|work| (work, directory_id(layout))) }
    }
}

impl Drop for Keeper<'_> {
    fn drop(&mut self) {
        let Some((kept, _)) = self.kept.take().filter(|(_, id)| *id != directory_id(self.layout)) else { return };
        let carried = update(self.layout, |work| {
            add_missing(&mut work.signals, kept.signals, |records| records.first().cloned());
            add_missing(&mut work.restarts, kept.restarts, |restarts| restarts.by);
            add_missing(&mut work.updates, kept.updates, |update| (update.by, update.scope.clone()));
            work.next_launch = work.next_launch.take().or(kept.next_launch);
            work.last_init = work.last_init.take().or(kept.last_init);
        });
        carried.unwrap_or_else(|failure| {
            log::warn(failure.during("cannot move the pending work to the new state directory"))
        });
    }
}

fn add_missing<T, K: PartialEq>(present: &mut Vec<T>, mut kept: Vec<T>, key: impl Fn(&T) -> K) {
    kept.retain(|old| present.iter().all(|each| key(each) != key(old)));
    present.splice(..0, kept);
}

fn directory_id(layout: &Layout) -> Option<(u64, u64)> {
    layout.state().metadata().ok().map(|found| (found.dev(), found.ino()))
}
