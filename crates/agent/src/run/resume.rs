//! Does the work that is pending: a run that a reboot, a crash or `--detach` left in the journal, the signals of earlier
//! runs, and the launch hook of an instance that leaves a warm pool.

use std::time::Duration;

use super::ownership::is_from_another_instance;
use super::start::{already_running, start_log};
use super::supervisor::{Ran, Supervisor};
use super::warm_pool::Watcher;
use super::warm_pool::watch::{self, Seen};
use super::{console, earlier_signals, environment, leaving, warm_pool};
use crate::host::fork::Background;
use crate::host::{machine, signals};
use crate::journal::pending::{self, NextLaunch, PendingWork};
use crate::journal::{self, Journal, Lock, Record, Run, now};
use crate::wiring::Wiring;
use cfn_boot_runtime::evidence::run_line::RunEvent;
use cfn_boot_runtime::{Failure, Layout, Result, log};

const MOST_BOOTS: u32 = 3;
/// Long enough for the worker of a killed supervisor to end its step.
const LOCK_TIMEOUT: Duration = Duration::from_secs(6);

pub fn resume(wiring: &Wiring) -> Result<u8> {
    let layout = &wiring.layout;
    // The unit starts on every boot. Checking before it takes the lock keeps it from blocking a run in user data.
    let run = pending_run(layout)?;
    let work = if run.is_some() { pending::read_or_warn(layout) } else { pending::read(layout)? };
    let earlier = work.unsignalled_runs();
    let next_request = work.next_launch.as_ref().map(|next| &next.request);
    let Some(request) = run.iter().chain(&earlier).find_map(Run::request).or(next_request) else {
        return nothing_to_resume();
    };
    start_log(request, layout);
    let Some(next) = &work.next_launch else { return continue_all(run, &work, &[], wiring) };
    // It is asked first, since what is pending from before the stay in the pool must not answer the hook.
    let is_leaving = (run.is_some() || !earlier.is_empty()) && watch::is_leaving(next, layout);
    match run {
        Some(run) if warm_pool::must_be_continued(&run, next) => {
            let is_late = is_leaving && next.is_entering_pool && run.outcome.is_none() && run.left_pool_at.is_none();
            continue_all(Some(run), &work, is_late.then(|| Record::LeftPool { at: now() }).as_slice(), wiring)
        }
        run if is_leaving => leaving::leave(next, run.filter(|run| run.outcome.is_none()), continue_quietly, wiring),
        Some(run) if run.outcome.is_none() && !Lock::is_held(layout) => continue_all(Some(run), &work, &[], wiring),
        run => watch_pool(next, run.filter(|run| run.outcome.is_some()), &work, wiring),
    }
}

fn pending_run(layout: &Layout) -> Result<Option<Run>> {
    Ok(journal::read(layout)?.filter(Run::is_pending))
}

/// Continues the run in this process, and the earlier signals beside it.
fn continue_all(run: Option<Run>, work: &PendingWork, records: &[Record], wiring: &Wiring) -> Result<u8> {
    let senders = earlier_signals::start_senders(work, wiring);
    let Some(run) = run else { return Ok(first_failure(senders)) };
    let Some((ran, lock)) = continue_run(&run, records, wiring)? else { return Ok(first_failure(senders)) };
    warm_pool::watch_after(ran.run.as_ref(), lock, Watcher::Replace, &wiring.layout);
    if !senders.is_empty() {
        signals::release();
        first_failure(senders);
    }
    Ok(ran.exit_code)
}

/// Signals are retried in the background, so that an outage of CloudFormation does not hide the hook.
fn watch_pool(next: &NextLaunch, decided: Option<Run>, work: &PendingWork, wiring: &Wiring) -> Result<u8> {
    let layout = &wiring.layout;
    let mut senders = Vec::from_iter(decided.and_then(|run| Background::start(|| continue_quietly(&run, wiring)).ok()));
    senders.extend(earlier_signals::start_senders(work, wiring));
    match watch::until_launch(next, layout)? {
        Seen::Leaving => {
            drop(senders);
            return leaving::leave(next, None, continue_quietly, wiring);
        }
        Seen::NothingDue => {}
        Seen::AnotherInstance => pending::update(layout, |work| work.next_launch = None)?,
    }
    if senders.is_empty() { nothing_to_resume() } else { Ok(first_failure(senders)) }
}

fn first_failure(senders: Vec<Background>) -> u8 {
    senders.into_iter().map(Background::exit_code).fold(0, |first, code| if first == 0 { code } else { first })
}

/// For a child. Returns its exit code.
fn continue_quietly(run: &Run, wiring: &Wiring) -> u8 {
    match continue_run(run, &[], wiring) {
        Ok(ran) => ran.map_or(0, |(ran, _)| ran.exit_code),
        Err(failure) => {
            log::error(&failure);
            failure.exit_code
        }
    }
}

/// `None` if it turns out that there is nothing to continue. `records` are added to its journal.
fn continue_run(seen: &Run, records: &[Record], wiring: &Wiring) -> Result<Option<(Ran, Lock)>> {
    let layout = &wiring.layout;
    let Some(request) = seen.request() else { return Ok(None) };
    environment::restore(&request.environment);
    let is_foreign = is_from_another_instance(seen)?;
    let lock = Lock::acquire(layout, LOCK_TIMEOUT).ok_or_else(already_running)?;
    let Some(mut run) = pending_run(layout)?.filter(|run| run.header.at == seen.header.at) else {
        return nothing_to_resume().map(|_| None);
    };
    if is_foreign {
        Journal::remove(layout);
        log::notice("the journal is from another instance, probably through a baked image; it is removed, not resumed");
        return Ok(None);
    }
    signals::hold();
    let records = [&[Record::Resumed { boot_id: machine::boot_id() }], records].concat();
    let journal = Journal::reopen(layout, &records);
    records.into_iter().for_each(|record| run.take(record));
    if run.outcome.is_some() {
        let ran = Supervisor::new(run, journal, wiring).run_to_completion();
        console::announce_exit(seen, ran.exit_code, layout);
        return Ok(Some((ran, lock)));
    }
    console::announce(&run, RunEvent::Resumed, layout);
    let is_stuck = run.interruptions() >= MOST_BOOTS;
    let supervisor = Supervisor::new(run, journal, wiring);
    if is_stuck {
        let advice = "if it reboots on purpose, give it waitAfterCompletion: forever and end it with reboot";
        let message = format!("{} was interrupted on {MOST_BOOTS} boots; {advice}", supervisor.activity());
        return Ok(Some((supervisor.fail(Failure::new(message)), lock)));
    }
    Ok(Some((supervisor.run_to_completion(), lock)))
}

fn nothing_to_resume() -> Result<u8> {
    log::say("nothing to resume");
    Ok(0)
}
