//! What the sandbox gives the agent: a step filter, a transport, a signal sink and a listener.

use std::ffi::{CString, OsString};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;
use std::process;
use std::sync::Arc;

use url::{Position, Url};

use crate::ecs;
use crate::hosts::{is_aws, is_loopback};
use crate::shared::{self, DIVERTED, MetadataWarning, Note, SandboxSettings};
use crate::stubs::is_same;
use cfn_boot_agent::apply::Listener;
use cfn_boot_agent::host::systemd;
use cfn_boot_agent::journal::Record;
use cfn_boot_agent::wiring::{StepFilter, Wiring};
use cfn_boot_runtime::http::Transport;
use cfn_boot_runtime::{Failure, Layout, Result, log, threads};
use cfn_boot_template::Finding;
use cfn_boot_template::model::{Action, File, Location, PackageManager, Probe};
use cfn_boot_template::plan::describe::describe_request;
use cfn_boot_template::plan::{Label, Plan, Step};

pub const AWS_TOOLS: &str = "aws-cfn-bootstrap";

pub fn is_in_sandbox() -> bool {
    SandboxSettings::read().is_some()
}

/// Whether this process is `cfn-boot resume`, which continues a run that was detached or interrupted.
pub fn is_resume() -> bool {
    std::env::args_os().nth(1).is_some_and(|command| command == "resume")
}

/// In a sandbox, gives this process the sandbox's variables, which sudo may have removed. Call it before any thread starts.
pub fn join() {
    for (name, value) in SandboxSettings::read().iter().flat_map(SandboxSettings::environment) {
        if std::env::var_os(&name).is_none() && !threads::have_started() {
            // SAFETY: there is no other thread that could be reading the environment.
            unsafe { std::env::set_var(name, value) };
        }
    }
}

/// Does the work of this process. In a sandbox, a cfn-init notes its start and its end, since a script can hide both.
pub fn watch_init(arguments: &[OsString], work: impl FnOnce() -> Result<u8>) -> Result<u8> {
    let is_init = arguments.first().is_some_and(|program| Path::new(program).ends_with("cfn-init"))
        || arguments.get(1).is_some_and(|command| command == "init");
    if !is_init || !is_in_sandbox() {
        return work();
    }
    let (process, call) = (process::id(), BuildHasherDefault::<DefaultHasher>::new().hash_one(&arguments[1..]));
    shared::note(&Note::InitBegan { process, call });
    let result = work();
    let failure = match &result {
        Ok(0) => None,
        Ok(code) => Some(Failure::with_code(*code, format!("it exited with {code}"))),
        Err(failure) => Some(log::masked_failure(failure.clone())),
    };
    shared::note(&Note::InitEnded { process, failure });
    result
}

/// The wiring of a cfn-boot process in a sandbox, and `None` outside one. `region` is its `--region`, which is noted
/// because the stand-in has one address for all regions.
pub fn sandbox_wiring(layout: &Layout, region: Option<&str>) -> Option<Wiring> {
    let settings = SandboxSettings::read()?;
    if let Some(region) = region.filter(|region| !region.is_empty()) {
        shared::note(&Note::Region(region.to_owned()));
    }
    Some(with_settings(&settings, layout.clone()))
}

pub fn with_settings(settings: &SandboxSettings, layout: Layout) -> Wiring {
    Wiring {
        layout,
        steps: Box::new(settings.clone()),
        mount: crate::volumes::mount,
        transport: Some(Arc::new(settings.clone())),
        signal_sink: Some(Arc::new(SignalSink(settings.clone()))),
        listener: || Box::new(StepLog),
        echoes_hooks: true,
    }
}

/// Writes what it is told to the shared directory.
pub struct StepLog;

impl Listener for StepLog {
    fn record(&mut self, record: Record) {
        if let Record::StepFinished { step, result, seconds } = record {
            shared::note(&Note::StepFinished { process: process::id(), step, result, seconds });
        }
    }

    fn warned(&self, finding: &Finding, line: &str) {
        shared::note(&Note::Warned(MetadataWarning::new(finding, line)));
    }

    fn plan_started(&mut self, plan: &Plan, first: usize) {
        if is_resume() {
            shared::note(&Note::Resumed { process: process::id() });
        }
        shared::note(&Note::PlanBegan { process: process::id(), steps: plan.labels(), first });
    }

    fn step_failed(&mut self, step: usize, failure: &Failure) {
        shared::note(&Note::StepFailed { process: process::id(), step, failure: log::masked_failure(failure.clone()) });
    }

    fn action_started(&self, title: &str) {
        shared::note(&Note::ActionBegan(title.to_owned()));
    }

    fn action_ended(&self, title: &str, failure: Option<&Failure>) {
        shared::note(&Note::ActionEnded(title.to_owned(), failure.cloned().map(log::masked_failure)));
    }
}

/// Takes a signal to the stand-in whatever its host, since `--url` or a wait condition handle can name any.
#[derive(Debug)]
struct SignalSink(SandboxSettings);

impl Transport for SignalSink {
    fn divert(&self, url: &Url) -> Option<Url> {
        at_stand_in(url, &self.0)
    }
}

impl Transport for SandboxSettings {
    fn divert(&self, url: &Url) -> Option<Url> {
        let host = url.host_str()?;
        let is_stubbed =
            self.stubbed_urls.iter().filter_map(|stub| Url::parse(stub).ok()).any(|stub| is_same(&stub, url));
        // Offline, the stand-in refuses at once and names the stub, where a download would be retried for minutes.
        let is_wanted = is_stand_in(url, self) || is_stubbed || is_aws(host) || (self.is_offline && !is_loopback(host));
        at_stand_in(url, self).filter(|_| is_wanted)
    }

    fn download_failed(&self, location: &Location) {
        shared::note(&Note::FailedDownload(location.clone()));
    }
}

fn is_stand_in(url: &Url, settings: &SandboxSettings) -> bool {
    url[Position::BeforeHost..Position::AfterPort] == settings.address()
}

fn at_stand_in(url: &Url, settings: &SandboxSettings) -> Option<Url> {
    if is_stand_in(url, settings) {
        return Some(url.clone());
    }
    let rest = &url[Position::BeforeHost..Position::AfterQuery];
    Url::parse(&format!("{}{DIVERTED}{}/{rest}", settings.url(), url.scheme())).ok()
}

impl StepFilter for SandboxSettings {
    fn omits(&self, step: &Step) -> bool {
        omission(step, self).is_some()
    }

    fn action_of(&self, step: &Step) -> Option<Arc<Action>> {
        let Some(what) = omission(step, self) else { return adapted(step, self).map(Arc::new) };
        let is_skipped = self.skip.iter().any(|pattern| is_skipped_by(pattern, &step.label));
        if let Some(failing) = (!is_skipped).then(|| ecs::deadlock_of(&step.action, self)).flatten() {
            return Some(Arc::new(failing));
        }
        shared::note(&Note::Omitted { label: step.label.clone(), what });
        if let Action::Service(service) = &*step.action
            && !is_skipped
            && !has_service(&service.name)
        {
            shared::note(&Note::NoSuchService(service.name.clone()));
        }
        None
    }
}

/// If the step is not to be performed: why not, or what it asks for.
pub fn omission(step: &Step, settings: &SandboxSettings) -> Option<String> {
    if let Some(pattern) = settings.skip.iter().find(|pattern| is_skipped_by(pattern, &step.label)) {
        return Some(format!("--skip {pattern}"));
    }
    let is_in_the_way = |fake: &&String| match &*step.action {
        // The step would fail when it checks that the packages are installed.
        Action::Packages(packages) => is_program_of(packages.manager, fake),
        Action::File(file) => would_replace(&file.path, fake),
        _ => false,
    };
    if let Some(fake) = settings.fakes.iter().find(is_in_the_way) {
        return Some(format!("--fake {fake}"));
    }
    if settings.has_systemd && ecs::lacks_agent_for(&step.action) {
        return Some("the sandbox has no ECS agent".to_owned());
    }
    let needs_aws = matches!(&*step.action, Action::WaitFor(check) if matches!(check.probe, Probe::Image(_)));
    let needs_systemd = !step.label.section.is_rehearsed() && !settings.has_systemd;
    (needs_aws || needs_systemd).then(|| log::masked(&describe_request(&step.action)))
}

fn would_replace(path: &Path, fake: &str) -> bool {
    let is_on_path = path.parent().is_some_and(|parent| parent.ends_with("bin") || parent.ends_with("sbin"));
    path == Path::new(fake) || (is_on_path && path.file_name().is_some_and(|name| name == fake))
}

fn is_program_of(manager: PackageManager, program: &str) -> bool {
    let names: &[&str] = match manager {
        PackageManager::Rpm => &["rpm"],
        PackageManager::Apt => &["apt-get"],
        PackageManager::Yum => &["yum", "dnf", "dnf5"],
        PackageManager::Zypper => &["zypper"],
        PackageManager::Python => &["pip", "pip3"],
        PackageManager::Rubygems => &["gem"],
    };
    program.rsplit('/').next().is_some_and(|name| names.contains(&name))
}

fn adapted(step: &Step, settings: &SandboxSettings) -> Option<Action> {
    let mut action = (*step.action).clone();
    match &mut action {
        Action::File(File { owner, group, .. }) if settings.has_one_user => {
            let names = [owner.take(), group.take()];
            if names.iter().flatten().any(|name| name != "root") {
                shared::note(&Note::OwnerNotSet);
            }
        }
        // `env` replaces the whole environment.
        Action::Command(command) if !command.env.is_empty() => {
            for (name, value) in settings.environment() {
                command.env.entry(name).or_insert(value);
            }
        }
        // They would replace this program.
        Action::Packages(packages) if packages.wanted.keys().any(|name| name.contains(AWS_TOOLS)) => {
            shared::note(&Note::Omitted { label: step.label.clone(), what: format!("the package {AWS_TOOLS}") });
            packages.wanted.retain(|name, _| !name.contains(AWS_TOOLS));
            if packages.wanted.is_empty() {
                return None;
            }
        }
        _ => {}
    }
    Some(action)
}

/// Whether this machine has a unit or an init script of that name. cfn-hup is provided when it is needed.
pub fn has_service(name: &str) -> bool {
    let plain = name.trim_end_matches(".service");
    plain == "cfn-hup" || systemd::unit_file(name).is_some() || Path::new("/etc/init.d").join(plain).exists()
}

/// The glob is matched with `NAME`, and with `CONFIG:NAME`.
pub fn is_skipped_by(pattern: &str, label: &Label) -> bool {
    matches_step(pattern, &label.config, &label.name)
}

pub fn matches_step(pattern: &str, config: &str, name: &str) -> bool {
    [name.to_owned(), format!("{config}:{name}")].into_iter().any(|name| {
        let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(name)) else { return false };
        // SAFETY: both are C strings that outlive the call.
        unsafe { nix::libc::fnmatch(pattern.as_ptr(), name.as_ptr(), 0) == 0 }
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use cfn_boot_template::model::Section;

    fn diverted(url: &str, is_offline: bool) -> Option<String> {
        let stubbed_urls = vec!["https://192.0.2.1/app.tgz".to_owned()];
        let settings = SandboxSettings { port: 9, stubbed_urls, is_offline, ..SandboxSettings::default() };
        settings.divert(&url.parse().unwrap()).map(String::from)
    }

    #[test]
    fn imds_aws_and_stubbed_urls_go_to_the_stand_in() {
        for (url, path) in [
            ("http://169.254.169.254/latest/api/token", "/-/http/169.254.169.254/latest/api/token"),
            ("http://[fd00:ec2::254]/latest", "/-/http/[fd00:ec2::254]/latest"),
            ("https://me:pw@B.s3.amazonaws.com./k?a=b", "/-/https/b.s3.amazonaws.com./k?a=b"),
            ("https://ssm.cn-north-1.amazonaws.com.cn", "/-/https/ssm.cn-north-1.amazonaws.com.cn/"),
            ("https://192.0.2.1/app.tgz?v=1", "/-/https/192.0.2.1/app.tgz?v=1"),
            ("http://127.0.0.1:9/bucket/key", "/bucket/key"),
        ] {
            assert_eq!(diverted(url, false), Some(format!("http://127.0.0.1:9{path}")));
        }
    }

    #[test]
    fn other_hosts_go_there_only_when_they_cannot_be_reached() {
        assert_eq!(diverted("https://192.0.2.1/other", false), None);
        assert_eq!(diverted("https://notamazonaws.com/", false), None);
        assert!(diverted("https://192.0.2.1/other", true).is_some());
        assert_eq!(diverted("http://127.0.0.1:8080/", true), None);
        assert_eq!(diverted("http://[::1]/", true), None);
    }

    #[test]
    fn a_glob_matches_a_name_or_a_config_and_a_name() {
        let label = Label { config: "app".into(), section: Section::Files, name: "/etc/app/a.conf".into() };
        for pattern in ["/etc/app/a.conf", "/etc/*", "*.conf", "app:*", "a??:/etc/app/[ab].conf"] {
            assert!(is_skipped_by(pattern, &label), "{pattern}");
        }
        for pattern in ["app", "/etc/app", "db:*", ""] {
            assert!(!is_skipped_by(pattern, &label), "{pattern}");
        }
    }
}
