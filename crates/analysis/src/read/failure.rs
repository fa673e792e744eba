//! What a script signals if one of its commands fails. The script is followed once more, with that failure assumed.

use std::collections::{BTreeMap, BTreeSet};

use super::{Call, Tools};
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_template::shell::{Invocation, Status, Trace, Tracing, When};
use cfn_boot_template::{Fact, Insertion};

/// The most calls of cfn-init in one script whose failure is followed.
const MOST_FAILURES: usize = 4;

pub enum Aftermath {
    /// The script ends, or goes past its signal.
    NoSignal,
    Success {
        cause: LostStatus,
        signal_offset: usize,
        is_from_trap: bool,
    },
}

/// Why a signal does not carry a failure.
pub enum LostStatus {
    /// It is given no status at all.
    Constant,
    Background,
    Pipe,
    /// By `|| true`, or by a branch that only prints.
    Discarded,
    /// By an earlier command of the trap that signals.
    InTrap,
    /// By a later command that hardly fails, which is named, or by an assignment.
    Trivial(Option<String>),
    /// By a later command that does work of its own.
    Overwritten,
}

/// Whether a call says SUCCESS as it stands.
fn says_success(call: &Call) -> bool {
    call.tool == Tool::Signal
        && !call.is_open
        && call.text(Flag::ExitCode).is_none_or(|code| code == "0")
        && call.text(Flag::Success).is_none_or(|success| success == "true")
}

/// The failures that are sure not to be reported, by the index of the command. Those of cfn-init are followed or, in a
/// script without it, that of the last piece of work.
pub fn unreported(
    text: &str,
    given: &[Insertion],
    trace: &Trace,
    calls: &BTreeMap<usize, Call>,
    tools: &Tools,
) -> BTreeMap<usize, Aftermath> {
    let is_live = |index: &usize| trace.invocations[*index].runs != Fact::No;
    let is_outside_traps = |index: &usize| trace.invocations[*index].when != When::InTrap;
    let calls_of = |tool| calls.iter().filter(move |(_, call)| call.tool == tool).map(|(index, _)| *index);
    let Some(signal) = calls_of(Tool::Signal).rfind(is_live).filter(|_| trace.notes.problem.is_none()) else {
        return BTreeMap::new();
    };
    let inits = calls_of(Tool::Init).filter(|index| *index < signal).filter(is_live).filter(is_outside_traps);
    let mut failing: Vec<_> = inits.take(MOST_FAILURES).collect();
    if failing.is_empty() {
        let is_work = |index: &usize| !is_bookkeeping(&trace.invocations[*index]) && !calls.contains_key(index);
        failing.extend((0..signal).rev().filter(is_live).filter(is_outside_traps).find(is_work));
    }
    let usual = trace.invocations.iter().filter(|each| each.runs == Fact::Yes).map(Invocation::offset).collect();
    let follow = |index: usize| {
        let path = tools.budget.trace(text, given, Tracing::WithFailure(trace.invocations[index].offset()));
        Some((index, aftermath(&path, &usual, tools)?))
    };
    failing.into_iter().filter_map(follow).collect()
}

/// Whether it only prints, tests or steers, so that it neither does work nor reports a failure.
fn is_bookkeeping(command: &Invocation) -> bool {
    const PROGRAMS: [&str; 8] = ["[", "test", "exit", "return", "break", "continue", "cat", "tail"];
    command.is_function || command.hardly_fails() || PROGRAMS.contains(&command.program())
}

/// `None` if the failure is signalled, or may be. `usual` has the offsets of the commands that every boot runs.
fn aftermath(path: &Trace, usual: &BTreeSet<usize>, tools: &Tools) -> Option<Aftermath> {
    let (failed, later) = path.invocations[path.failed.filter(|_| path.notes.problem.is_none())?..].split_first()?;
    for command in later {
        match tools.calls.read(command) {
            Some(call) if matches!(call.tool, Tool::Signal | Tool::Run) => {
                let is_sure = command.runs == Fact::Yes && says_success(&call);
                return is_sure.then(|| Aftermath::Success {
                    cause: lost_status(path, failed, command, &call),
                    signal_offset: command.offset(),
                    is_from_trap: command.when == When::InTrap,
                });
            }
            Some(_) => {}
            None if is_bookkeeping(command) || command.when == When::Always || usual.contains(&command.offset()) => {}
            // A handler that the script does not show, as in `|| fail`, may signal.
            None if failed.is_tested || (command.when > failed.when && command.runs == Fact::Yes) => return None,
            None => {}
        }
    }
    Some(Aftermath::NoSignal)
}

fn lost_status(path: &Trace, failed: &Invocation, signal: &Invocation, call: &Call) -> LostStatus {
    let Some(status) = call.get(Flag::ExitCode).and_then(|code| code.status) else { return LostStatus::Constant };
    let carrier = if let Status::Of(index) = status { path.invocations.get(index) } else { None };
    match carrier {
        _ if failed.is_background => LostStatus::Background,
        _ if failed.is_piped => LostStatus::Pipe,
        _ if failed.is_tested => LostStatus::Discarded,
        Some(carrier) if carrier.when == When::InTrap => LostStatus::InTrap,
        None if signal.when == When::InTrap && failed.exits_on_error => LostStatus::InTrap,
        Some(carrier) if carrier.hardly_fails() && !writes_settings(carrier) => {
            LostStatus::Trivial(Some(carrier.program().to_owned()))
        }
        None if status == Status::Zero => LostStatus::Trivial(None),
        _ => LostStatus::Overwritten,
    }
}

/// Whether it writes to a file that is no log, which makes it a piece of the work.
fn writes_settings(command: &Invocation) -> bool {
    let by_tee = command.operands().filter(|_| command.program() == "tee");
    let mut paths = command.outputs.iter().map(|output| &output.path).chain(by_tee);
    paths.any(|path| !path.text.contains("log") && !path.text.starts_with("/dev/"))
}
