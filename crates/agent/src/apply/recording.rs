//! Runs the engine, and keeps the record of what was applied up to date with it.

use std::sync::Arc;

use super::context::Listener;
use super::engine::{Engine, StepFailure};
use super::{Caller, End};
use crate::applied::Recorder;
use crate::host::tree::Mark;
use crate::journal::{Record, StartingPoint};
use crate::wiring::Wiring;
use cfn_boot_runtime::Failure;
use cfn_boot_runtime::aws::Aws;
use cfn_boot_template::plan::Plan;

pub fn run_and_record(
    plan: &Plan,
    start: &StartingPoint,
    aws: &Arc<Aws>,
    mut applied: Recorder,
    listener: &mut dyn Listener,
    caller: Caller,
    wiring: &Wiring,
) -> Result<End, StepFailure> {
    applied.start(plan, start.step, caller == Caller::Run, aws);
    let mut recording = Recording { plan, applied, inner: listener, wired: (wiring.listener)() };
    let ended = Engine::new(plan, aws.clone(), wiring, &mut recording, caller).run(start);
    recording.applied.end(plan, ended.as_ref().err().map(|failed| failed.step));
    ended
}

struct Recording<'a> {
    plan: &'a Plan,
    applied: Recorder,
    inner: &'a mut dyn Listener,
    wired: Box<dyn Listener>,
}

impl Listener for Recording<'_> {
    fn record(&mut self, record: Record) {
        match record {
            Record::StepStarted { step } if !self.plan.steps[step].label.section.is_safe_to_repeat() => {
                self.applied.before_process(self.plan);
            }
            Record::StepFinished { step, .. } => self.applied.finish_step(step),
            _ => {}
        }
        self.inner.record(record.clone());
        self.wired.record(record);
    }

    fn plan_started(&mut self, plan: &Plan, first: usize) {
        self.inner.plan_started(plan, first);
        self.wired.plan_started(plan, first);
    }

    fn step_failed(&mut self, step: usize, failure: &Failure) {
        self.inner.step_failed(step, failure);
        self.wired.step_failed(step, failure);
    }

    fn applied(&mut self) -> Option<&mut Recorder> {
        Some(&mut self.applied)
    }

    fn sync(&mut self) {
        self.inner.sync();
    }

    fn step_marked(&mut self, mark: Mark) {
        self.inner.step_marked(mark);
    }

    fn output_handler(&self) -> Box<dyn FnMut(Vec<String>)> {
        self.inner.output_handler()
    }
}
