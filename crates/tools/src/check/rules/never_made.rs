use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent, Gap, GapCause};
use cfn_boot_analysis::read::{Role, ShellScript};

pub const RULE: Definition = Definition {
    reason: "A user, group, path, service or program is nearly one that the template creates, or the vendor's \
        plain image does not have it. What another image, a package or a downloaded script may bring is not \
        reported.",
    frame: Frame::Config,
    bad: r##"files: {/opt/setup.sh: {content: "#!/bin/sh\ndate\n", mode: "000755"}}
commands: {a: {command: /opt/setpu.sh}}"##,
    good: Good::Replace("/opt/setpu.sh}}", "/opt/setup.sh}}"),
    checks: &[ForEach::Boot(check), ForEach::Boot(swap), ForEach::Script(nvm)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    for Gap { need, cause } in &boot.gaps {
        let message = match cause {
            GapCause::Similar(meant) => format!("nothing creates {need}; did you mean {meant}?"),
            GapCause::Missing(Some(package)) => {
                let is_obvious = need.name.contains(package) || package.contains(&need.name);
                let advice = if is_obvious { "its package" } else { package };
                format!(
                    "this image does not come with {need}, and nothing installs it before this; install {advice} first"
                )
            }
            GapCause::Elsewhere(path) => {
                format!("{} is not in the working directory or the PATH; write {path}", &need.name[1..])
            }
            GapCause::Missing(None) => format!("nothing creates {need} before this; create it first"),
            GapCause::Removed(remover) => {
                format!("{need} is gone by now: {remover} moves or deletes it; use it before that")
            }
            GapCause::MadeLater(_) | GapCause::NotExecutable | GapCause::Foreign(_) | GapCause::Exists => continue,
        };
        lint.report(&need.place, message);
    }
}

fn swap(boot: &Boot, lint: &mut Lint) {
    let runs = || boot.seen_events().filter_map(BootEvent::run);
    let Some(run) = runs().find(|run| run.program() == "swapon" && !run.operand(0).is_empty()) else { return };
    let is_allocated = runs().any(|other| {
        other.is_one_of("dd fallocate") && other.operands().any(|word| word.text.ends_with(run.operand(0)))
    });
    if is_allocated && !boot.mentions(&["mkswap"]) {
        lint.report(&run.place(), "nothing makes this file a swap area; run mkswap on it first");
    }
}

fn nvm(script: &ShellScript, lint: &mut Lint) {
    let mut before_any_profile = script.runs().take_while(|run| !run.is_one_of("source . eval"));
    let first = before_any_profile.find(|run| run.program() == "nvm" && !run.is_function && !run.is_in_subshell);
    let is_plain = matches!(script.role, Role::UserData | Role::Command) && !script.place.text().contains("nvm.sh");
    if let Some(run) = first.filter(|_| is_plain) {
        lint.report(&run.place(), "nvm is a shell function, and nothing loads it before this; source its nvm.sh first");
    }
}
