//! Which services a run must restart, because of its own changes or those of another run.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::host::machine;
use crate::journal::StartingPoint;
use crate::journal::pending::{self, Presence, RestartsOf};
use cfn_boot_runtime::{Layout, Result, log, threads};
use cfn_boot_template::model::{Service, Trigger};
use cfn_boot_template::plan::Plan;
use cfn_boot_template::plan::change::Restart;
use cfn_boot_template::plan::restarts::{PendingRestart, PendingRestarts, RestartCause, key};

/// How many causes are stored for a service. One is enough to restart, and a service may list thousands of files.
const MOST_STORED_CAUSES: usize = 8;
/// How long the last write of the restarts may take, since the report of a failure waits for it.
const DISK_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Restarts<'a> {
    layout: &'a Layout,
    /// What has changed in this turn of the config.
    pub changed: BTreeSet<Trigger>,
    presence: Presence,
    own: PendingRestarts,
    /// What processes that have ended left undone, as it was before the last restart began.
    abandoned: Vec<RestartsOf>,
    /// The same for those that are alive. They may not have made their change yet, so only they can clear it.
    concurrent: Vec<RestartsOf>,
}

impl<'a> Restarts<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let (changed, own, abandoned, concurrent) = Default::default();
        let mut restarts = Self { layout, changed, presence: Presence::new(layout), own, abandoned, concurrent };
        if let Err(failure) = restarts.read_others() {
            log::warn(format!("cannot read the pending restarts of earlier runs: {failure}"));
            // This replaces a damaged file, so that only one run reports it.
            _ = pending::update(layout, |_| {});
        }
        restarts
    }

    pub fn add_pending(&mut self, service: &Service, trigger: &Trigger) {
        if self.own.get(key(service)).is_none_or(|own| own.causes.len() < MOST_STORED_CAUSES) {
            self.change_own(service, |pending| _ = pending.causes.insert(trigger.into()));
        }
    }

    /// Takes back `add_pending`, for a change that turned out to be none.
    pub fn cancel(&mut self, service: &Service, trigger: &Trigger) {
        let cause = RestartCause::from(trigger);
        if !pending_in(&self.abandoned, service).causes.contains(&cause) {
            self.change_own(service, |pending| _ = pending.causes.remove(&cause));
        }
    }

    pub fn note_changed_unit(&mut self, service: &Service) {
        self.change_own(service, |pending| pending.unit_changed = true);
    }

    pub fn pending_for(&self, service: &Service) -> PendingRestart {
        pending_in(self.abandoned.iter().chain([&self.to_stored()]), service)
    }

    /// Whether the entry at step `index` restarts its service. Call it just before the restart.
    pub fn decide(&mut self, plan: &Plan, index: usize, service: &Service) -> Restart {
        _ = self.read_others();
        if !service.restart_on.is_disjoint(&self.changed) {
            return Restart::Triggered;
        }
        let (abandoned, concurrent) = (pending_in(&self.abandoned, service), pending_in(&self.concurrent, service));
        let (changer, pending) = if abandoned.is_due(plan, index, service) {
            ("an earlier run", abandoned)
        } else if concurrent.is_listed_by(service) {
            ("another run", concurrent)
        } else {
            return Restart::NotTriggered;
        };
        log::notice(format!("restarting {}, because {changer} changed {}", service.name, pending.describe_causes()));
        Restart::Triggered
    }

    /// Clears the pending restart, but keeps what another process has changed since `decide`, even in the same file.
    pub fn clear(&mut self, service: &Service) {
        let name = key(service);
        let cleared: Vec<_> =
            self.abandoned.iter_mut().filter_map(|each| each.services.remove(name).map(|_| each.by)).collect();
        if self.own.remove(name).is_some() || !cleared.is_empty() {
            self.store(service, |other| {
                if cleared.contains(&other.by) {
                    other.services.remove(name);
                }
            });
        }
    }

    pub fn restore(&mut self, service: &Service, known: &PendingRestart) {
        self.change_own(service, |pending| {
            pending.causes.extend(known.causes.iter().cloned());
            pending.unit_changed |= known.unit_changed;
        });
    }

    /// Warns of pending restarts that no step of this run can make. Those from before a reboot are dropped.
    pub fn warn_of_services_outside(&mut self, plan: &Plan) {
        if self.abandoned.is_empty() || self.read_others().is_err() {
            return;
        }
        let boot_id = machine::boot_id();
        let (current, outdated): (Vec<_>, Vec<_>) =
            self.abandoned.iter().partition(|each| each.boot_id.is_none() || each.boot_id == boot_id);
        if !outdated.is_empty() {
            _ = pending::update(self.layout, |work| work.restarts.retain(|each| !outdated.contains(&each)));
        }
        for (name, pending) in plan.restarts_outside(&RestartsOf::merged(current)) {
            let undone = format!("an earlier run changed {} and has not restarted {name}", pending.describe_causes());
            log::warn(format!("{undone}, for which this run has no entry; apply a config that has one"));
        }
    }

    fn read_others(&mut self) -> Result<()> {
        let others = pending::read(self.layout)?.restarts.into_iter().filter(|each| each.by != self.presence.id);
        (self.concurrent, self.abandoned) = others.partition(|each| each.by.is_alive(self.layout));
        Ok(())
    }

    fn change_own(&mut self, service: &Service, change: impl FnOnce(&mut PendingRestart)) {
        let before = self.own.get(key(service)).cloned().unwrap_or_default();
        let mut pending = before.clone();
        change(&mut pending);
        if pending == before {
            return;
        }
        self.own.insert(key(service).to_owned(), pending.clone());
        // A hook that fails at every poll must not add the same cause each time.
        self.store(service, |other| {
            let is_abandoned = self.abandoned.iter().any(|each| each.by == other.by);
            if let Some(theirs) = other.services.get_mut(key(service)).filter(|_| is_abandoned) {
                theirs.causes.retain(|cause| !pending.causes.contains(cause));
                theirs.unit_changed &= !pending.unit_changed;
            }
        });
    }

    fn store(&self, service: &Service, change_other: impl Fn(&mut RestartsOf)) {
        if let Err(failure) = store(self.layout, self.to_stored(), change_other) {
            let name = key(service);
            log::warn(format!("if this run fails, the next may not know whether {name} needs a restart: {failure}"));
        }
    }

    fn to_stored(&self) -> RestartsOf {
        RestartsOf { by: self.presence.id, boot_id: machine::boot_id(), services: self.own.clone() }
    }
}

/// Stores the restarts once more, since a step may have mounted another /var, or freed the space that was lacking.
impl Drop for Restarts<'_> {
    fn drop(&mut self) {
        if !self.own.is_empty() {
            let (layout, own) = (self.layout.clone(), self.to_stored());
            threads::within(DISK_TIMEOUT, move || store(&layout, own, |_| {}));
        }
    }
}

/// What the journal says has changed in this turn of a config.
pub fn changed_before_resume(plan: &Plan, start: &StartingPoint, turn: usize) -> BTreeSet<Trigger> {
    let changes = start.changes.iter().filter_map(|(index, packages)| Some((plan.steps.get(*index)?, packages)));
    changes.filter(|(step, _)| step.turn == turn).flat_map(|(step, packages)| step.triggers(packages)).collect()
}

fn store(layout: &Layout, own: RestartsOf, change_other: impl Fn(&mut RestartsOf)) -> Result<()> {
    pending::update(layout, |work| {
        work.restarts.retain(|each| each.by != own.by);
        work.restarts.iter_mut().for_each(change_other);
        work.restarts.push(own);
        work.restarts.retain_mut(|each| {
            each.services.retain(|_, pending| *pending != PendingRestart::default());
            !each.services.is_empty()
        });
    })
}

fn pending_in<'a>(all: impl IntoIterator<Item = &'a RestartsOf>, service: &Service) -> PendingRestart {
    RestartsOf::merged(all).remove(key(service)).unwrap_or_default()
}
