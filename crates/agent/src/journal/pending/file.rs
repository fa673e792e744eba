//! Reads and writes the store. Each line of its file is the whole content, and the last complete line counts.
//!
//! A change is appended, so that it fits in the reserved space of a disk that has filled up.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use super::super::lock::Lock;
use super::super::read::{newest, places};
use super::super::store::{RESERVED_BYTES, Store};
use super::super::versioned::{self, Stored};
use super::released;
use super::work::PendingWork;
use cfn_boot_runtime::layout::{Layout, make_private_directory};
use cfn_boot_runtime::{Failure, OrFail, Result, log};

const FORMAT: u32 = 1;
const NAME: &str = "pending.jsonl";
/// The holder may be waiting for a sync.
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

pub fn read(layout: &Layout) -> Result<PendingWork> {
    let (stored, _) = load(layout)?;
    Ok(released::added_to(stored.require_whole()?.unwrap_or_default(), layout))
}

/// The same, for a caller that continues without it.
pub fn read_or_warn(layout: &Layout) -> PendingWork {
    let warn =
        |failure: &Failure| log::warn(format!("the work that earlier runs left pending is not known: {failure}"));
    read(layout).inspect_err(warn).unwrap_or_default()
}

/// Changes the content under a lock, since a step or cfn-hup may do so at the same time. A damaged file is replaced.
pub fn update(layout: &Layout, change: impl FnOnce(&mut PendingWork)) -> Result<()> {
    let _lock = lock(layout);
    let (stored, bytes) = load(layout)?;
    let before = match stored {
        Stored::Absent => Some(PendingWork { format: FORMAT, ..PendingWork::default() }),
        Stored::Damaged(_) => None,
        Stored::Found(work) => Some(work),
    };
    let mut work = released::added_to(PendingWork { format: FORMAT, ..before.clone().unwrap_or_default() }, layout);
    change(&mut work);
    released::remove_next_launch_unless_needed(&work, layout);
    if before.as_ref() != Some(&work) {
        let may_append = before.is_some_and(|before| !work.has_dropped_a_request_of(&before));
        write(&work, if may_append { bytes } else { Vec::new() }, layout)?;
    }
    released::remove_restarts(layout);
    Ok(())
}

fn load(layout: &Layout) -> Result<(Stored<PendingWork>, Vec<u8>)> {
    let Some((path, bytes)) = newest(layout, NAME)? else { return Ok((Stored::Absent, Vec::new())) };
    Ok((parse(&bytes, &path)?, bytes))
}

pub fn parse(bytes: &[u8], path: &Path) -> Result<Stored<PendingWork>> {
    let mut stored = Stored::Absent;
    for line in bytes.rsplit(|byte| *byte == b'\n') {
        stored = versioned::parse(line, path, FORMAT)?;
        if matches!(stored, Stored::Found(_)) {
            break;
        }
    }
    Ok(stored)
}

/// `earlier` are the lines to keep before the new one.
fn write(work: &PendingWork, earlier: Vec<u8>, layout: &Layout) -> Result<()> {
    let mut line = serde_json::to_vec(work).or_fail(|| "cannot store the pending work")?;
    line.push(b'\n');
    let first_length = earlier.iter().position(|byte| *byte == b'\n').unwrap_or(0);
    let fits = !earlier.is_empty() && earlier.len() - first_length + line.len() < RESERVED_BYTES;
    let is_torn = !earlier.ends_with(b"\n");
    let mut store = Store::new("the pending work", places(layout, NAME), earlier);
    if fits {
        store.adopt();
    }
    // If the reserved space is used up, the new line alone fits in the room of the old file.
    if fits && store.try_append(&[if is_torn { &b"\n"[..] } else { b"" }, &line].concat()) {
        store.sync();
    } else {
        store.replace(line);
    }
    if store.is_written() { Ok(()) } else { Err(Failure::new(format!("there is no room for {NAME}"))) }
}

/// Locks a file, since the directory's own lock is the run's. Without a lock, the change is still better made.
fn lock(layout: &Layout) -> Option<Lock> {
    make_private_directory(&layout.runtime()).ok()?;
    let file = File::options().create(true).append(true).mode(0o600).open(layout.runtime().join("pending.lock"));
    Lock::on(file.ok()?, LOCK_TIMEOUT)
}
