//! Records and announces how a run ended.

use std::time::Duration;

use super::{Ran, Supervisor};
use crate::apply;
use crate::host::ecs;
use crate::journal::{Outcome, Record, Run, StepResult, now};
use crate::run::console::{announce, announce_exit};
use crate::run::warm_pool;
use crate::signal::{HookFacts, SignalStatus, TargetKind};
use cfn_boot_runtime::evidence::cause::FailureCause;
use cfn_boot_runtime::evidence::console;
use cfn_boot_runtime::evidence::marker::Marker;
use cfn_boot_runtime::evidence::run_line::RunEvent;
use cfn_boot_runtime::{Failure, exit, log, threads};

/// How long the log stream may delay the signal, and then the exit.
const STREAM_TIMEOUT: Duration = Duration::from_secs(5);
const LAST_LINES_TIMEOUT: Duration = Duration::from_secs(2);

/// For a look at the disk that the signal waits for.
const DISK_TIMEOUT: Duration = Duration::from_secs(1);

impl Supervisor<'_> {
    /// Stores the outcome before it is sent, so that it can never change.
    pub(super) fn decide(&mut self, failure: Option<Failure>) {
        let failure = failure.map(|failure| self.with_ecs_hold(failure));
        let step = self.run.current.filter(|_| failure.is_some());
        let seconds = self.step_started.elapsed().as_micros() as f64 / 1e6;
        if let Some(step) = step {
            self.run.take(Record::StepFinished { step, result: StepResult::Failed, seconds });
        }
        self.run.take(Record::Decided(Outcome { at: now(), failure: failure.clone(), step }));
        self.journal.rewrite(&self.run.summary());
        if let Some(label) = step.and_then(|step| self.run.label(step)) {
            apply::show_step(label, StepResult::Failed, seconds);
        }
        if let Some(failure) = &failure {
            self.explain(failure, step);
            ecs::withdraw_permit(&self.wiring.layout);
        }
        apply::banner(if failure.is_some() { "BUILD FAILED!" } else { "Build complete" });
    }

    /// As a line of the failure, the hold is shown by the console, `status` and `why` alike.
    fn with_ecs_hold(&self, mut failure: Failure) -> Failure {
        let layout = self.wiring.layout.clone();
        let is_held = move || ecs::held_since(&layout).is_some();
        if failure != apply::ecs::still_held() && threads::within(DISK_TIMEOUT, is_held).unwrap_or(false) {
            failure.output.push("cfn-boot held the ECS agent back because of this failure".to_owned());
        }
        failure
    }

    pub(super) fn cause(&self, failure: &Failure, step: Option<usize>) -> FailureCause {
        FailureCause {
            step: step.and_then(|step| self.run.label(step)).map(ToString::to_string),
            exit_code: Some(failure.exit_code),
            message: failure.message.clone(),
            output: failure.output.clone(),
        }
    }

    fn explain(&self, failure: &Failure, step: Option<usize>) {
        let command_log = self.wiring.layout.log(log::COMMAND_LOG);
        let path = command_log.clone();
        let has_more = !failure.output.is_empty()
            && self.step.mark.is_some()
            && threads::within(DISK_TIMEOUT, move || path.exists()).unwrap_or(true);
        let text =
            if has_more { format!("{failure}\n  full output: {}", command_log.display()) } else { failure.to_string() };
        self.to_console(&format!("error: {text}{}", console::trailer(&self.cause(failure, step))));
        announce(&self.run, RunEvent::Failed(failure.exit_code), &self.wiring.layout);
        log::error(text);
    }

    pub(super) fn to_console(&self, text: &str) {
        if self.run.request().is_some_and(|request| request.uses_console(&self.wiring.layout)) {
            log::console(text);
        }
    }

    /// Ends a run whose steps have succeeded.
    pub(super) fn succeed(mut self) -> Ran {
        self.decide(None);
        let layout = &self.wiring.layout;
        let ran = self.deliver();
        ran.run.iter().for_each(|run| announce_exit(run, ran.exit_code, layout));
        ran
    }

    pub(super) fn deliver(mut self) -> Ran {
        let is_hook_pending = |run: &Run| run.undelivered().contains(&TargetKind::LifecycleHook);
        let (was_hook_pending, is_first_try) = (is_hook_pending(&self.run), self.run.deliveries.is_empty());
        if let Some(Outcome { failure, step, .. }) = &self.run.outcome {
            let marker = failure.as_ref().map(|failure| Marker::Failed(self.cause(failure, *step)));
            self.remote_log.mark(&marker.unwrap_or(Marker::Succeeded));
        }
        let is_streaming = self.remote_log.flush(STREAM_TIMEOUT);
        let hook = HookFacts::default();
        self.send_signals(&hook);
        let (code, outcome) = (self.run.exit_code().unwrap_or(exit::FAILURE), self.run.outcome.as_ref());
        let status = SignalStatus::of(outcome.map_or(exit::FAILURE, Outcome::exit_code)).word();
        let seconds = outcome.map_or(0.0, |outcome| outcome.at - self.run.header.at);
        let time = Duration::try_from_secs_f64(seconds).unwrap_or_default();
        log::outcome(&format!("{status} after {}, exit code {code}", log::format_duration(time)), status, code);
        self.journal.close();
        if is_streaming {
            self.remote_log.flush(LAST_LINES_TIMEOUT);
        }
        if let Some(request) = self.run.request() {
            if is_first_try {
                warm_pool::record::failed(&self.run, request, &self.wiring.layout);
            }
            if was_hook_pending && !is_hook_pending(&self.run) {
                warm_pool::settle(&self.aws, &self.run, request, &hook, &self.wiring.layout);
            }
        }
        Ran { exit_code: code, run: Some(self.run) }
    }
}
