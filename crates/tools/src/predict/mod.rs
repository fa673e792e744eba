//! What each step of a plan would change on a machine. It asks the same questions as the engine, and remembers what
//! earlier steps would have done. It cannot know what a command or an archive will do.

pub(crate) mod assets;
mod configured;
mod describe;
mod drift;
mod files;
mod machine;
mod mounts;
mod secrecy;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

pub use configured::ConfiguredMachine;
pub use describe::command as describe_command;
pub use drift::{Drift, find_drift};
pub use files::{FetchSecretContent, difference};
pub use machine::{EmptyMachine, Machine};
pub use secrecy::Secrecy;

use cfn_boot_runtime::Result;
use cfn_boot_template::model::{
    Action, Command, File, PackageManager, Packages, Section, Service, Source, Trigger, WhyUnrunnable,
};
use cfn_boot_template::plan::change::{self, AccountChange, Package, Restart, ServiceOperation, ServiceState};
use cfn_boot_template::plan::file_change::{Disk, Existing};
use cfn_boot_template::plan::restarts::{self, Method, PendingRestarts, RestartCause};
use cfn_boot_template::plan::{Plan, Step, versions};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Create,
    Update,
    Run,
    Unknown,
    None,
}

pub enum Line {
    Fact(String),
    /// Starts with `+`, `-`, `@` or a space.
    Diff(String),
}

pub struct Prediction {
    pub change: Change,
    pub lines: Vec<Line>,
    /// `Some` if the step restarts the services that list it. For packages, it has the names of those to install.
    trigger: Option<(Certainty, Vec<String>)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Certainty {
    Certain,
    Possible,
}

impl Prediction {
    /// For a later turn of a config, which can be listed thousands of times.
    pub fn shorten_repeat(&mut self) {
        const LONGEST: usize = 1000;
        let sizes = self.lines.iter().map(|(Line::Fact(text) | Line::Diff(text))| size_of::<Line>() + text.len());
        if sizes.sum::<usize>() > LONGEST {
            self.lines =
                vec![Line::Fact("(the details are shown only the first time that this config runs)".to_owned())];
        }
    }

    fn new(change: Change, facts: impl IntoIterator<Item = String>) -> Self {
        let certainty = if change == Change::Unknown { Certainty::Possible } else { Certainty::Certain };
        Self {
            change,
            lines: facts.into_iter().map(Line::Fact).collect(),
            trigger: (change != Change::None).then_some((certainty, Vec::new())),
        }
    }
}

/// One prediction for each step.
pub fn predict<'a>(
    plan: &'a Plan,
    machine: &'a dyn Machine,
    fetch: FetchSecretContent<'a>,
    secrecy: &Secrecy,
) -> Vec<Prediction> {
    let mut simulation = Simulation::new(machine, fetch);
    let (mut turn, mut seen) = (None, BTreeSet::new());
    let predict = |(index, step): (usize, &'a Step)| {
        if turn.replace(step.turn) != Some(step.turn) {
            simulation.changed.clear();
        }
        let mut prediction = simulation.step(plan, index, secrecy);
        if !seen.insert(Arc::as_ptr(&step.action)) {
            prediction.shorten_repeat();
        }
        if let Some((certainty, packages)) = &prediction.trigger {
            for service in plan.services_defined_by(index) {
                simulation.pending.entry(restarts::key(service).to_owned()).or_default().unit_changed = true;
            }
            simulation.changed.extend(step.triggers(packages).into_iter().map(|trigger| (trigger, *certainty)));
        }
        prediction
    };
    plan.steps.iter().enumerate().map(predict).collect()
}

/// A machine, and the effects of the steps so far.
struct Simulation<'a> {
    machine: &'a dyn Machine,
    fetch: FetchSecretContent<'a>,
    files: files::PredictedFiles,
    mounts: mounts::PredictedMounts<'a>,
    packages: BTreeSet<(PackageManager, String, Option<String>)>,
    accounts: BTreeMap<(Section, &'a str), &'a Action>,
    services: BTreeMap<&'a str, ServiceState>,
    changed: BTreeMap<Trigger, Certainty>,
    /// Its causes are those of earlier runs.
    pending: PendingRestarts,
}

impl<'a> Simulation<'a> {
    fn new(machine: &'a dyn Machine, fetch: FetchSecretContent<'a>) -> Self {
        Self {
            machine,
            fetch,
            files: files::PredictedFiles::on(machine),
            mounts: mounts::PredictedMounts::on(machine),
            packages: BTreeSet::new(),
            accounts: BTreeMap::new(),
            services: BTreeMap::new(),
            changed: BTreeMap::new(),
            pending: machine.pending_restarts(),
        }
    }

    fn step(&mut self, plan: &'a Plan, index: usize, secrecy: &Secrecy) -> Prediction {
        let step = &plan.steps[index];
        match &*step.action {
            Action::Packages(wanted) => self.packages(wanted),
            Action::Group(group) => self.account(step, self.machine.inspect_group(group)),
            Action::User(user) => self.account(step, self.machine.inspect_user(user)),
            Action::Mount(mount) => self.mounts.predict(mount, step.has_unknowns),
            Action::Source(source) => self.source(source, step.has_unknowns),
            Action::File(file) => self.file(file, step.has_unknowns, secrecy),
            Action::Command(command) => predict_command(command),
            Action::Service(service) => self.service(plan, index, service),
            Action::WaitFor(check) => {
                Prediction::new(Change::Run, [cfn_boot_template::plan::describe::wait_for(check)])
            }
            Action::Unrunnable(_, WhyUnrunnable::Windows) => {
                Prediction::new(Change::Unknown, ["for Windows: not runnable on Linux".to_owned()])
            }
            Action::Unrunnable(_, WhyUnrunnable::Unreadable) => {
                Prediction::new(Change::Unknown, ["unknown: see the findings".to_owned()])
            }
        }
    }

    fn file(&mut self, file: &File, has_unknowns: bool, secrecy: &Secrecy) -> Prediction {
        let mut prediction = self.files.predict(&self.mounts, self.fetch, file, has_unknowns, secrecy);
        if self.mounts.covers(&file.path) && prediction.change == Change::Create {
            prediction.lines.push(Line::Fact("(unless the file system that is mounted there has it)".to_owned()));
        }
        prediction
    }

    fn source(&self, source: &Source, has_unknowns: bool) -> Prediction {
        let change = match self.mounts.place(&source.directory).existing() {
            _ if has_unknowns => Change::Unknown,
            Existing::Unknown(_) => Change::Unknown,
            Existing::Found(..) => Change::Update,
            Existing::Nothing => Change::Create,
        };
        Prediction {
            trigger: Some((Certainty::Certain, Vec::new())),
            ..Prediction::new(change, [format!("unpack {}", describe::download(&source.archive))])
        }
    }

    fn packages(&mut self, wanted: &Packages) -> Prediction {
        let (mut missing, why_unknown) = match self.machine.missing_packages(wanted) {
            Ok(missing) => (missing, None),
            Err(failure) => (versions::requested(wanted), Some(failure.without_advice().to_owned())),
        };
        missing.retain(|package| {
            self.packages.insert((wanted.manager, package.name.to_owned(), package.version.map(str::to_owned)))
        });
        // Which package a URL holds is not known until it is downloaded.
        let is_remote = |package: &Package| package.version.is_some_and(|version| version.contains("://"));
        let may_be_installed =
            wanted.manager == PackageManager::Rpm && missing.iter().all(is_remote) && !self.machine.is_empty();
        let change = match () {
            () if missing.is_empty() => Change::None,
            () if why_unknown.is_some() || may_be_installed => Change::Unknown,
            () => Change::Create,
        };
        let facts = missing.iter().map(|package| {
            format!("install {} {}", package.name, package.version.unwrap_or_default()).trim_end().to_owned()
        });
        let caveat = why_unknown.filter(|_| !missing.is_empty()).map(|why| format!("(unless installed; {why})"));
        let mut prediction = Prediction::new(change, facts.chain(caveat));
        if let Some((_, names)) = &mut prediction.trigger {
            names.extend(missing.iter().map(|package| package.name.to_owned()));
        }
        prediction
    }

    fn account(&mut self, step: &'a Step, change: Result<AccountChange>) -> Prediction {
        let earlier = self.accounts.insert((step.label.section, &step.label.name), &step.action);
        let user_facts = |groups: Option<&[String]>, home: Option<&str>| {
            [
                groups.filter(|groups| !groups.is_empty()).map(|groups| format!("groups {}", groups.join(", "))),
                home.map(|home| format!("home {home}")),
            ]
        };
        let (change, facts): (_, Vec<_>) = match change {
            _ if earlier == Some(&*step.action) => (Change::None, Vec::new()),
            Err(failure) => (Change::Unknown, vec![Some(format!("would fail here: {failure}"))]),
            Ok(AccountChange::None) => (Change::None, Vec::new()),
            Ok(AccountChange::AddGroup(_)) if earlier.is_some() => (Change::None, Vec::new()),
            Ok(AccountChange::AddGroup(group)) => (Change::Create, vec![group.gid.map(|gid| format!("gid {gid}"))]),
            Ok(AccountChange::AddUser(user)) => {
                let facts = [user.uid.map(|uid| format!("uid {uid}"))]
                    .into_iter()
                    .chain(user_facts(Some(&user.groups), user.home.as_deref()));
                (if earlier.is_some() { Change::Update } else { Change::Create }, facts.collect())
            }
            Ok(AccountChange::AlterUser { groups, home, .. }) => (Change::Update, user_facts(groups, home).into()),
        };
        Prediction::new(if step.has_unknowns { Change::Unknown } else { change }, facts.into_iter().flatten())
    }

    fn service(&mut self, plan: &Plan, index: usize, service: &'a Service) -> Prediction {
        let causes = |wanted| -> Vec<_> {
            let triggers = service.restart_on.iter().filter(|trigger| self.changed.get(trigger) == Some(&wanted));
            triggers.map(|trigger| RestartCause::from(trigger).to_string()).collect()
        };
        let (mut certain, possible) = (causes(Certainty::Certain), causes(Certainty::Possible));
        let pending = self.pending.remove(restarts::key(service)).unwrap_or_default();
        if pending.is_due(plan, index, service) {
            certain.push(format!("an earlier run that changed {}", pending.describe_causes()));
        }
        let restart = if certain.is_empty() { Restart::NotTriggered } else { Restart::Triggered };
        let known = self.services.entry(&service.name).or_default();
        let found = self.machine.inspect_service(service, restart);
        let state = ServiceState { enabled: known.enabled.or(found.enabled), running: known.running.or(found.running) };
        let operations = change::operations(service, state, restart);
        *known = ServiceState {
            enabled: service.enabled.or(known.enabled),
            running: if certain.is_empty() { service.running.or(known.running) } else { Some(true) },
        };
        let may_restart = certain.is_empty() && !possible.is_empty();
        let facts = operations.iter().map(|operation| match operation {
            ServiceOperation::Restart => format!("restart, because of {}", certain.join(", ")),
            _ => operation.verb().to_owned(),
        });
        let change = if !operations.is_empty() {
            Change::Update
        } else if may_restart || plan.steps[index].has_unknowns {
            Change::Unknown
        } else {
            Change::None
        };
        let possibility = may_restart.then(|| format!("restart, if {} changes", possible.join(" or ")));
        let method = if restart == Restart::Triggered || may_restart {
            (pending.method(service) == Method::ReloadOrRestart).then_some("(a unit that can reload is only reloaded)")
        } else {
            (pending.unit_changed && state.running == Some(true) && service.running != Some(false)).then_some(
                "(its unit file has changed, but is not listed under files, so the old process keeps running)",
            )
        };
        if !change::leaves_no_old_process(service, state, restart) {
            self.pending.insert(restarts::key(service).to_owned(), pending);
        }
        Prediction::new(change, facts.chain(possibility).chain(method.map(str::to_owned)))
    }
}

fn predict_command(command: &Command) -> Prediction {
    let may_be_skipped = command.test.is_some() || command.defaults.is_some();
    let certainty = if may_be_skipped { Certainty::Possible } else { Certainty::Certain };
    Prediction { trigger: Some((certainty, Vec::new())), ..Prediction::new(Change::Run, describe::command(command)) }
}
