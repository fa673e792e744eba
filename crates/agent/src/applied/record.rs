//! The content of the record. A stored form never changes its meaning; a new one takes a new `FORMAT`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::digest::Salt;
use super::file_state::FileState;
use super::snapshot::Snapshot;
use crate::host::machine::MachineId;
use cfn_boot_template::plan::Label;

pub const FORMAT: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub struct AppliedRecord {
    pub format: u32,
    pub machine: MachineId,
    pub salt: Salt,
    /// Whether it has every run that the machine has had, so that a step which it lacks was never applied.
    pub complete: bool,
    /// The config sets that a run has begun, by origin.
    pub sets: BTreeMap<String, BTreeSet<String>>,
    /// The configs that a run has begun and that none has finished since, by origin.
    pub unfinished: BTreeMap<String, BTreeSet<Arc<str>>>,
    /// The origin of the last `run`, for `resume`.
    pub run_origin: String,
    /// Oldest first, as are the steps.
    pub fetched: Vec<Fetched>,
    pub steps: Vec<AppliedStep>,
}

impl AppliedRecord {
    pub fn new(complete: bool) -> Self {
        Self { format: FORMAT, salt: Salt::random(), complete, ..Self::default() }
    }
}

/// The version of a resource from which some config sets were last applied.
#[derive(Clone, Serialize, Deserialize)]
pub struct Fetched {
    /// `STACK/RESOURCE`, with the stack's name.
    pub resource: String,
    pub sets: BTreeSet<String>,
    pub snapshot: Snapshot,
}

#[derive(Serialize, Deserialize)]
pub struct AppliedStep {
    /// The logical id of the resource, or else the name of the document.
    pub origin: String,
    #[serde(flatten)]
    pub label: Label,
    /// A digest.
    pub definition: String,
    /// The file, or an archive's directory and members. Empty for an archive whose members are not known.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, FileState>,
}
