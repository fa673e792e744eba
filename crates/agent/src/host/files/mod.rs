//! Replaces a file atomically, so that a reader or a crash sees the old one or the new one.

pub mod directory;
mod file_system;
mod link_trust;
pub mod resolve;
pub mod selinux;
mod selinux_policy;
pub mod temp_name;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::fcntl::OFlag;
use xattr::FileExt;

use super::durability;
use directory::{Directory, Kind, has_owner, was_allowed};
pub use file_system::{FileSystem, umask};
use selinux::SelinuxLabel;
use temp_name::TempName;

/// A file that only its owner can read, and that is not in place yet. Dropping it leaves nothing behind.
pub struct TempFile {
    pub file: File,
    directory: Directory,
    name: OsString,
    /// Set if the file system cannot hold a file without a name.
    temporary: Option<TempName>,
}

impl AsRef<File> for TempFile {
    fn as_ref(&self) -> &File {
        &self.file
    }
}

impl TempFile {
    pub fn new(directory: &Directory, name: &OsStr) -> io::Result<Self> {
        let can_link = directory.file_system().has_proc();
        let (file, temporary) = match can_link.then(|| directory.open(".", OFlag::O_TMPFILE | OFlag::O_RDWR)) {
            Some(Ok(file)) => (file, None),
            _ => {
                let temporary = TempName::new(directory);
                (directory.create_file(temporary.name())?, Some(temporary))
            }
        };
        if let Some(label) = SelinuxLabel::wanted(directory, name, Kind::File) {
            label.set_on_file(&file, name);
        }
        Ok(Self { file, directory: directory.clone(), name: name.to_owned(), temporary })
    }

    /// Takes over a file without a name in place of this empty one, which saves a copy. It fails on another file system.
    /// The other gets what its directory would have given it: the group, the ACL and the SELinux label.
    pub fn with_content_of(&self, other: &File) -> io::Result<Self> {
        let (own, theirs) = (self.file.metadata()?, other.metadata()?);
        if own.dev() != theirs.dev() {
            return Err(io::ErrorKind::CrossesDevices.into());
        }
        set_access(other, Some(own.uid()), Some(own.gid()), own.mode() & 0o777)?;
        for name in self.file.list_xattr()?.chain(other.list_xattr()?) {
            match self.file.get_xattr(&name)? {
                value if value == other.get_xattr(&name)? => {}
                Some(value) => other.set_xattr(&name, &value)?,
                None => other.remove_xattr(&name)?,
            }
        }
        other.set_modified(own.modified()?)?;
        let (directory, temporary) = (self.directory.clone(), TempName::new(&self.directory));
        directory.link_open_file(other, temporary.name())?;
        let file = other.try_clone()?;
        Ok(Self { file, directory, name: self.name.clone(), temporary: Some(temporary) })
    }

    /// For cfn-boot's own files.
    fn with_content(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        let mut new = Self::new(&own_directory(path)?, path.file_name().unwrap_or_default())?;
        new.file.write_all(bytes).map(|()| new)
    }

    /// Gives the finished content a hidden name in its directory, so that another program can read or run it.
    pub fn expose(&mut self) -> io::Result<PathBuf> {
        let temporary = TempName::with_extension_of(&self.directory, self.name.as_ref());
        match &self.temporary {
            Some(old) => self.directory.rename(old.name(), &self.directory, temporary.name()),
            None => self.directory.link_open_file(&self.file, temporary.name()),
        }?;
        // The kernel does not run a file that is open for writing.
        if let Ok(file) = self.directory.reopen(temporary.name(), &self.file.metadata()?) {
            self.file = file;
        }
        Ok(self.directory.path().join(self.temporary.insert(temporary).name()))
    }

    pub fn place(self) -> io::Result<()> {
        let link = |name: &OsStr| self.directory.link_open_file(&self.file, name);
        let placed = match &self.temporary {
            Some(temporary) => self.directory.rename(temporary.name(), &self.directory, &self.name),
            None => link(&self.name).or_else(|_| temp_name::replace(&self.directory, &self.name, link)),
        };
        match placed {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => self.overwrite(),
            placed => placed,
        }
    }

    /// Writes into the old file. One that is a mount point, as /etc/hosts is in a container, cannot be renamed over.
    fn overwrite(mut self) -> io::Result<()> {
        let mut file = self.directory.open(&self.name, OFlag::O_WRONLY)?;
        let (old, new) = (file.metadata()?, self.file.metadata()?);
        if !old.is_file() {
            return Err(io::Error::other("it is a mount point, and not a regular file"));
        }
        set_access(&file, Some(new.uid()), Some(new.gid()), old.mode() & new.mode() & 0o777)?;
        self.file.rewind()?;
        io::copy(&mut self.file, &mut file).and_then(|length| file.set_len(length))?;
        set_access(&file, None, None, new.mode() & 0o7777)?;
        was_allowed(file.set_modified(new.modified()?))?;
        durability::sync(&file)
    }
}

/// Changes only what differs, since some shares refuse every chown or chmod.
pub fn set_access(file: &File, uid: Option<u32>, gid: Option<u32>, mode: u32) -> io::Result<()> {
    let found = file.metadata()?;
    let mut current = found.mode() & 0o7777;
    let mut set_mode = |mode| {
        let is_set = std::mem::replace(&mut current, mode) == mode;
        if is_set { Ok(()) } else { file.set_permissions(Permissions::from_mode(mode)) }
    };
    if !has_owner(&found, uid, gid) {
        // In between, neither the old owner nor the new one gets more than they should. A chown clears set-id bits.
        set_mode(found.mode() & mode & 0o777)?;
        fchown(file, uid, gid)?;
    }
    set_mode(mode)
}

/// Replaces `name` with a link, pipe or device that `make` creates under the name that it is given.
pub fn replace_with_special(
    directory: &Directory,
    name: &OsStr,
    kind: Kind,
    make: impl FnOnce(&OsStr) -> io::Result<()>,
) -> io::Result<()> {
    temp_name::replace(directory, name, |temporary| {
        make(temporary)?;
        SelinuxLabel::wanted(directory, name, kind).map_or(Ok(()), |label| label.set(directory, temporary, kind))
    })
}

/// Has `make` create something beside `path`, and renames that over it. For cfn-boot's own files.
pub fn replace_with(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let name = path.file_name().unwrap_or_default();
    temp_name::replace(&own_directory(path)?, name, |temporary| make(&path.with_file_name(temporary)))
}

/// Creates the directory `path` in one move, with what `fill` has put into it. For cfn-boot's own files.
pub fn create_directory_with(path: &Path, fill: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let directory = own_directory(path)?;
    let (temporary, tree) = TempName::with_tree(&directory)?;
    fill(tree.path())?;
    fs::rename(tree.path(), path)?;
    drop(temporary);
    durability::sync(&directory.open_itself()?)
}

/// Removes what a killed process left while it was writing `path`, or another file in that directory.
pub fn remove_abandoned_beside(path: &Path) {
    _ = own_directory(path).map(|directory| temp_name::remove_abandoned(&directory));
}

/// Replaces a file that only its owner can read. A power loss may damage it.
pub fn write_without_sync(path: &Path, bytes: &[u8]) -> io::Result<()> {
    TempFile::with_content(path, bytes)?.place()
}

/// Write, sync, rename, sync the directory.
pub fn write_durably(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let temp_file = TempFile::with_content(path, bytes)?;
    temp_file.file.set_permissions(Permissions::from_mode(mode))?;
    durability::sync(&temp_file.file)?;
    let directory = temp_file.directory.open_itself()?;
    temp_file.place()?;
    durability::sync(&directory)
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The directory of one of cfn-boot's own files, which belong to no run.
fn own_directory(path: &Path) -> io::Result<Directory> {
    Directory::open_trusted(&Arc::default(), directory_of(path))
}
