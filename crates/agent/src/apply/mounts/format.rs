//! Makes a file system on a blank disk and fills it, or finishes one that an earlier run began.
//!
//! The steps are: markers, mkfs with a label, no markers, the copy, no label. The disk shows how far they got; see
//! `host::disks::marker` and `copy`. It is mounted on its directory only after the last one.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io};

use nix::errno::Errno;
use nix::sys::signal::Signal;

use super::copy::{self, CopyState};
use super::mount_point::MountAccess;
use crate::host::disks::content::{self, DiskContents, Superblock};
use crate::host::disks::marker::{self, UNFINISHED_LABEL};
use crate::host::disks::{BlockDevice, format_size};
use crate::host::fork::poll_until;
use crate::host::mount_table::MountTable;
use crate::host::process::Runner;
use crate::host::programs;
use cfn_boot_runtime::{Failure, Layout, OrFail, Result, log};
use cfn_boot_template::model::FileSystemType;

/// How long a program that was killed may take to finish its last write, and let go of the disk.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct NewVolume<'a> {
    pub device: &'a BlockDevice,
    pub kind: FileSystemType,
    /// For a disk that /etc/fstab already names.
    pub uuid: Option<&'a str>,
    /// What is copied to it. Its path has no link in it.
    pub directory: &'a Path,
    pub access: MountAccess,
}

/// Where a new file system is mounted while it is filled. Only root can get there.
pub fn work_directory() -> PathBuf {
    Layout::System.runtime().join("new-volume")
}

impl NewVolume<'_> {
    /// Fails for what would stop the work halfway.
    pub fn check(&self) -> Result<()> {
        for name in [&format!("mkfs.{}", self.kind.name()), label_tool(self.kind.name()), "mount", "cp"] {
            tool(name)?;
        }
        let counted = programs::find("du").map(|du| programs::ask(&du, [OsStr::new("-sk"), self.directory.as_ref()]));
        let kibibytes = counted.and_then(|answer| answer.ok()?.text.split_whitespace().next()?.parse::<u64>().ok());
        let (needed, device) = (kibibytes.unwrap_or(0) << 10, self.device);
        let size = device.size().or_fail(|| format!("cannot read {device}"))?;
        if needed <= size {
            return Ok(());
        }
        let (directory, needed, size) = (self.directory.display(), format_size(needed), format_size(size));
        Err(Failure::new(format!("{device} is too small: it has {size} of space, and {directory} holds {needed}"))
            .advise("use a larger volume"))
    }

    /// Returns the file system, and whether the directory has been copied to it by this call.
    pub fn complete(&self, contents: &DiskContents, runner: &mut Runner) -> Result<(Superblock, bool)> {
        let kept = match contents {
            DiskContents::FileSystem(found) => return Ok((found.clone(), false)),
            DiskContents::Unfinished(found) => self.salvage(found, runner)?.then_some(found),
            DiskContents::Blank | DiskContents::Marked => None,
        };
        let kind = kept.map_or(self.kind.name(), |found| &found.kind);
        if kept.is_none() {
            self.make_file_system(*contents != DiskContents::Blank, runner)?;
            self.while_mounted(kind, runner, &|top, runner| self.fill(top, runner))?;
        }
        let device = self.device;
        marker::erase(device).or_fail(|| format!("cannot write to {device}"))?;
        let mut unlabel = programs::command(tool(label_tool(kind))?, [""; 0]);
        match kind {
            "xfs" => unlabel.args(["-L", "--"]).arg(&device.path),
            _ => unlabel.arg(&device.path).arg(""),
        };
        run(unlabel, runner)?;
        device.open().and_then(|disk| disk.sync_all()).or_fail(|| format!("cannot write to {device}"))?;
        match content::probe(device)? {
            DiskContents::FileSystem(found) => Ok((found, kept.is_none())),
            _ => Err(Failure::new(format!("{device} still has the label {UNFINISHED_LABEL}, or no file system"))),
        }
    }

    /// Finishes the file system if it has anything to keep. Returns false if it is to be made again.
    fn salvage(&self, found: &Superblock, runner: &mut Runner) -> Result<bool> {
        let device = self.device;
        log::info(format!("An earlier run did not finish formatting {device}"));
        let state = self.while_mounted(&found.kind, runner, &|top, _| {
            let state = copy::state(top).or_fail(|| format!("cannot read {device}"))?;
            if state == CopyState::Whole {
                copy::move_up(top).or_fail(|| format!("cannot finish the copy on {device}"))?;
            }
            Ok(state)
        });
        match state {
            Ok(CopyState::Disposable) => Ok(false),
            Ok(CopyState::Whole | CopyState::Filled) => Ok(true),
            Ok(CopyState::Mixed(name)) => Err(mixed_up(device, &name)),
            // mkfs.xfs writes its signature first.
            Err(_) if marker::is_being_formatted(device).unwrap_or(false) => Ok(false),
            Err(failure) => Err(failure),
        }
    }

    fn make_file_system(&self, is_repeat: bool, runner: &mut Runner) -> Result<()> {
        let (device, name) = (self.device, self.kind.name());
        log::info(format!("Formatting {device} as {name}"));
        let mut mkfs = programs::command(tool(&format!("mkfs.{name}"))?, ["-q", "-L", UNFINISHED_LABEL]);
        // A discard would erase the markers. Without -F, an old mke2fs asks before it uses a whole disk.
        match self.kind {
            FileSystemType::Ext4 => {
                mkfs.args(["-F", "-E", "nodiscard,lazy_itable_init=1"]);
                mkfs.args(self.uuid.iter().flat_map(|uuid| ["-U", uuid]))
            }
            FileSystemType::Xfs => {
                mkfs.arg("-K").args(is_repeat.then_some("-f"));
                mkfs.args(self.uuid.iter().flat_map(|uuid| ["-m".to_owned(), format!("uuid={uuid}")]))
            }
        };
        mkfs.arg(&device.path);
        let unwritable = || format!("cannot write to {device}");
        marker::write(device).or_fail(unwritable)?;
        run(mkfs, runner).map_err(|failure| failure.during(format!("cannot format {device}")))?;
        marker::erase(device).or_fail(unwritable)
    }

    fn fill(&self, top: &Path, runner: &mut Runner) -> Result<CopyState> {
        let (directory, device, partial) = (self.directory.display(), self.device, top.join(copy::PARTIAL));
        let cannot_copy = || format!("cannot copy {directory} to {device}");
        log::info(format!("Copying {directory} to {device}; the original stays below the mount"));
        run(copy::command(self.directory, &partial)?, runner).map_err(|failure| {
            failure
                .during(cannot_copy())
                .advise("the directory is unchanged; if there was no space, use a larger volume")
        })?;
        self.access.apply(&partial)?;
        copy::commit(top).and_then(|()| copy::move_up(top)).or_fail(cannot_copy)?;
        Ok(CopyState::Filled)
    }

    fn while_mounted(
        &self,
        kind: &str,
        runner: &mut Runner,
        work: &dyn Fn(&Path, &mut Runner) -> Result<CopyState>,
    ) -> Result<CopyState> {
        let (top, device) = (work_directory(), self.device);
        fs::create_dir_all(&top).or_fail(|| format!("cannot create {}", top.display()))?;
        let mounted = run(super::mount_command(kind, &[], &device.path, &top)?, runner);
        mounted.map_err(|failure| failure.during(format!("cannot mount {device}")))?;
        if !MountTable::read()?.at(&top).is_some_and(|mounted| device.is_source_of(mounted)) {
            return Err(Failure::new(format!("mount succeeded, but {device} is not mounted")));
        }
        let result = work(&top, runner);
        let released = clear_work_directory().and_then(|()| await_release(device));
        result.and_then(|state| released.map(|()| state))
    }
}

fn mixed_up(device: &BlockDevice, name: &OsStr) -> Failure {
    Failure::new(format!(
        "{device} holds an unfinished copy in {}, and someone has put {name:?} beside it",
        copy::PARTIAL
    ))
    .advise("remove that copy to keep the volume as it is, or use a new volume")
}

/// Gives up a volume that has just been filled, and that could not be mounted. The directory stays in use, so the copy
/// gets old, and the next run must make a new one.
pub fn abandon(device: &BlockDevice) {
    marker::write(device).or_fail(|| format!("cannot discard the unused copy on {device}")).unwrap_or_else(log::warn);
}

/// Takes a half-made volume off its directory. A line of /etc/fstab that names the device can have mounted it there.
pub fn unmount_unfinished(device: &BlockDevice, directory: &Path) -> Result<()> {
    if let Ok(CopyState::Mixed(name)) = copy::state(directory) {
        return Err(mixed_up(device, &name));
    }
    nix::mount::umount(directory).or_fail(|| format!("{device} was never finished, and cannot be unmounted"))?;
    await_release(device)
}

/// Unmounts the new file system, also one that a killed run has left. Call it only with the lock.
pub fn clear_work_directory() -> Result<()> {
    let top = work_directory();
    while MountTable::read()?.at(&top).is_some() {
        let unmount = || Some(nix::mount::umount(&top)).filter(|result| *result != Err(Errno::EBUSY));
        let unmounted = poll_until(Instant::now() + RELEASE_TIMEOUT, unmount).unwrap_or(Err(Errno::EBUSY));
        unmounted.or_fail(|| format!("cannot unmount {}", top.display()))?;
    }
    _ = fs::remove_dir(top);
    Ok(())
}

/// Waits for a disk that we have been writing to.
pub fn await_release(device: &BlockDevice) -> Result<()> {
    let released = poll_until(Instant::now() + RELEASE_TIMEOUT, || (!device.is_busy()).then_some(()));
    released
        .ok_or_else(|| Failure::new(format!("{device} is still in use, by a program or in another mount namespace")))
}

fn label_tool(kind: &str) -> &'static str {
    if kind == "xfs" { "xfs_admin" } else { "e2label" }
}

fn tool(name: &str) -> Result<PathBuf> {
    let package = match name {
        "mkfs.xfs" | "xfs_admin" => "xfsprogs",
        "mkfs.ext4" | "e2label" => "e2fsprogs",
        _ => return programs::require(&[name]),
    };
    let missing = || Failure::new(format!("this machine has no {name}")).advise(format!("add {package} to packages"));
    programs::find(name).ok_or_else(missing)
}

/// Runs a program that dies with this process. Left alone, it would write to the disk while the next run does.
fn run(mut command: Command, runner: &mut Runner) -> Result<()> {
    const FIRST_LINES: usize = 3;
    // SAFETY: prctl is a plain system call, which is allowed between fork and exec.
    unsafe { command.pre_exec(|| nix::sys::prctl::set_pdeathsig(Signal::SIGKILL).map_err(io::Error::from)) };
    let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
    // These programs give the cause first. mkfs.xfs then prints its usage, and cp an error for each further file.
    let mut first = Vec::new();
    let finished = runner.tool(command, &mut |lines| {
        let room = FIRST_LINES - first.len();
        first.extend(String::from_utf8_lossy(lines).lines().take(room).map(log::fit_to_show));
    })?;
    finished.into_result(&name).map_err(|failure| Failure { output: first, ..failure })
}
