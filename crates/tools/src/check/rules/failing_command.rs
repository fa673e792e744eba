use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{CommandRun, Role, ServiceVerb, System, Systems, is_among};
use cfn_boot_template::shell::{Join, When};

pub const RULE: Definition = Definition {
    reason: "A step fails if its last command exits with a code other than 0. Under `-e`, any such command ends a \
        script. Some commands use that code to give an answer: `yum check-update` when there are updates, and \
        `status` when a service is stopped. User data also has no `HOME`, which `git config --global`, go, dotnet and \
        composer need.",
    frame: Frame::Config,
    bad: "commands: {a: {command: yum check-update}}",
    good: Good::Text("commands: {a: {command: yum check-update || true}}"),
    checks: &[ForEach::Boot(check), ForEach::Boot(without_home)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    let (mut started, mut installed, mut has_unseen) = (BTreeSet::new(), BTreeSet::new(), false);
    for event in &boot.events {
        started.extend(event.started());
        installed.extend(event.installation().into_iter().flat_map(|each| each.packages));
        has_unseen |= event.is_unseen();
        let Some(run) = event.run().filter(|run| event.is_unconditional() && is_fatal(*run)) else { continue };
        let image = &boot.image;
        let is_plain = image.is_stock && !has_unseen;
        let control = run.service_control();
        let verb = control.as_ref().map(|control| control.verb);
        let unit = control.and_then(|control| control.units.first().map(|(name, _)| *name)).unwrap_or_default();
        let is_plain_amazon = is_plain && image.is_one_of(Systems::Amazon);
        let is_stopped = is_plain
            && image.is_one_of(Systems::Yum)
            && installed.contains(unit)
            && !started.contains(unit)
            && is_among(unit, "httpd nginx docker mariadb jenkins tomcat");
        let why = match run.program() {
            _ if run.family() == "yum" && run.matches("check-update") => {
                "this exits with 100 if there are updates".to_owned()
            }
            _ if is_stopped && matches!(verb, Some(ServiceVerb::Status | ServiceVerb::Reload)) => {
                format!("{unit} has not been started yet, so this fails")
            }
            _ if is_plain_amazon
                && matches!(verb, Some(ServiceVerb::Stop | ServiceVerb::Disable))
                && is_among(unit, "firewalld ufw")
                && !installed.contains(unit) =>
            {
                format!("{image} has no service {unit}, so this fails")
            }
            "setenforce" if is_plain && image.system == Some(System::AmazonLinux2) => {
                format!("SELinux is disabled on {image}, so this fails")
            }
            "yes" if run.script.place.text().contains("pipefail") => {
                "with pipefail, yes fails when its reader ends".to_owned()
            }
            "false" if event.step.is_some() => "this always fails".to_owned(),
            "exit" if event.step.is_some() && always_exits_with_error(run) => "this always fails".to_owned(),
            _ => continue,
        };
        lint.report(&run.place(), format!("{why}, which ends the boot; move or remove it, or add || true"));
    }
}

fn without_home(boot: &Boot, lint: &mut Lint) {
    const SETTINGS: [&str; 8] =
        [" HOME=", "\nHOME=", ";HOME=", "\tHOME=", "DOTNET_CLI_HOME", "COMPOSER_HOME", "GOCACHE", "GIT_CONFIG_GLOBAL"];
    // sudo and su set it.
    let lacks_it = |run: &CommandRun| {
        let is_own_shell = !run.is_in_subshell && !run.wrappers.iter().any(|each| each == "sudo");
        let is_set = run.script.trace.assigned.contains("HOME");
        run.script.role == Role::UserData && is_own_shell && !is_set && run.matches_any(run.facts().needs_home)
    };
    if let Some(run) = boot.runs().find(lacks_it).filter(|_| !boot.mentions(&SETTINGS)) {
        let message = format!("{} needs HOME, which user data does not have; export HOME=/root first", run.program());
        lint.report(&run.place(), message);
    }
}

fn is_fatal(run: CommandRun) -> bool {
    let is_last = run.index + 1 == run.script.trace.invocations.len();
    let decides = run.script.role == Role::Command
        && (is_last || run.followed_by == Some(Join::And) && !run.script.place.text().contains("||"));
    !run.is_piped && !run.is_background && !run.is_negated && (decides || run.exits_on_error && !run.is_tested)
}

fn always_exits_with_error(run: CommandRun) -> bool {
    let is_error = run.operand(0).parse::<u8>().is_ok_and(|code| code != 0);
    // A script may leave with success before it gets there.
    let is_first = || !run.script.runs().take(run.index).any(|earlier| earlier.is_one_of("exit exec"));
    run.when == When::Always && !run.is_in_subshell && is_error && is_first()
}
