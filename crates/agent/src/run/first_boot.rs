//! A run once for each instance, for an image that needs no line in user data.

use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::ownership::{instance_id, is_from_another_instance};
use super::start::{begin, complete, take_lock};
use super::supervisor::Ran;
use crate::apply::ecs::end_idle_hold;
use crate::host::files;
use crate::host::machine::MachineId;
use crate::journal::pending::{self, ProcessId, RunSite};
use crate::journal::versioned::{self, Stored};
use crate::journal::{self, Journal, Lock, Request, Run, now};
use crate::wiring::Wiring;
use cfn_boot_runtime::evidence::run_line::{RunEvent, RunId, RunLine};
use cfn_boot_runtime::layout::{Layout, make_private_directory};
use cfn_boot_runtime::{Result, log};

const MARKER: &str = "first-boot.json";
const FORMAT: u32 = 1;

/// Names the instance that has had its run. It outlives the journal, which the next run replaces.
#[derive(Serialize, Deserialize)]
struct FirstBootMarker {
    format: u32,
    instance_id: String,
}

pub fn start_once(request: Request, wiring: &Wiring) -> Result<Ran> {
    let layout = &wiring.layout;
    let has_console = request.uses_console(layout);
    let begun = begin_once(request, wiring);
    if has_console {
        // The console has said since early in the boot that this run is queued. A run that has begun has its own lines.
        let event = begun.as_ref().err().map_or(RunEvent::Dropped, |failure| {
            log::console(&format!("error: {failure}"));
            RunEvent::Failed(failure.exit_code)
        });
        RunLine { run: RunId::FIRST_BOOT, event, work: None }.write_to_console();
    }
    Ok(match begun? {
        Some((run, journal, lock)) => complete(run, journal, lock, wiring),
        None => end_idle_hold(layout).map(|()| Ran { exit_code: 0, run: journal::read(layout).ok().flatten() })?,
    })
}

/// `None` if there is nothing to do.
fn begin_once(request: Request, wiring: &Wiring) -> Result<Option<(Run, Journal, Lock)>> {
    let layout = &wiring.layout;
    let (instance_id, path) = (instance_id()?, layout.state().join(MARKER));
    let marker = versioned::read::<FirstBootMarker>(&path, FORMAT, layout)?;
    if matches!(marker, Stored::Found(marker) if marker.instance_id == instance_id) {
        log::say("the first-boot run has already happened on this instance");
        return Ok(None);
    }
    let begun = match what_has_run(&RunSite::here(MachineId::here(Some(instance_id.clone()))), layout) {
        Some(program) => Err(program),
        None => Ok((take_lock(&request, layout)?, begin(request, wiring, &[]))),
    };
    // After the journal, so that a crash in between leaves a run to resume.
    let bytes = serde_json::to_vec(&FirstBootMarker { format: FORMAT, instance_id }).unwrap_or_default();
    let written = make_private_directory(&layout.state()).and_then(|()| files::write_durably(&path, &bytes, 0o600));
    if let Err(error) = written {
        log::warn(format!("cannot write {}: {error}", path.display()));
    }
    Ok(match begun {
        Ok(((lock, _), (run, journal))) => Some((run, journal, lock)),
        Err(program) => {
            log::say(format!("{program} has already run on this instance"));
            None
        }
    })
}

/// The program that has already run on this instance. A template for AWS's tools configures and signals for itself.
fn what_has_run(here: &RunSite, layout: &Layout) -> Option<&'static str> {
    let (run, init) = (journal::read(layout).ok().flatten(), pending::read_or_warn(layout).last_init);
    let is_ours = |run: &Run| {
        RunSite::of(run).is_on_instance_of(here)
            || (run.instance_id.is_none() && run.is_pending() && is_from_another_instance(run) == Ok(false))
    };
    if Lock::is_held(layout) || run.as_ref().is_some_and(is_ours) {
        return Some("cfn-boot run");
    }
    if ProcessId::ANY_INIT.is_alive(layout) || init.as_ref().is_some_and(|init| init.is_on_instance_of(here)) {
        return Some("cfn-init");
    }
    // AWS's own cfn-init, as from pip, leaves no record but its copy of the metadata.
    let booted = now() - clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Duration::from).as_secs_f64();
    let last_own = run.iter().map(RunSite::of).chain(init).map(|place| place.at).fold(booted, f64::max);
    let copied = layout.metadata_copy().metadata().and_then(|copy| copy.modified()).ok()?;
    (copied.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs_f64() > last_own + 0.001).then_some("AWS's cfn-init")
}
