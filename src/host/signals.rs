//! The signals that ask a process to end.

use std::io;

use nix::sys::signal::{SigSet, Signal};
use signal_hook::iterator::Signals;

const ENDING: [Signal; 4] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGQUIT];

/// Keeps these signals waiting until `handle` is called, so that none comes before its handler.
pub fn hold() {
    _ = SigSet::from_iter(ENDING).thread_block();
}

pub fn release() {
    _ = SigSet::from_iter(ENDING).thread_unblock();
}

/// Calls `handler` on a thread of its own for each such signal.
pub fn handle(mut handler: impl FnMut(Signal) + Send + 'static) -> io::Result<()> {
    let wanted = ENDING.into_iter().filter(|signal| *signal != Signal::SIGHUP || !is_under_nohup());
    // A limit on file sizes then fails one write, as a full disk does.
    let mut signals = Signals::new(wanted.chain([Signal::SIGXFSZ]).map(|signal| signal as i32))?;
    crate::threads::spawn(move || {
        signals
            .forever()
            .filter_map(|number| Signal::try_from(number).ok())
            .filter(|signal| ENDING.contains(signal))
            .for_each(&mut handler);
    })?;
    release();
    Ok(())
}

/// If the caller left SIGCHLD ignored, the kernel would discard every exit code.
pub fn keep_exit_codes() {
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
