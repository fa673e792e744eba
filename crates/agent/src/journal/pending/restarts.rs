//! Pending restarts. If a run fails between a change and its restart, the next run finds nothing to change, and only
//! this says that the service still has the old settings.

use serde::{Deserialize, Serialize};

use super::presence::ProcessId;
use cfn_boot_template::plan::restarts::OwedRestarts;

/// What one process has made necessary. They are kept apart, so that a restart clears only the changes that it has seen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RestartsOf {
    pub by: ProcessId,
    pub boot_id: Option<String>,
    pub services: OwedRestarts,
}

impl RestartsOf {
    pub fn merged<'a>(all: impl IntoIterator<Item = &'a Self>) -> OwedRestarts {
        let mut merged = OwedRestarts::new();
        for (name, owed) in all.into_iter().flat_map(|each| &each.services) {
            let sum = merged.entry(name.clone()).or_default();
            sum.causes.extend(owed.causes.iter().cloned());
            sum.unit_changed |= owed.unit_changed;
        }
        merged
    }
}
