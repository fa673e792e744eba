//! What is kept for a launch hook that may fire again, when the instance leaves a warm pool.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::super::{Planned, Record, Request, StepEnvironment};
use super::updates::UpdateScope;
use cfn_boot_runtime::Result;
use cfn_boot_template::model::ServiceManager;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NextLaunch {
    pub instance_id: Option<String>,
    /// The boot in which the instance was last seen to go into service. `None` while it may be in the pool.
    pub in_service_in: Option<String>,
    /// Whether the instance has ever left a pool.
    pub has_left_pool: bool,
    /// Whether the last run with the hook was for entering the pool. Its outcome is then no answer to the next hook.
    #[serde(default)]
    pub is_entering_pool: bool,
    pub request: Request,
    /// The `located` record of the run, if it has one.
    pub located: Option<Record>,
    /// What that run applied.
    #[serde(default)]
    pub scope: UpdateScope,
    pub checks: Planned,
    /// Those that must be running.
    #[serde(default)]
    pub services: BTreeMap<String, RunningService>,
    /// So that the output of a check is masked as it was in the first run.
    pub masks: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RunningService {
    pub config: Arc<str>,
    pub manager: ServiceManager,
}

/// What an update that has succeeded leaves to be checked.
pub struct Checks<'a> {
    pub planned: &'a Planned,
    /// `None` for a service that it has stopped, or may have.
    pub services: BTreeMap<String, Option<RunningService>>,
    pub masks: &'a [String],
    pub environment: &'a StepEnvironment,
}

impl NextLaunch {
    /// The checks of an update take the place of those of the same configs.
    pub fn take_checks(&mut self, scope: &UpdateScope, update: Checks) -> Result<()> {
        if !scope.has_source_of(&self.scope) {
            return Ok(());
        }
        let is_repeat = scope.config_sets == self.scope.config_sets;
        let checks =
            self.checks.with_checks_of(update.planned, |config| !is_repeat && !scope.configs.contains(config))?;
        if !checks.steps.is_empty() && self.checks.steps.is_empty() {
            self.request.environment = update.environment.clone();
        }
        self.checks = checks;
        self.services.retain(|name, service| {
            !is_repeat && !scope.configs.contains(&service.config) && !update.services.contains_key(name)
        });
        self.services.extend(update.services.into_iter().filter_map(|(name, service)| Some((name, service?))));
        if !self.checks.steps.is_empty() || !self.services.is_empty() {
            self.masks.extend_from_slice(update.masks);
            self.masks.sort();
            self.masks.dedup();
        }
        Ok(())
    }
}
