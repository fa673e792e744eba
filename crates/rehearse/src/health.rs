//! What can make a success misleading: a service that has crashed, and a port that was already open.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use crate::observed::Observed;
use crate::shared::{self, Note};
use cfn_boot_agent::apply::StepFailure;
use cfn_boot_agent::apply::services::expected::{StepHistory, expected_after};
use cfn_boot_agent::apply::services::health::Health;
use cfn_boot_agent::host::process::Runner;
use cfn_boot_agent::host::systemd;
use cfn_boot_agent::host::units::RESUME;
use cfn_boot_runtime::{Failure, log};
use cfn_boot_template::plan::Plan;

/// Call it inside the sandbox. It includes the units that systemd is about to restart.
pub fn failed_units() -> BTreeSet<String> {
    systemd::failed_units(Duration::from_mins(1))
}

/// Gives the plan's services the look that `cfn-boot run` gives them. cfn-init does not look, so a dead one is
/// only noted.
pub fn look_at_services(plan: &Plan, history: &StepHistory, runner: &mut Runner) {
    let expected = expected_after(plan, plan.steps.len(), history);
    if let Err(StepFailure { step, failure }) = Health::of_started(&expected).verify(&expected, runner) {
        let name = plan.steps[step].label.name.to_string();
        shared::note(&Note::DeadService { name, failure: log::masked_failure(failure) });
    }
}

/// Call it inside the sandbox. It warns of the service that `look_at_services` has noted, and of any other unit that has
/// failed. It does not repeat what the failure of a step shows.
pub fn warnings(failed_before: &BTreeSet<String>, observed: &Observed) -> Vec<String> {
    let (dead, step) = (observed.dead_service.as_ref(), observed.failed.as_ref().map(|(_, failure)| failure));
    let mut failed = &failed_units() - failed_before;
    if step.is_some() {
        // It has only passed on the run's exit code.
        failed.remove(RESUME.name);
    }
    let is_new = |line: &String| !step.is_some_and(|step| step.output.iter().any(|shown| shown.contains(line)));
    let describe = |unit: &String| Failure {
        output: systemd::last_lines(unit).into_iter().filter(is_new).collect(),
        ..Failure::new(format!("the unit {unit} has failed"))
    };
    let unlisted = dead.filter(|(name, _)| !failed.contains(name) && !failed.contains(&format!("{name}.service")));
    let failures = failed.iter().map(describe).chain(unlisted.map(|(_, failure)| failure.clone()));
    failures.map(|failure| failure.to_string()).collect()
}

/// The local ports that `texts` name, and on which this machine listens already.
pub fn ports_in_use<'a>(texts: impl Iterator<Item = &'a str>) -> BTreeSet<u16> {
    const LISTEN: &str = "0A";
    let tables = ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/self/net/{name}")).unwrap_or_default());
    let port = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, LISTEN, ..] => u16::from_str_radix(local.rsplit_once(':')?.1, 16).ok(),
        _ => None,
    };
    let open: BTreeSet<_> = tables.iter().flat_map(|table| table.lines()).filter_map(port).collect();
    texts.flat_map(local_ports).filter(|port| open.contains(port)).collect()
}

fn local_ports(text: &str) -> Vec<u16> {
    let number = |text: &str| text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    let hosts = ["localhost", "127.0.0.1", "[::1]"].into_iter().flat_map(|host| text.match_indices(host));
    let of_hosts = hosts.filter_map(|(at, host)| match (&text[..at], text[at + host.len()..].strip_prefix(':')) {
        (_, Some(rest)) => number(rest),
        (before, None) if before.ends_with("https://") => Some(443),
        (before, None) => before.ends_with("http://").then_some(80),
    });
    // A `waitFor` check can give the port alone.
    let of_checks = text.split("\"tcp\":").skip(1).filter_map(|rest| number(rest.trim_start_matches([' ', '"'])));
    of_hosts.chain(of_checks).collect()
}

#[test]
fn local_ports_are_found_in_urls_and_checks() {
    let text = r#"curl http://localhost/ https://127.0.0.1 localhost:8080/a example.com:81 localhost {"tcp": "5432"}"#;
    assert_eq!(local_ports(text), [80, 8080, 443, 5432]);
}
