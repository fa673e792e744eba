use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent, final_signal};
use cfn_boot_analysis::read::{CommandRun, is_among};
use cfn_boot_runtime::flags::Tool;
use cfn_boot_template::shell::{Invocation, Join, Question, When, file_name, is_known};
use cfn_boot_template::{Fact, Severity};

pub const RULE: Definition = Definition {
    reason: "Under `bash -e`, a command that fails before the trap or `cfn-boot run` ends the script with no signal. \
        The stack then waits for its whole timeout. `exit`, `exec` and `reboot` have the same effect, because user \
        data runs only once.",
    frame: Frame::Script,
    bad: "#!/bin/bash -e
dnf update -y
cfn-boot run --stack ${AWS::StackName} --resource Server --timeout 8m",
    good: Good::Replace("#!/bin/bash -e", "#!/bin/bash"),
    checks: &[ForEach::Boot(check)],
};

const MAY_FAIL: &str =
    "yum dnf apt apt-get zypper pip pip3 curl wget aws git rpm dpkg amazon-linux-extras snap npm docker";

fn check(boot: &Boot, lint: &mut Lint) {
    let signals = boot.signals(lint.stack);
    let Some(last) = final_signal(&signals).filter(|signal| signal.may_be_awaited(lint.stack)) else { return };
    let handler = signals.iter().find(|signal| signal.call.tool == Tool::Run || signal.event.when == When::InTrap);
    // With cfn-init and no trap, failure-never-signalled says the same.
    let is_early = handler.is_some() || !boot.calls().any(|(_, call)| call.tool == Tool::Init);
    let has_exit_trap = boot.has_exit_trap();
    let is_in_the_way = |event: &BootEvent| event.runs != Fact::No && event.when != When::InTrap && !event.is_detached;
    let is_cut_off = last.run.runs == Fact::No || last.run.when == When::InTrap;
    for (index, event) in boot.events[..last.index].iter().enumerate().filter(|(_, event)| is_in_the_way(event)) {
        let Some(run) = event.run() else { continue };
        let is_resumed = event.step.is_some() && last.call.tool == Tool::Run;
        let is_likely = event.runs == Fact::Yes
            || event.is_unconditional()
            || run.follows == Some(Join::Or)
            || follows_updates(run);
        let is_in_script = event.step.is_none() && std::ptr::eq(run.script, last.run.script);
        let ends_the_shell =
            is_in_script && is_cut_off && event.when == When::Always && run.is_in_subshell == last.run.is_in_subshell;
        let is_own = is_in_script && !run.is_trapped;
        let is_fatal =
            run.exits_on_error && !run.is_tested && !run.is_piped && (!run.is_contained || last.run.is_in_subshell);
        let message = if reboots(run) && is_likely && !is_resumed {
            "the instance restarts here, and user data does not run again, so no signal is sent; reboot from a step of cfn-boot run, which resumes".to_owned()
        } else if ends_the_shell && run.wrappers.first().is_some_and(|first| first == "exec") && is_known(run.program())
        {
            format!("exec replaces the shell with {}, so the script never signals; remove exec", run.program())
        } else if ends_the_shell && run.program() == "exit" && !(run.is_trapped && has_exit_trap) {
            let is_sure = last.run.runs == Fact::No && stops_only_signal(boot, index, lint);
            return lint.report_sure_if(is_sure, &run.place(), "the script ends here, before it signals; remove this");
        } else if is_own && is_fatal && may_fail(run) && is_early && !installs_the_tools(run) {
            let message = format!(
                "with -e the script ends if {} fails, with no signal, and the stack waits; set a trap before it, or make it a step",
                run.program()
            );
            return lint.report_once(run.script.place.path.to_string(), Severity::Warning, &run.place(), message);
        } else {
            continue;
        };
        return lint.report(&run.place(), message);
    }
}

/// Whether the stack is sure to wait in vain if the boot does not get past this event.
pub fn stops_only_signal(boot: &Boot, index: usize, lint: &Lint) -> bool {
    let [only] = &boot.signals(lint.stack)[..] else { return false };
    let own = boot.owner.map(|owner| lint.stack.launched_from(owner)).unwrap_or_default();
    let may_signal =
        |event: &BootEvent| event.is_unseen() || event.run().is_some_and(|run| run.has(&["signal-resource"]));
    let event = &boot.events[index];
    only.index > index
        && event.is_certain()
        && event.runs == Fact::Yes
        && only.waiter(lint.stack).is_some_and(|waiter| own.iter().any(|own| own.key == waiter.key))
        && !boot.events[..index].iter().any(may_signal)
}

/// Whether it needs a repository or a service that may be out of reach. The instance's own metadata service is not.
fn may_fail(run: CommandRun) -> bool {
    let is_local = run.mentions("169.254.169.254") || run.program() == "aws" && run.operand(0) == "configure";
    run.is_one_of(MAY_FAIL) && !is_local
}

/// Whether it runs when updates ask for a restart, which they do on some day.
fn follows_updates(run: CommandRun) -> bool {
    let asks = |command: &Invocation| {
        command.words.iter().take(3).any(|word| ["needs-restarting", "needrestart"].contains(&file_name(&word.text)))
    };
    run.conditions().any(|(question, _)| match question {
        Question::File(path) => path.ends_with("/reboot-required"),
        Question::Succeeds(commands) => run.script.trace.invocations[commands.clone()].iter().take(4).any(asks),
        _ => false,
    })
}

fn reboots(run: CommandRun) -> bool {
    match run.program() {
        "reboot" | "poweroff" | "halt" => !run.is_function,
        "shutdown" => {
            run.has(&["now", "+0", "0", "+1", "1"]) || (run.operands().next().is_none() && !run.has_short('c'))
        }
        "init" | "telinit" => is_among(run.operand(0), "0 6"),
        "systemctl" => is_among(run.operand(0), "reboot poweroff halt kexec"),
        _ => false,
    }
}

/// Until they are installed, nothing could signal anyway.
fn installs_the_tools(run: CommandRun) -> bool {
    let mut from_here = [run].into_iter().chain(run.later()).take(50);
    from_here.any(|run| run.call().is_none() && run.mentions("cfn-boot"))
}
