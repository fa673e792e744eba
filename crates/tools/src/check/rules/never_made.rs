use std::collections::{BTreeMap, BTreeSet};

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent, Gap, GapCause, Use};
use cfn_boot_analysis::read::{Role, ShellScript};
use cfn_boot_template::shell::{file_name, is_known};

pub const RULE: Definition = Definition {
    reason: "The boot uses a user, group, path, service or program that nothing creates. The rule reports a name that \
        looks like a misspelling of one in the template, and a name that the stock image is known to lack. It does \
        not report what a baked image, a package or a downloaded script may provide.",
    frame: Frame::Config,
    bad: r##"files: {/opt/setup.sh: {content: "#!/bin/sh\ndate\n", mode: "000755"}}
commands: {a: {command: /opt/setpu.sh}}"##,
    good: Good::Replace("/opt/setpu.sh}}", "/opt/setup.sh}}"),
    checks: &[ForEach::Boot(check), ForEach::Boot(swap), ForEach::Boot(other_version), ForEach::Script(nvm)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    for Gap { need, cause } in &boot.gaps {
        let message = match cause {
            GapCause::Similar(meant) => format!("nothing creates {need}; did you mean {meant}?"),
            // cron-file reports a job that nothing runs.
            GapCause::Missing(_) if need.using == Use::Eventually && need.name == "crontab" => continue,
            GapCause::Missing(Some(package)) if need.using == Use::Eventually => {
                format!("this type of file system needs {package}, which this image does not come with; install it")
            }
            GapCause::Missing(Some(package)) => {
                let is_obvious = need.name == *package;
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
                format!("{need} no longer exists at this point: {remover} moves or deletes it; use it before that")
            }
            GapCause::MadeLater(_) | GapCause::NotExecutable { .. } | GapCause::Foreign(_) | GapCause::Exists => {
                continue;
            }
        };
        lint.report(&need.place, message);
    }
}

/// A path that has the name of a downloaded archive, but for its version.
fn other_version(boot: &Boot, lint: &mut Lint) {
    let contents = boot.contents();
    let runs = || contents.shell_scripts().flat_map(ShellScript::runs);
    let of_steps = boot.steps().filter_map(|step| step.action.download()).map(|download| download.location.to_string());
    let words = runs().flat_map(|run| run.words_and_outputs()).map(|word| &word.text);
    let addresses: Vec<_> = of_steps.chain(words.filter(|text| text.contains("://")).cloned()).collect();
    let mut downloaded = BTreeMap::<_, BTreeSet<_>>::new();
    for name in addresses.iter().map(|address| without_extension(file_name(address))) {
        downloaded.entry(without_version(name)).or_default().insert(name);
    }
    let naming = runs().filter(|run| run.is_one_of("mkdir ln mv cp curl wget git aws"));
    let targets = naming
        .flat_map(|run| run.words_and_outputs().skip(if run.is_one_of("ln mv cp") { run.words.len() - 1 } else { 0 }));
    let made: BTreeSet<_> = targets.flat_map(|word| word.text.split('/')).map(without_extension).collect();
    for run in runs() {
        let count = if run.is_one_of("cd pushd tar unzip rpm dpkg mv cp ln") { run.words.len() } else { 1 };
        for word in run.words.iter().take(count) {
            let mut parts = word.text.split('/').map(without_extension).filter(|part| !made.contains(part));
            let stale = parts.find_map(|part| {
                let names = downloaded.get(&Some(without_version(part)?))?;
                let is_other = |name: &&&str| names.len() == 1 && !name.starts_with(part) && !part.starts_with(**name);
                Some((part, names.first().filter(is_other)?))
            });
            if let Some((part, meant)) = stale {
                lint.report(&run.place_of(word), format!("the boot downloads {meant}, not {part}; use one version"));
            }
        }
    }
}

fn without_extension(name: &str) -> &str {
    let extensions = [".tar.gz", ".tar.xz", ".tar.bz2", ".tgz", ".tar", ".zip", ".rpm", ".deb"];
    extensions.iter().find_map(|extension| name.strip_suffix(extension)).unwrap_or(name)
}

/// `None` unless it has both a name and a version such as 1.2.
fn without_version(name: &str) -> Option<String> {
    let has_version = name.as_bytes().windows(3).any(|part| matches!(part, [b'0'..=b'9', b'.', b'0'..=b'9']));
    let rest = (has_version && is_known(name)).then(|| name.replace(|c: char| c.is_ascii_digit() || c == '.', ""));
    rest.filter(|rest| rest.len() > 3)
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
