use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, Gap, GapCause, saved_by};
use cfn_boot_analysis::read::{CommandRun, Role, ShellScript};

pub const RULE: Definition = Definition {
    reason: "A file gets mode 644 unless `mode` or `chmod` says otherwise, and not even root can run such a file.",
    frame: Frame::Config,
    bad: r##"files: {/opt/setup.sh: {content: "#!/bin/sh\ndate\n"}}
commands: {a: {command: /opt/setup.sh}}"##,
    good: Good::Replace(r##""#!/bin/sh\ndate\n"}}"##, r##""#!/bin/sh\ndate\n", mode: "000755"}}"##),
    checks: &[ForEach::Boot(check), ForEach::Script(in_unknown_directory)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    let declared: BTreeSet<_> = boot.steps().filter_map(|step| Some(&step.file.as_ref()?.path)).collect();
    for Gap { need, cause } in &boot.gaps {
        let GapCause::NotExecutable { is_sure } = cause else { continue };
        let effect = "so this fails with \"Permission denied\"";
        let is_declared = declared.contains(&need.name);
        let advice = if is_declared { "give it mode \"000755\"" } else { "run chmod +x on it first" };
        let message = format!("{} is not executable, {effect}; {advice}", need.name);
        if *is_sure { lint.report_failure(&need.place, message) } else { lint.report(&need.place, message) }
    }
}

/// The boot's walk knows only absolute paths.
fn in_unknown_directory(script: &ShellScript, lint: &mut Lint) {
    let downloads = script.runs().filter(|run| run.directory.is_none() && script.role == Role::UserData);
    for (run, download) in downloads.filter_map(|run| Some((run, saved_by(run, Some("."))?))) {
        let name = download.path.trim_start_matches("./");
        let may_change = |later: &CommandRun| {
            later.is_one_of("chmod cd pushd") || later.operands().any(|word| word.text.ends_with(name))
        };
        // A file that exists keeps its mode.
        let mut earlier = (0..run.index).rev().take(20).map(|index| CommandRun { index, ..run });
        if earlier.any(|each| each.is_one_of("chmod cp mv ln install") && each.mentions(name)) {
            continue;
        }
        let is_it = |later: &CommandRun| later.words[0].text.strip_prefix("./") == Some(name);
        if let Some(started) = run.later().take(20).take_while(|later| !may_change(later)).find(is_it) {
            let message = format!("{name} is not executable after its download; run chmod +x on it first");
            lint.report_failure(&started.place(), message);
        }
    }
}
