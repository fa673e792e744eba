//! The `commands` section.

use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, Seek};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::time::Duration;

use nix::sys::memfd::{MFdFlags, memfd_create};

use super::context::StepContext;
use super::reboot::RebootWatch;
use super::{Caller, End};
use crate::host::process::{Exit, Finished, Options, pause_if_stopping};
use crate::host::{accounts, programs};
use crate::journal::StepResult;
use cfn_boot_runtime::fetch::{Fetcher, read_bounded};
use cfn_boot_runtime::{Failure, OrFail, Result, log};
use cfn_boot_template::model::{Command, Program, Streams, with_defaults};
use cfn_boot_template::plan::Label;

const LONGEST_PAUSE: Duration = Duration::from_secs(30);

type Variable = (String, OsString);

/// Why a step failed.
pub enum Fault {
    /// The command itself did. The message names the step.
    Exited(Failure),
    Other(Failure),
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

pub fn perform(written: &Command, label: &Label, context: &mut StepContext) -> Result<(StepResult, End), Fault> {
    let name = &label.name;
    let command = &completed(written, name, context)?;
    let program = command.program.as_ref().ok_or_else(|| Failure::new("neither it nor its defaults give a command"))?;
    let step = CommandStep { name, command, secrets: secret_variables(command, &context.fetcher)? };
    if !step.passes_test(context)? {
        return Ok((StepResult::Skipped, End::Completed));
    }
    // The test may have ended in the grace period, and the command must not be recorded as started.
    pause_if_stopping();
    context.about_to_change(&[]);
    let starts_reboot = context.caller == Caller::Run && command.reboots == Some(true);
    let mut reboot = starts_reboot.then(|| RebootWatch::new(command, context.step));
    let program = reboot.as_ref().map_or(program, |reboot| reboot.program(program)).clone();
    let finished = step.run_with_retries(&program, reboot.as_mut(), context)?;
    if finished.succeeded() {
        log::info(format!("Command {name} succeeded"));
        reboot.iter_mut().for_each(|reboot| reboot.record_request(context.listener));
        return Ok((StepResult::Changed, if starts_reboot { End::AwaitingReboot } else { End::Completed }));
    }
    log::info(format!("Command {name} failed"));
    if command.ignore_errors == Some(true) && !is_cut_off_by_shutdown(&finished, context) {
        log::info("ignoreErrors set to true, continuing build");
        return Ok((StepResult::Ignored, End::Completed));
    }
    finished.into_result(&label.to_string()).map(|()| (StepResult::Changed, End::Completed)).map_err(Fault::Exited)
}

/// Whether a shutdown killed the process. It then has no result, and must run again after the reboot.
fn is_cut_off_by_shutdown(finished: &Finished, context: &StepContext) -> bool {
    finished.was_killed() && context.shutdown.has_begun()
}

/// The command, with what its `defaults` script prints.
fn completed(written: &Command, name: &str, context: &mut StepContext) -> Result<Command> {
    let Some(defaults) = &written.defaults else { return Ok(written.clone()) };
    let cannot_read = || "cannot read what its defaults print";
    let mut printed = File::from(memfd_create(c"defaults", MFdFlags::MFD_CLOEXEC).or_fail(cannot_read)?);
    let stdout = Some(printed.try_clone().or_fail(cannot_read)?);
    let options = Options { timeout: written.timeout, stdout, ..Options::default() };
    let finished = context.ask(plain(defaults), &format!("Defaults script for Command {name}"), options)?;
    finished.into_result("its defaults command")?;
    let bytes = printed.rewind().and_then(|()| read_bounded(&mut printed)).or_fail(cannot_read)?;
    let (command, mistakes) = with_defaults(written, &bytes).or_fail(|| "its defaults cannot be used")?;
    for mistake in mistakes {
        match context.caller {
            Caller::Run => return Err(Failure::new(mistake).during("its defaults cannot be used")),
            Caller::CfnInit => log::warn(log::one_line(&format!("the defaults of command {name}: {mistake}"))),
        }
    }
    Ok(command)
}

fn secret_variables(command: &Command, fetcher: &Fetcher) -> Result<Vec<Variable>> {
    let variable = |(name, value): (String, Vec<u8>)| {
        if value.contains(&0) {
            let why = "contains a zero byte, which no environment variable can; write it to a file";
            return Err(Failure::new(format!("the secret {name} {why}")));
        }
        Ok((name, OsString::from_vec(value)))
    };
    fetcher.secrets(&command.secrets)?.into_iter().map(variable).collect()
}

/// A command with its defaults and the values of its secrets.
struct CommandStep<'a> {
    name: &'a str,
    command: &'a Command,
    secrets: Vec<Variable>,
}

impl CommandStep<'_> {
    fn passes_test(&self, context: &mut StepContext) -> Result<bool> {
        let Self { name, command, .. } = self;
        let Some(test) = &command.test else { return Ok(true) };
        let options = Options { timeout: command.timeout, ..Options::default() };
        let process = self.with_environment(plain(test))?;
        let finished = context.ask(process, &format!("Test for Command {name}"), options)?;
        let has_no_answer = match context.caller {
            Caller::Run => finished.was_killed(),
            // AWS's tools skip the command.
            Caller::CfnInit => is_cut_off_by_shutdown(&finished, context),
        };
        let lacked_processes = context.caller == Caller::Run && could_not_fork(&finished);
        match finished.exit {
            Exit::Code(0) => return Ok(true),
            Exit::Code(_) if lacked_processes => finished.into_result("its test")?,
            Exit::Code(_) if has_no_answer => finished.into_result("its test").map_err(|failure| {
                failure.advise("a shell uses this exit code for a killed program; to skip the command, exit with 1")
            })?,
            _ if has_no_answer => finished.into_result("its test")?,
            Exit::TimedOut(_) => finished.into_result("its test")?,
            Exit::Code(code) => log::info(format!("Test failed with code {code}")),
            Exit::Killed(signal) => {
                log::info(format!("Test failed with code -{}", signal as i32));
                log::warn(format!("the test of command {name:?} was killed by {signal}, so the command is skipped"));
            }
            Exit::Lost => log::warn(format!("the test of command {name:?} was killed, so the command is skipped")),
        }
        context.history.skipped.insert(context.step);
        Ok(false)
    }

    fn run_with_retries(
        &self,
        program: &Program,
        mut reboot: Option<&mut RebootWatch>,
        context: &mut StepContext,
    ) -> Result<Finished> {
        let Self { name, command, .. } = self;
        let mut failures = 0;
        loop {
            let mut process = self.with_environment(match &command.run_as {
                Some(user) => accounts::shell_as(user, &program.script()).map_err(|failure| failure.during("runas"))?,
                None => plain(program),
            })?;
            let is_attached = command.streams == Streams::Attached;
            // From a terminal, a process outside the foreground group would be stopped on its first read.
            if is_attached && !std::io::stdin().is_terminal() {
                process.stdin(Stdio::inherit());
            }
            log::debug(format!("Running command {name}"));
            let title = format!("Command {name}");
            let options = Options { timeout: command.timeout, echo: is_attached, ..Options::default() };
            let finished = match &mut reboot {
                Some(reboot) => reboot.run(process, &title, options, context)?,
                None => context.runner.run(process, &title, options)?,
            };
            if finished.succeeded() || failures >= command.retries.unwrap_or(0) {
                return Ok(finished);
            }
            let pause =
                Duration::from_secs(1 << failures.min(5)).min(LONGEST_PAUSE).mul_f64(0.5 + fastrand::f64() / 2.0);
            failures += 1;
            let time = log::format_duration(pause);
            log::notice(format!("command {name:?} failed on try {failures}; trying again in {time}"));
            std::thread::sleep(pause);
        }
    }

    /// Applies `env`, `secrets` and `cwd`.
    fn with_environment(&self, mut process: process::Command) -> Result<process::Command> {
        if !self.command.env.is_empty() {
            process.env_clear().envs(&self.command.env);
        }
        process.envs(self.secrets.iter().cloned());
        if let Some(directory) = self.command.cwd.as_deref().map(with_home_expanded) {
            if !directory.is_dir() {
                let problem = format!("its cwd {} is not a directory", directory.display());
                return Err(Failure::new(format!("{problem}; make it in an earlier step")));
            }
            process.current_dir(directory);
        }
        Ok(process)
    }
}

/// Whether the shell ran out of processes. dash and bash have no exit code of their own for that.
fn could_not_fork(finished: &Finished) -> bool {
    finished.last_lines.iter().any(|line| line.ends_with(": Cannot fork") || line.contains(": fork: "))
}

pub fn plain(program: &Program) -> process::Command {
    let words = program.argv();
    programs::command(words.first().unwrap_or(&""), words.iter().skip(1))
}

fn with_home_expanded(path: &str) -> PathBuf {
    let (first, rest) = path.split_once('/').unwrap_or((path, ""));
    let home = match first.strip_prefix('~') {
        Some("") => std::env::var("HOME").ok().filter(|home| !home.is_empty()).or_else(accounts::own_home),
        Some(user) => accounts::user(user).map(|user| user.home),
        None => None,
    };
    home.map_or_else(|| path.into(), |home| Path::new(&home).join(rest.trim_start_matches('/')))
}
