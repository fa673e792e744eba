//! Applications of metadata that have not succeeded: each `cfn-init`, and each run on an instance that may leave a warm
//! pool. One is stored before its first step, so that it counts as failed if it is killed.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::super::{Planned, Request, Run, now};
use super::presence::{Presence, ProcessId};
use cfn_boot_runtime::origin::Origin;
use cfn_boot_runtime::{Failure, Layout};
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
    pub fn under_way(by: &Presence, scope: UpdateScope) -> Self {
        Self { by: by.id, pid: std::process::id(), scope, at: now(), stands_alone: false, failure: None }
    }

    pub fn failed(scope: UpdateScope, at: f64, failure: Failure) -> Self {
        Self { by: ProcessId::NOBODY, pid: 0, scope, at, stands_alone: false, failure: Some(failure) }
    }

    /// It takes the place of the failures that it repeats. They must not count while it runs: one of its steps may
    /// start a service that `cfn-boot status` holds back.
    pub fn add_to(self, updates: &mut Vec<Self>, planned: Option<&Planned>, layout: &Layout) {
        updates.retain(|other| other.by.is_alive(layout) || !self.scope.covers(&other.scope, planned));
        updates.push(self);
    }

    pub fn fail(&mut self, failure: Failure) {
        (self.by, self.at, self.failure) = (ProcessId::NOBODY, now(), Some(failure));
    }

    /// `None` while it is under way.
    pub fn failure(&self, layout: &Layout) -> Option<Failure> {
        let interrupted = || Failure::new("it was interrupted, and has not been run again");
        self.failure.clone().or_else(|| (!self.by.is_alive(layout)).then(interrupted))
    }
}
