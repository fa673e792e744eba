//! Whether the services that were started are still running, and what one that is not has printed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::expected::{Expected, LaterStop};
use super::kind::ServiceKind;
use super::script_watch::ScriptWatch;
use super::unit_watch::{Liveness, UnitWatch};
use crate::apply::StepFailure;
use crate::host::process::Runner;
use crate::host::systemd;
use crate::host::tree::Mark;
use cfn_boot_runtime::log::{self, Heartbeat};
use cfn_boot_runtime::{Failure, Result};
use cfn_boot_template::model::{Action, Probe, WaitFor};
use cfn_boot_template::plan::change::ServiceOperation;
use cfn_boot_template::plan::restarts::Method;
use cfn_boot_template::plan::{Plan, Step};

const POLL: Duration = Duration::from_millis(100);
/// How long the search for a cause may delay a failure.
const EXPLANATION_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_EXPLAINED: usize = 3;

/// What this process has seen of each service, by its name without `.service`.
#[derive(Default)]
pub struct Health {
    units: BTreeMap<String, UnitWatch>,
    scripts: BTreeMap<String, ScriptWatch>,
    /// Those whose entry it has applied. Any other was started before a resume.
    applied: BTreeSet<String>,
    /// The states that the supervisor has been told of.
    reported: BTreeSet<String>,
}

impl Health {
    /// For services that another engine has just started, in this boot.
    pub fn of_started(services: &[Expected]) -> Self {
        let mut health = Self::default();
        services.iter().for_each(|service| health.note_start(&service.name, service.kind, Mark::now()));
        health
    }

    /// For a service that a step has just started, restarted or reloaded. `mark` is from before that.
    pub(super) fn note_start(&mut self, name: &str, kind: ServiceKind, mark: Mark) {
        self.applied.insert(name.to_owned());
        match kind {
            ServiceKind::Unit => _ = self.units.insert(name.to_owned(), UnitWatch::after_start(name)),
            ServiceKind::Script => _ = self.scripts.insert(name.to_owned(), ScriptWatch::after_start(name, mark)),
        }
    }

    /// For a service that a step found running.
    pub(super) fn note_running(&mut self, name: &str, kind: ServiceKind) {
        match (self.applied.insert(name.to_owned()), kind) {
            (true, ServiceKind::Unit) => _ = self.units.insert(name.to_owned(), UnitWatch::of_running(name)),
            (true, ServiceKind::Script) => _ = self.scripts.insert(name.to_owned(), ScriptWatch::of_running()),
            (false, _) => {}
        }
    }

    /// Waits until each service has been up for a moment, or one is known to be dead. It needs no plan.
    /// A service that an earlier process started, and that a reboot has left stopped, is started again.
    pub fn verify(&mut self, expected: &[Expected], runner: &mut Runner) -> Result<(), StepFailure> {
        let _heartbeat = Heartbeat::start("the check of the services");
        let mut open: Vec<_> = expected.iter().collect();
        loop {
            for service in std::mem::take(&mut open) {
                let blame = |failure| StepFailure { step: service.step, failure };
                open.extend((!self.decide(service, runner).map_err(blame)?).then_some(service));
            }
            if open.is_empty() {
                return Ok(());
            }
            std::thread::sleep(POLL);
        }
    }

    /// Returns whether the service needs no further look.
    fn decide(&mut self, service: &Expected, runner: &mut Runner) -> Result<bool> {
        let Expected { name, kind, later_stop, .. } = service;
        let verdict = match kind {
            ServiceKind::Unit => self.unit(name).look(name, *later_stop),
            ServiceKind::Script => self.script(name).look(name, *later_stop),
        };
        match verdict {
            Liveness::Up => {}
            Liveness::Settling => return Ok(false),
            Liveness::Undecided(state) => {
                let awaited = format!("the service {name}, which {state}");
                log::waiting_for(&awaited);
                // The run's deadline may come first, and must find the cause there already.
                if self.reported.insert(awaited.clone()) {
                    let first = log::fit_to_show(&format!("waiting for {awaited}"));
                    runner.report([vec![first], self.last_lines(name)].concat());
                }
                return Ok(false);
            }
            Liveness::Idle(state) => log::info(format!("Service {name} {state}")),
            Liveness::Unknown(state) => log::notice(format!("the service {name} was not checked: it {state}")),
            Liveness::Stopped(_) if !self.applied.contains(name) => {
                log::notice(format!("starting {name} again, because it has ensureRunning and is not running"));
                let mark = Mark::now();
                let started = kind.perform(ServiceOperation::Start, name, Method::Restart, runner);
                started.map_err(|failure| failure.during(format!("cannot start the service {name} again")))?;
                self.note_start(name, *kind, mark);
                return Ok(false);
            }
            Liveness::Stopped(state) | Liveness::Failed(state) => {
                let failure = Failure::new(format!("the service {name} {state}"));
                return Err(Failure { output: self.last_lines(name), ..failure });
            }
        }
        Ok(true)
    }

    /// One attempt of a `waitFor` check. A unit that has only just started gets its time, even past the check's timeout.
    pub fn require_active(&mut self, name: &str) -> Result<()> {
        let watch = self.unit(systemd::short_name(name));
        loop {
            match watch.look(name, LaterStop::None) {
                Liveness::Up => return Ok(()),
                Liveness::Settling => std::thread::sleep(POLL),
                Liveness::Undecided(state)
                | Liveness::Idle(state)
                | Liveness::Stopped(state)
                | Liveness::Failed(state)
                | Liveness::Unknown(state) => return Err(Failure::new(format!("{name} {state}"))),
            }
        }
    }

    /// The state and the last lines of each service in trouble, as the likely cause of a step's failure.
    /// Beside the expected services, these are the failed units that the steps write or name.
    pub fn explain(&mut self, expected: &[Expected], plan: &Plan, step: usize) -> Vec<String> {
        let deadline = Instant::now() + EXPLANATION_TIMEOUT;
        let mut troubled = BTreeMap::new();
        for Expected { name, kind, later_stop, .. } in expected.iter().take_while(|_| Instant::now() < deadline) {
            let verdict = match kind {
                ServiceKind::Unit => self.unit(name).look(name, *later_stop),
                ServiceKind::Script => self.script(name).judge(name, *later_stop),
            };
            if let Liveness::Undecided(state) | Liveness::Stopped(state) | Liveness::Failed(state) = verdict {
                troubled.insert(name.clone(), state);
            }
        }
        if systemd::is_running() && Instant::now() < deadline {
            for unit in systemd::failed_units(EXPLANATION_TIMEOUT / 2) {
                let name = systemd::short_name(&unit);
                if plan.steps.iter().take(step + 1).any(|step| names(step, name)) {
                    troubled.entry(name.to_owned()).or_insert_with(|| "has failed".to_owned());
                }
            }
        }
        let describe = |(name, state): (String, String)| {
            [log::fit_to_show(&format!("the service {name} {state}"))].into_iter().chain(self.last_lines(&name))
        };
        troubled.into_iter().take(MOST_EXPLAINED).flat_map(describe).collect()
    }

    fn last_lines(&self, name: &str) -> Vec<String> {
        let status = self.scripts.get(name).into_iter().flat_map(|script| script.output.clone());
        systemd::last_lines(name).into_iter().chain(status).collect()
    }

    fn unit(&mut self, name: &str) -> &mut UnitWatch {
        self.units.entry(name.to_owned()).or_default()
    }

    fn script(&mut self, name: &str) -> &mut ScriptWatch {
        self.scripts.entry(name.to_owned()).or_default()
    }
}

/// Whether the step writes the unit's file, or has its name in a command or a check.
fn names(step: &Step, unit: &str) -> bool {
    let text = match &*step.action {
        Action::File(file) => file.path.to_string_lossy().into_owned(),
        Action::Command(command) => command.program.as_ref().map(|program| program.script()).unwrap_or_default(),
        Action::WaitFor(WaitFor { probe: Probe::Unit(name), .. }) => name.clone(),
        _ => return false,
    };
    let mut words = text.split(|c: char| c.is_whitespace() || "/;&|()'\"".contains(c));
    words.any(|word| systemd::short_name(word) == unit)
}
