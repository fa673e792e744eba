//! What runs inside the sandbox: the steps alone, a boot with user data, a test, or a shell.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::kill;
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

use super::cloud_init::run::{self, WhichBoot};
use super::cloud_init::{Actions, CloudScript};
use super::machine::{LentFiles, Sandbox};
use super::service::{self, AwsEvent};
use super::wiring::{self, StepLog};
use super::{ecs, health, isolation};
use crate::shared::{self, DIRECTORY, NOTES, Note, SandboxSettings};
use cfn_boot_agent::apply::services::expected::StepHistory;
use cfn_boot_agent::apply::{Caller, End, Engine, Listener};
use cfn_boot_agent::host::process::Runner;
use cfn_boot_agent::host::{fork, programs, tree, units};
use cfn_boot_agent::journal::{self, Record, StartingPoint, StepResult};
use cfn_boot_runtime::aws::{Access, Aws};
use cfn_boot_runtime::{Failure, Layout, OrFail, Result, exit, log};
use cfn_boot_template::model::Action;
use cfn_boot_template::plan::{Label, Plan, Step};

fn logs() -> Layout {
    Layout::Private(Path::new(DIRECTORY).join("logs"))
}

/// Applies a plan as `caller` would, but goes on at once where that would wait for a reboot.
pub fn steps(plan: &Plan, caller: Caller, settings: &SandboxSettings) -> u8 {
    umask(Mode::from_bits_truncate(0o022));
    let wiring = wiring::with_settings(settings, logs());
    log::start(&wiring.layout, log::INIT_LOG, false);
    let aws = Aws::for_query(wiring.transport.clone(), Access::default());
    let mut progress = StepPrinter { plan, settings, history: StepHistory::default(), next: 0 };
    loop {
        let start = StartingPoint { step: progress.next, ..StartingPoint::default() };
        match Engine::new(plan, aws.clone(), &wiring, &mut progress, caller).run(&start) {
            Ok(End::Completed) => break,
            Ok(End::AwaitingReboot) => {
                log::say("The steps continue without the reboot; --full simulates it.");
                let label = plan.steps[progress.next - 1].label.clone();
                let what = "the reboot after it; --full simulates it".to_owned();
                shared::note(&Note::Omitted { label, what });
            }
            Ok(End::ShuttingDown) => {
                log::error(Failure::new("a step has shut the sandbox down").advise("--full plays reboots"));
                return exit::FAILURE;
            }
            Err(failed) => {
                show_step(&plan.steps[failed.step].label.line(StepResult::Failed.word(), None));
                return failed.failure.exit_code;
            }
        }
    }
    if caller == Caller::CfnInit {
        health::look_at_services(plan, &progress.history, &mut Runner::new(&wiring.layout, Box::new(drop)));
    }
    0
}

struct StepPrinter<'a> {
    plan: &'a Plan,
    settings: &'a SandboxSettings,
    history: StepHistory,
    /// The first step that has not finished.
    next: usize,
}

impl Listener for StepPrinter<'_> {
    fn plan_started(&mut self, plan: &Plan, first: usize) {
        StepLog.plan_started(plan, first);
    }

    fn step_failed(&mut self, step: usize, failure: &Failure) {
        StepLog.step_failed(step, failure);
    }

    fn record(&mut self, record: Record) {
        StepLog.record(record.clone());
        let Record::StepFinished { step, result, seconds } = record else { return };
        self.next = step + 1;
        self.history.skipped.extend((result == StepResult::Skipped).then_some(step));
        let step = &self.plan.steps[step];
        let line = match wiring::omission(step, self.settings) {
            Some(what) => format!("{} (not performed: {what})", step.label.line(result.word(), None)),
            None => step.label.line(result.word(), Some(seconds)),
        };
        show_step(&line);
    }
}

/// Makes the sandbox look like an instance that has never run cfn-boot. Returns the units that are enabled already.
pub fn prepare_first_boot() -> BTreeSet<String> {
    let layout = Layout::System;
    for directory in [layout.state(), layout.spare_state(), layout.init_state(), layout.hup_state()] {
        _ = fs::remove_dir_all(directory);
    }
    for name in [log::INIT_LOG, log::COMMAND_LOG, "cloud-init-output.log"] {
        _ = fs::remove_file(layout.log(name));
    }
    _ = fs::write(layout.log("cloud-init-output.log"), "");
    enabled_units()
}

fn enabled_units() -> BTreeSet<String> {
    let entries = fs::read_dir(units::WANTED_UNITS).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

/// One boot, until nothing is left that could send a signal. `enabled_before` is what `prepare_first_boot` returned.
pub fn boot(
    actions: &Actions,
    boot: WhichBoot,
    enabled_before: &BTreeSet<String>,
    settings: &SandboxSettings,
) -> Result<u8> {
    let mut runner = as_a_service()?;
    let mut actions = actions.clone();
    if boot == WhichBoot::Later {
        // multi-user.target would start the real machine's services too.
        let mut units = &enabled_units() - enabled_before;
        units.remove(units::RESUME.name);
        if settings.has_systemd && !units.is_empty() {
            let mut start = programs::command("systemctl", ["start", "--"]);
            start.args(units);
            runner.require(start).unwrap_or_else(|failure| log::warn(failure.during("after the reboot")));
        }
        if is_run_pending() {
            let resume = format!("exec {DIRECTORY}/cfn-boot resume\n");
            actions.per_boot.push(CloudScript::of_commands(units::RESUME.name, &resume));
        }
    }
    // The engine starts threads.
    let apply = |plan: &Plan| fork::ask(|| Ok(steps(plan, Caller::CfnInit, settings))).map(drop);
    ecs::around_user_data(boot, settings, || run::perform(&actions, boot, &mut runner, apply))?;
    // After a reboot, `resume` runs in the foreground and shows its steps itself.
    let mut detached = (boot == WhichBoot::First).then(DetachedRun::default);
    await_background(settings, || detached.iter_mut().for_each(DetachedRun::show_progress));
    Ok(0)
}

/// Shows the steps of `run --detach` from its notes, since its own output goes to a unit's log.
#[derive(Default)]
struct DetachedRun {
    notes_read: usize,
    process: Option<u32>,
    steps: Vec<Label>,
}

impl DetachedRun {
    fn show_progress(&mut self) {
        for note in shared::read(&Path::new(DIRECTORY).join(NOTES)).into_iter().skip(self.notes_read) {
            self.notes_read += 1;
            let is_own = |process| self.process == Some(process);
            let show = |step: usize, result: StepResult, seconds| {
                self.steps.get(step).into_iter().for_each(|label| show_step(&label.line(result.word(), seconds)))
            };
            match note {
                Note::Resumed { process } => self.process = Some(process),
                Note::PlanBegan { process, steps, .. } if is_own(process) => self.steps = steps,
                Note::StepFinished { process, step, result, seconds } if is_own(process) => {
                    show(step, result, Some(seconds))
                }
                Note::StepFailed { process, step, .. } if is_own(process) => show(step, StepResult::Failed, None),
                _ => {}
            }
        }
    }
}

fn show_step(line: &str) {
    log::print(log::fit_to_show(line) + "\n");
}

/// Makes this process like a service on an instance.
pub fn as_a_service() -> Result<Runner> {
    umask(Mode::from_bits_truncate(0o022));
    tree::adopt_orphans();
    // Scripts and `cfn-boot run` take this for a sign of systemd, which an instance has.
    fs::create_dir_all("/run/systemd/system").or_fail(|| "cannot write to /run")?;
    Ok(Runner::new(&logs(), Box::new(drop)))
}

fn is_run_pending() -> bool {
    journal::read(&Layout::System).ok().flatten().is_some_and(|run| run.is_pending())
}

/// Whether a cfn-init of this boot is still at work, in the background.
fn is_init_running() -> bool {
    let mut running = BTreeSet::new();
    for note in shared::read(&Path::new(DIRECTORY).join(NOTES)) {
        match note {
            Note::InitBegan { process, .. } => _ = running.insert(process),
            Note::InitEnded { process, .. } => _ = running.remove(&process),
            Note::ShuttingDown => running.clear(),
            _ => {}
        }
    }
    running.into_iter().any(|process| kill(Pid::from_raw(process.cast_signed()), None).is_ok())
}

/// Waits for the processes that user data left behind. One may yet send the signal, or be a daemon that never ends.
/// `on_progress` is called now and then, and at the end.
fn await_background(settings: &SandboxSettings, mut on_progress: impl FnMut()) {
    let has_signal = || {
        let events = shared::read(&Path::new(DIRECTORY).join(service::EVENTS));
        // Once the stack is created, its signals are in, although an update has emptied the events.
        Path::new(DIRECTORY).join(service::CREATED).exists()
            || events.iter().any(|event| matches!(event, AwsEvent::Signal(_)))
    };
    let has_children = || waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok();
    // A detached run has no lock until its unit has started.
    let is_running = || {
        let is_starting = journal::read(&Layout::System).ok().flatten().is_some_and(|run| run.awaits_its_unit());
        is_starting || (is_run_pending() && journal::Lock::is_held(&Layout::System))
    };
    loop {
        let is_idle = || {
            // This also reaps a cfn-init that was killed.
            let may_signal = has_children() || settings.has_systemd;
            (has_signal() || !may_signal) && !is_init_running()
        };
        let is_over = || (is_running() || is_idle()).then_some(());
        if fork::poll_until(Instant::now() + settings.grace, is_over).is_none() {
            shared::note(&Note::StillRunning);
        }
        let has_ended = !is_running();
        on_progress();
        if has_ended {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// What the caller's own commands get, and the steps do not.
pub struct CallerContext {
    directory: PathBuf,
    variables: Vec<(OsString, OsString)>,
    files: LentFiles,
}

impl CallerContext {
    /// Call it outside the sandbox.
    pub fn for_command(words: &[String], sandbox: &Sandbox) -> Self {
        let directory = std::env::current_dir().unwrap_or_default();
        let files = LentFiles::for_command(words, &directory, &sandbox.homes);
        Self { directory, variables: isolation::callers_variables(), files }
    }

    fn enter(&self) -> Result<()> {
        self.files.attach().or_fail(|| "cannot bring the working directory into the sandbox")?;
        _ = std::env::set_current_dir(&self.directory);
        Ok(())
    }
}

/// The command after `--`. Its output is its own, and is not masked.
pub fn test(words: &[String], context: &CallerContext) -> Result<u8> {
    context.enter()?;
    let Some((program, arguments)) = words.split_first() else { return Ok(0) };
    let status = Command::new(program).args(arguments).envs(context.variables.clone()).status().map_err(|error| {
        let code = if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 };
        Failure::with_code(code, format!("cannot run {program} in the sandbox: {error}"))
    })?;
    let code = status.code().and_then(|code| code.try_into().ok());
    Ok(code.unwrap_or_else(|| exit::for_signal(status.signal().unwrap_or(0))))
}

/// The shell has the environment of a step. At a command that has failed, it has that one's, and its directory.
pub fn shell(failed: Option<&Step>, context: &CallerContext) -> Result<u8> {
    context.enter()?;
    let mut shell = Command::new(programs::require(&["bash", "sh"])?);
    shell.envs(context.variables.iter().filter(|(name, _)| name == "TERM").cloned());
    if let Some(Action::Command(command)) = failed.map(|step| &*step.action) {
        shell.envs(&command.env);
        command.cwd.iter().map(PathBuf::from).filter(|cwd| cwd.is_dir()).for_each(|cwd| _ = shell.current_dir(cwd));
    }
    let advice = "Exit it to discard all changes.";
    log::say(format!("This shell is inside the rehearsal, and its logs are in {DIRECTORY}/logs. {advice}"));
    shell.status().map(|_| 0).or_fail(|| "cannot start a shell")
}
