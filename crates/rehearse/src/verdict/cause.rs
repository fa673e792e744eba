//! Whether the steps, a boot or an update failed, and why.

use crate::Rehearsal;
use crate::observed::{Ending, Observed};
use crate::scenario::Scenario;
use crate::shared::Note;
use cfn_boot_agent::journal::StepResult;
use cfn_boot_agent::signal::TargetKind;
use cfn_boot_runtime::failure::{Failure, exit};
use cfn_boot_runtime::log;

pub fn of_boot(rehearsal: &Rehearsal, observed: &Observed) -> Option<Failure> {
    if rehearsal.is_full() { of_user_data(rehearsal, observed) } else { of_steps(observed) }
}

/// Nothing waits for a signal, so the hooks or cfn-init decide.
pub fn of_update(rehearsal: &Rehearsal, observed: &Observed) -> Option<Failure> {
    if !rehearsal.is_full() {
        return of_steps(observed);
    }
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
    // An action can hide a failed step, as with `|| true`.
    let is_last = |step: usize| observed.steps[step + 1..].iter().all(|later| later.result == StepResult::NotRun);
    let step = observed.failed.iter().filter(|(step, _)| is_last(*step)).map(|(_, failure)| failure.clone());
    let signal = observed.signals().find(|signal| !signal.is_success);
    let causes: Vec<_> = (early_end(observed).into_iter().chain(step))
        .chain(unsuccessful.into_iter().map(|(name, failure)| failure.during(name)))
        .chain(signal.map(|signal| Failure::new(format!("it sent {signal}"))))
        .collect();
    let message = Vec::from_iter(causes.iter().map(|cause| &*cause.message)).join("\n  ");
    causes.first().map(|first| Failure { message, ..first.clone() }).or_else(|| of_steps(observed))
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

/// The signals decide, as they do for CloudFormation. The rest only explains.
fn of_user_data(rehearsal: &Rehearsal, observed: &Observed) -> Option<Failure> {
    let mut message = fault_in_signals(&rehearsal.scenario, observed)?;
    let (early, step) = (early_end(observed), observed.failed.as_ref().map(|(_, failure)| failure));
    let script = observed
        .scripts
        .iter()
        .rfind(|script| script.failure.is_some() || !script.has_ended)
        .or(observed.scripts.last());
    let of_script = script.map(|script| match &script.failure {
        Some(failure) => format!("user data ended in {}: {}", script.place, failure.message),
        None if script.has_ended => format!("user data ended in {}: it exited with 0", script.place),
        None => format!("user data was stopped in {}", script.place),
    });
    let causes =
        [early.as_ref().map(|failure| failure.message.clone()), of_script, step.map(|failure| failure.message.clone())];
    message.extend(causes.iter().flatten().map(|cause| format!("\n  {cause}")));
    if observed.notes.iter().any(|note| matches!(note, Note::StillRunning)) {
        let grace = log::format_duration(rehearsal.options.grace);
        message +=
            &format!("\n  a background process or a service might still signal after {grace}; --grace waits longer");
    }
    let cause = step.or(script.and_then(|script| script.failure.as_ref()));
    let exit_code = early.as_ref().or(cause).map_or(exit::FAILURE, |failure| failure.exit_code);
    Some(Failure {
        output: cause.map(|failure| failure.output.clone()).unwrap_or_default(),
        ..Failure::with_code(exit_code, message)
    })
}

fn fault_in_signals(scenario: &Scenario, observed: &Observed) -> Option<String> {
    let stack = &scenario.stack;
    if let Some(signal) = observed.signals().find(|signal| !signal.is_success) {
        return Some(format!("user data sent {signal}"));
    }
    if let Some(region) = observed.regions_other_than(&stack.region).next().filter(|_| stack.is_region_named) {
        return Some(format!("user data calls CloudFormation in {region}, but the stack is in {}", stack.region));
    }
    let unsignalled = scenario.own_conditions().find(|condition| !observed.has_signalled(condition));
    let own = stack.resources.get(&stack.own).filter(|own| own.waits);
    let (sent, wanted) =
        (observed.signals_to(TargetKind::Stack, &stack.own), own.map(|own| own.signals_wanted.unwrap_or(1)));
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
    match observed.ending {
        Ending::Exited(_) | Ending::StillRunning(_) => None,
        Ending::TimedOut(timeout) => Some(Failure::with_code(
            exit::TIMED_OUT,
            format!("it ran past its timeout of {}{place}", log::format_duration(timeout)),
        )),
        Ending::PoweredOff => Some(Failure::new("the machine was powered off")),
        Ending::KeptRebooting(boots) => {
            Some(Failure::new(format!("the machine was still rebooting after {boots} boots")))
        }
    }
}
