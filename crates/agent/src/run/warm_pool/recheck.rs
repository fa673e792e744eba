//! What a run looks at again, beside its own steps, when its instance leaves a warm pool. `run` is as it was taken up.

use std::sync::Arc;

use crate::apply::{Caller, Engine, services};
use crate::journal::{Run, StartingPoint, pending};
use crate::wiring::Wiring;
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::{Layout, Result};
use cfn_boot_template::model::Section;
use cfn_boot_template::plan::Plan;

/// The services, for a run that has only checks. A check may need one that the pool's stop has left stopped.
pub fn before_steps(run: &Run, plan: &Plan, layout: &Layout) -> Result<()> {
    if run.left_pool_at.is_none() || plan.steps.iter().any(|step| step.label.section != Section::WaitFor) {
        return Ok(());
    }
    services::require_running(&pending::read(layout)?.next_launch.map(|next| next.services).unwrap_or_default(), layout)
}

/// The checks, for a run that had passed some before the pool stopped it.
pub fn after_steps(run: &Run, aws: &Arc<Aws>, wiring: &Wiring) -> Result<()> {
    let was_stopped = run.left_pool_at.is_some() && run.starting_point().step > 0;
    let Some(planned) = run.planned.as_ref().filter(|_| was_stopped) else { return Ok(()) };
    let (checks, start) = (planned.checks_only()?.to_plan(&[])?, StartingPoint::default());
    let end = Engine::new(&checks, aws.clone(), wiring, &mut (), Caller::Run).run(&start);
    end.map(drop).map_err(|failed| failed.failure)
}
