//! The directory that the sandbox shares with its supervisor: the settings go in, and notes come out.
//!
//! It is also how a process can tell that it is in a sandbox. An environment variable would not work, since a step's
//! `env` and sudo replace them all.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use cfn_boot_agent::journal::StepResult;
use cfn_boot_runtime::{Failure, log};
use cfn_boot_template::model::Location;
use cfn_boot_template::plan::Label;

/// Its path in the sandbox. It outlives a reboot.
pub const DIRECTORY: &str = "/run/cfn-boot-rehearsal";
pub const SETTINGS: &str = "settings.json";
/// The file of `Note`s, in that directory.
pub const NOTES: &str = "notes.jsonl";
/// The start of a path at the stand-in for AWS, which the rest of a URL follows: `/-/https/HOST/PATH`.
pub const DIVERTED: &str = "/-/";

/// What a process inside tells the supervisor. `process` tells engines apart, since a step can call cfn-init.
#[derive(Debug, Serialize, Deserialize)]
pub enum Note {
    /// The last try of this download has failed.
    FailedDownload(Location),
    /// Of what applies an update, such as a hook of cfn-hup, by its name.
    ActionBegan(String),
    /// The same, with its failure if it had one.
    ActionEnded(String, Option<Failure>),
    /// A host name could not be looked up, since there is no way out.
    NeededNetwork,
    /// The `--region` of a cfn-boot process.
    Region(String),
    /// A process that user data left behind was still there when the wait for a signal ended.
    StillRunning,
    /// The supervisor is about to end every process.
    ShuttingDown,
    /// A cfn-init has started. `call` is the same for the same command line.
    InitBegan {
        process: u32,
        call: u64,
    },
    /// That cfn-init has ended.
    InitEnded {
        process: u32,
        failure: Option<Failure>,
    },
    /// The next plan of this process is that of `cfn-boot resume`.
    Resumed {
        process: u32,
    },
    /// An engine starts at the step `first`, which is not 0 after a reboot.
    PlanBegan {
        process: u32,
        steps: Vec<Label>,
        first: usize,
    },
    /// `step` is an index into the steps of that plan.
    StepFinished {
        process: u32,
        step: usize,
        result: StepResult,
        seconds: f64,
    },
    /// The same for the step that ends the plan with a failure.
    StepFailed {
        process: u32,
        step: usize,
        failure: Failure,
    },
    /// A step, or a part of one, that the rehearsal does not perform.
    Omitted {
        label: Label,
        what: String,
    },
    /// What was not checked of an entry of `mounts`.
    TemporaryMount(String),
    /// The service of an omitted step has no unit and no init script.
    NoSuchService(String),
    /// A service for which `cfn-boot run` would fail.
    DeadService {
        name: String,
        failure: Failure,
    },
    /// A file names an owner or a group, and the sandbox has only one user.
    OwnerNotSet,
    Warned(MetadataWarning),
}

/// A mistake in the metadata that does not stop a boot.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MetadataWarning {
    /// The name of its rule, if that can be silenced.
    pub rule: Option<String>,
    pub line: String,
}

impl MetadataWarning {
    pub fn new(finding: &cfn_boot_template::Finding, line: &str) -> Self {
        let rule = finding.can_be_silenced().then(|| finding.rule.name().to_owned());
        Self { rule, line: cfn_boot_runtime::log::masked(line) }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct SandboxSettings {
    /// The port of the stand-in for IMDS and AWS, on loopback.
    pub port: u16,
    pub network_variables: Vec<(String, String)>,
    pub skip: Vec<String>,
    pub fakes: Vec<String>,
    pub stubbed_urls: Vec<String>,
    /// Whether user data runs.
    pub is_full: bool,
    /// Whether there is no way out, by choice or not.
    pub is_offline: bool,
    pub grace: Duration,
    pub has_systemd: bool,
    /// Whether the template has the name of the unit that runs user data.
    pub names_cloud_final: bool,
    pub has_one_user: bool,
}

impl SandboxSettings {
    /// `None` outside a sandbox.
    pub fn read() -> Option<Self> {
        serde_json::from_slice(&fs::read(Path::new(DIRECTORY).join(SETTINGS)).ok()?).ok()
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }

    /// The variables that every process in the sandbox gets. The first two send AWS's SDKs and its CLI to the stand-in.
    pub fn environment(&self) -> Vec<(String, String)> {
        let own = ["AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT"].map(|name| (name.to_owned(), self.url()));
        own.into_iter().chain(self.network_variables.clone()).collect()
    }
}

pub fn note(note: &Note) {
    append(&Path::new(DIRECTORY).join(NOTES), note);
}

/// Adds a line of JSON in one write, so that the lines of several processes do not mix.
pub fn append(file: &Path, record: &impl Serialize) {
    let line = serde_json::to_string(record).unwrap_or_default() + "\n";
    _ = OpenOptions::new().append(true).open(file).and_then(|mut file| file.write_all(line.as_bytes()));
}

pub fn read<T: DeserializeOwned>(file: &Path) -> Vec<T> {
    let bytes = fs::read(file).unwrap_or_default();
    bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

/// The end of a file of output, fit to show.
pub fn last_lines(file: &Path, count: usize) -> Vec<String> {
    let bytes = fs::read(file).unwrap_or_default();
    let lines: Vec<_> = String::from_utf8_lossy(&bytes).lines().map(|line| log::one_line(&log::masked(line))).collect();
    lines[lines.len().saturating_sub(count)..].to_vec()
}
