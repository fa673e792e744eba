//! What `cfn-init` stores about itself, since it keeps no journal. `status`, `run --once` and an instance that leaves a
//! warm pool read it.

use super::environment;
use crate::apply::services;
use crate::host::machine::MachineId;
use crate::host::tree;
use crate::journal::Planned;
use crate::journal::pending::{self, Checks, RunSite, UpdateEntry, UpdateScope};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::{Failure, Layout, log};
use cfn_boot_template::plan::Plan;

/// The entry of one cfn-init among the pending updates.
pub struct InitRecord(UpdateEntry);

impl InitRecord {
    /// Call it before the first step, or with no plan after a failure that came before one.
    /// `None` for a cfn-init inside a step of another update, whose outcome speaks for it.
    pub fn begin(scope: UpdateScope, planned: Option<&Planned>, aws: &Aws, layout: &Layout) -> Option<Self> {
        let updates = pending::read(layout).map(|work| work.updates).unwrap_or_default();
        if updates.iter().any(|update| update.by.is_alive(layout) && tree::ancestors().contains(&update.pid)) {
            return None;
        }
        let place = RunSite::here(MachineId::own(aws));
        Some(Self(UpdateEntry::begin(scope, planned, Some(place), layout)))
    }

    pub fn succeed(self, plan: &Plan, planned: &Planned, layout: &Layout) {
        let (masks, environment) = (&Vec::from_iter(log::unsaved_masks()), &environment::current());
        self.0.succeed(Checks { planned, services: services::left_running(plan), masks, environment }, layout);
    }

    pub fn fail(self, failure: &Failure, layout: &Layout) {
        self.0.fail(log::masked_failure(failure.clone()), layout);
    }
}
