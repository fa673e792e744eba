//! Pending restarts. If a run fails between a change and its restart, the next run finds nothing to change, and only
//! this says that the service still has the old settings.

use serde::{Deserialize, Serialize};

use super::presence::ProcessId;
use cfn_boot_template::plan::restarts::PendingRestarts;

/// What one process has made necessary. They are kept apart, so that a restart clears only the changes that it has seen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RestartsOf {
    pub by: ProcessId,
    pub boot_id: Option<String>,
    pub services: PendingRestarts,
}

impl RestartsOf {
    pub fn merged<'a>(all: impl IntoIterator<Item = &'a Self>) -> PendingRestarts {
        let mut merged = PendingRestarts::new();
        for (name, pending) in all.into_iter().flat_map(|each| &each.services) {
            let sum = merged.entry(name.clone()).or_default();
            sum.causes.extend(pending.causes.iter().cloned());
            sum.unit_changed |= pending.unit_changed;
        }
        merged
    }
}
