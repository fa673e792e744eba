//! What a step has to work with.

use std::process::Command;
use std::sync::Arc;

use super::ecs::{AgentHold, looks_for_agent};
use super::files::{BackupPolicy, Owners};
use super::restarts::Restarts;
use super::services::expected::{StepHistory, expected_after};
use super::services::health::Health;
use crate::applied::Recorder;
use crate::host::durability::Unsynced;
use crate::host::files::{FileSystem, resolve};
use crate::host::process::{Finished, Options, Runner};
use crate::host::shutdown::ShutdownWatch;
use crate::host::tree::Mark;
use crate::host::written::Written;
use crate::host::{ecs, programs, systemd};
use crate::journal::Record;
use cfn_boot_runtime::fetch::{Fetcher, Prefetch};
use cfn_boot_runtime::log::Heartbeat;
use cfn_boot_runtime::{Failure, Layout, OrFail, Result};
use cfn_boot_template::ecs::{AGENT, is_agent};
use cfn_boot_template::model::Trigger;
use cfn_boot_template::plan::Plan;

/// The command that runs the engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Caller {
    /// Boots whatever AWS's tools boot, and does nothing about a reboot.
    CfnInit,
    /// Promises the true outcome, so it is stricter, and stops for a reboot.
    Run,
}

/// How the engine stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum End {
    Completed,
    /// A command with `waitAfterCompletion: forever` has succeeded.
    AwaitingReboot,
    ShuttingDown,
}

/// Is told what the engine and cfn-hup do.
pub trait Listener {
    fn record(&mut self, _record: Record) {}

    /// The metadata has a mistake that does not stop it. `line` is how the log shows that.
    fn warned(&self, _finding: &cfn_boot_template::Finding, _line: &str) {}

    /// The engine begins, at the step `first`.
    fn plan_started(&mut self, _plan: &Plan, _first: usize) {}

    fn step_failed(&mut self, _step: usize, _failure: &Failure) {}

    /// The action of one of cfn-hup's hooks begins.
    fn action_started(&self, _title: &str) {}

    fn action_ended(&self, _title: &str, _failure: Option<&Failure>) {}

    /// The recorder that steps report their files to, if the run is recorded.
    fn applied(&mut self) -> Option<&mut Recorder> {
        None
    }

    /// The records so far must survive a power loss.
    fn sync(&mut self) {}

    /// Processes born after the mark belong to the step that is about to start.
    fn step_marked(&mut self, _mark: Mark) {}

    /// What is called with the last lines of a step's output as they change.
    fn output_handler(&self) -> Box<dyn FnMut(Vec<String>)> {
        Box::new(drop)
    }
}

/// Ignores everything.
impl Listener for () {}

pub struct StepContext<'a> {
    pub plan: &'a Plan,
    pub caller: Caller,
    pub step: usize,
    pub layout: &'a Layout,
    pub runner: Runner,
    pub fetcher: Fetcher,
    /// The current step's download, if it was started ahead of its turn.
    pub prefetch: Option<Prefetch>,
    pub file_system: Arc<FileSystem>,
    /// Whether the links of the steps before a resume have been declared.
    pub has_declared_links: bool,
    pub owners: Owners,
    pub shutdown: ShutdownWatch,
    pub unsynced: Unsynced,
    pub restarts: Restarts<'a>,
    pub backups: Arc<BackupPolicy>,
    pub health: Health,
    pub history: StepHistory,
    pub ecs: AgentHold<'a>,
    pub listener: &'a mut dyn Listener,
}

impl StepContext<'_> {
    /// Records the restarts that the step makes necessary. Call it before the change, since a repeat of the step would
    /// find nothing to do, and lose them.
    pub fn about_to_change(&mut self, packages: &[String]) {
        for service in self.plan.services_defined_by(self.step) {
            self.restarts.note_changed_unit(service);
        }
        let (triggers, mut is_listed) = (self.plan.steps[self.step].triggers(packages), false);
        for service in self.plan.services_after(self.step) {
            for trigger in triggers.iter().filter(|trigger| service.restart_on.contains(trigger)) {
                self.restarts.add_pending(service, trigger);
                is_listed = true;
            }
        }
        if is_listed {
            self.listener.record(Record::Changing { step: self.step, packages: packages.to_vec() });
            self.listener.sync();
            self.restarts.changed.extend(triggers);
        }
    }

    /// Takes back `about_to_change`, for a package that was there all along.
    pub fn did_not_change(&mut self, trigger: &Trigger) {
        self.restarts.changed.remove(trigger);
        for service in self.plan.services_after(self.step) {
            self.restarts.cancel(service, trigger);
        }
    }

    /// Runs a process whose exit code decides what the step does next. A shutdown may have made it exit with 0.
    pub fn ask(&mut self, command: Command, title: &str, options: Options) -> Result<Finished> {
        let finished = self.runner.run(command, title, options)?;
        if finished.succeeded() && self.caller == Caller::Run && systemd::is_running() && self.shutdown.has_begun() {
            return Err(Failure { output: finished.last_lines, ..Failure::new("a shutdown began while it ran") });
        }
        Ok(finished)
    }

    /// The services of the steps so far that are in trouble, with their last lines.
    pub fn troubled_services(&mut self) -> Vec<String> {
        let mut expected = expected_after(self.plan, self.step, &self.history);
        let is_about_agent = looks_for_agent(&self.plan.steps[self.step].action);
        expected.retain(|service| !(self.ecs.defers(&service.name) || is_about_agent && is_agent(&service.name)));
        let of_agent = if is_about_agent { ecs::trouble(self.layout) } else { Vec::new() };
        [of_agent, self.health.explain(&expected, self.plan, self.step)].concat()
    }

    /// Waits for the start of the ECS agent, which its `ensureRunning` would have done but for the hold.
    pub fn await_ecs_agent(&mut self) -> Result<()> {
        let _heartbeat = Heartbeat::start("the start of the ECS agent");
        self.runner.report(ecs::trouble(self.layout));
        let start = programs::command(programs::require(&["systemctl"])?, ["start", AGENT]);
        self.runner
            .require(start)
            .map_err(|failure| systemd::with_journal(failure, AGENT).during("cannot start the ECS agent"))
    }

    pub fn note_written(&mut self, files: impl IntoIterator<Item = Written>) {
        if let Some(applied) = self.listener.applied() {
            applied.add_files(files);
        }
    }

    pub fn sync_files(&mut self) -> Result<()> {
        resolve::mark_declared_links(&self.file_system);
        self.unsynced.sync().or_fail(|| "cannot sync the written files to disk")
    }
}
