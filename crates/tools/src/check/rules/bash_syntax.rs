use super::{Definition, ForEach, Frame, Good, Lint, UBUNTU};
use cfn_boot_analysis::boot::{Boot, BootEvent, What};
use cfn_boot_analysis::read::{CommandRun, Shell, System, is_among};
use cfn_boot_template::model::{Action, PackageManager};
use cfn_boot_template::shell::{Remark, readable};

pub const RULE: Definition = Definition {
    reason: "On Debian and Ubuntu, /bin/sh is dash. It runs every `command`, `test`, hook action and `runcmd`, \
        and any script that starts with `#!/bin/sh`.",
    frame: Frame::OnImage(UBUNTU, &Frame::Config),
    bad: "commands: {a: {command: source /etc/os-release}}",
    good: Good::Text("commands: {a: {command: . /etc/os-release}}"),
    checks: &[ForEach::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    let installs_with_apt = |event: &BootEvent| match event.what {
        What::Step(step) => matches!(&*step.action, Action::Packages(all) if all.manager == PackageManager::Apt),
        What::Run(run) => event.is_unconditional() && run.family() == "apt-get",
        _ => false,
    };
    if !boot.image.system.map_or_else(|| boot.events.iter().any(installs_with_apt), System::uses_apt) {
        return;
    }
    for script in boot.contents().scripts.into_iter().filter(|script| script.shell == Shell::Sh) {
        let restart = script.runs().find(|run| run.program() == "bash" && readable(run.operand(0)) == "${0}");
        let in_grammar = script.trace.notes.remarks.iter().filter_map(|(offset, remark)| match remark {
            Remark::BashOnly(what) if restart.is_none_or(|restart| *offset < restart.offset()) => {
                Some((*offset, *what))
            }
            _ => None,
        });
        // What is passed to another shell does not run under dash.
        let own = script.runs().take_while(|run| !run.is_one_of("bash su runuser"));
        if let Some((offset, what)) = in_grammar.chain(own.filter_map(|run| Some((run.offset(), builtin(run)?)))).min()
        {
            let message =
                format!("{what} needs bash, and /bin/sh is dash on this image; write it for sh, or run it with bash");
            let is_missing = is_among(what, "source pushd popd declare shopt");
            lint.report_failure_if(boot.image.is_stock && is_missing, &script.place.at(offset), message);
        }
    }
}

fn builtin(run: CommandRun<'_>) -> Option<&str> {
    let is_list = |text: &str| text.contains('{') && text.contains(',');
    match run.invocation().program() {
        _ if run.is_function => None,
        name if is_among(name, "source pushd popd declare shopt let disown") => Some(name),
        "[" | "test" if run.arguments().iter().any(|word| word.text == "==") => Some("=="),
        "set" if run.has(&["pipefail"]) => Some("pipefail"),
        "trap" if run.has(&["ERR"]) => Some("a trap on ERR"),
        "echo" if run.arguments().first().is_some_and(|flag| flag.text == "-e") => Some("echo -e"),
        "mkdir" if run.operands().any(|word| !word.has_quotes && is_list(&word.text)) => Some("{a,b}"),
        _ => None,
    }
}
