//! Reads restarts.json and next-launch.json, in which releases before the store kept their pending work.

use std::fs;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::super::versioned::{self, Stored};
use super::presence::ProcessId;
use super::updates::{PendingUpdate, UpdateScope, UpdateSource};
use super::work::{PendingWork, RestartsOf};
use cfn_boot_runtime::{Layout, log};
use cfn_boot_template::plan::restarts::PendingRestarts;

const FORMAT: u32 = 1;
const RESTARTS: &str = "restarts.json";
const NEXT_LAUNCH: &str = "next-launch.json";

pub fn added_to(mut work: PendingWork, layout: &Layout) -> PendingWork {
    #[derive(Deserialize)]
    struct ReleasedRestarts {
        services: PendingRestarts,
    }
    if let Some(ReleasedRestarts { services }) = read(RESTARTS, layout) {
        let restarts = RestartsOf { by: ProcessId::NOBODY, boot_id: None, services };
        work.restarts.extend((!work.restarts.contains(&restarts)).then_some(restarts));
    }
    if work.next_launch.is_none() {
        work.next_launch = read(NEXT_LAUNCH, layout);
        work.updates.extend(work.next_launch.as_ref().and_then(|_| failed_update(layout)));
    }
    work
}

/// The last run, if it failed. Those releases recorded a failed update in the journal alone.
fn failed_update(layout: &Layout) -> Option<PendingUpdate> {
    let run = super::super::read(layout).ok()??;
    let (outcome, planned) = (run.outcome?, run.planned.unwrap_or_default());
    let scope = UpdateScope::new(UpdateSource::Own, &planned.config_sets, &planned.steps);
    Some(PendingUpdate::failed(scope, outcome.at, outcome.failure?))
}

/// Removes restarts.json. Call it once the store has its content.
pub fn remove_restarts(layout: &Layout) {
    if fs::remove_file(layout.state().join(RESTARTS)).is_ok() {
        _ = fs::remove_file(layout.state().join("restarts.lock"));
    }
}

/// The file stays while the hook is still to come: a process of that release may be watching the pool, and reads it again.
pub fn remove_next_launch_unless_needed(work: &PendingWork, layout: &Layout) {
    if work.next_launch.is_none() {
        _ = fs::remove_file(layout.state().join(NEXT_LAUNCH));
    }
}

fn read<T: DeserializeOwned>(name: &str, layout: &Layout) -> Option<T> {
    versioned::read(&layout.state().join(name), FORMAT, layout)
        .and_then(Stored::require_whole)
        .inspect_err(|failure| log::warn(format!("the work that an earlier release left pending is lost: {failure}")))
        .ok()?
}
