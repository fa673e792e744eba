use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::{Boot, Cause, Gap};
use cfn_boot_analysis::known::Thing;

pub const RULE: Definition = Definition {
    reason: "`mkdir` and `useradd` fail if the name exists. That ends the boot in a command, or under `bash -e`. \
        `files` creates the directories above each file.",
    bad: Example::Config(
        "files: {/srv/app/app.conf: {content: x}}
commands: {a: {command: mkdir /srv/app}}",
    ),
    good: Example::Config(
        "files: {/srv/app/app.conf: {content: x}}
commands: {a: {command: mkdir -p /srv/app}}",
    ),
    checks: &[Check::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    for Gap { need, .. } in boot.gaps.iter().filter(|gap| matches!(gap.cause, Cause::Exists)) {
        let advice = if need.thing == Thing::Path { "add -p" } else { "use usermod, or remove this" };
        lint.report(&need.place, format!("{need} exists by now, so this fails; {advice}"));
    }
}
