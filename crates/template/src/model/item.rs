//! One entry of a config, which becomes one step.

use std::sync::Arc;

use super::{Action, Section, WhyUnrunnable};
use crate::{Entry, Node};

#[derive(Debug, Clone)]
pub struct Item {
    /// The entry's key as written; for packages, the manager's.
    pub name: Arc<str>,
    pub action: Arc<Action>,
    /// Whether it contains a value that is resolved at deploy time.
    pub has_unknowns: bool,
}

impl Item {
    pub(super) fn new(entry: &Entry, section: Section, action: Option<Action>) -> Self {
        let action = action.unwrap_or(Action::Unrunnable(section, WhyUnrunnable::Unreadable));
        Self { name: entry.key.clone(), action: action.into(), has_unknowns: entry.node.any(&Node::is_unknown) }
    }
}
