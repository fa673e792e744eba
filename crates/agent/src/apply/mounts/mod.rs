//! The `mounts` section. All that can be refused is refused before the first change.

mod copy;
mod disk;
mod efs;
mod format;
pub mod instance_store;
mod mount_point;
mod persist;
mod writers;

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use super::context::StepContext;
use crate::host::fstab::Fstab;
use crate::host::programs;
use crate::journal::{Lock, StepResult};
use cfn_boot_runtime::layout::make_private_directory;
use cfn_boot_runtime::{Failure, Layout, OrFail, Result, exit, log};
use cfn_boot_template::model::{Action, Mount, MountSource};
use cfn_boot_template::plan::change::MountState;
pub use mount_point::MountAccess;
use mount_point::MountPoint;
pub(super) use persist::tie_service_to_mounts;

/// How long a plan waits for an NFS server.
const PLAN_TIMEOUT: Duration = Duration::from_secs(10);

/// What the machine has of an entry. It waits for no disk, and fails where a run would refuse.
pub fn inspect(mount: &Mount) -> Result<MountState> {
    let point = MountPoint::examine(&mount.directory, &Default::default(), PLAN_TIMEOUT.min(mount.timeout))?;
    let state = match &mount.source {
        MountSource::Efs(efs) => efs::inspect(mount, efs, &point),
        _ => disk::inspect(mount, &point),
    }?;
    Ok(MountState {
        has_access: state.is_mounted && point.has_access(mount),
        has_files_below: !state.is_mounted && !point.names().is_empty(),
        ..state
    })
}

pub fn perform(mount: &Mount, context: &mut StepContext) -> Result<StepResult> {
    if !nix::unistd::geteuid().is_root() {
        return Err(Failure::new("only root can mount").advise("run this as root, or try it with cfn-boot rehearse"));
    }
    let has_changed = match &mount.source {
        MountSource::Efs(efs) => efs::perform(mount, efs, context),
        _ => disk::perform(mount, context),
    }?;
    Ok(if has_changed { StepResult::Changed } else { StepResult::Unchanged })
}

/// The earlier mounts in an archive's directory, with the present values of the owner, group and mode that their entries
/// name. These are put back after it is unpacked, since a tar made of `.` brings its own for the top directory.
pub(super) fn access_within(directory: &Path, context: &StepContext) -> Vec<(PathBuf, MountAccess)> {
    let mounts = context.plan.steps[..context.step].iter().filter_map(|step| match &*step.action {
        Action::Mount(mount) if mount.directory.starts_with(directory) => Some(mount),
        _ => None,
    });
    let present = |mount: &Mount| {
        let path = mount.directory.canonicalize().ok()?;
        let found = path.metadata().ok()?;
        let (uid, gid) = (mount.owner.as_ref().map(|_| found.uid()), mount.group.as_ref().map(|_| found.gid()));
        Some((path, MountAccess { uid, gid, mode: mount.mode.map(|_| found.mode() & 0o7777) }))
    };
    mounts
        .filter(|mount| mount.owner.is_some() || mount.group.is_some() || mount.mode.is_some())
        .filter_map(present)
        .collect()
}

/// Whether the boot should have mounted it, and has not yet. It does not wait for a line with `nofail`.
pub(super) fn is_missing_after_reboot(mount: &Mount, context: &StepContext) -> bool {
    let point = MountPoint::examine(&mount.directory, &context.file_system, mount.timeout);
    let is_listed = |point: &MountPoint| Fstab::read().is_ok_and(|fstab| fstab.entry(&point.path).is_some());
    point.ok().is_none_or(|point| point.mounted().is_none() && is_listed(&point))
}

/// Keeps other runs away from the disks and /etc/fstab, whatever state directory they have.
fn lock(timeout: Duration) -> Result<Lock> {
    let directory = Layout::System.runtime();
    let file = make_private_directory(&directory).and_then(|()| File::create(directory.join("mounts.lock")));
    let file = file.or_fail(|| format!("cannot make a lock in {}", directory.display()))?;
    log::waiting_for("another run to finish its mount");
    Lock::on(file, timeout).ok_or_else(|| {
        let limit = log::format_duration(timeout);
        Failure::with_code(exit::TIMED_OUT, format!("another run did not finish its mount within {limit}"))
    })
}

fn mount_command(kind: &str, options: &[&str], source: impl AsRef<OsStr>, directory: &Path) -> Result<Command> {
    let mut command = programs::command(programs::require(&["mount"])?, ["-t", kind]);
    // With nofail, mount can exit with 0 and have mounted nothing.
    let options: Vec<_> = options.iter().copied().filter(|option| *option != "nofail").collect();
    if !options.is_empty() {
        command.args(["-o", &options.join(",")]);
    }
    command.arg(source).arg(directory).env("LC_ALL", "C");
    Ok(command)
}

fn options_of(mount: &Mount) -> Vec<&str> {
    mount.options.iter().map(String::as_str).collect()
}
