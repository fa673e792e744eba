//! Job control for a step that is run from a terminal.
//!
//! A step has its own process group, so the kernel stops it when it reads or configures /dev/tty, as sudo and ssh
//! do. It then gets the terminal until it ends, as a shell's foreground job would.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::libc::{O_NOCTTY, O_NONBLOCK};
use nix::sys::signal::{SigHandler, SigSet, SigmaskHow, Signal, killpg, signal};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};

pub struct Terminal(File);

impl Terminal {
    /// The controlling terminal, if this process can lend it to `command`.
    pub fn for_command(command: &mut Command) -> Option<Self> {
        let terminal = Self::open()?;
        if terminal.is_ours() {
            return Some(terminal);
        }
        // From the background, the command can then configure the terminal, and a read fails instead of stopping it.
        let ignore_stops = || {
            for stop in [Signal::SIGTTIN, Signal::SIGTTOU] {
                // SAFETY: ignoring a signal involves no handler.
                unsafe { signal(stop, SigHandler::SigIgn) }?;
            }
            Ok(())
        };
        // SAFETY: the closure only calls `signal`, which is async-signal-safe.
        unsafe { command.pre_exec(ignore_stops) };
        None
    }

    pub fn open() -> Option<Self> {
        OpenOptions::new().read(true).custom_flags(O_NOCTTY | O_NONBLOCK).open("/dev/tty").ok().map(Self)
    }

    /// Continues a step that job control has stopped. Returns false if that must be tried again later.
    pub fn resume(&self, step: Pid, stopped_by: Signal) -> bool {
        match stopped_by {
            Signal::SIGTTIN | Signal::SIGTTOU if self.is_ours() => self.give_to(step),
            Signal::SIGTTIN | Signal::SIGTTOU => return false,
            Signal::SIGTSTP if self.take_back(step) => _ = killpg(getpgrp(), Signal::SIGTSTP),
            _ => return true,
        }
        _ = killpg(step, Signal::SIGCONT);
        true
    }

    /// Returns whether the step had the terminal.
    pub fn take_back(&self, step: Pid) -> bool {
        let had_it = tcgetpgrp(&self.0) == Ok(step);
        if had_it {
            self.give_to(getpgrp());
        }
        had_it
    }

    fn is_ours(&self) -> bool {
        // In a pid namespace, every group outside it has the number 0.
        tcgetpgrp(&self.0).is_ok_and(|group| group == getpgrp() && group.as_raw() > 0)
    }

    fn give_to(&self, group: Pid) {
        if let Ok(mask) = SigSet::from(Signal::SIGTTOU).thread_swap_mask(SigmaskHow::SIG_BLOCK) {
            _ = (tcsetpgrp(&self.0, group), mask.thread_set_mask());
        }
    }
}
