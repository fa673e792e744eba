//! Config sets flattened to the steps that a run takes, in order.

mod build;
mod config_sets;
mod secrets;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use build::{Built, build, build_all};
pub use config_sets::{DEFAULT_CONFIG, DEFAULT_SET, SETS_KEY};

use crate::init::{Action, Authentication, Section};

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub authentication: Vec<Authentication>,
}

#[derive(Debug, Clone)]
pub struct Step {
    /// The chosen config set that led here.
    pub set: Arc<str>,
    /// Counts the configs as they run. A config that is listed twice has two turns, and a restart
    /// trigger holds within one.
    pub turn: usize,
    pub label: Label,
    pub action: Arc<Action>,
    pub has_unknowns: bool,
}

/// What a step is called. It holds nothing secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Label {
    pub config: Arc<str>,
    pub section: Section,
    /// The entry's key as written; for packages, the manager's.
    pub name: Arc<str>,
}

impl std::fmt::Display for Label {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "config {:?}, {} {:?}", self.config, self.section.noun(), self.name)
    }
}
