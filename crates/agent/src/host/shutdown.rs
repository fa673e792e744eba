//! Whether the machine is going down. No question here waits long for a systemd that has stopped answering.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use super::{programs, systemd};

pub const TIMEOUT: Duration = Duration::from_secs(2);
/// Applies after a question went unanswered, so that a long plan does not wait at every step.
const SHORT_TIMEOUT: Duration = Duration::from_millis(200);
const ASK_LOGIND: [&str; 5] = [
    "get-property",
    "org.freedesktop.login1",
    "/org/freedesktop/login1",
    "org.freedesktop.login1.Manager",
    "PreparingForShutdown",
];

/// Asks again and again in the course of a run.
#[derive(Default)]
pub struct ShutdownWatch {
    was_slow: Cell<bool>,
}

impl ShutdownWatch {
    pub fn has_begun(&self) -> bool {
        let (started, timeout) = (Instant::now(), if self.was_slow.get() { SHORT_TIMEOUT } else { TIMEOUT });
        let answer = has_begun_within(timeout);
        self.was_slow.set(started.elapsed() >= timeout);
        answer
    }
}

/// Whether a reboot or a power-off has begun, or waits only for a delay inhibitor.
pub fn has_begun_within(timeout: Duration) -> bool {
    // In the last stage, systemd has replaced itself with systemd-shutdown.
    if std::fs::read_to_string("/proc/1/comm").is_ok_and(|name| name.starts_with("systemd-shutdow")) {
        return true;
    }
    let deadline = Instant::now() + timeout;
    let time_left = || deadline.saturating_duration_since(Instant::now());
    // logind goes first: it hands over to systemd, so the other order could miss the moment in between.
    if systemd::is_running() && answer("busctl", &ASK_LOGIND, timeout / 2).is_some_and(|text| text == "b true") {
        return true;
    }
    match system_state(time_left()).as_deref() {
        Some("stopping") => true,
        // Late in a shutdown systemd no longer answers, but it has disabled logins by then.
        None | Some("" | "unknown") if systemd::is_running() => Path::new("/run/nologin").exists(),
        _ if systemd::is_running() => false,
        _ => answer("runlevel", &[], time_left()).is_some_and(|levels| levels.ends_with(['0', '6'])),
    }
}

/// systemd's word for it, such as `running`.
pub fn system_state(timeout: Duration) -> Option<String> {
    answer("systemctl", &["is-system-running"], timeout)
}

/// Whether the shutdown is known to be one that no boot follows.
pub fn is_power_off() -> bool {
    let jobs = answer("systemctl", &["list-jobs", "--no-legend"], TIMEOUT).unwrap_or_default();
    jobs.split_whitespace().any(|word| ["poweroff.target", "halt.target"].contains(&word))
}

fn answer(program: &str, arguments: &[&str], timeout: Duration) -> Option<String> {
    programs::ask_within(timeout, &programs::find(program)?, arguments).ok().map(|answer| answer.text)
}
