//! Signals that have outlived their run's journal. They are in the store of pending work until they arrive.

use std::time::{Duration, Instant};

use super::environment;
use super::ownership::is_from_another_instance;
use super::supervisor::Supervisor;
use super::warm_pool::{self, watch};
use crate::host::fork::Background;
use crate::host::signals;
use crate::journal::pending::{self, PendingWork};
use crate::journal::{Journal, Request, Run, now};
use crate::signal::TargetKind;
use crate::wiring::Wiring;
use cfn_boot_runtime::{Layout, exit, log};

/// How long they may delay a new run.
const SHORT_TRY: Duration = Duration::from_secs(10);
/// How long they are kept. A stack gives up after 12 hours, and a lifecycle hook after 48.
const LIFETIME: Duration = Duration::from_hours(48);

/// Stores the signals of the run whose journal is about to be replaced, and tries all earlier ones briefly.
/// A target of the new run gets the new outcome instead.
pub fn try_before(new: &Request, replaced: Option<Run>, wiring: &Wiring) {
    let layout = &wiring.layout;
    let mut runs = pending::read(layout).map(|work| work.unsignalled_runs()).unwrap_or_default();
    if let Some(replaced) = replaced {
        // After a crash, it may be both in the store and in the journal.
        runs.retain(|run| run.header.at != replaced.header.at);
        runs.push(replaced);
    }
    if runs.is_empty() {
        return;
    }
    for run in &mut runs {
        let shared = run.targets_shared_with(new);
        run.header.request = run.request().map(|request| Request { report: None, ..request.without(&shared) });
    }
    if let Err(failure) = pending::update(layout, |work| runs.iter().for_each(|run| work.keep_signals_of(run))) {
        log::warn(format!("cannot store a pending signal, so it is tried only once more: {failure}"));
    }
    runs.retain(Run::is_pending);
    let deadline = Instant::now() + 2 * SHORT_TRY;
    let senders: Vec<_> = runs.into_iter().filter_map(|run| start_sender(run, Some(SHORT_TRY), wiring)).collect();
    senders.into_iter().for_each(|sender| _ = sender.exit_code_by(deadline));
}

/// Tries each for its own `--signal-timeout`.
pub fn start_senders(work: &PendingWork, wiring: &Wiring) -> Vec<Background> {
    work.unsignalled_runs().into_iter().filter_map(|run| start_sender(run, None, wiring)).collect()
}

/// Sends them in a child, since the run that follows must fork.
fn start_sender(run: Run, timeout: Option<Duration>, wiring: &Wiring) -> Option<Background> {
    Background::start(|| send(run, timeout, wiring)).inspect_err(|failure| log::warn(failure)).ok()
}

fn send(mut run: Run, timeout: Option<Duration>, wiring: &Wiring) -> u8 {
    let layout = &wiring.layout;
    let Some(request) = run.request().cloned() else { return 0 };
    environment::restore(&request.environment);
    let is_expired = run.outcome.as_ref().is_none_or(|outcome| now() - outcome.at > LIFETIME.as_secs_f64());
    match is_from_another_instance(&run) {
        Ok(false) if !is_expired => {}
        Ok(is_foreign) => {
            let why = if is_foreign { "it is from another instance" } else { "it is more than 48 hours old" };
            log::warn(format!("the pending signal of an earlier run is dropped, since {why}"));
            _ = pending::update(layout, |work| work.drop_signals_of(&run));
            return 0;
        }
        Err(failure) => {
            log::warn(failure);
            return exit::UNDELIVERED;
        }
    }
    log::notice("the signal of an earlier run is still pending, and is tried again");
    let signal_timeout = request.signal_timeout().min(timeout.unwrap_or(Duration::MAX));
    let withheld = is_hook_outdated(&run, layout).then_some(TargetKind::LifecycleHook);
    run.header.request =
        Some(Request { signal_timeout_seconds: signal_timeout.as_secs_f64(), ..request.without(withheld.as_slice()) });
    signals::hold();
    let Some(mut run) = Supervisor::new(run, Journal::discarded(), wiring).run_to_completion().run else { return 0 };
    run.header.request = Some(request);
    // A new run may have taken its target over meanwhile.
    _ = pending::update(layout, |work| {
        if let Some(mut stored) = work.unsignalled_runs().into_iter().find(|each| each.header.at == run.header.at) {
            stored.deliveries.clone_from(&run.deliveries);
            work.keep_signals_of(&stored);
        }
    });
    if run.is_pending() { exit::UNDELIVERED } else { 0 }
}

/// Whether its CONTINUE was for entering a warm pool, and would now answer the hook for leaving it.
fn is_hook_outdated(run: &Run, layout: &Layout) -> bool {
    let next = pending::read(layout).ok().and_then(|work| work.next_launch);
    run.undelivered().contains(&TargetKind::LifecycleHook)
        && next.is_some_and(|next| !warm_pool::must_be_continued(run, &next) && watch::is_leaving(&next, layout))
}
