//! Applications of metadata that have not succeeded: each `cfn-init`, and each run on an instance that may leave a warm
//! pool. One is stored before its first step, so that it counts as failed if it is killed.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::super::{Lock, Planned, Request, Run, now};
use super::file;
use super::next_launch::Checks;
use super::presence::{Presence, ProcessId};
use super::work::{PendingWork, RunSite};
use cfn_boot_runtime::origin::Origin;
use cfn_boot_runtime::{Failure, Layout, log};
use cfn_boot_template::plan::{DEFAULT_SET, Label};

/// What an update applies.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct UpdateScope {
    pub source: UpdateSource,
    pub config_sets: Vec<String>,
    /// Empty if it failed before it had a plan.
    pub configs: BTreeSet<Arc<str>>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpdateSource {
    /// The instance's own metadata, whose name is not known.
    #[default]
    Own,
    Resource(String),
    Document(String),
    UserData,
    /// No metadata, only the command after `--`.
    Command,
}

impl UpdateScope {
    pub fn new(source: UpdateSource, config_sets: &[String], steps: &[Label]) -> Self {
        let config_sets = if config_sets.is_empty() { vec![DEFAULT_SET.to_owned()] } else { config_sets.to_vec() };
        Self { source, config_sets, configs: steps.iter().map(|step| step.config.clone()).collect() }
    }

    pub fn of(run: &Run, request: &Request) -> Self {
        let Some(planned) = &run.planned else {
            let source = request.selection.resource.clone().map_or(UpdateSource::Own, UpdateSource::Resource);
            return Self::new(source, &request.selection.config_sets, &[]);
        };
        let has_only_the_command = planned.steps.len() == 1 && !request.command.is_empty();
        let source = match (&request.origin, &planned.resource) {
            _ if has_only_the_command => UpdateSource::Command,
            (Origin::Document(location), _) => UpdateSource::Document(location.to_string()),
            (Origin::Stdin | Origin::Inline(_), _) => UpdateSource::Document("-".to_owned()),
            (_, Some(resource)) => UpdateSource::Resource(resource.clone()),
            (_, None) => UpdateSource::UserData,
        };
        Self::new(source, &planned.config_sets, &planned.steps)
    }

    pub fn has_source_of(&self, other: &Self) -> bool {
        match (&self.source, &other.source) {
            (UpdateSource::Own, known) | (known, UpdateSource::Own) => {
                !matches!(known, UpdateSource::Document(_) | UpdateSource::Command)
            }
            (ours, theirs) => ours == theirs,
        }
    }

    /// Whether its success makes good a failure of the other. `planned` is `None` if it has itself failed before its plan.
    fn covers(&self, other: &Self, planned: Option<&Planned>) -> bool {
        let is_repeat = self.has_source_of(other) && self.config_sets == other.config_sets;
        match (planned, other.configs.is_empty()) {
            (None, is_unplanned) => is_repeat && is_unplanned,
            (Some(_), false) => is_repeat || (self.has_source_of(other) && self.configs.is_superset(&other.configs)),
            // It has changed nothing, and a mistyped name can never be repeated with success.
            (Some(_), true) if !self.has_source_of(other) => self.source != UpdateSource::Command,
            (Some(planned), true) => {
                is_repeat
                    || planned.configs_of(&other.config_sets).is_some_and(|theirs| self.configs.is_superset(&theirs))
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PendingUpdate {
    pub by: ProcessId,
    /// Lets a cfn-init find out that it is one of this update's steps.
    pub pid: u32,
    pub scope: UpdateScope,
    /// When it failed, or else when it began.
    pub at: f64,
    /// Whether it is a cfn-init that began outside any run, so that no run's outcome speaks for it.
    #[serde(default)]
    pub stands_alone: bool,
    failure: Option<Failure>,
}

impl PendingUpdate {
    pub fn failed(scope: UpdateScope, at: f64, failure: Failure) -> Self {
        Self { by: ProcessId::NOBODY, pid: 0, scope, at, stands_alone: false, failure: Some(failure) }
    }

    /// It takes the place of the failures that it repeats. They must not count while it runs: one of its steps may
    /// start a service that `cfn-boot status` holds back.
    pub fn add_to(self, updates: &mut Vec<Self>, planned: Option<&Planned>, layout: &Layout) {
        updates.retain(|other| other.by.is_alive(layout) || !self.scope.covers(&other.scope, planned));
        updates.push(self);
    }

    /// `None` while it is under way.
    pub fn failure(&self, layout: &Layout) -> Option<Failure> {
        let interrupted = || Failure::new("it was interrupted, and has not been run again");
        self.failure.clone().or_else(|| (!self.by.is_alive(layout)).then(interrupted))
    }
}

/// The entry of the update that this process is applying. Failing to store it never fails the update.
/// If it is dropped, the update counts as interrupted.
pub struct UpdateEntry {
    presence: Presence,
    update: PendingUpdate,
}

impl UpdateEntry {
    /// `planned` is `None` after a failure that came before the plan. `init` is where a cfn-init is running.
    pub fn begin(scope: UpdateScope, planned: Option<&Planned>, init: Option<RunSite>, layout: &Layout) -> Self {
        let presence = Presence::new(layout);
        let stands_alone = init.is_some() && !Lock::is_held(layout);
        let update =
            PendingUpdate { by: presence.id, pid: std::process::id(), scope, at: now(), stands_alone, failure: None };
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
                log::warn(
                    failure.during("cannot update the waitFor checks that run when the instance leaves its warm pool"),
                );
            }
        });
    }

    pub fn fail(self, failure: Failure, layout: &Layout) {
        store(layout, |work| {
            work.updates.retain(|each| each.by != self.presence.id);
            work.updates.push(PendingUpdate {
                by: ProcessId::NOBODY,
                at: now(),
                failure: Some(failure),
                ..self.update
            });
        });
    }
}

fn store(layout: &Layout, change: impl FnOnce(&mut PendingWork)) {
    if let Err(failure) = file::update(layout, change) {
        log::warn(failure.during("cannot record the state of this update"));
    }
}
