//! Reboots and shutdowns, which leave a run open for `resume`.

use std::time::{Duration, Instant};

use super::{Ran, RunEnding, Supervisor};
use crate::host::{shutdown, systemd, units};
use crate::journal::{self, Journal, Record};
use crate::run::channel::Wake;
use crate::run::console::announce;
use crate::run::report;
use cfn_boot_runtime::evidence::cause::FailureCause;
use cfn_boot_runtime::evidence::console;
use cfn_boot_runtime::evidence::marker::Marker;
use cfn_boot_runtime::evidence::run_line::RunEvent;
use cfn_boot_runtime::log::{self, Heartbeat};
use cfn_boot_runtime::{Failure, Result, exit, threads};

pub const POLL: Duration = Duration::from_secs(1);
const REBOOT_TIMEOUT: Duration = Duration::from_mins(10);
/// How long to stay once the reboot has begun. Returning would let the caller's script continue as if the run were over.
const STAY_DURING_SHUTDOWN: Duration = Duration::from_secs(30);
/// Limits on the work of suspending. They are short, since the network is about to go and the shutdown waits for us.
const REPORT_TIMEOUT: Duration = Duration::from_secs(5);
const STREAM_TIMEOUT: Duration = Duration::from_secs(2);
const DISK_TIMEOUT: Duration = Duration::from_secs(2);
/// How long systemd gets to say whether a shutdown has begun. A wrong FAILURE costs more than a late one.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

impl Supervisor<'_> {
    /// Suspends the run instead if the machine is going down, since the step has then not had a fair try.
    pub(super) fn fail_unless_shutting_down(&self, failure: Failure) -> Result<RunEnding> {
        let may_be_shutdown = failure.exit_code > 128 || systemd::is_running();
        if may_be_shutdown && self.is_shutting_down(ANSWER_TIMEOUT) {
            Ok(RunEnding::Suspended(Some(failure)))
        } else {
            Err(failure)
        }
    }

    /// Holds SUCCESS back until after a reboot that has begun. Not for a power-off, after which it would never be sent.
    pub(super) fn succeed_unless_rebooting(&self) -> RunEnding {
        let is_rebooting =
            systemd::is_running() && self.is_shutting_down(shutdown::TIMEOUT) && !shutdown::is_power_off();
        if is_rebooting { RunEnding::Suspended(None) } else { RunEnding::Succeeded }
    }

    fn is_shutting_down(&self, timeout: Duration) -> bool {
        let time_left = self.deadline.map_or(timeout, |deadline| deadline.saturating_duration_since(Instant::now()));
        shutdown::has_begun_within(time_left.clamp(POLL, timeout))
    }

    fn rebooting_step(&self) -> Option<String> {
        self.run.label(self.run.rebooting?).map(ToString::to_string)
    }

    /// Waits until the machine goes down, so that a reboot that never happens is detected.
    pub(super) fn await_reboot(&mut self) -> Result<RunEnding> {
        if !units::can_resume(&self.wiring.layout) {
            return Ok(RunEnding::Suspended(None));
        }
        let _heartbeat = Heartbeat::start("the wait for the reboot");
        let step = self.rebooting_step().unwrap_or_else(|| "a step".to_owned());
        let latest = Instant::now() + REBOOT_TIMEOUT;
        let until = self.deadline.map_or(latest, |deadline| deadline.min(latest));
        let mut shutting_down_since = None;
        loop {
            let failure = match self.wakes.next(Some(until.min(Instant::now() + POLL))) {
                Some(Wake::Signal(signal)) => {
                    let what = format!("the wait for the reboot after {step} was interrupted by {signal}");
                    Some(Failure::with_code(exit::for_signal(signal as i32), what + ", with no shutdown in progress"))
                }
                None if Instant::now() >= until => {
                    let what = format!("{step} has waitAfterCompletion: forever, but no reboot came");
                    Some(Failure::with_code(exit::TIMED_OUT, what + "; remove that, or make it reboot"))
                }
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

    /// Uploads the report once a shutdown has begun. Under cloud-init, TERM comes only after the network has gone.
    /// Returns whether it is still worth looking.
    pub(super) fn report_if_shutting_down(&self) -> bool {
        if !self.is_shutting_down(POLL) {
            return true;
        }
        let mut run = self.run.clone();
        let interruption = Some(self.cut_short(exit::FAILURE, "was running when a shutdown began"));
        run.take(Record::Suspended { interruption });
        report::upload(&self.aws, &run, &self.remote_log, REPORT_TIMEOUT);
        false
    }

    /// Why nothing would continue the run after a reboot, so that nobody would ever be signalled.
    fn obstacle_to_resuming(&self) -> Option<String> {
        let layout = self.wiring.layout.clone();
        let look = move || {
            if journal::is_only_in_memory(&layout) {
                return Some(
                    "its journal cannot be written to any disk; free some space, or make /var writable".to_owned(),
                );
            }
            let error = units::can_resume(&layout).then(|| units::RESUME.enable_unless_enabled())?.err()?;
            Some(format!("{} cannot be installed: {error}", units::RESUME.name))
        };
        threads::within(DISK_TIMEOUT, look)?
    }

    /// Leaves the run open. A rollback ends instances this way, so what was going on must leave the machine now.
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
        let cause_of = |failure| FailureCause { exit_code: None, ..self.cause(failure, self.run.current) };
        let cause = interruption.as_ref().map(cause_of);
        self.to_console(&format!("{text}{}", cause.as_ref().map(console::trailer).unwrap_or_default()));
        announce(&self.run, RunEvent::Suspended, &self.wiring.layout);
        log::notice(text);
        self.remote_log.mark(&cause.map_or_else(|| Marker::planned_reboot(self.rebooting_step()), Marker::Suspended));
        if interruption.is_some() {
            report::upload(&self.aws, &self.run, &self.remote_log, REPORT_TIMEOUT);
        }
        self.remote_log.flush(STREAM_TIMEOUT);
        Ran { exit_code: 0, run: Some(self.run) }
    }
}
