//! The signals that ask a process to end.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use signal_hook::iterator::Signals;

const ENDING: [Signal; 4] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT];

/// Blocks these signals until `handle` is called, so that none arrives before its handler is set.
pub fn hold() {
    _ = SigSet::from_iter(ENDING).thread_block();
}

pub fn release() {
    _ = (SigSet::from_iter(ENDING) | Signal::SIGCHLD).thread_unblock();
}

/// These signals and SIGCHLD, for a process that must stay without threads. Its children call `release`.
pub struct Inbox(SignalFd);

impl Inbox {
    pub fn open() -> io::Result<Self> {
        Self::of(SigSet::from_iter(ENDING) | Signal::SIGCHLD)
    }

    /// Without SIGCHLD, and without SIGHUP under nohup.
    pub fn for_ending() -> io::Result<Self> {
        Self::of(wanted().collect())
    }

    fn of(signals: SigSet) -> io::Result<Self> {
        signals.thread_block()?;
        Ok(Self(SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?))
    }

    /// `None` if none came in time.
    pub fn next(&self, timeout: Option<Duration>) -> Option<Signal> {
        let rounded_up = |time| PollTimeout::try_from(time + Duration::from_millis(1)).unwrap_or(PollTimeout::MAX);
        let timeout = timeout.map_or(PollTimeout::NONE, rounded_up);
        _ = poll(&mut [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)], timeout);
        self.take()
    }

    /// One that has come already.
    pub fn take(&self) -> Option<Signal> {
        Signal::try_from(self.0.read_signal().ok()??.ssi_signo.cast_signed()).ok()
    }
}

impl AsFd for Inbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Calls `handler` on a thread of its own for each such signal. If there can be no thread, a signal ends this process.
/// TERM also sets `is_requested` at once: a shutdown sends it to a child too, which may exit before the thread wakes.
pub fn handle(is_requested: Arc<AtomicBool>, mut handler: impl FnMut(Signal) + Send + 'static) -> io::Result<()> {
    let (sender, registered) = std::sync::mpsc::channel::<Signals>();
    let listen = move || {
        for mut signals in registered {
            signals.forever().filter_map(|number| Signal::try_from(number).ok()).for_each(&mut handler);
        }
    };
    // The thread comes first, since the default action cannot be restored.
    if cfn_boot_runtime::threads::spawn(listen).is_ok() {
        _ = sender.send(Signals::new(wanted().map(|signal| signal as i32))?);
        signal_hook::flag::register(Signal::SIGTERM as i32, is_requested)?;
    }
    release();
    Ok(())
}

fn wanted() -> impl Iterator<Item = Signal> {
    ENDING.into_iter().filter(|signal| *signal != Signal::SIGHUP || !is_under_nohup())
}

/// Call this first, before anything is written.
pub fn set_defaults() {
    // With a handler, `ulimit -f` fails one write as a full disk does. Steps would inherit SIG_IGN.
    _ = signal_hook::flag::register(Signal::SIGXFSZ as i32, Arc::new(AtomicBool::new(false)));
    // If the caller left SIGCHLD ignored, the kernel would discard every exit code.
    // SAFETY: the default action involves no handler.
    _ = unsafe { nix::sys::signal::signal(Signal::SIGCHLD, nix::sys::signal::SigHandler::SigDfl) };
}

fn is_under_nohup() -> bool {
    // SAFETY: an all-zero sigaction is valid, and with no new action the call only fills it in.
    unsafe {
        let mut current: nix::libc::sigaction = std::mem::zeroed();
        nix::libc::sigaction(nix::libc::SIGHUP, std::ptr::null(), &raw mut current) == 0
            && current.sa_sigaction == nix::libc::SIG_IGN
    }
}
