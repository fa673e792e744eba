use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, Gap, GapCause};
use cfn_boot_analysis::known::ResourceKind;

pub const RULE: Definition = Definition {
    reason: "Within a config, the sections always run in the same order. Packages come first, then groups and users, \
        then mounts, sources, files, commands and services. Configs run in the order of their config set. They all \
        run at the point where user data calls cfn-init.",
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
