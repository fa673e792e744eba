use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::{Boot, Cause, Gap, saved_by};
use cfn_boot_analysis::read::{Role, Run, Script};

pub const RULE: Definition = Definition {
    reason: "A file gets mode 644 unless `mode` or `chmod` says otherwise, and not even root can run such a file.",
    bad: Example::Config(
        r##"files: {/opt/setup.sh: {content: "#!/bin/sh\ndate\n"}}
commands: {a: {command: /opt/setup.sh}}"##,
    ),
    good: Example::Config(
        r##"files: {/opt/setup.sh: {content: "#!/bin/sh\ndate\n", mode: "000755"}}
commands: {a: {command: /opt/setup.sh}}"##,
    ),
    checks: &[Check::Boot(check), Check::Script(in_unknown_directory)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    for Gap { need, cause } in &boot.gaps {
        if matches!(cause, Cause::NotExecutable) {
            lint.report(
                &need.place,
                format!(
                    "{} is not executable, so this fails with \"Permission denied\"; give it mode \"000755\"",
                    need.name
                ),
            );
        }
    }
}

/// The boot's walk knows only absolute paths.
fn in_unknown_directory(script: &Script, lint: &mut Lint) {
    let downloads = script.runs().filter(|run| run.directory.is_none() && script.role == Role::UserData);
    for (run, download) in downloads.filter_map(|run| Some((run, saved_by(run, Some("."))?))) {
        let name = download.path.trim_start_matches("./");
        let later = (run.index + 1..script.trace.invocations.len()).take(20).map(|index| Run { index, ..run });
        let may_change = |later: &Run| {
            matches!(later.program(), "chmod" | "cd" | "pushd")
                || later.operands().any(|word| word.text.ends_with(name))
        };
        let is_it = |later: &Run| later.words[0].text.strip_prefix("./") == Some(name);
        if let Some(started) = later.take_while(|later| !may_change(later)).find(is_it) {
            lint.report(
                &started.place(),
                format!("{name} is not executable after its download; run chmod +x on it first"),
            );
        }
    }
}
