//! What runs inside the copy: the steps alone, a boot with user data, a test, or a shell.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::stat::{Mode, umask};
use nix::sys::wait::{WaitPidFlag, waitpid};

use super::cloud_init::run::{self, Boot};
use super::cloud_init::{Actions, Script};
use super::health;
use super::isolation::{Environment, set_environment};
use super::service::{self, Event};
use super::wiring::{self, StepLog};
use crate::shared::{self, DIRECTORY, Note, Settings};
use cfn_boot_agent::apply::services::expected::History;
use cfn_boot_agent::apply::{Caller, Engine, Listener, step_line};
use cfn_boot_agent::host::process::Runner;
use cfn_boot_agent::host::{fork, programs, tree, units};
use cfn_boot_agent::journal::{self, Record, StartingPoint, StepResult};
use cfn_boot_runtime::aws::{Access, Aws};
use cfn_boot_runtime::failure::{Failure, OrFail, Result, exit};
use cfn_boot_runtime::layout::Layout;
use cfn_boot_runtime::log;
use cfn_boot_template::model::Action;
use cfn_boot_template::plan::{Plan, Step};

fn logs() -> Layout {
    Layout::Private(Path::new(DIRECTORY).join("logs"))
}

/// `directory` is the caller's own.
pub fn steps(plan: &Plan, directory: &Path, settings: &Settings) -> u8 {
    as_the_caller(directory, settings);
    apply(plan, settings)
}

fn apply(plan: &Plan, settings: &Settings) -> u8 {
    let wiring = wiring::with_settings(settings, logs());
    log::start(&wiring.layout, log::INIT_LOG, false);
    let aws = Aws::through(wiring.transport.clone(), Access::default());
    let mut progress = Progress { plan, settings, history: History::default() };
    match Engine::new(plan, aws, &wiring, &mut progress, Caller::CfnInit).run(&StartingPoint::default()) {
        Ok(_) => {
            health::look_at_services(plan, &progress.history, &mut Runner::new(&wiring.layout, Box::new(drop)));
            0
        }
        Err(failed) => {
            log::print(
                log::fit_to_show(&step_line(&plan.steps[failed.step].label, StepResult::Failed.word(), None)) + "\n",
            );
            failed.failure.exit_code
        }
    }
}

struct Progress<'a> {
    plan: &'a Plan,
    settings: &'a Settings,
    history: History,
}

impl Listener for Progress<'_> {
    fn plan_started(&mut self, plan: &Plan, first: usize) {
        StepLog.plan_started(plan, first);
    }

    fn step_failed(&mut self, step: usize, failure: &Failure) {
        StepLog.step_failed(step, failure);
    }

    fn record(&mut self, record: Record) {
        StepLog.record(record.clone());
        let Record::StepFinished { step, result, seconds } = record else { return };
        self.history.skipped.extend((result == StepResult::Skipped).then_some(step));
        let step = &self.plan.steps[step];
        let line = match wiring::omission(step, self.settings) {
            Some(what) => format!("{} (not performed: {what})", step_line(&step.label, result.word(), None)),
            None => step_line(&step.label, result.word(), Some(seconds)),
        };
        log::print(log::fit_to_show(&line) + "\n");
    }
}

/// Makes the copy look like an instance that has never run cfn-boot. Returns the units that are enabled already.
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
pub fn boot(actions: &Actions, boot: Boot, enabled_before: &BTreeSet<String>, settings: &Settings) -> Result<u8> {
    let mut runner = as_a_service(settings)?;
    let mut actions = actions.clone();
    if boot == Boot::Later {
        // multi-user.target would start the real machine's services too.
        let units: Vec<_> = enabled_units()
            .into_iter()
            .filter(|unit| !enabled_before.contains(unit) && unit != units::RESUME.name)
            .collect();
        if settings.has_systemd && !units.is_empty() {
            let start =
                programs::command("systemctl", ["start", "--"].into_iter().chain(units.iter().map(String::as_str)));
            runner.require(start).unwrap_or_else(|failure| log::warn(failure.during("after the reboot")));
        }
        if is_run_pending() {
            let text = format!("#!/bin/sh\nexec {DIRECTORY}/cfn-boot resume\n");
            actions.per_boot.push(Script { name: units::RESUME.name.to_owned(), text });
        }
    }
    // The engine starts threads.
    run::perform(&actions, boot, &mut runner, |plan| fork::ask(|| Ok(apply(plan, settings))).map(drop));
    await_background(settings);
    Ok(0)
}

/// Gives this process the environment that a service has on an instance.
pub fn as_a_service(settings: &Settings) -> Result<Runner> {
    set_environment(Environment::Boot, settings);
    umask(Mode::from_bits_truncate(0o022));
    tree::adopt_orphans();
    // Scripts and `cfn-boot run` take this for a sign of systemd, which an instance has.
    fs::create_dir_all("/run/systemd/system").or_fail(|| "cannot write to /run")?;
    Ok(Runner::new(&logs(), Box::new(drop)))
}

fn is_run_pending() -> bool {
    journal::read(&Layout::System).ok().flatten().is_some_and(|run| run.is_pending())
}

/// A process that user data left behind may yet send the signal, or be a daemon that never ends.
fn await_background(settings: &Settings) {
    let has_signal = || {
        let events = shared::read(&Path::new(DIRECTORY).join(service::EVENTS));
        events.iter().any(|event| matches!(event, Event::Signal(_)))
    };
    let has_children = || waitpid(None, Some(WaitPidFlag::WNOHANG)).is_ok();
    // A detached run has no lock until its unit has started.
    let is_running = || {
        let is_starting = journal::read(&Layout::System).ok().flatten().is_some_and(|run| run.awaits_its_unit());
        is_starting || (is_run_pending() && journal::Lock::is_held(&Layout::System))
    };
    loop {
        let is_over = || (is_running() || has_signal() || !(settings.has_systemd || has_children())).then_some(());
        if fork::poll_until(Instant::now() + settings.grace, is_over).is_none() {
            shared::note(&Note::StillRunning);
        }
        if !is_running() {
            return;
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The command after `--`. Its output is its own, and is not masked.
pub fn test(words: &[String], directory: &Path, settings: &Settings) -> Result<u8> {
    as_the_caller(directory, settings);
    let Some((program, arguments)) = words.split_first() else { return Ok(0) };
    match Command::new(program).args(arguments).status() {
        Ok(status) => Ok(status
            .code()
            .and_then(|code| code.try_into().ok())
            .unwrap_or_else(|| exit::for_signal(status.signal().unwrap_or(0)))),
        Err(error) => {
            let code = if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 };
            Err(Failure::with_code(code, format!("cannot run {program} in the copy: {error}")))
        }
    }
}

/// At a command that has failed, the shell has its environment and its directory.
pub fn shell(failed: Option<&Step>, directory: &Path, settings: &Settings) -> Result<u8> {
    as_the_caller(directory, settings);
    let mut shell = Command::new(programs::require(&["bash", "sh"])?);
    if let Some(Action::Command(command)) = failed.map(|step| &*step.action) {
        shell.envs(&command.env);
        command.cwd.iter().map(PathBuf::from).filter(|cwd| cwd.is_dir()).for_each(|cwd| _ = shell.current_dir(cwd));
    }
    log::say(format!(
        "This shell is inside the rehearsal, and its logs are in {DIRECTORY}/logs. Exit it to discard all changes."
    ));
    shell.status().map(|_| 0).or_fail(|| "cannot start a shell")
}

fn as_the_caller(directory: &Path, settings: &Settings) {
    set_environment(Environment::Inherited, settings);
    _ = std::env::set_current_dir(directory);
}
