//! Performs a plan's steps in order.

use std::sync::Arc;
use std::time::Instant;

use super::commands::Fault;
use super::context::{Listener, StepContext};
use super::ecs::AgentHold;
use super::prefetches::Prefetches;
use super::restarts::{Restarts, changed_before_resume};
use super::services::expected::{LaterStop, StepHistory, expected_after};
use super::services::health::Health;
use super::{Caller, End, accounts, commands, files, mounts, packages, reboot, services, sources, wait_for};
use crate::host::durability::Unsynced;
use crate::host::files::FileSystem;
use crate::host::process::{self, Runner};
use crate::host::shutdown::ShutdownWatch;
use crate::host::systemd;
use crate::host::tree::Mark;
use crate::journal::{Record, StartingPoint, StepResult};
use crate::wiring::{PerformMount, StepFilter, Wiring};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::fetch::Fetcher;
use cfn_boot_runtime::log::{self, Heartbeat};
use cfn_boot_runtime::{Failure, Result};
use cfn_boot_template::ecs::is_agent;
use cfn_boot_template::model::{Action, Section};
use cfn_boot_template::plan::{Plan, Step};

pub struct StepFailure {
    pub step: usize,
    pub failure: Failure,
}

pub struct Engine<'a> {
    context: StepContext<'a>,
    filter: &'a dyn StepFilter,
    mount: PerformMount,
    prefetches: Prefetches<'a>,
}

impl<'a> Engine<'a> {
    pub fn new(
        plan: &'a Plan,
        aws: Arc<Aws>,
        wiring: &'a Wiring,
        listener: &'a mut dyn Listener,
        caller: Caller,
    ) -> Self {
        cfn_boot_runtime::secrets::hide_in_plan(plan);
        let file_system = FileSystem::for_run();
        let layout = &wiring.layout;
        let runner = Runner::new(layout, listener.output_handler());
        let fetcher = Fetcher::new(aws, &plan.authentication);
        let prefetches = Prefetches::new(&plan.steps, &*wiring.steps, fetcher.clone());
        let (unsynced, restarts) = (Unsynced::default(), Restarts::new(layout));
        let (health, history) = (Health::default(), StepHistory::default());
        let context = StepContext {
            plan,
            caller,
            step: 0,
            layout,
            runner,
            fetcher,
            prefetch: None,
            unsynced,
            restarts,
            backups: Arc::new(files::BackupPolicy::new(plan, layout, file_system.clone())),
            file_system,
            has_declared_links: false,
            owners: files::Owners::default(),
            shutdown: ShutdownWatch::default(),
            health,
            history,
            ecs: AgentHold::new(caller, layout),
            listener,
        };
        Self { context, filter: &*wiring.steps, mount: wiring.mount, prefetches }
    }

    pub fn run(mut self, start: &StartingPoint) -> Result<End, StepFailure> {
        self.context.listener.plan_started(self.context.plan, start.step);
        let ended = self.run_steps(start);
        drop(self.prefetches);
        if let Err(StepFailure { step, failure }) = &ended {
            self.context.ecs.after_failure();
            self.context.listener.step_failed(*step, failure);
        }
        let context = &self.context;
        match ended {
            Ok(End::Completed) => files::sweep_backups(context, context.plan.steps.len()),
            Ok(End::AwaitingReboot) => files::sweep_backups_in_time(context, Some(context.step + 1)),
            // The step that was cut off may be repeated.
            Ok(End::ShuttingDown) => files::sweep_backups_in_time(context, Some(context.step)),
            Err(_) => files::sweep_backups_in_time(context, None),
        }
        ended
    }

    fn run_steps(&mut self, start: &StartingPoint) -> Result<End, StepFailure> {
        let steps = &self.context.plan.steps;
        let mut previous: Option<&Step> = None;
        self.context.step = start.step.saturating_sub(1);
        self.context.history = StepHistory::before(self.context.plan, start);
        self.context.history.skipped.extend((0..steps.len()).filter(|index| self.filter.omits(&steps[*index])));
        self.restore_mounts(start.step)?;
        let powers_off = self.ends_with_power_off();
        for (index, step) in steps.iter().enumerate().skip(start.step) {
            if previous.is_none_or(|previous| previous.turn != step.turn) {
                self.begin_turn(step, previous, start);
            }
            // Afterwards there would be nothing left to look at.
            if powers_off && index + 1 == steps.len() && self.check_services(index)? == End::ShuttingDown {
                return Ok(End::ShuttingDown);
            }
            // One sync covers both the end of the last step and the start of this one.
            let needs_sync = is_unsafe_to_repeat(step) || previous.is_some_and(is_unsafe_to_repeat);
            let end = self.step(index, step, needs_sync).map_err(|failure| StepFailure { step: index, failure })?;
            if end != End::Completed {
                self.context.listener.sync();
                return Ok(end);
            }
            // Before a service can load them.
            if self.context.backups.is_last_user(index) {
                files::sweep_backups(&self.context, index + 1);
            }
            previous = Some(step);
        }
        let is_going_off = powers_off && self.context.shutdown.has_begun();
        if !is_going_off && self.check_services(steps.len())? == End::ShuttingDown {
            return Ok(End::ShuttingDown);
        }
        self.context.ecs.after_success().map_err(|failure| self.blame_last(steps.len(), failure))?;
        self.context.restarts.warn_of_services_outside(self.context.plan);
        log::info("ConfigSets completed");
        Ok(End::Completed)
    }

    /// Mounts again what the steps before `end` mounted, if a reboot has not. Later steps would write to the root disk.
    fn restore_mounts(&mut self, end: usize) -> Result<(), StepFailure> {
        let (context, current) = (&mut self.context, end.saturating_sub(1));
        for (index, step) in context.plan.steps.iter().enumerate().take(end) {
            if let Action::Mount(mount) = &*step.action
                && !self.filter.omits(step)
                && mounts::is_missing_after_reboot(mount, context)
            {
                context.step = index;
                let mounted = (self.mount)(mount, context);
                // The reboot has restarted the services.
                step.triggers(&[]).iter().for_each(|trigger| context.did_not_change(trigger));
                context.step = current;
                let during = format!("{} failed after a reboot", step.label);
                mounted.map_err(|failure| StepFailure { step: index, failure: failure.during(during) })?;
            }
        }
        Ok(())
    }

    /// Whether the last step asks for a power-off, after steps that may have started services.
    fn ends_with_power_off(&self) -> bool {
        let plan = self.context.plan;
        self.context.caller == Caller::Run
            && plan.services_from(0).next().is_some()
            && matches!(plan.steps.last().map(|step| &*step.action), Some(Action::Command(last)) if reboot::asks_for_power_off(last))
    }

    /// For a failure that comes after the steps before `end`, and from none of them.
    fn blame_last(&self, end: usize, failure: Failure) -> StepFailure {
        StepFailure { step: end.saturating_sub(1), failure }
    }

    /// Starts a held ECS agent after the steps before `end`, and waits for it if it has `ensureRunning`.
    fn start_ecs_agent(&mut self, end: usize) -> Result<()> {
        let StepContext { plan, history, ecs, .. } = &mut self.context;
        ecs.after_steps(plan, end, history)?;
        let is_expected = || {
            let expected = expected_after(plan, end, history);
            expected.iter().any(|service| is_agent(&service.name) && service.later_stop == LaterStop::None)
        };
        if ecs.is_permitted() && is_expected() { self.context.await_ecs_agent() } else { Ok(()) }
    }

    /// Looks again at the services that the steps before `end` leave running. AWS's tools do not.
    fn check_services(&mut self, end: usize) -> Result<End, StepFailure> {
        self.start_ecs_agent(end).map_err(|failure| self.blame_last(end, failure))?;
        let StepContext { plan, caller, health, history, runner, listener, shutdown, .. } = &mut self.context;
        let expected = if *caller == Caller::Run { expected_after(plan, end, history) } else { Vec::new() };
        if expected.is_empty() {
            return Ok(End::Completed);
        }
        let checked = health.verify(&expected, runner);
        process::pause_if_stopping();
        // A shutdown stops services, so neither answer counts then.
        if (checked.is_err() || systemd::is_running()) && shutdown.has_begun() {
            listener.sync();
            return Ok(End::ShuttingDown);
        }
        let Err(StepFailure { step, failure }) = checked else { return Ok(End::Completed) };
        // The outcome blames the step that is open.
        listener.record(Record::StepStarted { step });
        let failure = failure.during(format!("config {:?}", plan.steps[step].label.config));
        Err(StepFailure { step, failure })
    }

    fn begin_turn(&mut self, step: &Step, previous: Option<&Step>, start: &StartingPoint) {
        if previous.is_none_or(|previous| previous.set != step.set) {
            log::info(format!("Running configSet {}", step.set));
            self.context.runner.note(&format!("ConfigSet {}", step.set));
        }
        log::info(format!("Running config {}", step.label.config));
        self.context.runner.note(&format!("Config {}", step.label.config));
        self.context.restarts.changed = changed_before_resume(self.context.plan, start, step.turn);
    }

    fn step(&mut self, index: usize, step: &Step, needs_sync: bool) -> Result<End> {
        let started = Instant::now();
        let heartbeat = Heartbeat::start(step.label.to_string());
        let performed = self.begin(index, step, needs_sync).map_err(Fault::from).and_then(|()| self.perform(step));
        drop(heartbeat);
        let time = started.elapsed();
        let result = performed.as_ref().map_or(StepResult::Failed, |(result, _)| *result);
        if starts_processes(step) && !must_not_be_repeated(step, result) {
            process::pause_if_stopping();
        }
        if step.label.section != Section::Commands {
            log::info(format!("{}: {}", step.label, result.word()));
        }
        let seconds = time.as_micros() as f64 / 1e6;
        let end = performed.map(|(result, end)| self.finish(index, result, seconds, end));
        // This waits for ever if the process is being stopped, so a step that succeeded is recorded first.
        process::set_step_mark(None);
        // A failed step stays open in the journal, since a reboot may be its cause.
        end.map_err(|fault| {
            let time = log::format_duration(time);
            let mut failure = match fault {
                Fault::Exited(failure) => Failure { message: format!("{} after {time}", failure.message), ..failure },
                Fault::Other(failure) => failure.during(format!("{} failed after {time}", step.label)),
            };
            if matches!(step.label.section, Section::Commands | Section::WaitFor) {
                failure.output.extend(self.context.troubled_services());
            }
            failure
        })
    }

    /// Records the step as finished, unless a shutdown may have decided its result.
    /// cloud-init lets user data go on during a shutdown, so no signal says that one has begun.
    fn finish(&mut self, index: usize, result: StepResult, seconds: f64, end: End) -> End {
        let steps = &self.context.plan.steps;
        let is_watched = self.context.caller == Caller::Run && is_unsafe_to_repeat(&steps[index]);
        let shutdown = &self.context.shutdown;
        let is_shutting_down = || is_watched && can_see_shutdown(&steps[index]) && shutdown.has_begun();
        // The shutdown may be why a test or a command failed, or why a tool exited with 0, so the step must be tried again.
        let is_final = must_not_be_repeated(&steps[index], result);
        if !is_final && is_shutting_down() {
            return End::ShuttingDown;
        }
        self.context.listener.record(Record::StepFinished { step: index, result, seconds });
        // After the last step, the supervisor looks for itself.
        let has_more = end == End::Completed && index + 1 < steps.len();
        if has_more && is_final && is_shutting_down() { End::ShuttingDown } else { end }
    }

    fn begin(&mut self, index: usize, step: &Step, needs_sync: bool) -> Result<()> {
        self.context.step = index;
        self.context.prefetch = self.prefetches.begin_step(index);
        if step.label.section != Section::Files {
            self.context.owners.forget();
        }
        let synced = if is_unsafe_to_repeat(step) { self.context.sync_files() } else { Ok(()) };
        self.context.listener.record(Record::StepStarted { step: index });
        if starts_processes(step) {
            let mark = Mark::now();
            process::set_step_mark(Some(mark));
            self.context.listener.step_marked(mark);
        }
        if needs_sync {
            self.context.listener.sync();
        }
        synced.and_then(|()| self.context.ecs.before_step(self.context.plan, index, &self.context.history))
    }

    fn perform(&mut self, step: &Step) -> Result<(StepResult, End), Fault> {
        let context = &mut self.context;
        let Some(action) = self.filter.action_of(step) else { return Ok((StepResult::Skipped, End::Completed)) };
        let result = match &*action {
            Action::Command(command) => return commands::perform(command, &step.label, context),
            Action::Packages(wanted) => packages::perform(wanted, context),
            Action::Group(group) => accounts::perform(accounts::inspect_group(group)?, context),
            Action::User(user) => accounts::perform(accounts::inspect_user(user)?, context),
            Action::Mount(mount) => (self.mount)(mount, context),
            Action::Source(source) => sources::perform(source, context),
            Action::File(file) => files::perform(file, context),
            Action::Service(service) => services::perform(service, context),
            Action::WaitFor(check) => wait_for::perform(check, context),
            Action::Unrunnable(..) => Err(Failure::new("it cannot run on this machine")),
        }?;
        if context.step + 1 == context.plan.steps.len() {
            context.sync_files()?;
        }
        Ok((result, End::Completed))
    }
}

fn is_unsafe_to_repeat(step: &Step) -> bool {
    !step.label.section.is_safe_to_repeat()
}

/// A command that has succeeded. Any other step looks at the machine again, and does only what is still to be done.
fn must_not_be_repeated(step: &Step, result: StepResult) -> bool {
    step.label.section == Section::Commands && result == StepResult::Changed
}

fn starts_processes(step: &Step) -> bool {
    is_unsafe_to_repeat(step) || matches!(&*step.action, Action::File(file) if file.validate.is_some())
}

/// Whether to look for a shutdown after the step. Without systemd a shutdown ends this process anyway, so only a
/// command that may have started one is checked.
fn can_see_shutdown(step: &Step) -> bool {
    let Action::Command(command) = &*step.action else { return systemd::is_running() };
    let script = command.program.as_ref().map(|program| program.script()).unwrap_or_default();
    systemd::is_running() || script.contains("reboot") || script.contains("shutdown")
}
