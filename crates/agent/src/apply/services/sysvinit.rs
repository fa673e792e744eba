//! Services through their init scripts.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::systemd::systemctl;
use crate::host::process::{Runner, reap_orphans};
use crate::host::{programs, systemd};
use cfn_boot_runtime::Result;
use cfn_boot_template::plan::change::ServiceOperation;

pub fn script(name: &str) -> PathBuf {
    format!("/etc/init.d/{name}").into()
}

fn invoke(name: &str, verb: &str) -> Command {
    match programs::find("service") {
        Some(service) => programs::command(service, [name, verb]),
        None => programs::command(script(name), [verb]),
    }
}

/// The first letters of the service's links in the multi-user run levels: S to start it, K to stop it.
fn links(name: &str) -> Vec<char> {
    let entries = (2..=5).filter_map(|level| fs::read_dir(format!("/etc/rc{level}.d")).ok()).flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names.filter(|link| link.get(3..) == Some(name)).filter_map(|link| link.chars().next()).collect()
}

pub fn is_enabled(name: &str) -> Option<bool> {
    let links = links(name);
    let is_enabled = links.contains(&'S');
    let is_mixed = is_enabled && links.contains(&'K');
    (exists(name) && !is_mixed).then_some(is_enabled)
}

/// Asks an init script for its status, so that it does not take a daemon that has just died for a live one.
pub fn without_zombies<T>(ask: impl Fn() -> T) -> T {
    reap_orphans();
    let answer = ask();
    if reap_orphans() { ask() } else { answer }
}

pub fn is_running(name: &str) -> Option<bool> {
    let status = without_zombies(|| invoke(name, "status").stdout(Stdio::null()).stderr(Stdio::null()).status());
    let Ok(status) = status else { return Some(false) };
    // A script that was killed has given no answer.
    status.code().filter(|code| !(129..=159).contains(code)).map(|code| code == 0)
}

pub fn exists(name: &str) -> bool {
    script(name).exists()
}

/// Fails if the machine has no tool to enable and disable init scripts.
pub fn can_set_at_boot() -> Result<()> {
    programs::require(&["chkconfig", "update-rc.d"]).map(drop)
}

pub fn perform(operation: ServiceOperation, name: &str, runner: &mut Runner) -> Result<()> {
    if matches!(operation, ServiceOperation::Enable | ServiceOperation::Disable) {
        return set_at_boot(operation, name, runner);
    }
    // systemd runs the script through a unit that it generates on a reload.
    if systemd::is_running() {
        systemctl(&["daemon-reload"], runner)?;
    }
    runner.require(invoke(name, operation.verb())).map_err(|failure| systemd::with_journal(failure, name))
}

fn set_at_boot(operation: ServiceOperation, name: &str, runner: &mut Runner) -> Result<()> {
    if let Some(chkconfig) = programs::find("chkconfig") {
        let switch = if operation == ServiceOperation::Enable { "on" } else { "off" };
        return runner.require(programs::command(chkconfig, [name, switch]));
    }
    let update = programs::require(&["update-rc.d"])?;
    if exists(name) && links(name).is_empty() {
        runner.require(programs::command(&update, [name, "defaults"]))?;
    }
    runner.require(programs::command(&update, [name, operation.verb()]))
}
