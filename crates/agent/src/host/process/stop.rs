//! Ends the current step when a signal asks this process to end, and keeps the engine from going on meanwhile.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::terminal::Terminal;
use crate::host::tree::{self, Mark};
use crate::host::{files, fork, signals};
use cfn_boot_runtime::threads::lock;
use cfn_boot_runtime::{OrFail, Result, exit, log};

const PAUSE_TIMEOUT: Duration = Duration::from_millis(400);

/// Shared with the signal handler.
static STOP: LazyLock<StopRequest> = LazyLock::new(StopRequest::default);

#[derive(Default)]
struct StopRequest {
    /// The thread that stops the step keeps the lock, so that no further step starts.
    running: Mutex<Running>,
    is_requested: Arc<AtomicBool>,
    /// Whether all of the step's processes ignore TERM, and so go on with their work.
    is_ignored: AtomicBool,
    /// Whether the engine has logged and recorded all that it can before this process exits.
    has_paused: AtomicBool,
}

/// The step to stop on a signal.
#[derive(Default)]
pub(super) struct Running {
    mark: Option<Mark>,
    pub group: Option<Pid>,
}

/// Says from when on new processes belong to the current step. `None` spares all that are running.
pub fn set_step_mark(mark: Option<Mark>) {
    running().mark = mark;
}

/// Never returns once a signal is ending this process.
pub fn pause_if_stopping() {
    drop(running());
}

/// Never returns once a signal is ending this process.
pub(super) fn running() -> MutexGuard<'static, Running> {
    while is_requested() {
        STOP.has_paused.store(true, Ordering::SeqCst);
        std::thread::park();
    }
    lock(&STOP.running)
}

pub(super) fn is_requested() -> bool {
    STOP.is_requested.load(Ordering::SeqCst)
}

/// Whether a process that ends now may have been cut short. Many exit with 0 on TERM, so the code says nothing then.
pub(super) fn has_reached_step() -> bool {
    is_requested() && !STOP.is_ignored.load(Ordering::SeqCst)
}

/// From now on a signal ends the current step's processes, and then this one.
pub fn end_steps_on_signal() -> Result<()> {
    tree::adopt_orphans();
    let end = |signal| {
        let running = lock(&STOP.running);
        STOP.is_ignored.store(running.mark.is_some_and(Mark::later_processes_ignore_term), Ordering::SeqCst);
        STOP.is_requested.store(true, Ordering::SeqCst);
        if let Some(group) = running.group
            && let Some(terminal) = Terminal::open()
        {
            terminal.take_back(group);
        }
        if let Some(mark) = running.mark {
            end_processes(mark, running.group);
            fork::poll_until(Instant::now() + PAUSE_TIMEOUT, || STOP.has_paused.load(Ordering::SeqCst).then_some(()));
        }
        log::info(format!("Stopped by {signal}"));
        files::temp_name::remove_before_exit();
        std::process::exit(exit::for_signal(signal as i32).into());
    };
    signals::handle(STOP.is_requested.clone(), end).or_fail(|| "cannot handle signals")
}

pub(super) fn end_processes(since: Mark, group: Option<Pid>) {
    since.end_later_processes(tree::GRACE);
    // Where /proc is missing, the group is all that is known.
    if let Some(group) = group {
        _ = killpg(group, Signal::SIGKILL);
    }
}
