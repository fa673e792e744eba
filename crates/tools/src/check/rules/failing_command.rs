use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{CommandRun, Role, System, Systems, is_among};
use cfn_boot_template::shell::{Join, When};

pub const RULE: Definition = Definition {
    reason: "A step fails if its last command exits with anything but 0, and so does a script under `-e`. Some commands \
        do that as an answer: `yum check-update` when there are updates, `status` for a service that is stopped.",
    frame: Frame::Config,
    bad: "commands: {a: {command: yum check-update}}",
    good: Good::Text("commands: {a: {command: yum check-update || true}}"),
    checks: &[ForEach::Boot(check)],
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
        let unit = run.operand(usize::from(run.program() == "systemctl")).trim_end_matches(".service");
        let is_plain_amazon = is_plain && image.is_one_of(Systems::Amazon);
        let is_stopped = is_plain
            && image.is_one_of(Systems::Yum)
            && installed.contains(unit)
            && !started.contains(unit)
            && is_among(unit, "httpd nginx docker mariadb jenkins tomcat");
        let why = match run.program() {
            "yum" | "dnf" if run.has(&["check-update"]) => "this exits with 100 if there are updates".to_owned(),
            "systemctl" | "service" if is_stopped && run.has(&["status", "is-active", "reload"]) => {
                format!("{unit} has not been started yet, so this fails")
            }
            "docker"
                if !started.contains("docker")
                    && is_plain_amazon
                    && !image.is_for_containers()
                    && installed.contains("docker")
                    && is_among(run.operand(0), "run pull build ps info network volume load") =>
            {
                "docker has not been started yet, so this fails".to_owned()
            }
            "systemctl" | "service"
                if is_plain_amazon
                    && run.has(&["stop", "disable"])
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
