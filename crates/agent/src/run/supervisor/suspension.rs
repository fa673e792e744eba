//! Reboots and shutdowns, which leave a run open for `resume`.

use std::time::{Duration, Instant};

use super::{RunEnding, Supervisor};
use crate::host::{shutdown, systemd, units};
use crate::journal::{self, Journal, Record};
use crate::run::channel::Wake;
use crate::run::ran::Ran;
use crate::run::report;
use cfn_boot_runtime::evidence::cause::Cause;
use cfn_boot_runtime::evidence::console;
use cfn_boot_runtime::evidence::marker::Marker;
use cfn_boot_runtime::failure::{Failure, Result, exit};
use cfn_boot_runtime::log::{self, Heartbeat};
use cfn_boot_runtime::threads;

pub const POLL: Duration = Duration::from_secs(1);
const REBOOT_TIMEOUT: Duration = Duration::from_mins(10);
/// Once the reboot has begun, returning early would let the caller's script continue as if the run were over.
const STAY_DURING_SHUTDOWN: Duration = Duration::from_secs(30);
/// The network is about to go, and the shutdown waits for us.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);
const STREAM_TIMEOUT: Duration = Duration::from_secs(2);
const DISK_TIMEOUT: Duration = Duration::from_secs(2);
/// A wrong FAILURE costs more than a late one, so systemd gets longer than usual to answer.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

impl Supervisor<'_> {
    /// A step that fails while the machine goes down has not had a fair try.
    pub(super) fn fail_unless_shutting_down(&self, failure: Failure) -> Result<RunEnding> {
        let may_be_shutdown = failure.exit_code > 128 || systemd::is_running();
        if may_be_shutdown && self.is_shutting_down(ANSWER_TIMEOUT) {
            Ok(RunEnding::Suspended(Some(failure)))
        } else {
            Err(failure)
        }
    }

    /// SUCCESS waits for a machine that is coming back. After a power-off it would never go out.
    pub(super) fn succeed_unless_rebooting(&self) -> RunEnding {
        let is_rebooting =
            systemd::is_running() && self.is_shutting_down(shutdown::TIMEOUT) && !shutdown::is_power_off();
        if is_rebooting { RunEnding::Suspended(None) } else { RunEnding::Succeeded }
    }

    fn is_shutting_down(&self, timeout: Duration) -> bool {
        let time_left = self.deadline.map_or(timeout, |deadline| deadline.saturating_duration_since(Instant::now()));
        shutdown::has_begun_within(time_left.clamp(POLL, timeout))
    }

    /// Waits until the machine goes down, so that a reboot that never happens is detected.
    pub(super) fn await_reboot(&mut self) -> Result<RunEnding> {
        if !units::can_resume(&self.wiring.layout) {
            return Ok(RunEnding::Suspended(None));
        }
        let _heartbeat = Heartbeat::start("the wait for the reboot");
        let step =
            self.run.rebooting.and_then(|step| self.run.label(step)).map_or("a step".to_owned(), ToString::to_string);
        let latest = Instant::now() + REBOOT_TIMEOUT;
        let until = self.deadline.map_or(latest, |deadline| deadline.min(latest));
        let mut shutting_down_since = None;
        loop {
            let failure = match self.wakes.next(Some(until.min(Instant::now() + POLL))) {
                Some(Wake::Signal(signal)) => Some(Failure::with_code(
                    exit::for_signal(signal as i32),
                    format!(
                        "the wait for the reboot after {step} was interrupted by {signal}, with no shutdown under way"
                    ),
                )),
                None if Instant::now() >= until => Some(Failure::with_code(
                    exit::TIMED_OUT,
                    format!(
                        "{step} has waitAfterCompletion: forever, but no reboot came; remove that, or make it reboot"
                    ),
                )),
                None => None,
                Some(_) => continue,
            };
            if shutting_down_since.is_none() && self.is_shutting_down(ANSWER_TIMEOUT) {
                shutting_down_since = Some(Instant::now());
            }
            match (shutting_down_since, failure) {
                (Some(since), None) if since.elapsed() < STAY_DURING_SHUTDOWN => {}
                (Some(_), _) => return Ok(RunEnding::Suspended(None)),
                (None, Some(failure)) => return Err(failure),
                (None, None) => {}
            }
        }
    }

    /// Under cloud-init, TERM comes only after the network has gone, which is too late for the report.
    /// Returns whether it is still worth looking.
    pub(super) fn report_if_shutting_down(&self) -> bool {
        if !self.is_shutting_down(POLL) {
            return true;
        }
        let mut run = self.run.clone();
        run.take(Record::Suspended {
            interruption: Some(self.cut_short(exit::FAILURE, "was running when a shutdown began")),
        });
        report::upload(&self.aws, &run, &self.remote_log, REPORT_TIMEOUT);
        false
    }

    /// Why nothing would continue the run after a reboot, so that nobody would ever be signalled.
    fn obstacle_to_resuming(&self) -> Option<String> {
        let layout = self.wiring.layout.clone();
        let look = move || {
            if journal::is_only_in_memory(&layout) {
                return Some("no disk takes its journal; free some space, or make /var writable".to_owned());
            }
            let error = units::can_resume(&layout).then(|| units::RESUME.enable_unless_enabled())?.err()?;
            Some(format!("{} cannot be installed: {error}", units::RESUME.name))
        };
        threads::within(DISK_TIMEOUT, look)?
    }

    /// A rollback ends instances this way, so what was going on must leave the machine now.
    pub(super) fn suspend(mut self, interruption: Option<Failure>) -> Ran {
        // The worker records masks between steps, so not those that an interrupted step has shown.
        if let Some(fingerprints) = interruption.as_ref().and_then(|_| log::unsaved_masks()) {
            Journal::reopen(&self.wiring.layout, &[Record::Masks { fingerprints }]);
        }
        let record = Record::Suspended { interruption: interruption.clone() };
        Journal::reopen(&self.wiring.layout, std::slice::from_ref(&record));
        if let Some(obstacle) = self.obstacle_to_resuming() {
            let failure = interruption.unwrap_or_else(|| Failure::new("the machine is about to reboot"));
            self.decide(Some(failure.advise(format!("the run could not continue afterwards, since {obstacle}"))));
            return self.deliver();
        }
        self.run.take(record);
        let notice = console::SUSPENDED;
        let text = interruption.as_ref().map_or(notice.to_owned(), |failure| format!("{notice}\n{failure}"));
        // The run has not ended, so it has no exit code.
        let cause =
            interruption.as_ref().map(|failure| Cause { exit_code: None, ..self.cause(failure, self.run.current) });
        self.to_console(&format!("{text}{}", cause.as_ref().map(console::trailer).unwrap_or_default()));
        log::notice(text);
        let step = self.run.rebooting.and_then(|step| self.run.label(step)).map(ToString::to_string);
        self.remote_log.mark(&cause.map_or_else(|| Marker::planned_reboot(step), Marker::Suspended));
        if interruption.is_some() {
            report::upload(&self.aws, &self.run, &self.remote_log, REPORT_TIMEOUT);
        }
        self.remote_log.flush(STREAM_TIMEOUT);
        Ran { exit_code: 0, run: Some(self.run) }
    }
}
