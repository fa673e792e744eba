//! Makes an instance store again at the boot after a stop, when it is blank.
//!
//! Its line in /etc/fstab is the only record. The line makes the mount wait for a unit, and has an option that tells the
//! unit which disk it is. The new file system gets the old UUID, so the line stays true.

use std::path::Path;
use std::time::{Duration, Instant};

use super::disk::check_place;
use super::format::{self, NewVolume};
use super::mount_point::{MountAccess, MountPoint};
use crate::host::disks::content::{self, DiskContents, Superblock};
use crate::host::disks::{BlockDevice, find};
use crate::host::files::FileSystem;
use crate::host::fork::poll_until;
use crate::host::fstab::{Fstab, FstabEntry};
use crate::host::process::Runner;
use crate::host::programs;
use crate::host::units::Unit;
use cfn_boot_runtime::{Failure, Layout, OrFail, Result, log};
use cfn_boot_template::model::{FileSystemType, Mount, MountSource};

const UNIT: Unit = Unit {
    name: "cfn-boot-instance-stores.service",
    text: include_str!("../../../systemd/cfn-boot-instance-stores.service"),
};
/// The number is the format's. The value is `DISK:UID:GID:MODE`, of which the last three can be empty.
const OPTION: &str = "x-cfn-boot.instance-store-1";
/// An instance store is never attached late, but the kernel may still be finding it. The boot waits meanwhile.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The options that have a boot make the disk again. Other disks have none.
pub(super) fn fstab_options(
    mount: &Mount,
    device: &BlockDevice,
    found: &Superblock,
    access: MountAccess,
) -> Vec<String> {
    // `device` can name one too.
    let number = find::nvme_instance_stores().iter().position(|store| store.number == device.number);
    let disk = match (&mount.source, number) {
        _ if mount.format.is_none() || kind_named(&found.kind).is_none() => return Vec::new(),
        (_, Some(index)) => (index + 1).to_string(),
        // IMDS cannot be asked before the network is up.
        (MountSource::InstanceStore(_), None) => device.path.display().to_string(),
        _ => return Vec::new(),
    };
    vec![format!("x-systemd.requires={}", UNIT.name), format!("{OPTION}={}", encode(&disk, access))]
}

fn encode(disk: &str, MountAccess { uid, gid, mode }: MountAccess) -> String {
    let [uid, gid] = [uid, gid].map(|id| id.map(|id| id.to_string()).unwrap_or_default());
    format!("{disk}:{uid}:{gid}:{}", mode.map(|mode| format!("{mode:o}")).unwrap_or_default())
}

fn decode(value: &str) -> Option<(&str, MountAccess)> {
    let [disk, uid, gid, mode] = value.split(':').collect::<Vec<_>>()[..] else { return None };
    let number = |text: &str, radix| match text {
        "" => Some(None),
        _ => u32::from_str_radix(text, radix).ok().map(Some),
    };
    Some((disk, MountAccess { uid: number(uid, 10)?, gid: number(gid, 10)?, mode: number(mode, 8)? }))
}

fn kind_named(name: &str) -> Option<FileSystemType> {
    FileSystemType::ALL.into_iter().find(|kind| kind.name() == name)
}

/// Writes the unit, if the line needs it.
pub(super) fn provide_unit(entry: &FstabEntry) -> Result<()> {
    let provided = entry.value_of(OPTION).map(|_| UNIT.provide()).transpose();
    provided.map(drop).or_fail(|| format!("cannot write {}", UNIT.name))
}

/// What the unit runs. It mounts nothing: systemd does that next.
pub fn make_all(layout: &Layout) -> Result<()> {
    let _lock = super::lock(TIMEOUT)?;
    format::clear_work_directory()?;
    let (mut runner, mut result) = (Runner::new(layout, Box::new(drop)), Ok(()));
    for entry in Fstab::read()?.entries() {
        let Some(value) = entry.value_of(OPTION) else { continue };
        let what = format!("cannot set up the instance store for {}", entry.directory.display());
        result = result.and(remake(&entry, value, &mut runner).map_err(|failure| failure.during(what)));
    }
    result
}

fn remake(entry: &FstabEntry, value: &str, runner: &mut Runner) -> Result<()> {
    let (Some((disk, access)), Some(kind), Some(uuid)) =
        (decode(value), kind_named(&entry.kind), entry.source.strip_prefix("UUID="))
    else {
        return Err(Failure::new("its line in /etc/fstab has been changed").advise("run cfn-boot again"));
    };
    let file_system = FileSystem::for_run();
    let point = MountPoint::examine(&entry.directory, &file_system, TIMEOUT)?;
    if point.mounted().is_some() {
        return Ok(());
    }
    let locate = || match disk.parse() {
        Ok(number) => find::instance_store(Some(number), None).transpose(),
        Err(_) => find::device(Path::new(disk)).transpose(),
    };
    // The numbers are true only when the kernel has found all of the disks.
    programs::ask_if_installed("udevadm", &["settle", "--timeout=30"]);
    let missing = || Failure::new(format!("it is not there; {}", find::describe_all()));
    let device = &poll_until(Instant::now() + TIMEOUT, locate).ok_or_else(missing)??;
    let contents = content::probe(device)?;
    match &contents {
        DiskContents::FileSystem(found) if found.uuid == uuid => return Ok(()),
        DiskContents::FileSystem(Superblock { kind, .. }) => {
            let failure = Failure::new(format!("{device} holds another file system ({kind}), and is left untouched"));
            return Err(failure.advise("run cfn-boot again to mount that file system"));
        }
        DiskContents::Blank | DiskContents::Marked | DiskContents::Unfinished(_) => {}
    }
    content::require_unique(device, &Superblock { kind: entry.kind.clone(), uuid: uuid.to_owned() })?;
    check_place(device, &point)?;
    let new = NewVolume { device, kind, uuid: Some(uuid), directory: &point.path, access };
    new.check().and_then(|()| point.create(&file_system))?;
    new.complete(&contents, runner)?;
    log::notice(format!("The instance store for {} was blank, and has been formatted again", point.path.display()));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_option_of_format_1_is_read_and_written() {
        let access = MountAccess { uid: Some(998), gid: None, mode: Some(0o1750) };
        for (value, disk, access) in
            [("2:998::1750", "2", access), ("/dev/xvdb:::", "/dev/xvdb", MountAccess::default())]
        {
            assert_eq!((decode(value), &*encode(disk, access)), (Some((disk, access)), value));
        }
        assert_eq!((decode("1:x::"), decode("1")), (None, None));
    }
}
