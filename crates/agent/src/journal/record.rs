//! The lines of the journal. A stored form never changes its meaning; a new one takes a new `FORMAT`.

use std::collections::BTreeSet;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Request;
use crate::signal::TargetKind;
use cfn_boot_runtime::Failure;
use cfn_boot_runtime::aws::cloudformation::Resource;
use cfn_boot_template::plan::Label;

pub const FORMAT: u32 = 1;

/// Steps are numbered from 0, by their place in the plan.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Started(Box<Header>),
    /// The run was handed to the resume unit before it began.
    Detached,
    Resumed {
        boot_id: Option<String>,
    },
    /// The instance is leaving its warm pool. `--timeout` counts from here, and the checks are repeated.
    LeftPool {
        at: f64,
    },
    Identified {
        instance_id: String,
    },
    /// A `StackTarget` that is known: no resource means nobody.
    Located {
        resource: Option<Resource>,
    },
    Planned(Planned),
    StepStarted {
        step: usize,
    },
    /// The step is about to make a change that restarts a service.
    Changing {
        step: usize,
        packages: Vec<String>,
    },
    /// The step may start a reboot unseen. If a shutdown suspends the run during it, that counts as `Rebooting`.
    MayReboot {
        step: usize,
    },
    /// The step has asked for a reboot or is about to, and counts as done if another boot follows.
    Rebooting {
        step: usize,
    },
    StepFinished {
        step: usize,
        result: StepResult,
        seconds: f64,
    },
    /// The machine is going down. The interruption is that of the step under way, if there is one.
    Suspended {
        interruption: Option<Failure>,
    },
    /// Lets `resume` mask the secrets that earlier steps have fetched. Removed when the run ends.
    Masks {
        fingerprints: String,
    },
    Decided(Outcome),
    Delivery(Delivery),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    /// Seconds since 1970, as are all times here.
    pub at: f64,
    pub boot_id: Option<String>,
    pub hardware_id: Option<String>,
    /// Removed once nothing is pending, since it may hold secrets.
    pub request: Option<Request>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Planned {
    pub steps: Vec<Label>,
    /// The resolved metadata as JSON text. It and `secrets` are removed when the run ends.
    pub metadata: Option<String>,
    /// The resource that the metadata is from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    pub config_sets: Vec<String>,
    pub secrets: BTreeSet<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepResult {
    Changed,
    Unchanged,
    Skipped,
    Ignored,
    Failed,
    NotRun,
}

impl StepResult {
    pub fn word(self) -> &'static str {
        match self {
            Self::Changed => "changed",
            Self::Unchanged => "unchanged",
            Self::Skipped => "skipped",
            Self::Ignored => "ignored",
            Self::Failed => "failed",
            Self::NotRun => "not-run",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub at: f64,
    pub failure: Option<Failure>,
    /// The step that failed, or was running.
    pub step: Option<usize>,
}

impl Outcome {
    pub fn exit_code(&self) -> u8 {
        self.failure.as_ref().map_or(0, |failure| failure.exit_code)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub target: TargetKind,
    pub receipt: Receipt,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Receipt {
    Delivered,
    NobodyWaiting,
    /// `resume` tries again.
    Pending,
}

pub fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as f64 / 1000.0
}
