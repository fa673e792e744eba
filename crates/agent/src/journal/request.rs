//! What a run was asked to do, in enough detail for another process to continue it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::signal::{SignalTarget, TargetKind, WaitHandle};
use cfn_boot_runtime::Layout;
use cfn_boot_runtime::aws::Access;
use cfn_boot_runtime::origin::{Origin, Selection};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub origin: Origin,
    pub stack: Option<String>,
    pub selection: Selection,
    pub command: Vec<String>,
    /// Whether input was waiting for the command, which a later process could not give it.
    pub command_has_input: bool,
    pub access: Access,
    pub stack_signal: StackSignal,
    #[serde(flatten)]
    pub other_targets: OtherTargets,
    /// The bucket and the prefix.
    pub report: Option<(String, String)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub log_group: Option<String>,
    pub timeout_seconds: Option<f64>,
    pub signal_timeout_seconds: f64,
    pub console: bool,
    pub verbose: bool,
    #[serde(rename = "surroundings")] // Its name in format 1.
    pub environment: StepEnvironment,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StackSignal {
    No,
    /// To the instance's resource, if the stack was named or had to be discovered.
    Default,
    To(String),
}

/// The targets besides the stack. A journal that lacks a field gets its default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OtherTargets {
    pub wait_handle: Option<WaitHandle>,
    pub lifecycle_hook: Option<String>,
}

impl OtherTargets {
    pub fn get(&self, kind: TargetKind) -> Option<SignalTarget> {
        let Self { wait_handle, lifecycle_hook } = self;
        match kind {
            TargetKind::Stack => None,
            TargetKind::WaitHandle => wait_handle.clone().map(SignalTarget::WaitHandle),
            TargetKind::LifecycleHook => lifecycle_hook.clone().map(SignalTarget::LifecycleHook),
        }
    }
}

/// What the steps inherit from the process that started the run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StepEnvironment {
    #[serde(rename = "environment")] // Its name in format 1.
    pub variables: BTreeMap<String, String>,
    #[serde(rename = "folder")] // Its name in format 1.
    pub directory: PathBuf,
    pub umask: u32,
}

/// A lifecycle hook's own default timeout. Without it, heartbeats would keep an instance with a hung step for 48 hours.
const HOOK_TIMEOUT: Duration = Duration::from_hours(1);

impl Request {
    /// `--timeout`, or its default.
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout_seconds.map(bounded_duration).or(self.has_hook().then_some(HOOK_TIMEOUT))
    }

    pub fn has_hook(&self) -> bool {
        self.other_targets.lifecycle_hook.is_some()
    }

    pub fn uses_console(&self, layout: &Layout) -> bool {
        self.console && *layout == Layout::System
    }

    pub fn signal_timeout(&self) -> Duration {
        bounded_duration(self.signal_timeout_seconds)
    }

    /// How long AWS gets to catch up: with a new IAM policy, a new instance, or a wait condition that is yet to begin.
    pub fn lag_timeout(&self) -> Duration {
        self.signal_timeout().min(Duration::from_secs(50))
    }

    /// A copy without the fields that only the steps needed.
    pub fn for_delivery(&self) -> Self {
        let mut request = self.clone();
        if matches!(request.origin, Origin::Document(_) | Origin::Inline(_)) {
            request.origin = Origin::Stdin;
        }
        request.selection.inputs.clear();
        request.command.clear();
        let is_for_network = |name: &str| {
            name.to_lowercase().ends_with("_proxy") || name.ends_with("_CA_BUNDLE") || name == "SSL_CERT_FILE"
        };
        request.environment.variables.retain(|name, _| name.starts_with("AWS_") || is_for_network(name));
        request
    }
}

fn bounded_duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds.min(1e9)).unwrap_or_default()
}
