//! The status that a command ends with, and what ends a shell, a function or a loop early: `exit`, `return`, `break`,
//! `set -e`, and the traps that they start.

use super::guards::ShellCondition;
use super::invocation::{Argument, Invocation, Status, When};
use super::trace::{TraceContext, Tracer, Tracing};
use crate::Fact;

/// After a failure, these may be the script's own check of the result.
const PROBES: [&str; 7] = ["curl", "grep", "pgrep", "nc", "wait", "diff", "cmp"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Departure {
    Exit,
    Return,
    /// Or `continue`.
    Break,
}

/// For each [`Departure`], how many have been passed that make it uncertain whether the commands after them run.
pub(super) type Departures = [usize; 3];

/// The value of `$?`.
#[derive(Clone, Copy)]
pub(super) struct ExitStatus {
    pub of: Status,
    pub is_zero: Fact,
}

impl Default for ExitStatus {
    fn default() -> Self {
        Self { of: Status::Unknown, is_zero: Fact::Unknown }
    }
}

impl ExitStatus {
    pub const ZERO: Self = Self { of: Status::Zero, is_zero: Fact::Yes };

    /// What is known where two paths meet.
    pub fn either(self, other: Self) -> Self {
        Self {
            of: if self.of == other.of { self.of } else { Status::Unknown },
            is_zero: if self.is_zero == other.is_zero { self.is_zero } else { Fact::Unknown },
        }
    }

    /// The operand of `exit` or `return`.
    fn given_by(code: &Argument) -> Self {
        let is_zero = code.text.parse::<u8>().map_or(Fact::Unknown, |code| (code == 0).into());
        Self { of: code.status.unwrap_or(Status::Unknown), is_zero }
    }
}

impl Tracer {
    pub fn exit_status(&self) -> ExitStatus {
        ExitStatus { of: self.status, is_zero: self.condition.holds }
    }

    pub fn set_status(&mut self, status: ExitStatus) {
        (self.status, self.condition) = (status.of, status.is_zero.into());
    }

    pub fn assumes_failure(&self) -> bool {
        matches!(self.tracing, Tracing::WithFailure(_))
    }

    pub fn has_failed(&self) -> bool {
        self.trace.failed.is_some()
    }

    /// Whether a branch is taken that nothing decides. The way to a command that is assumed to fail was taken.
    pub fn undecided(&self) -> Fact {
        if self.assumes_failure() && !self.has_failed() { Fact::Yes } else { Fact::Unknown }
    }

    /// Whether the script gets here, if it got as far as `runs` says when it had passed `departures`.
    pub fn unless_departed(&self, runs: Fact, departures: Departures) -> Fact {
        if self.departures == departures { runs } else { runs.min(self.undecided()) }
    }

    /// Ends a command that is not a function. `is_decided` says that its words are certain enough to choose a branch.
    pub fn finish(&mut self, index: usize, invocation: &Invocation, is_decided: bool) {
        let before = self.exit_status();
        let departure = match invocation.program() {
            "exit" => Some(Departure::Exit),
            "return" if !self.running.is_empty() => Some(Departure::Return),
            "break" | "continue" => Some(Departure::Break),
            _ => None,
        };
        if let Some(departure) = departure {
            let code = invocation.arguments().first().map_or(before, ExitStatus::given_by);
            self.set_status(if departure == Departure::Break { ExitStatus::ZERO } else { code });
            return self.depart(departure);
        }
        (self.status, self.condition) = (Status::Of(index), self.result_of(invocation, is_decided));
        if self.tracing == Tracing::WithFailure(invocation.offset()) {
            self.trace.failed.get_or_insert(index);
            self.condition = Fact::No.into();
        }
        if invocation.wrappers.first().is_some_and(|first| first == "exec") {
            let trap = self.settings.on_exit.take();
            self.depart(Departure::Exit);
            self.settings.on_exit = trap;
        }
    }

    fn result_of(&self, invocation: &Invocation, is_decided: bool) -> ShellCondition {
        let program = invocation.program();
        if matches!(program, "[" | "test") {
            let words: Vec<_> = invocation.arguments().iter().map(|word| word.text.as_str()).collect();
            return Self::test(words.strip_suffix(&["]"]).unwrap_or(&words), is_decided);
        }
        let is_probe = || PROBES.contains(&program) || invocation.has(&["is-active", "status"]);
        let succeeds = match program {
            "true" | ":" | "false" if is_decided => (program != "false").into(),
            "true" | ":" | "false" => Fact::Unknown,
            _ if !self.assumes_failure() => Fact::Unknown,
            _ if invocation.hardly_fails() => Fact::Yes,
            _ if invocation.is_tested || (self.has_failed() && is_probe()) => Fact::Unknown,
            _ => Fact::Yes,
        };
        succeeds.into()
    }

    pub fn test(words: &[&str], is_decided: bool) -> ShellCondition {
        let mut condition = ShellCondition::of_test(words);
        if !is_decided {
            condition.holds = Fact::Unknown;
        }
        condition
    }

    fn depart(&mut self, departure: Departure) {
        if self.runs == Fact::No {
            return;
        }
        if departure == Departure::Exit {
            self.exit_trap();
        }
        let (status, earlier) = (self.exit_status(), self.departed_with[departure as usize]);
        self.departed_with[departure as usize] = Some(earlier.map_or(status, |earlier| earlier.either(status)));
        // A boot that works does not take an `exit 1`.
        let is_for_errors = departure == Departure::Exit && status.is_zero != Fact::Yes && !self.has_failed();
        self.departures[departure as usize] += usize::from(!is_for_errors);
        self.runs = Fact::No;
    }

    pub fn may_end_after_failure(&mut self) {
        if self.has_failed() && self.runs != Fact::No {
            self.departures[Departure::Exit as usize] += 1;
            self.runs = Fact::Unknown;
        }
    }

    /// Follows the function, loop or shell that this kind of departure leaves.
    pub fn bounded(&mut self, departure: Departure, follow: impl FnOnce(&mut Self)) {
        let (kind, runs, guard, departures) = (departure as usize, self.runs, self.guard, self.departures);
        let outer = self.departed_with[kind].take();
        follow(self);
        if let Some(status) = std::mem::replace(&mut self.departed_with[kind], outer) {
            self.set_status(if self.runs == Fact::No { status } else { status.either(self.exit_status()) });
            self.departures[kind] = departures[kind];
            (self.runs, self.guard) = (self.unless_departed(runs, departures), guard);
        }
    }

    /// Follows what runs in a process of its own, with its own traps and variables.
    pub fn forked(&mut self, follow: impl FnOnce(&mut Self)) {
        let settings = self.settings.clone();
        self.settings.on_exit = None;
        self.settings.on_error.take_if(|_| !settings.inherits_error_trap);
        self.apart(|tracer| {
            tracer.bounded(Departure::Exit, |tracer| {
                tracer.bounded(Departure::Return, |tracer| tracer.bounded(Departure::Break, follow));
                tracer.exit_trap();
            });
        });
        if self.tracing != Tracing::AsWritten {
            self.settings = settings;
        }
    }

    /// Does what the shell does after a command whose status nothing tests.
    pub fn after_untested(&mut self) {
        let is_watched = self.settings.exits_on_error || self.settings.on_error.is_some();
        match self.condition.holds {
            _ if !self.has_failed() || !is_watched => {}
            Fact::Yes => {}
            Fact::Unknown => self.may_end_after_failure(),
            Fact::No => {
                if let Some(action) = self.settings.on_error.take() {
                    self.run_trap(&action);
                    self.settings.on_error = Some(action);
                }
                if self.settings.exits_on_error {
                    self.depart(Departure::Exit);
                }
            }
        }
    }

    pub fn exit_trap(&mut self) {
        if let Some(action) = self.settings.on_exit.take() {
            self.run_trap(&action);
            self.settings.on_exit = Some(action);
        }
    }

    /// Only after a failure is it known when a trap runs. Otherwise the traps are followed last.
    fn run_trap(&mut self, action: &Argument) {
        if self.has_failed() && self.runs != Fact::No {
            let status = self.exit_status();
            self.inline(action, TraceContext::default().at_most(When::InTrap));
            self.set_status(status);
        }
    }
}
