use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::{Boot, Cause, Gap};

pub const RULE: Definition = Definition {
    reason: "Within a config the order is always packages, groups, users, sources, files, commands, services. \
        Configs run in the order of their set, and all of them at the point where user data calls cfn-init.",
    bad: Example::Config(
        "files: {/srv/app.conf: {content: x, owner: app}}
commands: {a: {command: useradd app}}",
    ),
    good: Example::Config(
        "users: {app: {}}
files: {/srv/app.conf: {content: x, owner: app}}",
    ),
    checks: &[Check::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    for Gap { need, cause } in &boot.gaps {
        if let Cause::MadeLater(maker) = cause {
            lint.report(
                &need.place,
                format!("{need} does not exist yet: it comes from {maker}, which runs later; change the order"),
            );
        }
    }
}
