//! The services that must still be running long after their run, when the instance leaves a warm pool.

use std::collections::BTreeMap;

use super::expected::{Expected, LaterStop, StepHistory, expected_after};
use super::health::Health;
use super::kind::ServiceKind;
use crate::host::process::Runner;
use crate::journal::pending::RunningService;
use cfn_boot_runtime::{Layout, Result};
use cfn_boot_template::model::Service;
use cfn_boot_template::plan::Plan;
use cfn_boot_template::plan::restarts::key;

/// Each service that has `ensureRunning`. It is `None` unless the plan surely leaves it running, also after a reboot.
pub fn left_running(plan: &Plan) -> BTreeMap<String, Option<RunningService>> {
    let history = StepHistory { first_step: plan.steps.len(), ..StepHistory::default() };
    let expected = expected_after(plan, plan.steps.len(), &history);
    let running = |service: &Service| {
        let entry = expected.iter().find(|each| each.name == key(service) && each.later_stop == LaterStop::None)?;
        Some(RunningService { config: plan.steps[entry.step].label.config.clone(), manager: service.manager })
    };
    let services = plan.services_from(0).filter(|service| service.running.is_some());
    services.map(|service| (key(service).to_owned(), running(service))).collect()
}

pub fn require_running(services: &BTreeMap<String, RunningService>, layout: &Layout) -> Result<()> {
    let expect = |(name, service): (&String, &RunningService)| {
        let kind = ServiceKind::of(name, service.manager);
        Expected { name: name.clone(), kind, step: 0, later_stop: LaterStop::None }
    };
    let expected: Vec<_> = services.iter().map(expect).collect();
    Health::default().verify(&expected, &mut Runner::new(layout, Box::new(drop))).map_err(|failed| failed.failure)
}
