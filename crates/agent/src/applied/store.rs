//! The file that holds the record. It is either current or out of use, since an old one would give wrong answers.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use super::record::{AppliedRecord, FORMAT};
use super::snapshot::Snapshot;
use crate::host::files;
use crate::host::machine::MachineId;
use crate::host::written::checksum_of;
use crate::journal::Lock;
use crate::journal::versioned::{self, Stored};
use cfn_boot_runtime::aws::cloudformation::Resource;
use cfn_boot_runtime::layout::{Layout, make_private_directory};
use cfn_boot_runtime::{Failure, OrFail, Result};

const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

fn path(layout: &Layout) -> PathBuf {
    layout.state().join("applied.json")
}

/// One of these is there while a record that could not be written is out of date.
fn stale_marks(layout: &Layout) -> [PathBuf; 2] {
    [layout.spare_state(), layout.runtime()].map(|directory| directory.join("applied.stale"))
}

fn is_stale(layout: &Layout) -> bool {
    stale_marks(layout).iter().any(|mark| mark.exists())
}

/// A record that is out of date, or that came with the image, counts as damaged.
pub fn read(layout: &Layout, machine: &MachineId) -> Result<Stored<AppliedRecord>> {
    parse(versioned::read_own(&path(layout), layout)?, layout, machine)
}

fn parse(json: Option<Vec<u8>>, layout: &Layout, machine: &MachineId) -> Result<Stored<AppliedRecord>> {
    let (path, Some(json)) = (path(layout), json) else { return Ok(Stored::Absent) };
    let unusable = |why: &str| Stored::Damaged(Failure::new(format!("{} {why}", path.display())));
    Ok(match versioned::parse::<AppliedRecord>(&json, &path, FORMAT)? {
        Stored::Found(record) if record.machine.differs_from(machine) => unusable("is from another instance"),
        Stored::Found(_) if is_stale(layout) => unusable("is out of date, because a run could not write it"),
        stored => stored,
    })
}

/// The versions of this resource that the machine's config sets were last applied from, oldest first.
pub fn snapshots_of(resource: &Resource, layout: &Layout, machine: &MachineId) -> Vec<Snapshot> {
    let Ok(Stored::Found(record)) = read(layout, machine) else { return Vec::new() };
    let name = resource.to_string();
    record.fetched.into_iter().filter(|fetched| fetched.resource == name).map(|fetched| fetched.snapshot).collect()
}

/// Reads the record again under a lock, since a step or cfn-hup may run cfn-init at the same time. `change` gives the
/// new one. It gets `None` if the file still has the checksum that the last update returned.
pub fn update<'a>(
    layout: &Layout,
    machine: &MachineId,
    last_checksum: Option<u32>,
    change: impl FnOnce(Option<Stored<AppliedRecord>>) -> &'a AppliedRecord,
) -> Result<u32> {
    let path = path(layout);
    let prepared = make_private_directory(&layout.state());
    // The directory's own lock may be the run's.
    let lock = File::options().create(true).append(true).mode(0o600).open(path.with_extension("lock"));
    let lock = lock.map(|file| Lock::on(file, LOCK_TIMEOUT));
    let stored = versioned::read_own(&path, layout).and_then(|json| match &json {
        Some(bytes) if last_checksum == Some(checksum_of(bytes)) && !is_stale(layout) => Ok(None),
        _ => parse(json, layout, machine).map(Some),
    });
    let record = change(stored.inspect_err(|_| mark_stale(layout))?);
    let write = || -> io::Result<u32> {
        prepared?;
        if matches!(lock, Ok(None)) {
            return Err(io::Error::other("another process keeps it locked"));
        }
        // Without a sync: a record that a power loss has damaged is not used.
        let json = serde_json::to_vec(record)?;
        files::write_without_sync(&path, &json).map(|()| checksum_of(&json))
    };
    let written = write();
    if written.is_ok() {
        stale_marks(layout).iter().for_each(|mark| _ = fs::remove_file(mark));
    } else if path.exists() {
        mark_stale(layout);
        // A mark in memory would be gone after a reboot.
        if !stale_marks(layout)[0].exists() {
            _ = fs::remove_file(&path);
        }
    }
    written.or_fail(|| format!("cannot write {}", path.display()))
}

fn mark_stale(layout: &Layout) {
    let create = |mark: &PathBuf| {
        mark.parent().map_or(Ok(()), make_private_directory)?;
        File::options().create(true).append(true).mode(0o600).open(mark)
    };
    _ = stale_marks(layout).iter().find(|mark| create(mark).is_ok());
}
