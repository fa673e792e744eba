//! The run of an instance that leaves a warm pool. It repeats the checks and no other step, and completes the hook.

use std::time::{Duration, Instant};

use super::environment;
use super::start::{begin, fail_unrecorded};
use super::supervisor::Supervisor;
use super::warm_pool::{self, Watcher};
use crate::host::fork::{self, Background};
use crate::host::signals;
use crate::journal::pending::{self, NextLaunch};
use crate::journal::{self, Lock, Record, Run, now};
use crate::signal;
use crate::wiring::Wiring;
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::{Failure, Layout, Result, exit, http, log};

/// Performs that run. `interrupted` is an update that the pool's stop cut off, and `finish` continues it in a child.
pub fn leave(
    seen: &NextLaunch,
    interrupted: Option<Run>,
    finish: fn(&Run, &Wiring) -> u8,
    wiring: &Wiring,
) -> Result<u8> {
    let layout = &wiring.layout;
    // What an earlier release stored must be in the store before the journal is replaced.
    _ = pending::update(layout, |_| {});
    let heartbeats = Background::start(|| keep_hook_alive(seen));
    if let Some(update) = interrupted.filter(|_| !Lock::is_held(layout)) {
        let is_stopping = Background::start(|| finish(&update, wiring))?.wait_passing_signals();
        if is_stopping || journal::read(layout)?.is_some_and(|run| run.awaits_resume()) {
            return Ok(0);
        }
    }
    environment::restore(&seen.request.environment);
    let Some(lock) = await_updates(seen, layout) else {
        signals::hold();
        let failure = Failure::with_code(exit::TIMED_OUT, "an update was still running at the deadline (--timeout)");
        return Ok(fail_unrecorded(seen.request.clone(), failure, wiring).exit_code);
    };
    // An update may have stored other checks meanwhile, or another process may have been quicker.
    let work = pending::read(layout)?;
    let is_due = |now: &NextLaunch| now.in_service_in.is_none() || now.in_service_in == seen.in_service_in;
    let Some(next) = work.next_launch.filter(is_due) else { return Ok(0) };
    environment::restore(&next.request.environment);
    signals::hold();
    log::notice("this instance is leaving its warm pool; the waitFor checks are repeated, and no other step");
    let identified = next.instance_id.map(|instance_id| Record::Identified { instance_id });
    let records = [identified, next.located, Some(Record::Planned(next.checks)), Some(Record::LeftPool { at: now() })];
    let masks = next.masks.into_iter().map(|fingerprints| Record::Masks { fingerprints });
    let (run, journal) = begin(next.request, wiring, &Vec::from_iter(records.into_iter().flatten().chain(masks)));
    drop(heartbeats);
    let ran = Supervisor::new(run, journal, wiring).run_to_completion();
    warm_pool::watch_after(ran.run.as_ref(), lock, Watcher::Replace, layout);
    Ok(ran.exit_code)
}

/// Takes the lock once no run or cfn-init is under way. `None` if the hook's `--timeout` passes first.
fn await_updates(next: &NextLaunch, layout: &Layout) -> Option<Lock> {
    let timeout = next.request.timeout().unwrap_or(Duration::MAX).min(Duration::from_hours(48));
    let mut has_said = false;
    fork::poll_until(Instant::now() + timeout, || {
        let is_updating =
            pending::read(layout).is_ok_and(|work| work.updates.iter().any(|each| each.by.is_alive(layout)));
        let lock = if is_updating { None } else { Lock::acquire(layout, Duration::from_millis(300)) };
        if lock.is_none() && !std::mem::replace(&mut has_said, true) {
            log::notice("this instance is leaving its warm pool, and waits for the update that is in progress");
        }
        lock
    })
}

/// Sends heartbeats. The first comes early, since the hook may have waited through a whole boot already.
fn keep_hook_alive(next: &NextLaunch) -> u8 {
    environment::restore(&next.request.environment);
    let aws = Aws::new(next.request.access.clone());
    let hook = next.request.other_targets.lifecycle_hook.clone().unwrap_or_default();
    let beat = async {
        signal::keep_alive(&aws, &hook, Duration::from_secs(1)).await;
        Ok(())
    };
    u8::from(http::block_on(beat).is_err())
}
