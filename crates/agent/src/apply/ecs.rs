//! When a held ECS agent may start: after the steps, and before the checks that end a plan.

use super::services::expected::{StepHistory, leaves_running};
use super::{Caller, scripts};
use crate::host::{ecs, tree, units};
use crate::journal::pending::{self, UpdateSource};
use crate::journal::{self, Request, Run};
use cfn_boot_runtime::{Failure, Layout, Result, log};
use cfn_boot_template::ecs::{AGENT, AgentQuery, is_agent, needs_agent};
use cfn_boot_template::model::{Action, Command, Probe, Section};
use cfn_boot_template::plan::Plan;
use cfn_boot_template::shell::{Invocation, When};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum HoldState {
    None,
    /// There is no agent, but a step may install one.
    NoAgent,
    Held,
    /// The agent may start, and is stopped again if the plan fails.
    Permitted,
}

/// A step that stops the agent. A held unit is down already, so systemd keeps no trace of that.
#[derive(PartialEq)]
struct AgentStop {
    /// As it was before that step. Another value shows that something has asked for the agent since.
    last_start: Option<u64>,
}

/// One engine's part in the hold. `run` takes the hold before it has a plan; cfn-init can only end one.
pub struct AgentHold<'a> {
    state: HoldState,
    /// The latest of this engine's. One from before a reboot no longer counts.
    stop: Option<AgentStop>,
    caller: Caller,
    layout: &'a Layout,
}

impl<'a> AgentHold<'a> {
    pub fn new(caller: Caller, layout: &'a Layout) -> Self {
        let state = match ecs::held_since(layout) {
            None if caller == Caller::Run && units::can_resume(layout) && !ecs::is_installed() => HoldState::NoAgent,
            None => HoldState::None,
            Some(_) if ecs::is_permitted() && may_end_hold(caller, layout) => HoldState::Permitted,
            Some(_) if !ecs::is_permitted() && ecs::is_running() => {
                ecs::lift().unwrap_or_else(log::warn);
                HoldState::None
            }
            Some(_) => HoldState::Held,
        };
        Self { state, stop: None, caller, layout }
    }

    /// Whether a start of this service has to wait.
    pub fn defers(&self, service: &str) -> bool {
        self.state == HoldState::Held && is_agent(service) && !ecs::is_permitted()
    }

    /// Whether this engine has had a part in starting the agent.
    pub fn is_permitted(&self) -> bool {
        self.state == HoldState::Permitted
    }

    pub fn before_step(&mut self, plan: &Plan, index: usize, history: &StepHistory) -> Result<()> {
        if !plan.steps[index].label.section.is_safe_to_repeat() {
            self.notice_new_agent();
        }
        if self.state == HoldState::Held && request_of(&plan.steps[index].action) == Some(false) {
            self.stop = Some(AgentStop { last_start: ecs::last_start() });
        }
        let is_due = || {
            plan.steps[index..].iter().all(|step| step.label.section == Section::WaitFor)
                || looks_for_agent(&plan.steps[index].action)
        };
        if self.state == HoldState::Held && is_due() { self.after_steps(plan, index, history) } else { Ok(()) }
    }

    /// Lets the agent start after the steps before `end`.
    pub fn after_steps(&mut self, plan: &Plan, end: usize, history: &StepHistory) -> Result<()> {
        if self.state == HoldState::Held && may_end_hold(self.caller, self.layout) {
            self.state = HoldState::Permitted;
            let stop_stands = || self.stop == Some(AgentStop { last_start: ecs::last_start() });
            start(last_request(plan, end, history).filter(|is_wanted| *is_wanted || stop_stands()))?;
        }
        Ok(())
    }

    fn notice_new_agent(&mut self) {
        if self.state == HoldState::NoAgent && ecs::is_installed() {
            ecs::hold(self.layout);
            self.state = Self::new(self.caller, self.layout).state;
        }
    }

    pub fn after_success(&self) -> Result<()> {
        if self.is_permitted() { ecs::lift() } else { Ok(()) }
    }

    pub fn after_failure(&mut self) {
        self.notice_new_agent();
        if self.is_permitted() {
            ecs::withdraw_permit(self.layout);
        }
    }
}

/// For a run whose steps have succeeded. Its SUCCESS would tell whoever waits that the instance takes tasks.
pub fn require_no_hold(request: &Request, layout: &Layout) -> Result<()> {
    if ecs::held_since(layout).is_some() && !may_end_hold(Caller::Run, layout) {
        warn_if_held(layout);
        if !request.targets().is_empty() {
            return Err(still_held());
        }
    }
    Ok(())
}

/// For steps that have succeeded: names the failures that they have not made good.
pub fn warn_if_held(layout: &Layout) {
    let Some(since) = ecs::held_since(layout) else { return };
    let run = open_run(layout);
    for update in pending::read_or_warn(layout).updates {
        if update.failure(layout).is_some() && counts(&update, since, run.as_ref()) {
            let pending::UpdateScope { source, config_sets, configs } = update.scope;
            let sets = config_sets.join(",");
            let of = match source {
                UpdateSource::Resource(name) | UpdateSource::Document(name) => format!(" of {name}"),
                UpdateSource::Own | UpdateSource::UserData => String::new(),
                UpdateSource::Command => {
                    log::warn("the ECS agent stays held back, since a command after -- has failed; run that again");
                    continue;
                }
            };
            let names = Vec::from_iter(configs.iter().map(|name| &**name)).join(", ");
            let names = if names.is_empty() { names } else { format!(" ({names})") };
            log::warn(format!(
                "the ECS agent stays held back, since the config set {sets}{of} has failed; apply all its configs{names} with -c {sets}"
            ));
        }
    }
}

/// It is no failure of the run's own configs, so they need not be applied again.
pub fn still_held() -> Failure {
    Failure::new("the ECS agent stays held back, since other configs have failed; apply those again")
}

/// Ends the hold of an image with the first-boot unit, on an instance where that unit has nothing to do.
pub fn end_idle_hold(layout: &Layout) -> Result<()> {
    if ecs::held_since(layout).is_some() && may_end_hold(Caller::CfnInit, layout) {
        start(None)?;
        ecs::lift()?;
    }
    Ok(())
}

/// `is_wanted` is what the steps have asked for. Without that, the agent starts if it would have without the hold.
fn start(is_wanted: Option<bool>) -> Result<()> {
    let start = || {
        ecs::permit()?;
        if is_wanted.map_or_else(ecs::was_skipped, Ok)? { ecs::start() } else { Ok(()) }
    };
    log::info("The ECS agent may start");
    start().map_err(|failure| failure.during("cannot start the ECS agent"))
}

/// False while a failure since the hold began has not been made good, and for a cfn-init that is only a part of the boot.
fn may_end_hold(caller: Caller, layout: &Layout) -> bool {
    let since = ecs::held_since(layout).unwrap_or_default();
    let run = open_run(layout);
    let stands_in_the_way = |update: &pending::PendingUpdate| match update.failure(layout) {
        Some(_) => counts(update, since, run.as_ref()),
        None => update.pid != std::process::id() && tree::ancestors().contains(&update.pid),
    };
    !pending::read_or_warn(layout).updates.iter().any(stands_in_the_way) && (caller == Caller::Run || run.is_none())
}

/// Whether a failed update prolongs the hold. If a step of the open run calls cfn-init, the step's own result counts.
fn counts(update: &pending::PendingUpdate, held_since: f64, run: Option<&Run>) -> bool {
    let is_within_run = !update.stands_alone && run.is_some_and(|run| update.at >= run.header.at);
    update.at >= held_since.floor() && !is_within_run
}

fn open_run(layout: &Layout) -> Option<Run> {
    journal::read(layout).ok().flatten().filter(|run| run.outcome.is_none())
}

/// Whether the step shows that it needs the agent, which must then start before the steps are over.
pub fn looks_for_agent(action: &Action) -> bool {
    match action {
        Action::WaitFor(check) => query_of(&check.probe).is_some(),
        Action::Command(command) => scripts::of(command).iter().flat_map(|script| &script.invocations).any(needs_agent),
        _ => false,
    }
}

/// It also reads the script files that a check runs.
pub fn query_of(probe: &Probe) -> Option<AgentQuery> {
    let Probe::Command(program) = probe else { return AgentQuery::of_probe(probe) };
    let scripts = scripts::of(&Command { program: Some(program.clone()), ..Command::default() });
    scripts.iter().flat_map(|script| &script.invocations).filter_map(AgentQuery::of_command).max()
}

/// Whether the last of the steps before `end` that starts or stops the agent leaves it running.
fn last_request(plan: &Plan, end: usize, history: &StepHistory) -> Option<bool> {
    let mut performed =
        plan.steps[..end].iter().enumerate().rev().filter(|(index, _)| !history.skipped.contains(index));
    performed.find_map(|(_, step)| request_of(&step.action))
}

/// Whether it leaves the agent running, if it starts or stops it. A stop in a branch or a trap may never have run.
fn request_of(action: &Action) -> Option<bool> {
    let of_call = |call: &Invocation| leaves_running(call, AGENT).filter(|starts| *starts || call.when == When::Always);
    match action {
        Action::Service(service) if is_agent(&service.name) => service.running,
        Action::Command(command) => {
            scripts::of(command).iter().flat_map(|script| &script.invocations).rev().find_map(of_call)
        }
        _ => None,
    }
}
