use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{CommandRun, Place, ShellScript};
use cfn_boot_runtime::flags::Tool;
use cfn_boot_template::Fact;
use cfn_boot_template::shell::When;

pub const RULE: Definition = Definition {
    reason: "A shell keeps one trap for each condition, so a later `trap` replaces the one that signals. In double \
        quotes, `$?` is filled in when the trap is set. A trap on ERR does not reach into functions without `set -E`.",
    frame: Frame::Script,
    bad: "#!/bin/bash -e
trap '/opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}' EXIT
trap 'rm -rf /tmp/build' EXIT
dnf install -y nginx",
    good: Good::Text(
        "#!/bin/bash -e
trap '/opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}' EXIT
dnf install -y nginx
rm -rf /tmp/build",
    ),
    checks: &[ForEach::Script(check)],
};

fn check(script: &ShellScript, lint: &mut Lint) {
    if let Some((place, message)) = problem(script) {
        lint.report(&place, message);
    }
}

pub fn problem(script: &ShellScript) -> Option<(Place, &'static str)> {
    let in_order = || script.runs().filter(|run| run.runs != Fact::No && run.when != When::InTrap);
    let traps = || in_order().filter(|run| run.program() == "trap");
    let signals = |run: &CommandRun| run.call().is_some_and(|call| call.tool == Tool::Signal);
    let signal_in =
        |trap: CommandRun<'_>| trap.action.clone().find(|index| signals(&CommandRun { script, index: *index }));
    let trap = traps().filter(|trap| signal_in(*trap).is_some()).last()?;
    let own = conditions(trap);
    if own.is_empty() && traps().all(|other| signal_in(other).is_none() || conditions(other).is_empty()) {
        let is_only_way = script.calls().filter(signals).all(|run| run.when == When::InTrap);
        let may_end_early = script.runs().any(|run| run.exits_on_error);
        let message = "this trap does not run when the script fails or ends; set it on EXIT";
        return (is_only_way || may_end_early).then(|| (trap.place(), message));
    }
    if trap.operands().next().is_some_and(|action| action.text.contains("<unknown:$?>")) {
        let message = "in double quotes, $? is filled in now and not when the trap runs; use single quotes";
        return Some((trap.place(), message));
    }
    let later = || in_order().filter(|run| run.index > trap.index);
    let replaces = |other: &CommandRun| {
        other.program() == "trap"
            && other.runs == Fact::Yes
            && other.is_in_subshell == trap.is_in_subshell
            && !own.is_empty()
            && own.iter().all(|condition| conditions(*other).contains(condition))
    };
    if let Some(other) = later().find(replaces) {
        // It is usual to remove the trap just before the last signal, or before a reboot.
        let mut rest = later().skip_while(|run| run.index <= other.index);
        let next = rest.find(|run| !(run.hardly_fails() || run.is_function || run.is_one_of("exit rm touch sync")));
        let is_meant = next.is_some_and(|run| signals(&run) || run.is_one_of("reboot shutdown"))
            || next.is_none() && script.calls().any(|run| signals(&run) && run.when != When::InTrap);
        if !is_meant {
            let message = "this replaces the trap that signals, so the stack is left waiting; do both in one trap";
            return Some((other.place(), message));
        }
    }
    let may_fail = |run: &CommandRun| {
        run.is_in_function
            && run.exits_on_error
            && !run.inherits_error_trap
            && !run.is_tested
            && (run.call().is_some_and(|call| call.tool.applies()) || run.has(&["install"]))
    };
    // A trap that a function sets holds in that function.
    let run = later().find(may_fail).filter(|_| own == ["ERR"] && !trap.is_in_function)?;
    Some((run.place(), "if this fails inside its function, the script ends without the trap on ERR; add set -E"))
}

/// Those that have to do with the end of the script.
fn conditions(trap: CommandRun) -> Vec<&'static str> {
    let names = trap.arguments().iter().skip(1).map(|word| word.text.to_uppercase());
    let named = |name: String| match name.as_str() {
        "EXIT" | "0" => Some("EXIT"),
        "ERR" => Some("ERR"),
        _ => None,
    };
    names.filter_map(named).collect()
}
