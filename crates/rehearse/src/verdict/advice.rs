//! The warnings of a rehearsal, and the stubs that it lacked.

use super::cause::early_end;
use crate::Rehearsal;
use crate::cloud_init::setup;
use crate::hosts::is_aws;
use crate::network::NetworkMode;
use crate::observed::{Ending, Observed};
use crate::scenario::Scenario;
use crate::service::AwsEvent;
use crate::shared::Note;
use crate::stubs::{flag_for, normalised};
use crate::wiring::is_skipped_by;
use cfn_boot_agent::signal::TargetKind;
use cfn_boot_runtime::log;
use cfn_boot_template::model::{Location, SecretReference, Section};

/// The `--stub` flags for what was missed, and then also for what later steps would miss.
pub fn stubs_needed(rehearsal: &Rehearsal, scenario: &Scenario, observed: &Observed) -> Vec<String> {
    let missed = observed.requests.iter().filter_map(|event| match event {
        AwsEvent::Missing(location) => Some(location.clone()),
        _ => None,
    });
    let failed = observed.notes.iter().filter_map(|note| match note {
        Note::FailedDownload(location) => Some(normalised(location.clone())),
        _ => None,
    });
    let mut missing: Vec<_> = missed.collect();
    let failed: Vec<_> = failed.filter(|location| !rehearsal.stubs.has(location)).collect();
    let is_offline = rehearsal.options.network == NetworkMode::Offline;
    let is_unreachable = |host: &str| is_aws(host) || (is_offline && host != "localhost");
    let is_out_of_reach = |location: &Location| match location {
        Location::Local(_) => false,
        Location::Web(url) => url::Url::parse(url).is_ok_and(|url| url.domain().is_some_and(is_unreachable)),
        _ => true,
    };
    // A stub that lacks a key is never reported as missed.
    let lacks_key = |location: &Location| location.json_key().is_some() && !rehearsal.stubs.has(location);
    let locations = Vec::from_iter(scenario.sources(&rehearsal.options.skip).into_iter().map(normalised));
    if !missing.is_empty() || !failed.is_empty() || (observed.failed.is_some() && locations.iter().any(lacks_key)) {
        let whole = |location: Location| {
            let Location::Secret(text) = &location else { return location };
            let whole = SecretReference::parse(text).ok().map(|reference| Location::Secret(reference.id.to_owned()));
            whole.filter(|whole| !rehearsal.stubs.has(whole)).unwrap_or(location)
        };
        let others =
            locations.into_iter().filter(|location| is_out_of_reach(location) && !rehearsal.stubs.has(location));
        missing = missing.into_iter().chain(failed).chain(others).map(whole).collect();
    }
    missing.iter().map(flag_for).collect()
}

/// `stages` are the boot, and the update if there was one.
pub fn warnings(rehearsal: &Rehearsal, stages: &[&Observed], has_succeeded: bool) -> Vec<String> {
    let mut warnings: Vec<_> = rehearsal.actions.iter().flat_map(|actions| actions.warnings.clone()).collect();
    warnings.extend(rehearsal.scenarios().flat_map(|scenario| scenario.warnings.clone()));
    let in_sandbox = stages.iter().flat_map(|stage| &stage.notes);
    let in_sandbox = in_sandbox.filter_map(|note| if let Note::Warned(warning) = note { Some(warning) } else { None });
    for warning in rehearsal.scenarios().flat_map(|scenario| &scenario.metadata_warnings).chain(in_sandbox) {
        if !rehearsal.options.ignored.iter().any(|rule| warning.rule.as_deref() == Some(rule.name())) {
            warnings.push(warning.line.clone());
        }
    }
    warnings.extend(rehearsal.update.iter().flat_map(|update| update.warnings.clone()));
    warnings.extend(stages.iter().flat_map(|stage| &stage.unknown_services).map(|name| {
        format!("the service {name} has no unit and no init script in the sandbox; check its name, or install it in an earlier step")
    }));
    let requests = || stages.iter().flat_map(|stage| &stage.requests);
    warnings.extend(requests().filter_map(|event| match event {
        AwsEvent::BadSignal(why) => Some(format!("a signal does not count: {why}")),
        AwsEvent::Doubt(doubt) => Some(doubt.clone()),
        _ => None,
    }));
    warnings.extend(stages.iter().flat_map(|stage| stage.warnings.clone()));
    if !has_succeeded {
        if stages.last().is_some_and(|stage| may_need_another_image(rehearsal, stage)) {
            let advice = match rehearsal.options.image {
                Some(_) => {
                    "container images often lack sudo, find, which, tar, useradd and ec2-user, so build one that adds them"
                }
                None => "pass --image REF, --root DIR, --fake PROGRAM or --skip NAME",
            };
            warnings.push(format!("the real image may have a program or a user that the sandbox lacks; {advice}"));
        }
        return warnings;
    }
    if let Some(boot) = stages.first().filter(|_| rehearsal.is_full()) {
        warnings.extend(doubts_about_boot(&rehearsal.scenario, boot));
    }
    let was_called = |name: &str| {
        let (program, flag) = (name.rsplit('/').next(), format!("--fake {name}"));
        stages.iter().any(|stage| {
            stage.calls.iter().any(|call| call.split(' ').next() == program)
                || stage.omitted_steps.iter().any(|(_, why)| *why == flag)
        })
    };
    let unused = rehearsal.options.fakes.iter().filter(|name| !was_called(name));
    warnings.extend(unused.map(|name| format!("--fake {name} was never called")));
    // The real thing may have been used instead.
    let is_used = |location: &Location| {
        requests().any(|event| matches!(event, AwsEvent::Stubbed(used) if used == location))
            || (location.is_secret() && !rehearsal.scenario.stubbed.is_empty())
    };
    let unused = rehearsal.stubs.given.iter().filter(|stub| !stub.is_real() && !is_used(&stub.location));
    warnings.extend(unused.map(|stub| format!("the stub for {} was not used", stub.location)));
    let matches = |glob| stages.iter().flat_map(|stage| &stage.steps).any(|step| is_skipped_by(glob, &step.label));
    let unused = rehearsal.options.skip.iter().filter(|glob| !matches(glob));
    warnings.extend(unused.map(|glob| format!("--skip {glob} matches no step")));
    let hidden = stages.iter().flat_map(|stage| failures_in(stage));
    warnings.extend(hidden.map(|failure| format!("the outcome does not show this failure: {failure}")));
    let unchecked = stages.iter().flat_map(|stage| &stage.scripts).flat_map(|script| &script.unchecked);
    warnings.extend(unchecked.map(|(place, code)| {
        format!("{place} exited with {code}, and the script went on; add set -e (for a pipe, also set -o pipefail), or || true if it may fail")
    }));
    warnings
}

/// For a boot with user data that has succeeded.
fn doubts_about_boot(scenario: &Scenario, boot: &Observed) -> Vec<String> {
    let stack = &scenario.stack;
    let regions = boot.regions_other_than(&stack.region).filter(|_| stack.has_template);
    let mut doubts: Vec<_> = regions
        .map(|region| format!("the region is hard-coded as {region}; if that is right, pass --region {region}, otherwise use AWS::Region"))
        .collect();
    let conditions = stack.waiters.conditions.iter().filter(|condition| !boot.has_signalled(condition));
    let is_unsignalled =
        |name: &&str| !stack.resources[*name].has_instances && boot.signals_to(TargetKind::Stack, name) == 0;
    let waiting =
        conditions.map(|condition| &*condition.name).chain(stack.waiting().into_iter().filter(is_unsignalled));
    doubts.extend(waiting.map(|name| format!("the stack also waits for {name}, which this boot did not signal")));
    if scenario.has_configs() && boot.steps.iter().all(|step| &*step.label.config == setup::CONFIG) {
        doubts.push("the metadata has configs, but user data ran none of their steps".to_owned());
    }
    if let Ending::StillRunning(grace) = boot.ending {
        let grace = log::format_duration(grace);
        doubts.push(format!("user data was still running {grace} after its signal; --grace waits longer"));
    }
    doubts
}

fn may_need_another_image(rehearsal: &Rehearsal, observed: &Observed) -> bool {
    const NOT_FOUND: u8 = 127;
    let failures = observed.scripts.iter().filter_map(|script| script.failure.as_ref());
    let section = observed.failed_step().map(|label| label.section);
    let names_user = || rehearsal.scenarios().flat_map(Scenario::texts).any(|text| text.contains("\"ec2-user\""));
    failures.chain(observed.failed.iter().map(|(_, failure)| failure)).any(|failure| failure.exit_code == NOT_FOUND)
        || section == Some(Section::Packages)
        || (section == Some(Section::Files) && names_user())
}

fn failures_in(observed: &Observed) -> Vec<String> {
    let step = observed.failed.iter().map(|(_, failure)| failure.clone());
    let scripts = observed.scripts.iter().filter_map(|script| Some(script.failure.clone()?.during(&script.place)));
    let actions = observed.notes.iter().filter_map(|note| match note {
        Note::ActionEnded(name, Some(failure)) => Some(failure.clone().during(name)),
        _ => None,
    });
    step.chain(early_end(observed)).chain(scripts).chain(actions).map(|failure| failure.message).collect()
}
