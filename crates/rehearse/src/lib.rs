//! Boots a template for real, in a throwaway copy of the machine. It protects against accidents, not against attacks.
//!
//! This process only waits. Its child, the supervisor, is the first process of a pid namespace: it runs the stand-in for
//! AWS beside the sandbox, and boots the sandbox in a namespace below its own.

#![cfg(target_os = "linux")]

mod attributes;
mod cloud_init;
mod constraints;
mod ecs;
mod health;
mod hosts;
mod image;
mod invented;
mod isolation;
mod machine;
mod network;
mod observed;
mod programs;
mod read_aws;
mod rewrite;
mod scenario;
mod service;
mod shared;
mod stack;
mod stubs;
mod supervisor;
mod update;
mod verdict;
mod volumes;
mod waiting;
mod wiring;
mod work;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use attributes::{impossible_values, unused_values};
pub use cloud_init::Actions as CloudInit;
pub use image::ContainerImage;
pub use image::layer::apply as apply_layer;
pub use invented::add_to as invent_values;
pub use network::NetworkMode;
pub use network::resolver::answer as answer_dns_query;
pub use rewrite::as_written;
pub use scenario::Scenario;
pub use stack::FakeStack;
pub use stubs::Stubs;
pub use update::{Forecast, StackUpdate};
pub use wiring::{is_in_sandbox, join, sandbox_wiring, watch_init};

use cfn_boot_agent::host::signals::{self, Inbox};
use cfn_boot_agent::host::{fork, stdout};
use cfn_boot_runtime::aws::Access;
use cfn_boot_runtime::{Failure, OrFail, Result, exit, log};
use cloud_init::Actions;
use machine::{Cgroup, PrivatePaths, Privilege, nspawn};
use supervisor::SandboxSupervisor;

pub struct RehearsalOptions {
    pub root: PathBuf,
    /// What `root` was unpacked from.
    pub image: Option<ContainerImage>,
    pub network: NetworkMode,
    /// How the caller reaches AWS. The steps never get it.
    pub access: Access,
    pub reads_aws: bool,
    pub boots_systemd: bool,
    pub fakes: Vec<String>,
    pub skip: Vec<String>,
    pub timeout: Option<Duration>,
    /// How long to wait for a signal after user data has ended, and for its end after the signal.
    pub grace: Duration,
    /// Whether a warning is a failure.
    pub is_strict: bool,
    /// The rules that the project has silenced.
    pub ignored: Vec<cfn_boot_template::Rule>,
    /// The command to run in the finished machine, if it is not empty.
    pub test: Vec<String>,
    pub opens_shell: bool,
    pub prints_json: bool,
}

pub struct Rehearsal {
    /// The first boot.
    scenario: Scenario,
    update: Option<StackUpdate>,
    /// `None` if the steps are rehearsed without user data.
    actions: Option<Actions>,
    stubs: Stubs,
    private: PrivatePaths,
    options: RehearsalOptions,
}

impl Rehearsal {
    pub fn new(
        scenario: Scenario,
        update: Option<StackUpdate>,
        mut stubs: Stubs,
        options: RehearsalOptions,
    ) -> Result<Self> {
        for (location, content) in &scenario.objects {
            stubs.add_object(location.clone(), content).or_fail(|| "cannot write a temporary file")?;
        }
        if options.reads_aws {
            let scenarios = [&scenario].into_iter().chain(update.as_ref().map(|update| &update.scenario));
            read_aws::add_to(&mut stubs, scenarios, &options)?;
        }
        let private = PrivatePaths::of_caller(options.access.credential_file.as_deref()).below(&options.root);
        let actions = scenario.user_data().map(Actions::read).transpose()?;
        let rehearsal = Self { scenario, update, actions, stubs, private, options };
        rehearsal.scenarios().flat_map(|scenario| &scenario.secrets).for_each(|secret| log::hide(secret));
        Ok(rehearsal)
    }

    fn is_full(&self) -> bool {
        self.actions.is_some()
    }

    fn scenarios(&self) -> impl Iterator<Item = &Scenario> {
        [&self.scenario].into_iter().chain(self.update.as_ref().map(|update| &update.scenario))
    }

    /// Returns the exit code of the test, or else the one that the boot would have had.
    pub fn run(self) -> Result<u8> {
        self.scenario.stack.closest_image.iter().filter_map(|image| image.note(&self.options.root)).for_each(log::say);
        self.options.image.iter().try_for_each(|image| image.check(self.options.boots_systemd))?;
        let for_systemd = || nspawn::check_requirements(&self.options.root).and_then(|()| Cgroup::create());
        let cgroup = self.options.boots_systemd.then(for_systemd).transpose().map_err(cannot_start)?;
        let privilege = machine::enter_namespaces().map_err(cannot_start)?;
        let inbox = Inbox::open().or_fail(|| "cannot handle signals")?;
        // When this child ends, the kernel ends every other process of the rehearsal, and its mounts go with them.
        let supervisor = fork::child(|| {
            _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
            signals::release();
            self.supervise(privilege, cgroup.as_ref()).unwrap_or_else(shown)
        })?;
        let exit_code = wait_for(supervisor, &inbox);
        cgroup.into_iter().for_each(Cgroup::remove);
        exit_code
    }

    fn supervise(&self, privilege: Privilege, cgroup: Option<&Cgroup>) -> Result<u8> {
        let json = self.options.prints_json.then(stdout::take).transpose().or_fail(|| "cannot redirect the output")?;
        if privilege == Privilege::Mapped {
            log::say(
                "Without root there is only one user: owners are not set, and a step that needs another user fails.",
            );
        }
        let verdict = SandboxSupervisor::new(self, privilege, cgroup).map_err(cannot_start)?.run()?;
        if let Some(mut stdout) = json {
            _ = stdout.write_all(verdict.to_json().as_bytes());
        }
        Ok(verdict.exit_code())
    }
}

/// Shows the failure, and returns its exit code.
fn shown(failure: Failure) -> u8 {
    log::error(&failure);
    failure.exit_code
}

fn cannot_start(failure: Failure) -> Failure {
    failure.during("cannot rehearse here, and nothing has run")
}

fn wait_for(supervisor: Pid, inbox: &Inbox) -> Result<u8> {
    loop {
        match (inbox.next(None), fork::exit_code_within(Duration::ZERO, supervisor)) {
            (_, Some(code)) => return Ok(code),
            (None | Some(Signal::SIGCHLD), _) => {}
            (Some(signal), _) => {
                _ = kill(supervisor, Signal::SIGKILL);
                fork::exit_code_of(supervisor);
                let message = format!("the rehearsal was stopped by {signal}, and its changes were discarded");
                return Err(Failure::with_code(exit::for_signal(signal as i32), message));
            }
        }
    }
}
