use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, SentSignal};
use cfn_boot_analysis::read::{CommandRun, is_among};
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_template::shell::{Join, Status, When};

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
    let inits =
        boot.calls().filter(|(run, call)| call.tool == Tool::Init && run.script.is_shell() && run.when != When::InTrap);
    let is_handled = |signal: &SentSignal| {
        signal.call.tool == Tool::Run || (signal.event.when == When::InTrap && !signal.is_always_success())
    };
    let has_handler = signals.iter().any(is_handled);
    let in_trap = signals.iter().find(|signal| signal.event.when == When::InTrap && signal.run.follows.is_none());
    if let Some(trap) = in_trap.filter(|_| signals.iter().all(SentSignal::is_always_success)) {
        return lint.report(&trap.run.place(), "this trap sends SUCCESS even when the script fails; pass it -e $?");
    }
    let is_overwritten = |signal: &&SentSignal| match signal.call.get(Flag::ExitCode).and_then(|code| code.status) {
        Some(Status::Of(index)) => {
            let last = signal.run.script.trace.invocations.get(index);
            last.is_some_and(|last| last.when == When::InTrap && !last.is_tested)
        }
        status => status == Some(Status::Zero),
    };
    if let Some(trap) = signals.iter().filter(|signal| signal.run.when == When::InTrap).find(is_overwritten) {
        let message = "the $? that this trap sends is not the script's; save $? in the trap's first line";
        return lint.report(&trap.run.place(), message);
    }
    for (init, _) in inits.take(20) {
        let follows =
            |signal: &&SentSignal| std::ptr::eq(signal.run.script, init.script) && signal.run.index > init.index;
        let Some(signal) = signals.iter().find(follows) else { continue };
        let is_covered = has_handler
            && (init.is_trapped && init.exits_on_error && !init.is_background && !init.is_piped && !is_ignored(init)
                || signal.event.when == When::InTrap
                || signal.call.tool == Tool::Run);
        if let Some(why) = unreported(init, signal, signal.may_be_awaited(lint.stack)).filter(|_| !is_covered) {
            return lint.report(&init.place(), format!("{why}; {ADVICE}"));
        }
    }
    // A signal that only a step sends is skipped when an earlier step fails.
    if let [only] = &signals[..]
        && only.event.step.is_some()
        && only.call.tool == Tool::Signal
        && only.may_be_awaited(lint.stack)
        && !boot.is_windows()
    {
        lint.report(&only.run.place(), "cfn-init stops at the first step that fails, before this signal, and leaves the stack waiting; signal from user data");
    }
}

fn is_ignored(init: CommandRun) -> bool {
    init.followed_by == Some(Join::Or) && init.later().next().is_some_and(|next| next.is_one_of("true :"))
}

/// Nothing is reported if the script does something that cannot be followed.
fn unreported(init: CommandRun, signal: &SentSignal, is_awaited: bool) -> Option<String> {
    let ending = if is_awaited { ", and leaves the stack waiting" } else { "" };
    let between = &init.script.trace.invocations[init.index + 1..signal.run.index];
    if init.followed_by == Some(Join::And) && signal.run.follows == Some(Join::And) && signal.run.followed_by.is_none()
    {
        return Some(format!("after && a failed cfn-init skips cfn-signal{ending}"));
    } else if init.is_tested
        && (signal.run.when != When::Always || between.iter().all(|each| !is_among(each.program(), "true :")))
    {
        return None;
    } else if init.exits_on_error && !init.is_piped && !init.is_background && !init.is_tested {
        return (!init.is_trapped)
            .then(|| format!("with -e the shell exits when cfn-init fails, before cfn-signal{ending}"));
    } else if init.is_status_read && !init.is_piped && !init.is_background && !init.is_tested
        || init.script.place.text().contains("PIPESTATUS")
    {
        return None;
    }
    // A loop or a test between the two may be the author's own check of the boot.
    let has_own_check =
        between.iter().any(|each| each.is_tested || each.program() == "wait" || each.program() == "curl");
    let why = match signal.call.get(Flag::ExitCode).and_then(|code| code.status) {
        // As CDK writes it when it is told to ignore failures.
        None if signal.is_always_success() && init.script.place.text().contains("set +e") => return None,
        None if signal.is_always_success()
            && signal.run.when == When::Always
            && (!init.is_trapped || init.is_piped || is_ignored(init)) =>
        {
            "cfn-signal sends SUCCESS whatever cfn-init's exit code was"
        }
        _ if init.is_background && !has_own_check => {
            "cfn-init runs in the background, so the signal is sent before it ends"
        }
        Some(Status::Unknown) if init.is_tested => {
            "the exit code of cfn-init is thrown away, so a failure is signalled as SUCCESS"
        }
        Some(Status::Of(_) | Status::Zero) if init.is_piped => {
            "$? is the exit code of the last command of the pipe, so a failed cfn-init is signalled as SUCCESS"
        }
        Some(Status::Of(_) | Status::Zero) if !has_own_check => {
            "the $? that cfn-signal sends is a later command's, so a failed cfn-init can be signalled as SUCCESS"
        }
        _ => return None,
    };
    Some(why.to_owned())
}
