//! The entry of the update that this process is applying. Failing to store it never fails the update.

use super::super::{Lock, Planned};
use super::file::update;
use super::next_launch::Checks;
use super::presence::Presence;
use super::updates::{PendingUpdate, UpdateScope};
use super::work::{PendingWork, RunSite};
use cfn_boot_runtime::{Failure, Layout, log};

/// If it is dropped, the update counts as interrupted.
pub struct UpdateEntry {
    presence: Presence,
    update: PendingUpdate,
}

impl UpdateEntry {
    /// `planned` is `None` after a failure that came before the plan. `init` is where a cfn-init is running.
    pub fn begin(scope: UpdateScope, planned: Option<&Planned>, init: Option<RunSite>, layout: &Layout) -> Self {
        let presence = Presence::new(layout);
        let mut update = PendingUpdate::under_way(&presence, scope);
        update.stands_alone = init.is_some() && !Lock::is_held(layout);
        store(layout, |work| {
            if let Some(here) = init {
                if work.last_init.as_ref().is_some_and(|earlier| earlier.machine.surely_differs_from(&here.machine)) {
                    work.updates.clear();
                }
                work.last_init = Some(here);
            }
            update.clone().add_to(&mut work.updates, planned, layout);
        });
        Self { presence, update }
    }

    /// An instance that leaves a warm pool repeats this update's checks from now on.
    pub fn succeed(self, checks: Checks, layout: &Layout) {
        store(layout, |work| {
            work.updates.retain(|each| each.by != self.presence.id);
            if let Some(next) = &mut work.next_launch
                && let Err(failure) = next.take_checks(&self.update.scope, checks)
            {
                log::warn(failure.during("the checks for leaving a warm pool stay as they were"));
            }
        });
    }

    pub fn fail(mut self, failure: Failure, layout: &Layout) {
        store(layout, |work| {
            work.updates.retain(|each| each.by != self.presence.id);
            self.update.fail(failure);
            work.updates.push(self.update);
        });
    }
}

fn store(layout: &Layout, change: impl FnOnce(&mut PendingWork)) {
    if let Err(failure) = update(layout, change) {
        log::warn(failure.during("cannot record how this update goes"));
    }
}
