use super::{Definition, ForEach, Frame, Good, Lint, lost_trap};
use cfn_boot_analysis::boot::{Boot, Recipient, SentSignal};
use cfn_boot_analysis::read::{Aftermath, CommandRun, LostStatus, Place, Role, ShellScript};
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_template::shell::{Join, readable};

pub const RULE: Definition = Definition {
    reason: "With `-e` or `&&` the script skips cfn-signal when cfn-init fails, and the stack waits for its whole \
        timeout. If cfn-signal is given another command's `$?`, or none, a failed boot is reported as \
        SUCCESS.",
    frame: Frame::Script,
    bad: "#!/bin/bash -e
/opt/aws/bin/cfn-init --stack ${AWS::StackName} --resource Server --region ${AWS::Region}
/opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}",
    good: Good::Replace("#!/bin/bash -e", "#!/bin/bash"),
    checks: &[ForEach::Boot(check)],
};

const ADVICE: &str = "use cfn-boot run in place of both, or signal from a trap on EXIT";

fn check(boot: &Boot, lint: &mut Lint) {
    let signals = boot.signals(lint.stack);
    // A misspelled resource is a mistake of its own, and this one stays once it is fixed.
    let launched = boot.owner.map(|owner| lint.stack.launched_from(owner)).unwrap_or_default();
    let is_meant_for_own = |signal: &SentSignal| {
        matches!(signal.target, Recipient::Unknown) && launched.iter().any(|own| lint.stack.waits(own))
    };
    let names_nobody = |SentSignal { call, .. }: &SentSignal| {
        call.tool == Tool::Signal && !call.is_open && call.operands.is_empty() && !call.has(Flag::Resource)
    };
    let is_awaited =
        |signal: &&SentSignal| signal.may_be_awaited(lint.stack) && !names_nobody(signal) || is_meant_for_own(signal);
    let awaited: Vec<_> = signals.iter().take(50).filter(is_awaited).collect();
    let mut scripts: Vec<_> = awaited.iter().map(|signal| signal.run.script).collect();
    scripts.dedup_by(|one, other| std::ptr::eq(*one, *other));
    for script in scripts.iter().filter(|script| lost_trap::problem(script).is_none()) {
        // The script or the run that started this one may report its failure.
        let is_other = |signal: &&SentSignal| {
            let is_beside = script.role != Role::UserData || signal.event.step.is_none();
            signal.call.tool == Tool::Run || (is_beside && !std::ptr::eq(signal.run.script, *script))
        };
        if let Some((place, message)) = problem(script, awaited.iter().any(is_other)) {
            return lint.report(&place, message);
        }
    }
    // A signal that only a step sends is skipped when an earlier step fails.
    if let [only] = &signals[..]
        && only.event.step.is_some()
        && only.call.tool == Tool::Signal
        && !awaited.is_empty()
        && !boot.is_windows()
    {
        lint.report(&only.run.place(), "cfn-init stops at the first step that fails, before this signal, and leaves the stack waiting; signal from user data");
    }
}

fn problem(script: &ShellScript, has_other_signal: bool) -> Option<(Place, String)> {
    script.unreported_failures().find_map(|(failed, aftermath)| {
        let is_init = failed.call().is_some();
        match aftermath {
            // For other commands, ends-before-signal says this.
            Aftermath::NoSignal if has_other_signal || !is_init => None,
            Aftermath::NoSignal => {
                Some((failed.place(), format!("{}, and leaves the stack waiting; {ADVICE}", why_no_signal(failed))))
            }
            Aftermath::Success { cause, signal_offset, is_from_trap } => {
                let about_signal = about_signal(cause, *is_from_trap, failed);
                let about_init = || Some((failed.place(), format!("{}; {ADVICE}", why_success(cause, failed)?)));
                match about_signal {
                    Some(message) => Some((script.place.at(*signal_offset), message)),
                    None => about_init().filter(|_| is_init),
                }
            }
        }
    })
}

fn why_no_signal(init: CommandRun) -> &'static str {
    match init.followed_by {
        Some(Join::And) => "after && a failed cfn-init skips cfn-signal",
        None if init.exits_on_error && !init.is_tested => {
            "with -e the shell exits when cfn-init fails, before cfn-signal"
        }
        _ => "when cfn-init fails, the script takes a branch that has no cfn-signal",
    }
}

/// The mistakes that are made where the signal is sent, whatever work comes before it.
fn about_signal(cause: &LostStatus, is_from_trap: bool, failed: CommandRun) -> Option<String> {
    let is_init = failed.call().is_some();
    Some(match cause {
        LostStatus::Constant if is_from_trap => {
            "this trap sends SUCCESS even when the script fails; pass it -e $?".to_owned()
        }
        LostStatus::InTrap => {
            "the $? that this trap sends is not the script's; save $? in the trap's first line".to_owned()
        }
        LostStatus::Trivial(program) if !is_init => format!(
            "this sends the exit code of {}, so it says SUCCESS even if {} fails; save $? right after that, and send it",
            program.as_deref().unwrap_or("an assignment"),
            readable(failed.program())
        ),
        LostStatus::Pipe if !is_init && failed.later().next().is_some_and(|next| next.hardly_fails()) => format!(
            "this sends the exit code of the end of a pipe, so it says SUCCESS even if {} fails; add set -o pipefail",
            readable(failed.program())
        ),
        _ => return None,
    })
}

fn why_success(cause: &LostStatus, init: CommandRun) -> Option<&'static str> {
    // As CDK writes it when it is told to ignore failures.
    let is_meant = || init.script.runs().any(|run| run.program() == "set" && run.has(&["+e"]));
    Some(match cause {
        LostStatus::Constant if is_meant() => return None,
        LostStatus::Constant => "cfn-signal sends SUCCESS whatever cfn-init's exit code was",
        LostStatus::Background => "cfn-init runs in the background, so the signal is sent before it ends",
        LostStatus::Discarded => "the exit code of cfn-init is thrown away, so a failure is signalled as SUCCESS",
        LostStatus::Pipe => {
            "$? is the exit code of the last command of the pipe, so a failed cfn-init is signalled as SUCCESS"
        }
        LostStatus::InTrap | LostStatus::Trivial(_) | LostStatus::Overwritten => {
            "the $? that cfn-signal sends is a later command's, so a failed cfn-init can be signalled as SUCCESS"
        }
    })
}
