//! The first process of a rehearsal. It stays outside the sandbox, boots it, and starts the work inside.

mod boots;

use std::collections::BTreeSet;
use std::fs;
use std::net::IpAddr;
use std::path::Path;
use std::time::{Duration, Instant};

use url::Url;

use super::cloud_init::Actions;
use super::cloud_init::run::WhichBoot;
use super::machine::changes::FilesBefore;
use super::machine::{Cgroup, Privilege, Sandbox, SandboxInit, nspawn};
use super::network::resolver::NameServer;
use super::network::tls::CertificateAuthority;
use super::network::{self, Connectivity, NetworkMode, SandboxNetwork, refuse_metadata_addresses};
use super::observed::{Ending, Observed};
use super::scenario::{Scenario, Work};
use super::service::{self, AwsEvent, Relay, StandIn};
use super::verdict::{RehearsalVerdict, failure_of_boot};
use super::waiting::without_signatures;
use super::work::CallerContext;
use super::{Rehearsal, health, isolation, programs, rewrite, update, work};
use crate::shared::{self, Note, SETTINGS, SandboxSettings};
use crate::volumes::VOLUMES;
use crate::wiring;
use cfn_boot_agent::host::fork;
use cfn_boot_agent::{install, journal};
use cfn_boot_runtime::aws::{Access, Aws};
use cfn_boot_runtime::{OrFail, Result, log};
use cfn_boot_template::model::Location;
use cfn_boot_template::plan::{self, Plan, Step};
use cfn_boot_template::{self as template, JsonStyle, Node, Resolved};

/// How long a service gets to crash. systemd says that a simple service has started before its program has run.
const TIME_TO_CRASH: Duration = Duration::from_millis(300);

pub struct SandboxSupervisor<'a> {
    rehearsal: &'a Rehearsal,
    sandbox: Sandbox,
    settings: SandboxSettings,
    names: NameServer,
    /// The address of `names`.
    resolver: IpAddr,
    /// What the sandbox trusts beside its own CA certificates, as PEM.
    certificates: String,
    cgroup: Option<&'a Cgroup>,
    timeout: Option<Duration>,
    started: Instant,
}

/// The booted sandbox.
struct BootedSandbox {
    machine: SandboxInit,
    /// The units that were enabled before the first boot.
    enabled: BTreeSet<String>,
    /// The units that had failed by then.
    failed_units: BTreeSet<String>,
    /// Its user data, rewritten for the sandbox.
    actions: Option<Actions>,
}

impl BootedSandbox {
    fn is_up(&mut self) -> bool {
        self.machine.exit_code_within(Duration::ZERO).is_none()
    }
}

impl<'a> SandboxSupervisor<'a> {
    /// Builds the sandbox, and starts the stand-in for AWS.
    pub fn new(rehearsal: &'a Rehearsal, privilege: Privilege, cgroup: Option<&'a Cgroup>) -> Result<Self> {
        let (options, scenario) = (&rehearsal.options, &rehearsal.scenario);
        let mut planned = Vec::new();
        if privilege == Privilege::Mapped {
            let files = rehearsal.actions.iter().flat_map(|actions| &actions.files).map(|file| file.path.clone());
            planned.extend(rehearsal.scenarios().flat_map(Scenario::paths).chain(files));
            planned.extend(programs::possible_places(&options.fakes));
        }
        isolation::withhold_descriptors();
        let (stubs, homes) = (&rehearsal.stubs, &rehearsal.private.homes);
        let mut sandbox = Sandbox::build(&options.root, privilege, &planned, &stubs.paths(), homes)?;
        sandbox.lend_to(&options.test, &options.root, privilege).or_fail(|| "cannot copy the files of the test")?;
        let stubbed: Vec<Url> = stubs.urls().iter().filter_map(|url| url.parse().ok()).collect();
        let mut network = SandboxNetwork::create(options.network, &sandbox.shared.with_file_name("network"), &stubbed)?;
        sandbox.network = network.namespace.take();
        let hosts = stubbed.iter().filter_map(Url::domain).filter(|host| *host != "localhost").map(str::to_owned);
        let names = NameServer { connectivity: network.connectivity.clone(), stubbed_hosts: hosts.collect() };
        let authority = CertificateAuthority::new().or_fail(|| "cannot make a CA certificate")?;
        let certificates = isolation::callers_certificates() + &authority.pem();
        let resolver = network.resolver.local_addr().or_fail(|| "cannot start a name server")?.ip();
        let settings = SandboxSettings {
            port: network.endpoint.local_addr().or_fail(|| "cannot listen on loopback")?.port(),
            network_variables: isolation::network_variables(&names),
            skip: options.skip.clone(),
            fakes: options.fakes.clone(),
            stubbed_urls: rehearsal.stubs.urls(),
            is_full: rehearsal.is_full(),
            is_offline: !network.connectivity.is_online(),
            grace: options.grace,
            has_systemd: cgroup.is_some(),
            names_cloud_final: scenario.texts().iter().any(|text| text.contains(crate::ecs::CLOUD_FINAL)),
            has_one_user: privilege == Privilege::Mapped,
        };
        let timeout = options.timeout.or(scenario.timeout().filter(|_| rehearsal.is_full()));
        let started = Instant::now();
        let supervisor = Self { rehearsal, sandbox, settings, names, resolver, certificates, cgroup, timeout, started };
        supervisor.write_shared_files().or_fail(|| "cannot write the rehearsal's own files")?;
        fork::child(|| {
            supervisor.service().serve(&network, &supervisor.names, &authority);
            0
        })?;
        if options.network == NetworkMode::Host {
            let events = supervisor.sandbox.shared.join(service::EVENTS);
            let note = |place| shared::append(&events, &AwsEvent::Refused(format!("a connection to {place}")));
            refuse_metadata_addresses(note)?;
        }
        Ok(supervisor)
    }

    fn write_shared_files(&self) -> std::io::Result<()> {
        let write = |name, text: &str, mode| programs::write(&self.sandbox.shared.join(name), text, mode);
        write(SETTINGS, &serde_json::to_string(&self.settings)?, 0o644)?;
        write(VOLUMES, "", 0o644)?;
        // A step can run as any user.
        Observed::FILES.into_iter().try_for_each(|name| write(name, "", 0o666))?;
        Observed::FILES.into_iter().chain([SETTINGS, VOLUMES]).try_for_each(|name| self.sandbox.pin(name))?;
        let marks = [("is-full", self.settings.is_full), ("has-systemd", self.settings.has_systemd)];
        marks.into_iter().filter(|(_, is_set)| *is_set).try_for_each(|(name, _)| write(name, "", 0o644))
    }

    /// Creates a file in the rehearsal's directory, or empties it.
    fn write_empty(&self, name: &str) -> Result<()> {
        fs::write(self.sandbox.shared.join(name), "").or_fail(|| "cannot write the rehearsal's own files")
    }

    fn service(&self) -> StandIn<'_> {
        let (scenario, stubbed_hosts) = (&self.rehearsal.scenario, self.names.stubbed_hosts.clone());
        let stack = rewrite::stack(&scenario.stack);
        let unsigned =
            |bytes: &[u8]| str::from_utf8(bytes).map_or(bytes.into(), |text| without_signatures(text).into());
        let aws = Aws::for_query(None, Access { region: Some(stack.region.clone()), ..Access::default() });
        let imds = service::instance(&stack, scenario.user_data().map(unsigned));
        StandIn {
            stack,
            updated: self.rehearsal.update.as_ref().map(|update| rewrite::stack(&update.scenario.stack)),
            imds,
            stubs: &self.rehearsal.stubs,
            relay: self.names.connectivity.is_online().then_some(Relay { aws, stubbed_hosts }),
            reads_aws: self.rehearsal.options.reads_aws,
            shared: self.sandbox.shared.clone(),
            signals: Default::default(),
        }
    }

    /// Empty for user data, which makes its own plans.
    fn plan(&self, scenario: &Scenario) -> Result<Plan> {
        let (Work::Steps { config_sets, command, .. }, Some(metadata)) = (&scenario.work, self.metadata(scenario)?)
        else {
            return Ok(Plan::default());
        };
        let mut plan = plan::build(&Resolved::as_delivered(metadata), config_sets).plan;
        plan.add_command_line(&command.iter().map(|word| rewrite::script(word)).collect::<Vec<_>>());
        cfn_boot_runtime::secrets::hide_in_plan(&plan);
        Ok(plan)
    }

    fn metadata(&self, scenario: &Scenario) -> Result<Option<Node>> {
        let parsed = scenario.applied.first().map(|json| template::parse_text(json)).transpose();
        Ok(parsed.or_fail(|| "cannot read the metadata again")?.map(|metadata| rewrite::metadata(&metadata)))
    }

    /// Returns the verdict, with the exit code of the test if it ran.
    pub fn run(mut self) -> Result<RehearsalVerdict<'a>> {
        let (rehearsal, started) = (self.rehearsal, journal::now());
        let (options, mut plan) = (&rehearsal.options, self.plan(&rehearsal.scenario)?);
        let new = rehearsal.update.as_ref().map(|update| &update.scenario);
        let new_plan = new.map(|new| self.plan(new)).transpose()?;
        let ports = self.port_warnings();
        let (machine, enabled) = self.first_boot().map_err(super::cannot_start)?;
        let mut actions = rehearsal.actions.clone();
        actions.iter_mut().for_each(Actions::rewrite);
        let failed_units =
            if self.settings.has_systemd { machine.ask(|| Ok(health::failed_units()))? } else { BTreeSet::new() };
        let mut instance = BootedSandbox { machine, enabled, failed_units, actions };
        let mut before = new.is_none().then(|| FilesBefore::take(&self.sandbox.layers()));
        self.started = Instant::now();
        let ending = self.apply(&mut instance, &plan, None)?;
        let (mut boot, mut updated) = (self.observe(&mut instance, ending, started)?, None);
        if let Some((new, new_plan)) = new.zip(new_plan).filter(|_| failure_of_boot(rehearsal, &boot).is_none()) {
            (self.timeout, self.started) = (options.timeout, Instant::now());
            let ready = self.finish_creation(&mut instance, ending)?;
            boot = self.observe(&mut instance, ending, started)?;
            Observed::FILES.into_iter().try_for_each(|name| self.write_empty(name))?;
            (before, plan) = (Some(FilesBefore::with_contents(&self.sandbox.layers())), new_plan);
            let started = journal::now();
            self.write_empty(service::UPDATED)?;
            let ending = if ready.leaves_it_running() { self.apply(&mut instance, &plan, Some(new))? } else { ready };
            updated = Some(self.observe(&mut instance, ending, started)?);
        }
        boot.warnings.extend(ports);
        let failed = failed_step(updated.as_ref().unwrap_or(&boot), &plan);
        let mut changes = before.map(|before| before.changes(&self.sandbox.layers())).unwrap_or_default();
        changes.retain(|(path, _)| !(self.settings.has_systemd && nspawn::is_state_of_systemd(path)));
        let is_off = updated.as_ref().unwrap_or(&boot).ending == Ending::PoweredOff;
        let mut verdict = RehearsalVerdict::of(rehearsal, boot, updated, changes);
        verdict.show();
        if is_off && verdict.has_succeeded() && !options.test.is_empty() {
            log::say("The sandbox was powered off, and starts again for the test.");
            instance.machine = self.boot()?;
        }
        let (is_up, machine) = (instance.is_up(), &instance.machine);
        if !options.test.is_empty() {
            let context = CallerContext::for_command(&options.test, &self.sandbox);
            let test = || machine.spawn(|| work::test(&options.test, &context));
            let started = (verdict.has_succeeded() && is_up).then(test).transpose()?;
            verdict.take_test(started.map(|test| self.wait_for_test(test)));
        }
        if options.opens_shell && is_up {
            let context = CallerContext::for_command(&[], &self.sandbox);
            fork::exit_code_of(machine.spawn(|| work::shell(failed, &context))?);
        }
        Ok(verdict)
    }

    /// Plays the first boot, or the update to `new`. Under `--full`, `plan` is not used.
    fn apply(&self, instance: &mut BootedSandbox, plan: &Plan, new: Option<&Scenario>) -> Result<Ending> {
        let (BootedSandbox { machine, enabled, actions, .. }, settings) = (instance, &self.settings);
        if let Some(update) = &self.rehearsal.update {
            let (old, new_name) = (&update.old_name, &update.new_name);
            let title = new.map_or(format!("The first boot, from {old}:"), |_| format!("\nThe update to {new_name}:"));
            log::print(log::fit_to_show(&title) + "\n");
        }
        let Some(actions) = actions else {
            let caller = new.unwrap_or(&self.rehearsal.scenario).caller();
            return Ok(self.wait_for(machine.spawn(|| Ok(work::steps(plan, caller, settings)))?));
        };
        let Some(new) = new else {
            return self.play_boots(machine, |boot| work::boot(actions, boot, enabled, settings));
        };
        let metadata = self.metadata(new)?.map(|metadata| metadata.to_json(JsonStyle::Verbatim)).unwrap_or_default();
        let is_changed = self.rehearsal.update.iter().any(|it| it.changes_metadata_of(&self.rehearsal.scenario));
        self.play_boots(machine, |boot| match boot {
            WhichBoot::First => update::apply(&metadata, new.config_sets(), is_changed),
            WhichBoot::Later => work::boot(actions, boot, enabled, settings).and_then(|_| update::poll()),
        })
    }

    /// Brings the instance to where it would be long after its boot: cfn-hup has seen the old metadata.
    fn finish_creation(&self, instance: &mut BootedSandbox, ending: Ending) -> Result<Ending> {
        if !ending.leaves_it_running() {
            return Ok(ending);
        }
        self.write_empty(service::CREATED)?;
        let (BootedSandbox { machine, enabled, actions, .. }, settings) = (instance, &self.settings);
        let Some(actions) = actions else { return Ok(ending) };
        self.play_boots(machine, |boot| match boot {
            WhichBoot::First => update::poll(),
            WhichBoot::Later => work::boot(actions, boot, enabled, settings).and_then(|_| update::poll()),
        })
    }

    fn observe(&self, instance: &mut BootedSandbox, ending: Ending, started: f64) -> Result<Observed> {
        let mut observed = Observed::read(&self.sandbox.shared, ending, instance.actions.as_ref(), started);
        if instance.is_up() {
            let names = observed.services();
            let unknown = || Vec::from_iter(names.into_iter().filter(|name| !wiring::has_service(name)));
            let warnings = || self.warnings_inside(&instance.failed_units, &observed);
            let look = || Ok((unknown(), warnings(), install::own_files(Path::new("/"))));
            match boots::ask_in_time(&instance.machine, look) {
                Ok((unknown, warnings, installed)) => {
                    observed.unknown_services.extend(unknown);
                    (observed.warnings, observed.installed) = (warnings, installed);
                }
                Err(failure) => observed.warnings.push(format!("services and fakes were not checked: {failure}")),
            }
        }
        let places = observed.scripts.iter_mut().map(|script| &mut script.place);
        observed.calls.iter_mut().chain(places).for_each(|line| *line = rewrite::as_written(line));
        Ok(observed)
    }

    /// Call it inside the sandbox.
    fn warnings_inside(&self, failed_before: &BTreeSet<String>, observed: &Observed) -> Vec<String> {
        let lost = programs::lost_fakes(&self.settings).into_iter();
        let mut warnings: Vec<_> =
            lost.map(|name| format!("--fake {name} was overwritten, so the real program may have run")).collect();
        if let Connectivity::NoUplink(advice) = &self.names.connectivity
            && has_needed_network(observed)
        {
            warnings.push(format!("the boot needed the network, and the sandbox has only loopback: {advice}"));
        }
        if self.settings.has_systemd {
            std::thread::sleep(TIME_TO_CRASH);
            warnings.extend(health::warnings(failed_before, observed));
        }
        warnings
    }

    /// Warns of each port at which a check or a test would reach this machine's server, and not the template's.
    fn port_warnings(&self) -> Vec<String> {
        let (rehearsal, test) = (self.rehearsal, &self.rehearsal.options.test);
        if rehearsal.options.network != NetworkMode::Host {
            return Vec::new();
        }
        let texts = rehearsal.scenarios().flat_map(Scenario::texts).filter(|_| self.settings.has_systemd);
        let ports = health::ports_in_use(texts.chain(test.iter().map(String::as_str)));
        let advice = "so a check of that port does not test the template; leave out --host-network";
        ports.iter().map(|port| format!("this machine listens on port {port} already, {advice}")).collect()
    }
}

/// Call it inside the sandbox. An S3 object does not count: most are private, and only a stub provides those.
fn has_needed_network(observed: &Observed) -> bool {
    let is_download = |event: &AwsEvent| matches!(event, AwsEvent::Missing(Location::Web(_)));
    observed.requests.iter().any(is_download)
        || observed.notes.iter().any(|note| matches!(note, Note::NeededNetwork))
        || network::has_missed_a_route()
}

fn failed_step<'a>(observed: &Observed, plan: &'a Plan) -> Option<&'a Step> {
    let label = observed.failed_step()?;
    plan.steps.iter().find(|step| step.label == *label)
}
