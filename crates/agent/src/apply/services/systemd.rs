//! Services through `systemctl`.

use crate::host::process::Runner;
use crate::host::{programs, systemd};
use cfn_boot_runtime::Result;
use cfn_boot_template::plan::change::ServiceOperation;
use cfn_boot_template::plan::restarts::Method;

pub fn systemctl(arguments: &[&str], runner: &mut Runner) -> Result<()> {
    runner.require(programs::command(programs::require(&["systemctl"])?, arguments))
}

pub fn is_enabled(name: &str) -> Option<bool> {
    match programs::ask_if_installed("systemctl", &["is-enabled", name])?.text.as_str() {
        "enabled" | "static" | "alias" => Some(true),
        "disabled" | "masked" => Some(false),
        _ => None,
    }
}

pub fn is_running(name: &str) -> Option<bool> {
    let answer = programs::ask_if_installed("systemctl", &["is-active", name])?;
    // For a unit in between, `start` waits until it is up and `stop` cancels the start, so both are needed.
    let is_in_between = ["activating", "deactivating"].contains(&answer.text.as_str());
    answer.code.filter(|_| !is_in_between).map(|code| code == 0)
}

pub fn exists(name: &str) -> bool {
    systemd::unit_file(name).is_some()
        || programs::ask_if_installed("systemctl", &["cat", name])
            .is_none_or(|answer| answer.succeeded() || !systemd::is_running())
}

pub fn perform(operation: ServiceOperation, name: &str, how: Method, runner: &mut Runner) -> Result<()> {
    // A command or an archive may have changed the unit, which only systemd knows, and only before its reload.
    let may_reload = operation == ServiceOperation::Restart && how == Method::ReloadOrRestart && !is_stale(name);
    if operation == ServiceOperation::Restart || (operation == ServiceOperation::Start && is_stale(name)) {
        systemctl(&["daemon-reload"], runner)?;
    }
    let verb = if may_reload { "reload-or-restart" } else { operation.verb() };
    systemctl(&[verb, name], runner).map_err(|failure| systemd::with_journal(failure, name))
}

/// Whether systemd has not loaded the unit as it now is on disk.
fn is_stale(name: &str) -> bool {
    let query = ["show", "-p", "NeedDaemonReload", "-p", "LoadState", name];
    let says_so = |text: &str| text.contains("NeedDaemonReload=yes") || text.contains("LoadState=not-found");
    systemd::is_running() && programs::ask_if_installed("systemctl", &query).is_some_and(|answer| says_so(&answer.text))
}
