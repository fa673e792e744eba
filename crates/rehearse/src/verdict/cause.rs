//! Whether the steps, a boot or an update failed, and why.

use crate::Rehearsal;
use crate::observed::{Ending, Observed};
use crate::scenario::Scenario;
use crate::service::AwsEvent;
use crate::shared::Note;
use crate::update::{CFN_INIT, Forecast};
use cfn_boot_agent::journal::StepResult;
use cfn_boot_agent::signal::TargetKind;
use cfn_boot_runtime::{Failure, exit, log};

pub fn of_boot(rehearsal: &Rehearsal, observed: &Observed) -> Option<Failure> {
    if rehearsal.is_full() { of_user_data(rehearsal, observed) } else { of_steps(observed) }
}

/// Why the update failed. It also fails if its steps work, and no running instance would apply them.
pub fn of_update(rehearsal: &Rehearsal, observed: &Observed) -> Option<Failure> {
    let update = rehearsal.update.as_ref()?;
    let failure = if rehearsal.is_full() { of_hooks(observed) } else { of_steps(observed) };
    failure.or_else(|| match &update.forecast {
        Forecast::Never(reasons) => Some(Failure::new(reasons)),
        Forecast::OnlyByHook if observed.has_run(CFN_INIT) && update.changes_metadata_of(&rehearsal.scenario) => {
            Some(Failure::new("no hook of cfn-hup ran for this change, so running instances never get it"))
        }
        Forecast::OnlyByHook | Forecast::NoHookNeeded => None,
    })
}

/// The failure of an update under `--full`. Nothing waits for a signal, so the hooks or cfn-init decide.
fn of_hooks(observed: &Observed) -> Option<Failure> {
    // An action that a reboot interrupts is run again.
    let mut unsuccessful: Vec<(&String, Failure)> = Vec::new();
    for note in &observed.notes {
        let (name, failure) = match note {
            Note::ActionBegan(name) => (name, Some(Failure::new("it did not run to its end"))),
            Note::ActionEnded(name, failure) => (name, failure.clone()),
            _ => continue,
        };
        unsuccessful.retain(|(other, _)| *other != name);
        unsuccessful.extend(failure.map(|failure| (name, failure)));
    }
    let signal = observed.signals().find(|signal| !signal.is_success);
    let causes: Vec<_> = (early_end(observed).into_iter().chain(failed_step(observed)))
        .chain(unsuccessful.into_iter().map(|(name, failure)| failure.during(name)))
        .chain(signal.map(|signal| Failure::new(format!("it sent {signal}"))))
        .collect();
    let message = Vec::from_iter(causes.iter().map(|cause| &*cause.message)).join("\n  ");
    let joined = causes.first().map(|first| Failure { message, ..first.clone() });
    joined.or_else(|| observed.failed_init()).or_else(|| of_steps(observed))
}

fn of_steps(observed: &Observed) -> Option<Failure> {
    match (observed.ending, &observed.failed) {
        (Ending::Exited(0), _) => None,
        (Ending::Exited(_), Some((_, failure))) => Some(failure.clone()),
        (Ending::Exited(code), None) => {
            Some(Failure::with_code(code, format!("the process that applies the steps ended with {code}")))
        }
        _ => early_end(observed),
    }
}

/// The last step that failed and was not tried again with success. A script can hide it, as with `|| true`.
fn failed_step(observed: &Observed) -> Option<Failure> {
    let (index, label) = observed.left_as(StepResult::Failed).next_back()?;
    let known = observed.failed.as_ref().filter(|(step, _)| *step == index);
    Some(known.map_or_else(|| Failure::new(format!("{label} failed")), |(_, failure)| failure.clone()))
}

/// The signals decide if anything waits for them, and otherwise the end of user data does. A failed step fails both.
fn of_user_data(rehearsal: &Rehearsal, observed: &Observed) -> Option<Failure> {
    let (scenario, step) = (&rehearsal.scenario, failed_step(observed));
    let what = if step.is_some() { "a step" } else { "cfn-init" };
    let step = step.or_else(|| observed.failed_init());
    let (is_awaited, step) = (is_awaited(scenario, observed), step.as_ref());
    let fault = wrong_signal(scenario, observed)
        .or_else(|| if is_awaited { missing_signal(scenario, observed) } else { fault_in_end(rehearsal, observed) });
    let hidden = if observed.signals().next().is_some() { "user data sent SUCCESS" } else { "user data went on" };
    let mut message =
        fault.or_else(|| step.map(|_| format!("{what} failed, and {hidden}"))).or_else(|| unfinished_step(observed))?;
    let early = early_end(observed);
    let unsuccessful = observed.scripts.iter().rfind(|script| script.failure.is_some() || !script.has_ended);
    // As after `--detach`, where user data has ended well before the step, and the run has reported the failure.
    let is_reported = observed.signals().any(|signal| !signal.is_success);
    if step.is_some() && is_reported && unsuccessful.is_none() && early.is_none() {
        return step.cloned();
    }
    let script = unsuccessful.or(observed.scripts.last().filter(|_| step.is_none()));
    let of_script = script.map(|script| match &script.failure {
        Some(failure) => format!("user data ended in {}: {}", script.place, failure.message),
        None if script.has_ended => format!("user data ended in {}: it exited with 0", script.place),
        None => format!("user data was stopped in {}", script.place),
    });
    let causes =
        [early.as_ref().map(|failure| failure.message.clone()), of_script, step.map(|failure| failure.message.clone())];
    message.extend(causes.iter().flatten().map(|cause| format!("\n  {cause}")));
    if is_awaited && observed.notes.iter().any(|note| matches!(note, Note::StillRunning)) {
        let grace = log::format_duration(rehearsal.options.grace);
        message +=
            &format!("\n  a background process or a service might still signal after {grace}; --grace waits longer");
    }
    let cause = step.or(script.and_then(|script| script.failure.as_ref()));
    let exit_code = early.as_ref().or(cause).map_or(exit::FAILURE, |failure| failure.exit_code);
    let output = cause.map(|failure| failure.output.clone()).unwrap_or_default();
    Some(Failure { output, ..Failure::with_code(exit_code, message) })
}

/// Whether the boot has sent all the signals that count.
pub fn has_signalled(scenario: &Scenario, observed: &Observed) -> bool {
    observed.signals().any(|signal| !signal.is_success)
        || (is_awaited(scenario, observed) && missing_signal(scenario, observed).is_none())
}

/// Whether anything waits for this boot. That can be outside the template, so a signal counts as a sign of it.
pub fn is_awaited(scenario: &Scenario, observed: &Observed) -> bool {
    let stack = &scenario.stack;
    let is_alone = stack.resources.iter().all(|(name, resource)| *name == stack.own || !resource.has_instances);
    let waits_for_it = |name: &&str| {
        let is_named = || scenario.texts().iter().any(|text| text.contains(name));
        *name == stack.own || (!stack.resources[*name].has_instances && (is_alone || is_named()))
    };
    let is_sign = |event: &AwsEvent| match event {
        AwsEvent::Signal(signal) => signal.kind != TargetKind::Stack || !stack.has_template,
        other => matches!(other, AwsEvent::BadSignal(_)),
    };
    stack.waiting().iter().any(waits_for_it)
        || scenario.own_conditions().next().is_some()
        || (is_alone && !stack.waiters.conditions.is_empty())
        || (stack.waiters.has_launch_hook
            && (is_alone || scenario.texts().iter().any(|text| text.contains("lifecycle"))))
        || observed.requests.iter().any(is_sign)
}

/// For a boot that nobody waits for. It may switch the machine off when it is done.
fn fault_in_end(rehearsal: &Rehearsal, observed: &Observed) -> Option<String> {
    let is_cut_off = observed.ending != Ending::PoweredOff && early_end(observed).is_some();
    let has_failed = observed.scripts.iter().any(|script| script.failure.is_some());
    let is_ignored = observed.scripts.is_empty() && rehearsal.actions.iter().any(|it| !it.warnings.is_empty());
    if is_cut_off || has_failed || observed.scripts.last().is_some_and(|script| !script.has_ended) {
        Some("user data failed".to_owned())
    } else {
        is_ignored.then(|| "cloud-init runs nothing of this user data".to_owned())
    }
}

/// The first step that was killed, was never reached, or was still running when the wait ended.
fn unfinished_step(observed: &Observed) -> Option<String> {
    let (_, label) = observed.left_as(StepResult::NotRun).next()?;
    Some(match observed.signals().next() {
        Some(_) => format!("user data sent SUCCESS, and {label} was not done; if it needs more time, raise --grace"),
        None => format!("the boot ended before {label} was done"),
    })
}

fn wrong_signal(scenario: &Scenario, observed: &Observed) -> Option<String> {
    let stack = &scenario.stack;
    if let Some(signal) = observed.signals().find(|signal| !signal.is_success) {
        return Some(format!("user data sent {signal}"));
    }
    let region = observed.regions_other_than(&stack.region).next().filter(|_| stack.is_region_named)?;
    Some(format!("user data calls CloudFormation in {region}, but the stack is in {}", stack.region))
}

fn missing_signal(scenario: &Scenario, observed: &Observed) -> Option<String> {
    let stack = &scenario.stack;
    let unsignalled = scenario.own_conditions().find(|condition| !observed.has_signalled(condition));
    let (sent, wanted) =
        (observed.signals_to(TargetKind::Stack, &stack.own), stack.own_waiter().map(|own| own.signals_wanted));
    let missing = match (unsignalled, wanted.filter(|wanted| sent < *wanted)) {
        (_, Some(wanted)) if sent > 0 => {
            format!("{} got {sent} of the {wanted} signals that its Count asks for", stack.own)
        }
        (_, Some(_)) => format!("no signal reached {}", stack.own),
        (Some(condition), _) => format!("no signal reached {}", condition.name),
        _ => return observed.signals().next().is_none().then(|| "no signal was sent".to_owned()),
    };
    Some(format!("{missing}; if a real boot does the same, the stack waits until its timeout"))
}

pub fn early_end(observed: &Observed) -> Option<Failure> {
    let running =
        observed.steps.iter().find(|step| step.result == StepResult::NotRun).filter(|_| observed.failed.is_none());
    let place = running.map(|step| format!(" in {}", step.label)).unwrap_or_default();
    let message = match observed.ending {
        Ending::Exited(_) | Ending::StillRunning(_) => return None,
        Ending::TimedOut(timeout) => format!("it ran past its timeout of {}{place}", log::format_duration(timeout)),
        Ending::PoweredOff => "the machine was powered off".to_owned(),
        Ending::DidNotBoot => "the machine did not come up after a reboot".to_owned(),
        Ending::KeptRebooting(boots) => format!("the machine was still rebooting after {boots} boots"),
    };
    let is_late = matches!(observed.ending, Ending::TimedOut(_));
    Some(Failure::with_code(if is_late { exit::TIMED_OUT } else { exit::FAILURE }, message))
}
