use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, Gap, GapCause};
use cfn_boot_analysis::known::ResourceKind;

pub const RULE: Definition = Definition {
    reason: "`mkdir` and `useradd` fail if the name exists. That ends the boot in a command, or under `bash -e`. \
        `files` creates the directories above each file.",
    frame: Frame::Config,
    bad: "files: {/srv/app/app.conf: {content: x}}
commands: {a: {command: mkdir /srv/app}}",
    good: Good::Replace("mkdir ", "mkdir -p "),
    checks: &[ForEach::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    for Gap { need, .. } in boot.gaps.iter().filter(|gap| matches!(gap.cause, GapCause::Exists)) {
        let advice = if need.thing == ResourceKind::Path { "add -p" } else { "use usermod, or remove this" };
        lint.report_failure(&need.place, format!("{need} already exists at this point, so this fails; {advice}"));
    }
}
