//! The content of the store.

use serde::{Deserialize, Serialize};

use super::super::{Record, Run, now};
use super::next_launch::NextLaunch;
use super::presence::ProcessId;
use super::updates::PendingUpdate;
use crate::host::machine::{self, MachineId};
use cfn_boot_runtime::{Failure, Layout};
use cfn_boot_template::plan::restarts::PendingRestarts;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PendingWork {
    pub(super) format: u32,
    /// The summaries of runs whose journal was replaced before their signals had arrived.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) signals: Vec<Vec<Record>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restarts: Vec<RestartsOf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_launch: Option<NextLaunch>,
    /// Those that are under way, and those that have failed and have not been made good.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub updates: Vec<PendingUpdate>,
    /// Where cfn-init last ran. `run --once` has nothing left to do there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_init: Option<RunSite>,
}

/// When and on which machine something ran. A disk may have been copied from another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunSite {
    pub at: f64,
    pub boot_id: Option<String>,
    #[serde(flatten)]
    pub machine: MachineId,
}

impl RunSite {
    pub fn here(machine: MachineId) -> Self {
        Self { at: now(), boot_id: machine::boot_id(), machine }
    }

    /// `at` is the run's end, if it has ended.
    pub fn of(run: &Run) -> Self {
        let at = run.outcome.as_ref().map_or(run.header.at, |outcome| outcome.at);
        Self { at, boot_id: run.boot_id.clone(), machine: run.machine() }
    }

    /// Whether both are on one instance. A run that applies a file never asks for the instance's id, so the boot counts too.
    pub fn is_on_instance_of(&self, other: &Self) -> bool {
        let lacks_id = self.machine.instance_id.is_none() || other.machine.instance_id.is_none();
        self.machine.matches(&other.machine) == Some(true)
            || (lacks_id && self.boot_id.is_some() && self.boot_id == other.boot_id)
    }
}

/// The restarts that one process has made necessary. If a run fails between a change and its restart, only this says
/// that the service still has the old settings. Each process has its own, so that a restart clears only what it has seen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RestartsOf {
    pub by: ProcessId,
    pub boot_id: Option<String>,
    pub services: PendingRestarts,
}

impl RestartsOf {
    pub fn merged<'a>(all: impl IntoIterator<Item = &'a Self>) -> PendingRestarts {
        let mut merged = PendingRestarts::new();
        for (name, pending) in all.into_iter().flat_map(|each| &each.services) {
            let sum = merged.entry(name.clone()).or_default();
            sum.causes.extend(pending.causes.iter().cloned());
            sum.unit_changed |= pending.unit_changed;
        }
        merged
    }
}

impl PendingWork {
    /// The earlier runs that have a signal pending, oldest first.
    pub fn unsignalled_runs(&self) -> Vec<Run> {
        self.signals.iter().filter_map(|records| Run::from_records(records.iter().cloned())).collect()
    }

    /// Adds a decided run or brings it up to date, or removes it if no signal of it is pending.
    pub fn keep_signals_of(&mut self, run: &Run) {
        self.drop_signals_of(run);
        self.signals.extend(run.is_pending().then(|| run.summary()));
    }

    pub fn drop_signals_of(&mut self, run: &Run) {
        let is_same = |first: &Record| matches!(first, Record::Started(header) if header.at == run.header.at);
        self.signals.retain(|records| !records.first().is_some_and(is_same));
    }

    /// The calls of cfn-init that have failed, and that the last run's outcome does not speak for. It does for one that
    /// was a step of that run, and for one that came with the image.
    pub fn failures_after(&self, last: Option<&Run>, layout: &Layout) -> Vec<(&PendingUpdate, Failure)> {
        let counts = |update: &PendingUpdate, run: &Run| {
            let is_here = self.last_init.as_ref().is_some_and(|init| init.is_on_instance_of(&RunSite::of(run)));
            run.outcome.as_ref().is_some_and(|outcome| update.at > outcome.at || (update.stands_alone && is_here))
        };
        let later = self.updates.iter().filter(|update| last.is_none_or(|run| counts(update, run)));
        later.filter_map(|update| Some((update, update.failure(layout)?))).collect()
    }

    /// Whether a request has gone or changed since `before`. Its keys and variables must then leave the disk.
    pub(super) fn has_dropped_a_request_of(&self, before: &Self) -> bool {
        let request = |work: &Self| work.next_launch.as_ref().map(|next| next.request.clone());
        request(before).is_some_and(|earlier| Some(earlier) != request(self))
            || before.signals.iter().any(|earlier| !self.signals.contains(earlier))
    }
}
