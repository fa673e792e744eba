//! Follows one service that has an init script. Many scripts have no `status`, or one that is always wrong,
//! so a service counts as dead only if something else agrees.

use std::fs;
use std::time::{Duration, Instant};

use super::expected::LaterStop;
use super::sysvinit;
use super::unit_watch::{Liveness, TIME_TO_CRASH};
use crate::host::programs;
use crate::host::systemd::{self, UnitStatus};
use crate::host::tree::Mark;
use cfn_boot_runtime::log;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct ScriptWatch {
    /// When a step started it, and from when on a process may be its daemon.
    start: Option<(Instant, Mark)>,
    /// Whether `status` has ever said that it runs.
    was_running: bool,
    /// What `status` printed last.
    pub output: Vec<String>,
}

impl ScriptWatch {
    pub fn of_running() -> Self {
        Self { was_running: true, ..Self::default() }
    }

    /// For a service that a step has just started. `mark` is from before that.
    pub fn after_start(name: &str, mark: Mark) -> Self {
        let mut watch = Self { start: Some((Instant::now(), mark)), ..Self::default() };
        watch.ask_status(name);
        watch
    }

    pub fn look(&mut self, name: &str, later_stop: LaterStop) -> Liveness {
        let is_new = self.start.is_some_and(|(at, _)| at.elapsed() < TIME_TO_CRASH);
        if is_new && self.has_process(generated_unit(name).as_ref()) {
            return Liveness::Settling;
        }
        match self.judge(name, later_stop) {
            Liveness::Failed(_) if is_new => Liveness::Settling,
            verdict => verdict,
        }
    }

    /// One look, however new the service is.
    pub fn judge(&mut self, name: &str, later_stop: LaterStop) -> Liveness {
        let unit = generated_unit(name);
        let has_unit_failed = unit.as_ref().is_some_and(|unit| unit.state == "failed");
        let has_lost_its_daemon =
            text_of(name).to_ascii_lowercase().contains("pid") && !self.has_process(unit.as_ref());
        let stopped = || "is not running, according to its init script".to_owned();
        match self.ask_status(name) {
            Some(true) => Liveness::Up,
            _ if later_stop == LaterStop::Named => Liveness::Idle("was stopped by a later step".to_owned()),
            _ if later_stop == LaterStop::Possible => {
                Liveness::Unknown("may have been stopped by a later step".to_owned())
            }
            _ if has_unit_failed => Liveness::Failed("has failed".to_owned()),
            Some(false) if self.start.is_none() && !self.was_running => Liveness::Stopped(stopped()),
            Some(false) if self.was_running || has_lost_its_daemon => Liveness::Failed(stopped()),
            Some(false) => {
                Liveness::Unknown("was started, but its init script has never reported it as running".to_owned())
            }
            None => Liveness::Unknown("has an init script that gives no status".to_owned()),
        }
    }

    /// Whether its start may have left a process behind.
    fn has_process(&self, unit: Option<&UnitStatus>) -> bool {
        match unit {
            Some(unit) => unit.sub_state == "running",
            None => self.start.is_none_or(|(_, mark)| mark.has_later_processes()),
        }
    }

    /// Whether the service runs, or `None` if the script does not say.
    fn ask_status(&mut self, name: &str) -> Option<bool> {
        // A script that does not know the word may take any argument for `start`.
        if !text_of(name).contains("status") {
            return None;
        }
        // Otherwise systemd answers, for which the unit of a dead daemon is still active.
        let script = sysvinit::script(name);
        let arguments = ["SYSTEMCTL_SKIP_REDIRECT=1", "_SYSTEMCTL_SKIP_REDIRECT=1", script.to_str()?, "status"];
        let env = programs::find("env")?;
        let answer = sysvinit::without_zombies(|| programs::ask_within(TIMEOUT, &env, arguments)).ok()?;
        let printed = log::fit_to_show(&format!("{}\n{}", answer.text, answer.stderr));
        self.output = log::excerpt(&Vec::from_iter(printed.lines().filter(|line| !line.is_empty()).map(str::to_owned)));
        self.was_running |= answer.succeeded();
        match answer.code? {
            0 => Some(true),
            // The codes that LSB gives to a service that is dead or not running.
            1..=3 if !printed.to_ascii_lowercase().contains("usage") => Some(false),
            _ => None,
        }
    }
}

/// The unit through which systemd runs the script.
fn generated_unit(name: &str) -> Option<UnitStatus> {
    systemd::is_running().then(|| UnitStatus::ask(name).ok()).flatten()
}

fn text_of(name: &str) -> String {
    String::from_utf8_lossy(&fs::read(sysvinit::script(name)).unwrap_or_default()).into_owned()
}
