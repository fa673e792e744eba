//! Block devices: which there are, what they hold, and who uses them.

pub mod blank;
pub mod content;
pub mod find;
pub mod marker;
pub mod nvme;

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::stat::{major, minor};

use super::mount_table::{MountTable, Mounted};
use cfn_boot_runtime::aws::imds;
use cfn_boot_runtime::{Failure, OrFail, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hardware {
    Ebs,
    InstanceStore,
    /// One of those two, on an instance from before Nitro. The device does not say which.
    Xen,
    Other,
}

#[derive(Debug, Clone)]
pub struct BlockDevice {
    /// With no link in it.
    pub path: PathBuf,
    /// The path by which it was found.
    name: PathBuf,
    pub number: u64,
    /// Its directory in sysfs.
    sysfs: PathBuf,
}

impl fmt::Display for BlockDevice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name.display())?;
        if self.name == self.path { Ok(()) } else { write!(f, " ({})", self.path.display()) }
    }
}

impl BlockDevice {
    /// `None` if nothing is there yet.
    pub fn at(name: &Path) -> Result<Option<Self>> {
        let found = name.canonicalize().and_then(|path| Ok((path.metadata()?, path)));
        if found.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            return Ok(None);
        }
        let (metadata, path) = found.or_fail(|| format!("cannot examine {}", name.display()))?;
        if !metadata.file_type().is_block_device() {
            let failure = Failure::new(format!("{} is not a block device", name.display()));
            return Err(failure.advise("write the name that the block device mapping has"));
        }
        Ok(Some(Self { path, name: name.to_owned(), number: metadata.rdev(), sysfs: sysfs(metadata.rdev()) }))
    }

    /// The whole disks that are attached.
    pub fn all() -> Vec<Self> {
        let entries = fs::read_dir("/sys/block").into_iter().flatten().flatten();
        let disks = entries.filter_map(|entry| {
            let disk = Self::at(&Path::new("/dev").join(entry.file_name())).ok()??;
            Some(Self { sysfs: entry.path(), ..disk })
        });
        let mut disks: Vec<_> = disks.filter(Self::has_medium).collect();
        disks.sort_by(|one, other| one.path.cmp(&other.path));
        disks
    }

    /// False for a device that has its name already, but no size yet.
    fn has_medium(&self) -> bool {
        self.attribute("size") != "0"
    }

    /// One of sysfs's facts about the whole disk. Empty if it is not known.
    fn attribute(&self, name: &str) -> String {
        let text = whole_disk(&self.sysfs).and_then(|disk| fs::read_to_string(disk.join(name)).ok());
        text.unwrap_or_default().trim().to_owned()
    }

    fn serial(&self) -> String {
        self.attribute("device/serial")
    }

    fn hardware(&self) -> Hardware {
        match self.attribute("device/model").as_str() {
            "Amazon Elastic Block Store" => Hardware::Ebs,
            "Amazon EC2 NVMe Instance Storage" => Hardware::InstanceStore,
            _ if self.path.to_string_lossy().starts_with("/dev/xvd") && imds::is_ec2() => Hardware::Xen,
            _ => Hardware::Other,
        }
    }

    pub fn is_source_of(&self, mounted: &Mounted) -> bool {
        device_number(mounted) == self.number
    }

    /// Whether it holds the root file system, or is a partition of a disk that does.
    pub fn is_root_disk(&self, table: &MountTable) -> bool {
        let Some(root) = table.at(Path::new("/")) else { return false };
        let is_below_root = |disk: PathBuf| rests_on(&sysfs(device_number(root)), &disk);
        self.is_source_of(root) || whole_disk(&self.sysfs).is_some_and(is_below_root)
    }

    /// Whether the kernel has given it to a mount in any namespace, to swap, LVM or RAID, or to a program like mkfs.
    pub fn is_busy(&self) -> bool {
        let opened = File::options().read(true).custom_flags(nix::libc::O_EXCL).open(&self.path);
        opened.is_err_and(|error| error.kind() == io::ErrorKind::ResourceBusy)
    }

    /// Opens it for reading, and drops its cache, which a mounted file system does not keep current.
    pub fn open(&self) -> io::Result<File> {
        let file = File::open(&self.path)?;
        posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
        Ok(file)
    }

    pub fn size(&self) -> io::Result<u64> {
        File::open(&self.path)?.seek(io::SeekFrom::End(0))
    }
}

/// The real device of a mount, also on btrfs.
fn device_number(mounted: &Mounted) -> u64 {
    let is_indirect = major(mounted.number) == 0 && mounted.source.starts_with("/dev/");
    let source = is_indirect.then(|| BlockDevice::at(mounted.source.as_ref()).ok()?).flatten();
    source.map_or(mounted.number, |device| device.number)
}

fn sysfs(number: u64) -> PathBuf {
    format!("/sys/dev/block/{}:{}", major(number), minor(number)).into()
}

/// The sysfs directory of the disk that a device is, or is a partition of.
fn whole_disk(device: &Path) -> Option<PathBuf> {
    device.join(if device.join("partition").exists() { ".." } else { "." }).canonicalize().ok()
}

/// Whether a device is on a disk, directly or through LVM, RAID or dm-crypt.
fn rests_on(device: &Path, disk: &Path) -> bool {
    let Some(own) = whole_disk(device) else { return false };
    let mut lower = fs::read_dir(own.join("slaves")).into_iter().flatten().flatten();
    own == disk || lower.any(|lower| rests_on(&lower.path(), disk))
}

pub fn format_size(bytes: u64) -> String {
    if bytes < 10 << 30 { format!("{} MiB", bytes >> 20) } else { format!("{} GiB", bytes >> 30) }
}
