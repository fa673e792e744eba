//! Mounts an EBS volume or an instance store.

use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::sys::stat::major;

use super::format::{self, NewVolume};
use super::mount_point::{MountAccess, MountPoint};
use super::{instance_store, persist, writers};
use crate::apply::context::StepContext;
use crate::host::disks::content::{self, DiskContents, Superblock};
use crate::host::disks::{BlockDevice, find, marker};
use crate::host::fork::poll_until;
use crate::host::fstab::{Fstab, FstabEntry};
use crate::host::mount_table::{MountTable, Mounted};
use crate::host::open_files;
use cfn_boot_runtime::aws::imds::Imds;
use cfn_boot_runtime::{Failure, Result, exit, log};
use cfn_boot_template::model::{Action, Mount, MountSource};
use cfn_boot_template::plan::change::{DiskContent, MountState};

/// With `nofail` alone, a boot does not wait even for a disk that is there, and a service could find the directory first.
const BEFORE_SERVICES: &str = "x-systemd.before=local-fs.target";
/// Options that can put a mount after the services. With the one above they would make a cycle, which breaks the boot.
const LATE_OPTIONS: [&str; 4] = ["_netdev", "x-systemd.after", "x-systemd.requires", "x-systemd.automount"];
/// How long the boot's own fsck or mount may keep a disk that /etc/fstab names.
const BOOT_MOUNT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a probe gets, however short the entry's timeout is. A volume from a snapshot is slow at first.
const SHORTEST_PROBE: Duration = Duration::from_secs(10);

pub fn inspect(mount: &Mount, point: &MountPoint) -> Result<MountState> {
    let is_root = nix::unistd::geteuid().is_root();
    let Some(device) = locate(&mount.source, None)? else {
        // Only root can ask an NVMe device for its name, and a plan does not ask IMDS for instance stores.
        let may_be_missed = !is_root || matches!(mount.source, MountSource::InstanceStore(_));
        if may_be_missed && point.mounted().is_some() {
            let content = DiskContent::NotRead("the disk on the directory could not be identified".to_owned());
            return Ok(MountState {
                content,
                is_mounted: true,
                is_persistent: is_listed(point)?,
                ..Default::default()
            });
        }
        return point.require_free().map(|()| MountState::default());
    };
    let is_mounted = check_place(&device, point)?;
    let (content, is_persistent) = match is_root.then(|| read(mount, &device, is_mounted)).transpose()? {
        None => (DiskContent::NotRead("only root can read a disk".to_owned()), is_listed(point)?),
        Some(DiskContents::Blank) => (DiskContent::Blank, false),
        Some(DiskContents::Marked | DiskContents::Unfinished(_)) => (DiskContent::Unfinished, false),
        Some(DiskContents::FileSystem(found)) => {
            let entry = fstab_entry(mount, point, &device, &found, MountAccess::of(mount).unwrap_or_default());
            (DiskContent::FileSystem(found.kind), persist::is_in_fstab(mount, &entry)?)
        }
    };
    let device = Some(device.path.display().to_string());
    let missing_options = point.mounted().map(|mounted| missing_options(mount, mounted)).unwrap_or_default();
    Ok(MountState { device, content, is_mounted, is_persistent, missing_options, ..MountState::default() })
}

fn is_listed(point: &MountPoint) -> Result<bool> {
    Ok(Fstab::read()?.entry(&point.path).is_some())
}

/// Returns whether anything changed.
pub fn perform(mount: &Mount, context: &mut StepContext) -> Result<bool> {
    let access = MountAccess::of(mount)?;
    let device = await_disk(mount, context)?;
    require_one_entry(mount, &device, context)?;
    let _lock = super::lock(mount.timeout)?;
    format::clear_work_directory()?;
    let examine = || MountPoint::examine(&mount.directory, &context.file_system, mount.timeout);
    await_other_users(&device, &examine()?)?;
    let point = &examine()?;
    let is_mounted = check_place(&device, point)?;
    let contents = read(mount, &device, is_mounted)?;
    if let (true, DiskContents::FileSystem(found)) = (is_mounted, &contents) {
        let entry = fstab_entry(mount, point, &device, found, access);
        let has_changed = update(mount, &entry, &device, context)?;
        return Ok(has_changed | restore_options(mount, &point.path, &device, context)? | access.apply(&point.path)?);
    }
    if is_mounted {
        format::unmount_unfinished(&device, &point.path)?;
        examine()?.require_free()?;
    }
    let new = mount.format.map(|kind| NewVolume { device: &device, kind, uuid: None, directory: &point.path, access });
    let new = new.filter(|_| !matches!(contents, DiskContents::FileSystem(_)));
    new.as_ref().map_or(Ok(()), NewVolume::check)?;
    Fstab::read()?;
    let copies_files = new.is_some() && !point.names().is_empty();
    writers::without_writers(mount, &point.path, copies_files, context, |context| {
        context.about_to_change(&[]);
        point.create(&context.file_system)?;
        let (found, is_copied) = match (&new, &contents) {
            (Some(new), _) => new.complete(&contents, &mut context.runner)?,
            (None, DiskContents::FileSystem(found)) => (found.clone(), false),
            (None, _) => return Err(without_format(&device, &contents)),
        };
        if let Some(format) = mount.format.filter(|format| format.name() != found.kind) {
            log::notice(format!(
                "{device} already has {}, which is kept; it is not formatted as {}",
                found.kind,
                format.name()
            ));
        }
        let hidden = if is_copied { Vec::new() } else { point.names() };
        let entry = fstab_entry(mount, point, &device, &found, access);
        let attached = instance_store::provide_unit(&entry)
            .and_then(|()| persist::with_line(mount, &entry, || attach(mount, point, &device, &found, context)));
        if attached.is_err() && is_copied {
            format::abandon(&device);
        }
        attached.map(|()| point.warn_of_hidden(&hidden))
    })?;
    restore_options(mount, &point.path, &device, context)?;
    access.apply(&point.path).map(|_| true)
}

fn locate(source: &MountSource, imds: Option<&Imds>) -> Result<Option<BlockDevice>> {
    match source {
        MountSource::Volume(id) => Ok(find::volume(id)),
        MountSource::Device(path) => find::device(path),
        MountSource::InstanceStore(number) => find::instance_store(*number, imds),
        MountSource::Efs(_) => Ok(None),
    }
}

fn await_disk(mount: &Mount, context: &mut StepContext) -> Result<BlockDevice> {
    const PAUSE: Duration = Duration::from_millis(250);
    let (source, deadline) = (&mount.source, Instant::now() + mount.timeout);
    let mut is_reported = false;
    loop {
        if let Some(device) = locate(source, Some(&context.fetcher.aws.imds))? {
            context.runner.report(Vec::new());
            return Ok(device);
        }
        let time_left = deadline.saturating_duration_since(Instant::now());
        if time_left.is_zero() {
            break;
        }
        // The run's own deadline may come first, and must find the cause there already.
        if !std::mem::replace(&mut is_reported, true) {
            log::waiting_for(source.to_string());
            context.runner.report(vec![format!("waiting for {source}; {}", find::describe_all())]);
        }
        std::thread::sleep(PAUSE.min(time_left));
    }
    let advice = match source {
        MountSource::InstanceStore(_) => "check that the instance type has it",
        MountSource::Volume(_) if Path::new("/dev/xvda").symlink_metadata().is_ok_and(|disk| !disk.is_symlink()) => {
            "only NVMe disks show their volume id, so use the key device on this instance type"
        }
        _ => "check that it is attached, and not by a VolumeAttachment that waits for this instance's signal",
    };
    let (limit, disks) = (log::format_duration(mount.timeout), find::describe_all());
    Err(Failure::with_code(exit::TIMED_OUT, format!("{source} did not appear within {limit}; {disks}")).advise(advice))
}

/// Fails if another entry of the run names the same disk in another way.
fn require_one_entry(mount: &Mount, device: &BlockDevice, context: &StepContext) -> Result<()> {
    for step in &context.plan.steps[context.step + 1..] {
        if let Action::Mount(other) = &*step.action
            && other.directory != mount.directory
            && matches!(locate(&other.source, None), Ok(Some(found)) if found.number == device.number)
        {
            let (source, directory) = (&other.source, other.directory.display());
            let failure = Failure::new(format!("{device} is the same disk as {source}, which is for {directory}"));
            return Err(failure.advise("give each directory its own disk"));
        }
    }
    Ok(())
}

/// Waits for those who keep a disk only for a moment: the mkfs of a run that was just killed, and the boot.
fn await_other_users(device: &BlockDevice, point: &MountPoint) -> Result<()> {
    let is_mounted = || MountTable::read().is_ok_and(|table| table.iter().any(|each| device.is_source_of(each)));
    if is_mounted() || !device.is_busy() {
        return Ok(());
    } else if marker::is_being_formatted(device).unwrap_or(false) {
        return format::await_release(device);
    }
    let timeout = if is_listed(point)? { BOOT_MOUNT_TIMEOUT } else { Duration::from_secs(1) };
    poll_until(Instant::now() + timeout, || (is_mounted() || !device.is_busy()).then_some(()));
    Ok(())
}

/// Returns whether the disk is on the directory already. If not, both must be free.
pub fn check_place(device: &BlockDevice, point: &MountPoint) -> Result<bool> {
    let refuse =
        |what: &str| Err(Failure::new(format!("{device} {what}")).advise("check that this is the disk that you mean"));
    if let Some(mounted) = point.mounted().filter(|mounted| mounted.is_whole && device.is_source_of(mounted)) {
        if mounted.directory == Path::new("/") {
            return refuse("is the root disk");
        } else if major(mounted.number) != 0 && !point.path.metadata().is_ok_and(|top| top.dev() == mounted.number) {
            let failure = Failure::new(format!("{device} is mounted there, but a mount above that hides it"));
            return Err(failure.advise("mount the outer directory first"));
        }
        return Ok(true);
    } else if device.is_root_disk(&point.table) {
        return refuse("is the root disk, or a part of it");
    }
    point.require_free()?;
    match point.table.iter().find(|mounted| device.is_source_of(mounted)) {
        Some(mounted) if mounted.directory == format::work_directory() => Ok(false),
        Some(mounted) => refuse(&format!("is in use: it is mounted on {}", mounted.directory.display())),
        None if device.is_busy() => {
            // The signature says best who has it.
            content::probe(device).map_err(|failure| failure.during(format!("{device} is in use")))?;
            refuse("is in use, by a program or in another mount namespace")
        }
        None => {
            let mut files = open_files::below(Path::new("/dev")).into_iter();
            files
                .find(|file| file.metadata.file_type().is_block_device() && file.metadata.rdev() == device.number)
                .map_or(Ok(false), |file| refuse(&format!("is in use: {file}")))
        }
    }
}

/// What the disk holds, if the entry can use that.
fn read(mount: &Mount, device: &BlockDevice, is_mounted: bool) -> Result<DiskContents> {
    match content::probe_within(mount.timeout.max(SHORTEST_PROBE), device)? {
        contents @ DiskContents::FileSystem(_) if is_mounted => Ok(contents),
        DiskContents::Blank | DiskContents::Marked if is_mounted => {
            Err(Failure::new(format!("{device} is mounted, but blkid finds no file system on it")))
        }
        DiskContents::FileSystem(found) => {
            content::require_unique(device, &found).map(|()| DiskContents::FileSystem(found))
        }
        contents if mount.format.is_none() => Err(without_format(device, &contents)),
        contents => Ok(contents),
    }
}

fn without_format(device: &BlockDevice, contents: &DiskContents) -> Failure {
    let state = if *contents == DiskContents::Blank { "is blank" } else { "was left half-formatted by an earlier run" };
    Failure::new(format!("{device} {state}, and the entry has no format")).advise("add format: ext4 or format: xfs")
}

fn fstab_entry(
    mount: &Mount,
    point: &MountPoint,
    device: &BlockDevice,
    found: &Superblock,
    access: MountAccess,
) -> FstabEntry {
    let remake = instance_store::fstab_options(mount, device, found, access);
    let is_late = mount.options.iter().any(|option| LATE_OPTIONS.iter().any(|late| option.starts_with(late)))
        || Fstab::read().unwrap_or_default().entries().any(|outer| {
            outer.directory != point.path && point.path.starts_with(&outer.directory) && is_mounted_late(&outer)
        });
    let usual = ["nofail"].into_iter().chain((!is_late).then_some(BEFORE_SERVICES));
    let added: Vec<_> = usual.chain(remake.iter().map(String::as_str)).collect();
    let entry = persist::fstab_entry(mount, point, format!("UUID={}", found.uuid), &found.kind, &added);
    // fsck would start as soon as an instance store has its UUID again, while it is still being filled.
    FstabEntry { is_checked: found.kind.starts_with("ext") && remake.is_empty(), ..entry }
}

/// Whether a boot mounts it only when the network is up.
fn is_mounted_late(entry: &FstabEntry) -> bool {
    entry.has_option("_netdev") || ["nfs", "nfs4", "cifs", "lustre"].contains(&entry.kind.as_str())
}

fn attach(
    mount: &Mount,
    point: &MountPoint,
    device: &BlockDevice,
    found: &Superblock,
    context: &mut StepContext,
) -> Result<()> {
    let is_there =
        || MountTable::read().is_ok_and(|table| table.at(&point.path).is_some_and(|top| device.is_source_of(top)));
    // systemd may act on the new line first.
    if is_there() {
        return Ok(());
    }
    let command = super::mount_command(&found.kind, &super::options_of(mount), &device.path, &point.path)?;
    match context.runner.require(command) {
        _ if is_there() => Ok(()),
        Ok(()) => Err(Failure::new(format!("mount succeeded, but {device} is not on {}", point.path.display()))),
        Err(failure) => Err(failure
            .during(format!("cannot mount the {} file system of {device}", found.kind))
            .advise("check the options; if they are right, the file system may need a repair")),
    }
}

/// Brings the line and the options of a mounted disk up to date. Returns whether they changed.
fn update(mount: &Mount, entry: &FstabEntry, device: &BlockDevice, context: &mut StepContext) -> Result<bool> {
    instance_store::provide_unit(entry)?;
    if persist::is_in_fstab(mount, entry)? {
        return Ok(false);
    }
    let old = Fstab::read()?.entry(&entry.directory);
    if old.as_ref().is_none_or(|old| old.source != entry.source) {
        let uuid = entry.source.trim_start_matches("UUID=").to_owned();
        content::require_unique(device, &Superblock { kind: entry.kind.clone(), uuid })?;
    }
    let has_same_options = old.map_or(mount.options.is_empty(), |old| old.options == entry.options);
    persist::with_line(mount, entry, || {
        if has_same_options {
            return Ok(());
        }
        let remounted = remount(mount, &entry.kind, &entry.directory, device, context);
        remounted.map_err(|failure| failure.during(format!("cannot change the options of {device}")))
    })?;
    Ok(true)
}

fn remount(mount: &Mount, kind: &str, directory: &Path, device: &BlockDevice, context: &mut StepContext) -> Result<()> {
    let options = [vec!["remount"], super::options_of(mount)].concat();
    context.runner.require(super::mount_command(kind, &options, &device.path, directory)?)
}

/// What the entry asks for and the mount lacks, of the options that decide what can be done with its files.
fn missing_options(mount: &Mount, mounted: &Mounted) -> Vec<&'static str> {
    const LIMITS: [(&str, &str); 4] = [("ro", "rw"), ("noexec", "exec"), ("nosuid", "suid"), ("nodev", "dev")];
    const NEVER_WRITABLE: [&str; 3] = ["iso9660", "udf", "erofs"];
    let missing = |(limit, opposite)| {
        let last = mount.options.iter().rfind(|option| *option == limit || *option == opposite);
        match (last.is_some_and(|last| last == limit), mounted.has_option(limit)) {
            (true, false) => Some(limit),
            (false, true) if limit == "ro" && !NEVER_WRITABLE.contains(&&*mounted.kind) => Some(opposite),
            _ => None,
        }
    };
    LIMITS.into_iter().filter_map(missing).collect()
}

/// Gives a mounted disk the options that it lacks. Returns whether there were any.
fn restore_options(mount: &Mount, directory: &Path, device: &BlockDevice, context: &mut StepContext) -> Result<bool> {
    let table = MountTable::read()?;
    let Some(mounted) = table.at(directory) else { return Ok(false) };
    let missing = missing_options(mount, mounted);
    if missing.is_empty() {
        return Ok(false);
    }
    remount(mount, &mounted.kind, directory, device, context).map(|()| true).map_err(|failure| {
        if missing.contains(&"rw") {
            let failure = failure.during(format!("{device} is mounted read-only, and cannot be made writable"));
            failure.advise("see dmesg for errors of the disk, or add ro to the options")
        } else {
            failure.during(format!("cannot mount {device} with {}", missing.join(",")))
        }
    })
}
