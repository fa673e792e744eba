//! A second process without an exec, which needs neither /proc nor the binary to be still in place.

use std::io::{BufReader, BufWriter};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, fork};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::signals::{self, Inbox};
use cfn_boot_runtime::{Failure, OrFail, Result, exit, log};

/// Runs `work` in a child, which exits with what it returns. It refuses once this process has threads.
pub fn child(work: impl FnOnce() -> u8) -> Result<Pid> {
    if cfn_boot_runtime::threads::have_started() {
        return Err(Failure::new("internal error: a fork after a thread was started"));
    }
    // SAFETY: the only other thread can be a stuck writer of `log`, which holds no lock that the child uses.
    match unsafe { fork() }.or_fail(|| "cannot start a process")? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            // Otherwise each child would draw the same jitter.
            fastrand::seed(fastrand::u64(..) ^ u64::from(std::process::id()));
            std::process::exit(catch_unwind(AssertUnwindSafe(work)).unwrap_or(exit::FAILURE).into())
        }
    }
}

/// A child that is killed when this is dropped, or when this process ends.
pub struct Background(Option<Pid>);

impl Background {
    pub fn start(work: impl FnOnce() -> u8) -> Result<Self> {
        let parent = Pid::this();
        let work = || {
            _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
            if Pid::parent() == parent { work() } else { exit::FAILURE }
        };
        child(work).map(|child| Self(Some(child)))
    }

    pub fn exit_code(mut self) -> u8 {
        self.0.take().map_or(exit::FAILURE, exit_code_of)
    }

    /// `None` if it had to be killed.
    pub fn exit_code_by(mut self, deadline: Instant) -> Option<u8> {
        let code = exit_code_within(deadline.saturating_duration_since(Instant::now()), self.0?)?;
        self.0 = None;
        Some(code)
    }

    /// Waits for it, and passes on each signal that asks this process to end. Returns whether there was one.
    pub fn wait_passing_signals(mut self) -> bool {
        let (inbox, mut was_signalled) = (Inbox::for_ending().ok(), false);
        while let Some(child) = self.0.filter(|child| exit_code_within(Duration::from_millis(50), *child).is_none()) {
            if let Some(signal) = inbox.as_ref().and_then(Inbox::take) {
                was_signalled |= kill(child, signal).is_ok();
            }
        }
        self.0 = None;
        signals::release();
        was_signalled
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(child) = self.0 {
            _ = kill(child, Signal::SIGKILL);
            exit_code_within(Duration::from_secs(1), child);
        }
    }
}

/// Waits for a child, and gives its exit code as a shell would.
pub fn exit_code_of(child: Pid) -> u8 {
    loop {
        if let Some(code) = reap(child, None) {
            return code;
        }
    }
}

/// `None` if the child is still there after this time, as when it is stuck on a disk.
pub fn exit_code_within(timeout: Duration, child: Pid) -> Option<u8> {
    poll_until(Instant::now() + timeout, || reap(child, Some(WaitPidFlag::WNOHANG)))
}

fn reap(child: Pid, flags: Option<WaitPidFlag>) -> Option<u8> {
    match waitpid(child, flags) {
        Ok(WaitStatus::Exited(_, code)) => Some(u8::try_from(code).unwrap_or(exit::FAILURE)),
        Ok(WaitStatus::Signaled(_, signal, _)) => Some(exit::for_signal(signal as i32)),
        Ok(_) | Err(nix::Error::EINTR) => None,
        Err(_) => Some(exit::FAILURE),
    }
}

/// Looks at least once. Each pause is a tenth of the time so far, so a quick answer is seen quickly.
pub fn poll_until<T>(deadline: Instant, mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let found = look();
        if found.is_some() || Instant::now() >= deadline {
            return found;
        }
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_micros(50), Duration::from_millis(100)));
    }
}

/// Asks a question that needs threads, and leaves this process without any.
pub fn ask<T: Serialize + DeserializeOwned>(question: impl FnOnce() -> Result<T>) -> Result<T> {
    let (reader, writer) = std::io::pipe().or_fail(|| "cannot make a pipe")?;
    let child = child(move || {
        u8::from(serde_json::to_writer(BufWriter::new(writer), &question().map_err(log::masked_failure)).is_err())
    })?;
    let answer = serde_json::from_reader(BufReader::new(reader));
    exit_code_of(child);
    answer.or_fail(|| "a helper process died")?
}
