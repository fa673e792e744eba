use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, Gap, GapCause};
use cfn_boot_analysis::known::ResourceKind;

pub const RULE: Definition = Definition {
    reason: "Within a config the order is always packages, groups, users, sources, files, commands, services. \
        Configs run in the order of their set, and all of them at the point where user data calls cfn-init.",
    frame: Frame::Config,
    bad: "files: {/srv/app.conf: {content: x, owner: app}}
commands: {a: {command: useradd app}}",
    good: Good::Text(
        "users: {app: {}}
files: {/srv/app.conf: {content: x, owner: app}}",
    ),
    checks: &[ForEach::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    let is_known = boot.is_fully_known();
    for Gap { need, cause } in &boot.gaps {
        if let GapCause::MadeLater(maker) = cause {
            let message =
                format!("{need} does not exist yet: it comes from {maker}, which runs later; change the order");
            lint.report_failure_if(is_known && need.thing != ResourceKind::Path, &need.place, message);
        }
    }
}
