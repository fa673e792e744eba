//! Hidden files and directories for work in progress.
//!
//! Processes and machines may share a directory, and a lock does not reach another machine. So each name is unique, and
//! says which process made it. The next process that works in the directory removes what a dead one left.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, io};

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::sys::statfs;
use nix::unistd::Pid;

use super::directory::{Directory, Kind, replaced_meanwhile};
use super::file_system::FileSystem;
use cfn_boot_runtime::threads::lock;

const PREFIX: &str = ".cfn-boot~";
/// The fixed name that version 0.1.0 unpacked in.
const OLD_NAME: &str = ".cfn-boot-unpacking";
/// After this, a name is taken as abandoned even if its process cannot be checked.
const LONGEST_USE: Duration = Duration::from_hours(24);
/// A temporary directory holds these two entries and no others.
const TREE: &str = "tree";
const OWNER_PROBE: &str = "owner";

/// What the signal handler removes.
static IN_USE: Mutex<BTreeMap<OsString, Directory>> = Mutex::new(BTreeMap::new());

/// An unused name in a directory. Dropping it removes whatever has the name by then.
pub struct TempName {
    directory: Directory,
    name: OsString,
}

impl TempName {
    pub fn new(directory: &Directory) -> Self {
        Self::with_extension_of(directory, "".as_ref())
    }

    /// For a program that tells a file's format by its extension.
    pub fn with_extension_of(directory: &Directory, model: &Path) -> Self {
        remove_abandoned(directory);
        let is_plain =
            |extension: &&str| extension.len() < 32 && extension.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let extension = model.extension().and_then(OsStr::to_str).filter(is_plain).unwrap_or_default();
        let name = format!("{PREFIX}{}-{:08x}", Creator::this(directory.file_system()), fastrand::u32(..));
        let name = Path::new(&name).with_added_extension(extension).into_os_string();
        lock(&IN_USE).insert(name.clone(), directory.clone());
        Self { directory: directory.clone(), name }
    }

    /// Makes an empty directory that no other user can reach.
    pub fn with_tree(directory: &Directory) -> io::Result<(Self, Directory)> {
        let temporary = Self::new(directory);
        directory.create_directory(&temporary.name, 0o700)?;
        let private = directory.child(&temporary.name)?;
        // A user who can write here could swap in their own. A share may map our uid, so a new file shows what it is.
        if private.create_file(OWNER_PROBE)?.metadata()?.uid() != private.own_metadata()?.uid() {
            return Err(replaced_meanwhile());
        }
        private.create_directory(TREE, 0o777)?;
        Ok((temporary, private.child(TREE)?))
    }

    pub fn name(&self) -> &OsStr {
        &self.name
    }

    /// Fails if something has begun to remove the directory, since it may then have lost files.
    pub fn check_tree(&self) -> io::Result<()> {
        let _not_ending = lock(&IN_USE);
        let probe = self.directory.child(&self.name).and_then(|private| private.metadata(OWNER_PROBE));
        probe.map(drop).map_err(|_| io::Error::other("another process removed the staging directory"))
    }
}

impl Drop for TempName {
    fn drop(&mut self) {
        _ = remove(&self.directory, &self.name);
        lock(&IN_USE).remove(&self.name);
    }
}

/// Has `make` create something under a temporary name, and renames that to `name`.
pub fn replace(directory: &Directory, name: &OsStr, make: impl FnOnce(&OsStr) -> io::Result<()>) -> io::Result<()> {
    let temporary = TempName::new(directory);
    make(&temporary.name)?;
    directory.rename(&temporary.name, directory, name)
}

/// For a process that is about to exit on a signal. From here on, other threads block if they use a temporary name.
pub fn remove_before_exit() {
    const TRIES: usize = 100;
    let in_use = lock(&IN_USE);
    for (name, directory) in in_use.iter() {
        // Another thread may still be adding files.
        _ = (0..TRIES).any(|_| remove(directory, name).is_ok());
    }
    std::mem::forget(in_use);
}

/// Removes a temporary name, and only our own entries in it: a user could give such a name to a directory that they
/// cannot empty themselves.
fn remove(directory: &Directory, name: &OsStr) -> io::Result<()> {
    match directory.child(name) {
        Ok(private) => {
            [OWNER_PROBE, TREE].iter().try_for_each(|entry| private.remove_all(entry.as_ref()))?;
            directory.remove_empty_directory(name)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(_) => directory.remove_file(name),
    }
}

/// Removes what ended processes left. Each directory is listed once in a run, however many files go into it.
pub fn remove_abandoned(directory: &Directory) {
    if !lock(&directory.file_system().searched).insert(directory.path().to_owned()) {
        return;
    }
    for (name, kind) in directory.entries().unwrap_or_default() {
        let is_abandoned = match name.to_str().and_then(Creator::of_name) {
            Some(creator) => creator.has_ended(directory) || is_old(directory, &name),
            None => name == OLD_NAME && kind == Kind::Directory && is_old(directory, &name),
        };
        if is_abandoned {
            _ = remove(directory, &name);
        }
    }
}

/// Whether its last change was long ago. The time of modification is no help, since an archive sets it.
fn is_old(directory: &Directory, name: &OsStr) -> bool {
    let age = |found: fs::Metadata| jiff::Timestamp::now().as_second().saturating_sub(found.ctime());
    directory.metadata(name).is_ok_and(|found| age(found) > LONGEST_USE.as_secs().cast_signed())
}

/// A process. Without /proc its boot and namespace are 0.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Creator {
    boot: u32,
    pid_namespace: u64,
    pid: i32,
}

impl Creator {
    fn this(file_system: &FileSystem) -> Self {
        let pid_namespace = Path::new("/proc/self/ns/pid").metadata().map_or(0, |found| found.ino());
        Self { boot: file_system.boot().unwrap_or(0), pid_namespace, pid: Pid::this().as_raw() }
    }

    fn of_name(name: &str) -> Option<Self> {
        let parts: Vec<_> = name.strip_prefix(PREFIX)?.split('-').collect();
        let [boot, namespace, pid, _] = parts[..] else { return None };
        let (boot, pid_namespace) = (u32::from_str_radix(boot, 16).ok()?, u64::from_str_radix(namespace, 16).ok()?);
        Some(Self { boot, pid_namespace, pid: pid.parse().ok()? })
    }

    /// False if it cannot be known.
    fn has_ended(self, directory: &Directory) -> bool {
        let this = Self::this(directory.file_system());
        if self.boot == 0 || this.boot == 0 {
            false
        } else if self.boot != this.boot {
            is_local(directory)
        } else {
            let is_zombie =
                || fs::read_to_string(format!("/proc/{}/stat", self.pid)).is_ok_and(|line| line.contains(") Z "));
            self.pid_namespace == this.pid_namespace
                && (nix::sys::signal::kill(Pid::from_raw(self.pid), None) == Err(Errno::ESRCH) || is_zombie())
        }
    }
}

impl std::fmt::Display for Creator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:08x}-{:x}-{}", self.boot, self.pid_namespace, self.pid)
    }
}

/// Whether the file system is one that only a single machine mounts at a time.
fn is_local(directory: &Directory) -> bool {
    use statfs::{BTRFS_SUPER_MAGIC, EXT4_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC, XFS_SUPER_MAGIC};
    let kind = directory.open(".", OFlag::O_PATH).and_then(|handle| Ok(statfs::fstatfs(&handle)?.filesystem_type()));
    let local = [EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC, OVERLAYFS_SUPER_MAGIC, TMPFS_MAGIC];
    kind.is_ok_and(|kind| local.contains(&kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_an_ended_process_left_is_removed() {
        let top = tempfile::tempdir_in("/dev/shm").unwrap();
        let directory = Directory::open_trusted(&Default::default(), top.path()).unwrap();
        let this = Creator::this(directory.file_system());
        let dead = Creator { pid: i32::MAX, ..this };
        let leave = |creator: Creator, number: u32, content: &str| {
            let path = top.path().join(format!("{PREFIX}{creator}-{number}"));
            fs::create_dir_all(path.join(content)).map(|()| path).unwrap()
        };
        let left = [
            leave(dead, 1, "tree/a"),
            leave(Creator { boot: !this.boot, ..this }, 2, "tree/a"),
            leave(this, 3, "tree/a"),
            leave(Creator { pid_namespace: 1, ..dead }, 4, "tree/a"),
            leave(dead, 5, "not ours"),
        ];
        remove_abandoned(&directory);
        assert_eq!(left.map(|path| path.exists()), [false, false, true, true, true]);
    }

    #[test]
    fn a_removed_tree_is_noticed() {
        let top = tempfile::tempdir().unwrap();
        let directory = Directory::open_trusted(&Default::default(), top.path()).unwrap();
        let (temporary, _) = TempName::with_tree(&directory).unwrap();
        temporary.check_tree().unwrap();
        remove(&directory, temporary.name()).unwrap();
        temporary.check_tree().unwrap_err();
    }
}
