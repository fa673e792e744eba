//! The start of a run: its lock, its journal and the unit that resumes it.

use std::time::Duration;

use super::ownership::is_from_another_instance;
use super::supervisor::{Ran, Supervisor};
use super::warm_pool::{self, Watcher};
use super::{console, earlier_signals, resume_unit};
use crate::host::{ecs, machine, signals, units};
use crate::journal::{self, FORMAT, Header, Journal, Lock, Record, Request, Run, now};
use crate::wiring::Wiring;
use cfn_boot_runtime::evidence::run_line::RunEvent;
use cfn_boot_runtime::{Failure, Layout, Result, log};

const LOCK_TIMEOUT: Duration = Duration::from_millis(300);

/// Performs a new run. An error means that the run did not begin, and that nothing was signalled.
pub fn start(request: Request, wiring: &Wiring) -> Result<Ran> {
    let (lock, earlier) = take_lock(&request, &wiring.layout)?;
    if let Some(refused) = refuse_to_replace(earlier, &request, wiring) {
        return Ok(refused);
    }
    let (run, journal) = begin(request, wiring, &[]);
    Ok(complete(run, journal, lock, wiring))
}

/// Runs it in this process, which is not the resume unit.
pub fn complete(run: Run, journal: Journal, lock: Lock, wiring: &Wiring) -> Ran {
    let has_hook = run.request().is_some_and(Request::has_hook);
    let ran = Supervisor::new(run, journal, wiring).run_to_completion();
    let watcher = if has_hook { Watcher::Replace } else { Watcher::Keep };
    warm_pool::watch_after(ran.run.as_ref(), lock, watcher, &wiring.layout);
    ran
}

/// Signals a failure that came before a run could start, such as a mistyped flag.
pub fn fail(request: Request, failure: Failure, wiring: &Wiring) -> Result<Ran> {
    let (_lock, earlier) = take_lock(&request, &wiring.layout)?;
    if let Some(earlier) = earlier.filter(|earlier| is_from_another_instance(earlier) != Ok(true)) {
        log::notice("an earlier run is unfinished and is left as it is; cfn-boot resume continues it");
        return Ok(fail_beside(&earlier, &request, failure, wiring));
    }
    let (run, journal) = begin(request, wiring, &[]);
    Ok(Supervisor::new(run, journal, wiring).fail(failure))
}

/// Fails the new run if the earlier one must end first. cfn-hup tries a hook that failed again.
pub fn refuse_to_replace(earlier: Option<Run>, request: &Request, wiring: &Wiring) -> Option<Ran> {
    let earlier =
        earlier.filter(|earlier| earlier.must_end_before(request) && is_from_another_instance(earlier) != Ok(true))?;
    let failure = Failure::new("an earlier run is unfinished, and this one would drop its steps or its signal")
        .advise("let cfn-boot resume finish it, and then try again");
    Some(fail_beside(&earlier, request, failure, wiring))
}

/// Leaves the earlier run's journal alone. Whoever waits for that run must get its outcome, and no other.
fn fail_beside(earlier: &Run, request: &Request, failure: Failure, wiring: &Wiring) -> Ran {
    let theirs = if earlier.failure().is_some() { Vec::new() } else { earlier.targets_shared_with(request) };
    fail_unrecorded(request.without(&theirs), failure, wiring)
}

/// Signals a failure without a journal.
pub fn fail_unrecorded(request: Request, failure: Failure, wiring: &Wiring) -> Ran {
    Supervisor::new(Run::new(header(request)), Journal::discarded(), wiring).fail(failure)
}

/// Also returns the earlier run, if it is unfinished. From here on, signals wait for the supervisor.
pub fn take_lock(request: &Request, layout: &Layout) -> Result<(Lock, Option<Run>)> {
    signals::hold();
    let lock = Lock::acquire(layout, LOCK_TIMEOUT).ok_or_else(already_running)?;
    start_log(request, layout);
    match journal::read(layout).ok().flatten().filter(Run::is_pending) {
        // A detached run holds no lock until its unit has started.
        Some(earlier) if earlier.awaits_its_unit() => Err(already_running()),
        earlier => Ok((lock, earlier)),
    }
}

pub fn start_log(request: &Request, layout: &Layout) {
    log::start(layout, log::INIT_LOG, request.verbose);
    if request.uses_console(layout) {
        log::Heartbeat::copy_to_console();
    }
}

/// Starts the journal, under the lock. `next` goes into the journal in the same write as the header.
pub fn begin(request: Request, wiring: &Wiring, next: &[Record]) -> (Run, Journal) {
    let layout = &wiring.layout;
    ecs::hold(layout);
    let earlier = journal::read(layout).ok().flatten().filter(Run::is_pending);
    let (decided, replaced) = if earlier.as_ref().is_some_and(|earlier| earlier.outcome.is_some()) {
        (earlier, None)
    } else {
        (None, earlier)
    };
    if replaced.is_some() {
        log::warn("this run replaces an unfinished one, which cfn-boot resume would have continued");
    }
    earlier_signals::try_before(&request, decided, wiring);
    let mut run = Run::new(header(request));
    // In this order, so that the console never looks as if no run were left.
    console::announce(&run, RunEvent::Started, layout);
    replaced.iter().for_each(|replaced| console::announce(replaced, RunEvent::Dropped, layout));
    let records: Vec<_> = [Record::Started(run.header.clone().into())].into_iter().chain(next.to_vec()).collect();
    next.iter().for_each(|record| run.take(record.clone()));
    let journal = Journal::create(layout, &records);
    if units::can_resume(layout) {
        resume_unit::enable();
    }
    (run, journal)
}

fn header(request: Request) -> Header {
    let (boot_id, hardware_id) = (machine::boot_id(), machine::hardware_id());
    Header { format: FORMAT, at: now(), boot_id, hardware_id, request: Some(request) }
}

pub fn already_running() -> Failure {
    let refusal = "another cfn-boot run is already in progress, so this one is refused";
    Failure::new(format!("{refusal}; see cfn-boot status. Inside a step, call cfn-init"))
}
