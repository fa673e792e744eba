use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{Run, Shell, System, is_among};
use cfn_boot_template::model::{Action, PackageManager};
use cfn_boot_template::shell::{Remark, When};

pub const RULE: Definition = Definition {
    reason: "On Debian and Ubuntu, /bin/sh is dash. It runs every `command`, `test`, hook action and `runcmd`, \
        and any script that starts with `#!/bin/sh`.",
    bad: Example::OnImage(
        "/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id",
        &Example::Config("commands: {a: {command: source /etc/os-release}}"),
    ),
    good: Example::OnImage(
        "/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id",
        &Example::Config("commands: {a: {command: . /etc/os-release}}"),
    ),
    checks: &[Check::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    let installs_with_apt = || {
        boot.steps()
            .any(|step| matches!(&*step.action, Action::Packages(packages) if packages.manager == PackageManager::Apt))
            || boot.events.iter().any(|event| {
                event.when == When::Always
                    && event.run().is_some_and(|run| is_among(run.program(), "apt apt-get") && !run.is_tested)
            })
    };
    if !boot.image.system.map_or_else(installs_with_apt, System::uses_apt) {
        return;
    }
    for script in boot.contents().scripts.into_iter().filter(|script| script.shell == Shell::Sh) {
        let in_grammar = script.trace.notes.remarks.iter().filter_map(|(offset, remark)| match remark {
            Remark::BashOnly(what) => Some((*offset, *what)),
            _ => None,
        });
        // What is passed to another shell does not run under dash.
        let own = script.runs().take_while(|run| !is_among(run.program(), "bash su runuser"));
        if let Some((offset, what)) = in_grammar.chain(own.filter_map(|run| Some((run.offset(), builtin(run)?)))).min()
        {
            lint.report(
                &script.place.at(offset),
                format!("{what} needs bash, and /bin/sh is dash on this image; write it for sh, or run it with bash"),
            );
        }
    }
}

fn builtin(run: Run<'_>) -> Option<&str> {
    match run.invocation().program() {
        _ if run.is_function => None,
        name if is_among(name, "source pushd popd declare shopt let disown") => Some(name),
        "[" | "test" if run.arguments().iter().any(|word| word.text == "==") => Some("=="),
        "set" if run.has(&["pipefail"]) => Some("pipefail"),
        "trap" if run.has(&["ERR"]) => Some("a trap on ERR"),
        "echo" if run.arguments().first().is_some_and(|flag| flag.text == "-e") => Some("echo -e"),
        "mkdir"
            if run.operands().any(|word| !word.has_quotes && word.text.contains('{') && word.text.contains(',')) =>
        {
            Some("{a,b}")
        }
        _ => None,
    }
}
