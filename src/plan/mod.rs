//! Config sets flattened to the steps that a run takes, in order.

use std::sync::Arc;

use crate::init::{Action, Authentication};

#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub authentication: Vec<Authentication>,
}

#[derive(Debug, Clone)]
pub struct Step {
    /// The chosen config set that led here.
    pub set: Arc<str>,
    pub config: Arc<str>,
    /// Counts the configs as they run. A config that is listed twice has two turns, and a restart
    /// trigger holds within one.
    pub turn: usize,
    /// The entry's key as written; for packages, the manager's.
    pub name: Arc<str>,
    pub action: Arc<Action>,
}
