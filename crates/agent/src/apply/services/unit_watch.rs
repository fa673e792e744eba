//! Follows one systemd unit over time. One look cannot tell a running service from one between two crashes.

use std::time::{Duration, Instant};

use super::expected::LaterStop;
use crate::host::systemd::{self, UnitStatus};

/// How long a service must stay up. systemd calls a simple service active before its program has run.
pub const TIME_TO_CRASH: Duration = Duration::from_millis(1500);
/// The same for a service that has crashed before.
const TIME_TO_RECOVER: Duration = Duration::from_secs(5);
/// How long systemd gets to restart a service. A little more than the common `RestartSec=5`.
const RESTART_TIMEOUT: Duration = Duration::from_secs(6);
/// How long a start or a stop may take, since systemd's own limits can be switched off.
const TRANSITION_TIMEOUT: Duration = Duration::from_mins(5);
/// How many restarts make a crash loop. With fewer, it may only have been waiting for something that it needs.
const CRASHES_IN_A_LOOP: u32 = 3;
/// 128 + TERM, with which Java and many scripts answer a stop.
const STOPPED_BY_TERM: &str = "143";

/// The state of a unit or an init script. Each text completes a sentence that starts with the service's name.
#[derive(Debug, Clone, PartialEq)]
pub enum Liveness {
    Up,
    /// Up, but not for long enough yet.
    Settling,
    /// Starting, stopping, or up again after a crash.
    Undecided(String),
    /// Not running, and not meant to be.
    Idle(String),
    /// Not running, with no error.
    Stopped(String),
    Failed(String),
    Unknown(String),
}

#[derive(Default)]
pub struct UnitWatch {
    last: Option<UnitStatus>,
    /// Since when it has been in the state that it has in `last`.
    since: Option<Instant>,
    /// When it was last started or reloaded by a step.
    touched: Option<Instant>,
    was_found_running: bool,
    /// The restarts that were seen since it was last up for long enough.
    restarts: u32,
}

impl UnitWatch {
    /// For a unit that a step has just started, restarted or reloaded.
    pub fn after_start(name: &str) -> Self {
        let now = Some(Instant::now());
        Self { last: UnitStatus::ask(name).ok(), since: now, touched: now, ..Self::default() }
    }

    pub fn of_running(name: &str) -> Self {
        Self { last: UnitStatus::ask(name).ok(), was_found_running: true, ..Self::default() }
    }

    fn has_restarted(&self) -> bool {
        self.restarts > 0 || self.last.as_ref().and_then(|unit| unit.restarts) > Some(0)
    }

    pub fn look(&mut self, name: &str, later_stop: LaterStop) -> Liveness {
        match UnitStatus::ask(name) {
            Ok(unit) => match self.take(unit, later_stop) {
                // systemd forgets why a unit is inactive, unless another unit refers to it.
                Liveness::Stopped(_) if self.is_forgotten() && systemd::has_conditions(name) => {
                    Liveness::Idle("is inactive, and has a condition that can keep it from starting".to_owned())
                }
                verdict => verdict,
            },
            Err(failure) => Liveness::Unknown(format!("is not known to be active: {failure}")),
        }
    }

    fn is_forgotten(&self) -> bool {
        self.touched.is_some() && self.last.as_ref().is_some_and(|unit| unit.condition_was_met.is_none())
    }

    fn take(&mut self, unit: UnitStatus, later_stop: LaterStop) -> Liveness {
        let last = self.last.take();
        let has_restarted = last.as_ref().is_some_and(|last| match (last.restarts, unit.restarts) {
            (Some(before), Some(now)) => now > before,
            // systemd counts restarts only since version 235.
            _ => unit.main_pid.is_some() && unit.main_pid != last.main_pid,
        });
        self.restarts += u32::from(has_restarted);
        if has_restarted || last.is_none_or(|last| last.state != unit.state || last.sub_state != unit.sub_state) {
            self.since = None;
        }
        let seen_for = self.since.get_or_insert_with(Instant::now).elapsed();
        self.last = Some(unit.clone());
        let verdict = self.judge(&unit, seen_for, later_stop);
        if verdict == Liveness::Up {
            self.restarts = 0;
        }
        verdict
    }

    fn judge(&self, unit: &UnitStatus, seen_for: Duration, later_stop: LaterStop) -> Liveness {
        let (state, ending) = (unit.state.as_str(), unit.describe_ending());
        let guess = if self.was_found_running && !self.has_restarted() { Duration::MAX } else { seen_for };
        let up_for = unit.active_for.unwrap_or(guess).min(self.touched.map_or(Duration::MAX, |at| at.elapsed()));
        let is_active = matches!(state, "active" | "reloading" | "refreshing");
        let has_process = state != "active" || matches!(&*unit.sub_state, "running" | "");
        let awaits_restart =
            state == "activating" && (unit.sub_state.is_empty() || unit.sub_state.starts_with("auto-restart"));
        let needed = if self.has_restarted() { TIME_TO_RECOVER } else { TIME_TO_CRASH };
        let may_be_stopped =
            later_stop == LaterStop::Possible && (state == "inactive" || unit.exit_status == STOPPED_BY_TERM);
        match state {
            _ if is_active && (!has_process || up_for >= needed) => Liveness::Up,
            "inactive" | "failed" if later_stop == LaterStop::Named => {
                Liveness::Idle(format!("is {state}, after a later step"))
            }
            "inactive" | "failed" if may_be_stopped => {
                Liveness::Unknown(format!("is {state}, and a later step may have stopped it"))
            }
            "failed" => Liveness::Failed(format!("has failed{ending}")),
            "inactive" => judge_inactive(unit),
            _ if awaits_restart && unit.result == "success" && seen_for >= RESTART_TIMEOUT => {
                Liveness::Idle("has exited successfully, and waits for its next start".to_owned())
            }
            _ if self.restarts >= CRASHES_IN_A_LOOP || (awaits_restart && seen_for >= RESTART_TIMEOUT) => {
                Liveness::Failed(format!("is in a crash loop{ending}"))
            }
            _ if is_active && self.has_restarted() => Liveness::Undecided("was restarted a moment ago".to_owned()),
            _ if is_active => Liveness::Settling,
            _ if awaits_restart => Liveness::Undecided(format!("is activating, and waits for a restart{ending}")),
            "activating" if unit.kind == "oneshot" && unit.is_triggered => Liveness::Idle("is activating".to_owned()),
            _ if seen_for >= TRANSITION_TIMEOUT => Liveness::Failed(format!("is still {state}")),
            "activating" | "deactivating" if !unit.sub_state.is_empty() => Liveness::Undecided(format!("is {state}")),
            _ if unit.is_said_to_be_active => Liveness::Up,
            _ => Liveness::Unknown(format!("is {state}")),
        }
    }
}

fn judge_inactive(unit: &UnitStatus) -> Liveness {
    if unit.kind.is_empty() {
        Liveness::Unknown("is inactive".to_owned())
    } else if unit.condition_was_met == Some(false) || unit.result == "exec-condition" {
        Liveness::Idle("is inactive, because a condition of its unit is not met".to_owned())
    } else if unit.kind == "oneshot" {
        Liveness::Idle("is inactive, which is normal for a finished oneshot unit without RemainAfterExit".to_owned())
    } else if unit.is_triggered || unit.kind == "dbus" {
        Liveness::Idle("is inactive until it is needed".to_owned())
    } else {
        let advice = "if its program forks, give the unit Type=forking, and if it is meant to end, Type=oneshot";
        Liveness::Stopped(format!("is inactive, with no error; {advice}"))
    }
}
