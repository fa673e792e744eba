//! What the engine does differently inside a rehearsal. Outside one, nothing here has an effect.

use std::ffi::CString;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::host::rehearsal::{self, DIRECTORY, Note, SUBSTITUTES, Settings};
use crate::host::systemd;
use crate::journal::StepResult;
use cfn_boot_runtime::failure::Failure;
use cfn_boot_runtime::fetch::Substitutes;
use cfn_boot_runtime::log;
use cfn_boot_template::model::{Action, Command, File, PackageManager, Probe};
use cfn_boot_template::plan::describe::describe_request;
use cfn_boot_template::plan::{Label, Plan, Step};

/// The file of `StepEvent`s, in the rehearsal's directory.
pub const EVENTS: &str = "steps.jsonl";
pub const AWS_TOOLS: &str = "aws-cfn-bootstrap";
/// The commands of AWS's CLI that send a signal, each after its service.
pub const SIGNAL_COMMANDS: [[&str; 2]; 2] =
    [["cloudformation", "signal-resource"], ["autoscaling", "complete-lifecycle-action"]];

/// `process` tells engines apart, since a step can call cfn-init.
#[derive(Debug, Serialize, Deserialize)]
pub enum StepEvent {
    Began {
        process: u32,
        steps: Vec<Label>,
        first: usize,
    },
    Finished {
        process: u32,
        step: usize,
        result: StepResult,
        seconds: f64,
    },
    Failed {
        process: u32,
        step: usize,
        failure: Failure,
    },
    Omitted {
        label: Label,
        what: String,
    },
    NoSuchService(String),
    /// A service for which `cfn-boot run` would fail.
    DeadService {
        name: String,
        failure: Failure,
    },
    OwnerNotSet,
}

/// Inside a rehearsal, makes this process a part of it. Call it before any thread starts.
pub fn join() {
    rehearsal::join();
    let Some(settings) = rehearsal::current() else { return };
    // With --full, every request for AWS reaches the stand-in anyway.
    let server = format!("{}{SUBSTITUTES}", settings.url()).parse().ok().filter(|_| !settings.is_full);
    Substitutes { server, note_failure: |location| rehearsal::note(&Note::FailedDownload(location.clone())) }.install();
}

/// Call it for a command that works with a stack. The stand-in has one address for all regions, and cannot tell.
pub fn note_region(region: Option<&str>) {
    if let Some(region) = region.filter(|region| !region.is_empty() && rehearsal::current().is_some()) {
        rehearsal::note(&Note::Region(region.to_owned()));
    }
}

fn note(event: impl FnOnce(u32) -> StepEvent) {
    if rehearsal::current().is_some() {
        rehearsal::append(&Path::new(DIRECTORY).join(EVENTS), &event(std::process::id()));
    }
}

pub(super) fn note_start(plan: &Plan, first: usize) {
    note(|process| StepEvent::Began { process, steps: plan.labels(), first });
}

pub(super) fn note_result(step: usize, result: StepResult, seconds: f64) {
    note(|process| StepEvent::Finished { process, step, result, seconds });
}

pub(super) fn note_failure(step: usize, failure: &Failure) {
    note(|process| StepEvent::Failed { process, step, failure: log::masked_failure(failure.clone()) });
}

pub fn note_dead_service(name: &str, failure: Failure) {
    note(|_| StepEvent::DeadService { name: name.to_owned(), failure: log::masked_failure(failure) });
}

/// If the step is not to be performed: why not, or what it asks for.
pub fn omission(step: &Step) -> Option<String> {
    let settings = rehearsal::current()?;
    if let Some(pattern) = settings.skip.iter().find(|pattern| is_skipped_by(pattern, &step.label)) {
        return Some(format!("--skip {pattern}"));
    }
    // The step would fail when it checks that the packages are installed.
    if let Action::Packages(packages) = &*step.action
        && let Some(fake) = settings.fakes.iter().find(|fake| is_program_of(packages.manager, fake))
    {
        return Some(format!("--fake {fake}"));
    }
    if let Action::File(file) = &*step.action
        && let Some(fake) = settings.fakes.iter().find(|fake| would_replace(&file.path, fake))
    {
        return Some(format!("--fake {fake}"));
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

/// The action to perform for a step, if any.
pub(super) fn action_of(step: &Step) -> Option<Arc<Action>> {
    let Some(settings) = rehearsal::current() else { return Some(step.action.clone()) };
    let Some(what) = omission(step) else { return adapted(step, settings).map(Arc::new) };
    note(|_| StepEvent::Omitted { label: step.label.clone(), what });
    if let Action::Service(service) = &*step.action
        && !settings.skip.iter().any(|pattern| is_skipped_by(pattern, &step.label))
        && !has_service(&service.name)
    {
        note(|_| StepEvent::NoSuchService(service.name.clone()));
    }
    None
}

fn adapted(step: &Step, settings: &Settings) -> Option<Action> {
    let mut action = (*step.action).clone();
    match &mut action {
        Action::File(File { owner, group, .. }) if settings.has_one_user => {
            let names = [owner.take(), group.take()];
            if names.iter().flatten().any(|name| name != "root") {
                note(|_| StepEvent::OwnerNotSet);
            }
        }
        Action::Command(command) if !settings.is_full && needs_stand_in(&words_of(command), settings) => {
            point_at_stand_in(command, settings);
        }
        // `env` replaces the whole environment.
        Action::Command(command) if !command.env.is_empty() => {
            for (name, value) in settings.environment() {
                command.env.entry(name.to_owned()).or_insert(value);
            }
        }
        // They would replace this program, and call the real IMDS.
        Action::Packages(packages) if packages.wanted.keys().any(|name| name.contains(AWS_TOOLS)) => {
            note(|_| StepEvent::Omitted { label: step.label.clone(), what: format!("the package {AWS_TOOLS}") });
            packages.wanted.retain(|name, _| !name.contains(AWS_TOOLS));
            if packages.wanted.is_empty() {
                return None;
            }
        }
        _ => {}
    }
    Some(action)
}

/// Roughly as a shell would split the command and its test.
fn words_of(command: &Command) -> Vec<String> {
    let scripts = Vec::from_iter([&command.program, &command.test].into_iter().flatten().map(|each| each.script()));
    scripts.join(" ").split(|c: char| c.is_whitespace() || "\"'`;|&<>()=".contains(c)).map(str::to_owned).collect()
}

fn runs(program: &str, words: &[String]) -> bool {
    // The first argument is a flag or a subcommand.
    let is_argument = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    let is_program = |word: &str| word == program || word.ends_with(&format!("bin/{program}"));
    let words: Vec<_> = words.iter().filter(|word| !["", "\\"].contains(&word.as_str())).collect();
    words.windows(2).any(|pair| is_program(pair[0]) && is_argument(pair[1]))
}

pub fn runs_aws_cli(command: &Command) -> bool {
    runs("aws", &words_of(command))
}

/// Whether the command asks AWS for a stub or for the made-up stack, or sends it a signal.
fn needs_stand_in(words: &[String], settings: &Settings) -> bool {
    let is_stubbed = |word: &String| {
        let key = word.strip_prefix("s3://").and_then(|path| Some(path.split_once('/')?.1));
        settings.stubbed_names.iter().any(|name| name == word || Some(&**name) == key)
    };
    let is_signal = |word: &String| SIGNAL_COMMANDS.iter().any(|[_, name]| name == word);
    let reads_stack = ["cfn-init", "cfn-get-metadata", "cfn-boot"].iter().any(|program| runs(program, words));
    (runs("aws", words) && words.iter().any(|word| is_stubbed(word) || is_signal(word)))
        || (reads_stack && words.iter().any(|word| settings.made_up_stack.contains(word)))
}

/// The keys are not valid, so AWS refuses a CLI that is too old to know `AWS_ENDPOINT_URL`.
fn point_at_stand_in(command: &mut Command, settings: &Settings) {
    if command.env.is_empty() {
        let inherited = std::env::vars_os();
        command.env.extend(inherited.filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok())));
    }
    let is_region = |name: &str| ["AWS_REGION", "AWS_DEFAULT_REGION"].contains(&name);
    command.env.retain(|name, _| !name.starts_with("AWS_") || is_region(name));
    let own =
        [("AWS_ACCESS_KEY_ID", "rehearsal"), ("AWS_SECRET_ACCESS_KEY", "not-a-real-key"), ("no_proxy", "127.0.0.1")];
    let own = own.map(|(name, value)| (name, value.to_owned()));
    command
        .env
        .extend(own.into_iter().chain(settings.stand_in_variables()).map(|(name, value)| (name.to_owned(), value)));
}

/// Whether this machine has a unit or an init script of that name. cfn-hup is provided when it is needed.
pub fn has_service(name: &str) -> bool {
    let plain = name.trim_end_matches(".service");
    plain == "cfn-hup" || systemd::unit_file(name).is_some() || Path::new("/etc/init.d").join(plain).exists()
}

/// The glob is matched with `NAME`, and with `CONFIG:NAME`.
pub fn is_skipped_by(pattern: &str, label: &Label) -> bool {
    [label.name.to_string(), format!("{}:{}", label.config, label.name)].into_iter().any(|name| {
        let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(name)) else { return false };
        // SAFETY: both are C strings that outlive the call.
        unsafe { nix::libc::fnmatch(pattern.as_ptr(), name.as_ptr(), 0) == 0 }
    })
}

#[test]
fn a_glob_matches_a_name_or_a_config_and_a_name() {
    let label = Label {
        config: "app".into(),
        section: cfn_boot_template::model::Section::Files,
        name: "/etc/app/a.conf".into(),
    };
    for pattern in ["/etc/app/a.conf", "/etc/*", "*.conf", "app:*", "a??:/etc/app/[ab].conf"] {
        assert!(is_skipped_by(pattern, &label), "{pattern}");
    }
    for pattern in ["app", "/etc/app", "db:*", ""] {
        assert!(!is_skipped_by(pattern, &label), "{pattern}");
    }
}

#[test]
fn only_a_command_that_needs_the_stand_in_is_sent_there() {
    for (script, is_sent) in [
        ("aws secretsmanager get-secret-value --secret-id db", true),
        ("/usr/bin/aws s3 cp s3://b/k .", true),
        ("aws s3 cp s3://cdk-assets/abc.zip .", true),
        ("aws cloudformation signal-resource --stack-name web", true),
        ("cfn-init --stack rehearsal", true),
        ("aws s3 cp s3://b/other .", false),
        ("cfn-init --stack web", false),
        ("createdb db", false),
        ("cp -r db /opt/aws", false),
    ] {
        let words: Vec<_> = script.split(' ').map(str::to_owned).collect();
        assert_eq!(needs_stand_in(&words, &Settings::for_test(false, false)), is_sent, "{script}");
    }
}
