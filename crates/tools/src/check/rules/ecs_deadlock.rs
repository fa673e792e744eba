use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent, What};
use cfn_boot_analysis::read::{CommandRun, Edition, Place, ServiceVerb, System, WrittenStep};
use cfn_boot_runtime::flags::Flag;
use cfn_boot_runtime::origin::embedded_document;
use cfn_boot_template::ecs::{AgentQuery, awaits_agent, is_agent, needs_agent};
use cfn_boot_template::model::Section;
use cfn_boot_template::plan;

pub const RULE: Definition = Definition {
    reason: "ecs.service starts only after cloud-final.service, which runs user data. So user data must not wait for \
        the ECS agent. A blocking start, `ensureRunning`, a `waitFor` check and a loop would all wait in vain. With \
        `cfn-boot run --detach`, the steps can wait for the agent.",
    frame: Frame::Script,
    bad: "#!/bin/bash
systemctl restart ecs",
    good: Good::Replace("restart ", "restart --no-block "),
    checks: &[ForEach::Boot(check), ForEach::Boot(check_document), ForEach::Boot(check_status)],
};

const WHY: &str = "ecs.service starts only after user data has ended";
const DETACH: &str = "use cfn-boot run --detach";

/// The usual way out is to take the ordering out of the unit. The first Amazon Linux had no systemd.
fn has_ordering(boot: &Boot) -> bool {
    let uses_upstart = || boot.runs().any(|run| run.is_one_of("start restart initctl") && run.has(&["ecs"]));
    boot.user_data.is_some()
        && boot.image.system != Some(System::AmazonLinux1)
        && !boot.mentions(&["cloud-final", "amazon-ecs-agent:", "ignore-dependencies"])
        && !uses_upstart()
}

fn check(boot: &Boot, lint: &mut Lint) {
    let mut reported: Option<&WrittenStep> = None;
    for event in boot.events.iter().filter(|event| !event.is_detached) {
        let Some((place, advice)) = wait_in(event, boot) else { continue };
        let is_repeat = event.step.zip(reported).is_some_and(|(step, last)| std::ptr::eq(step, last));
        if !is_repeat && has_ordering(boot) {
            let is_sure = boot.image.is_stock && event.is_certain();
            lint.report_sure_if(is_sure, &place, format!("{WHY}, so this waits forever; {advice}"));
            reported = event.step;
        }
    }
}

/// Where the event waits for the agent, and what to do about it.
fn wait_in(event: &BootEvent, boot: &Boot) -> Option<(Place, &'static str)> {
    let is_in_check = event.step.is_some_and(|step| step.action.section() == Section::WaitFor);
    // An image that is not known may be older than systemd.
    let has_systemd =
        || boot.image.is_stock || boot.may_use_cfn_boot() || boot.runs().any(|run| run.program() == "systemctl");
    match event.what {
        What::Run(run) if starts_agent(run) => {
            Some((run.place(), "use systemctl with --no-block, or cfn-boot run --detach"))
        }
        What::Run(run) if is_in_check && AgentQuery::of_command(&run).is_some() => Some((run.place(), DETACH)),
        What::Run(run) if is_retried(run) && needs_agent(&run) && has_systemd() => {
            Some((run.place(), "make it a waitFor check, and use cfn-boot run --detach"))
        }
        What::Step(step) if awaits_agent(&step.action) => Some((step.place.clone(), DETACH)),
        _ => None,
    }
}

fn starts_agent(run: CommandRun) -> bool {
    let started = run.service_control().filter(|control| control.verb == ServiceVerb::Start);
    started.is_some_and(|control| control.units.iter().any(|(name, _)| is_agent(name))) && !run.has(&["--no-block"])
}

fn is_retried(run: CommandRun) -> bool {
    run.condition_of.is_some() || run.has(&["--retry-connrefused", "--retry-all-errors"])
}

/// The steps of a document in user data, which are not among the events of the boot.
fn check_document(boot: &Boot, lint: &mut Lint) {
    let Some(user_data) = boot.user_data else { return };
    let calls = boot.events.iter().filter(|event| !event.is_detached).filter_map(BootEvent::call);
    let reads_it = calls.filter(|(_, call)| call.reads_user_data());
    let first_line = user_data.found.script().lines().next().unwrap_or_default();
    let runs_itself =
        first_line.starts_with("#!") && first_line.contains("cfn-boot") && !first_line.contains("--detach");
    let by_call = reads_it.map(|(run, call)| (run.place(), call.config_sets())).next();
    let Some((place, sets)) = by_call.or_else(|| runs_itself.then(|| (user_data.place.clone(), Vec::new()))) else {
        return;
    };
    let document = embedded_document(&user_data.found, "").and_then(Result::ok).filter(|it| !it.is_template());
    let Some(resolved) = document.and_then(|document| document.metadata(None).ok()) else { return };
    let steps = plan::build(&resolved, &sets).plan.steps;
    if let Some(step) = steps.iter().find(|step| awaits_agent(&step.action)).filter(|_| has_ordering(boot)) {
        lint.report(&place, format!("{WHY}, so {} waits forever; {DETACH}", step.label));
    }
}

/// A detached run comes after the agent's unit in the order of the boot.
fn check_status(boot: &Boot, lint: &mut Lint) {
    let later = boot.events.iter().skip_while(|event| !event.call().is_some_and(|(_, call)| call.has(Flag::Detach)));
    let mut runs = later.filter(|event| !event.is_detached).filter_map(BootEvent::run);
    let waits = runs.find(|run| run.program() == "cfn-boot" && run.operand(0) == "status" && run.has(&["--wait"]));
    let has_agent = || boot.image.edition == Edition::Ecs || boot.mentions(&["/etc/ecs/"]);
    if let Some(run) = waits.filter(|_| has_agent() && has_ordering(boot)) {
        lint.report(
            &run.place(),
            format!("{WHY}, and the detached run waits for it, so this waits in vain; remove it"),
        );
    }
}
