//! Services through `systemctl`.

use super::manager::ServiceControl;
use crate::host::process::Runner;
use crate::host::programs::{self, ProgramOutput};
use crate::host::systemd;
use cfn_boot_runtime::failure::Result;
use cfn_boot_template::plan::change::ServiceOperation;
use cfn_boot_template::plan::restarts::Method;

pub struct Systemd(pub Method);

fn ask(arguments: &[&str]) -> Option<ProgramOutput> {
    programs::ask(&programs::find("systemctl")?, arguments).ok()
}

pub fn systemctl(arguments: &[&str], runner: &mut Runner) -> Result<()> {
    runner.require(programs::command(programs::require(&["systemctl"])?, arguments))
}

impl ServiceControl for Systemd {
    fn is_enabled(&self, name: &str) -> Option<bool> {
        match ask(&["is-enabled", name])?.text.as_str() {
            "enabled" | "static" | "alias" => Some(true),
            "disabled" | "masked" => Some(false),
            _ => None,
        }
    }

    fn is_running(&self, name: &str) -> Option<bool> {
        let answer = ask(&["is-active", name])?;
        // For a unit in between, `start` waits until it is up and `stop` cancels the start, so both are needed.
        let is_in_between = ["activating", "deactivating"].contains(&answer.text.as_str());
        answer.code.filter(|_| !is_in_between).map(|code| code == 0)
    }

    fn exists(&self, name: &str) -> bool {
        systemd::unit_file(name).is_some()
            || ask(&["cat", name]).is_none_or(|answer| answer.succeeded() || !systemd::is_running())
    }

    fn perform(&self, operation: ServiceOperation, name: &str, runner: &mut Runner) -> Result<()> {
        let is_stale = || {
            systemd::is_running()
                && ask(&["show", "-p", "NeedDaemonReload", "-p", "LoadState", name]).is_some_and(|answer| {
                    answer.text.contains("NeedDaemonReload=yes") || answer.text.contains("LoadState=not-found")
                })
        };
        // A command or an archive may have changed the unit, which only systemd knows, and only before its reload.
        let may_reload = operation == ServiceOperation::Restart && self.0 == Method::ReloadOrRestart && !is_stale();
        if operation == ServiceOperation::Restart || (operation == ServiceOperation::Start && is_stale()) {
            systemctl(&["daemon-reload"], runner)?;
        }
        let verb = if may_reload { "reload-or-restart" } else { operation.verb() };
        systemctl(&[verb, name], runner).map_err(|mut failure| {
            failure.output.extend(systemd::last_lines(name));
            failure
        })
    }
}
