//! Replaces a file atomically, so that a reader or a crash sees the old one or the new one.

pub mod directory;
pub mod link_mark;
pub mod resolve;
pub mod scratch;
pub mod selinux;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nix::fcntl::OFlag;

use super::durability;
use directory::{Directory, Kind, has_owner, was_allowed};
use scratch::Scratch;
use selinux::Label;

/// A file that only its owner can read, and that is not in place yet. Dropping it leaves nothing behind.
pub struct Draft {
    pub file: File,
    directory: Directory,
    name: OsString,
    /// Set if the file system cannot hold a file without a name.
    scratch: Option<Scratch>,
}

impl Draft {
    pub fn new(directory: &Directory, name: &OsStr) -> io::Result<Self> {
        static CAN_LINK: LazyLock<bool> = LazyLock::new(|| Path::new("/proc/self/fd").exists());
        let (file, scratch) = match CAN_LINK.then(|| directory.open(".", OFlag::O_TMPFILE | OFlag::O_RDWR)) {
            Some(Ok(file)) => (file, None),
            _ => {
                let scratch = Scratch::new(directory);
                (directory.create_file(scratch.name())?, Some(scratch))
            }
        };
        if let Some(label) = Label::wanted(directory, name, Kind::File) {
            label.set_on_file(&file, name);
        }
        Ok(Self { file, directory: directory.clone(), name: name.to_owned(), scratch })
    }

    /// For cfn-boot's own files.
    pub fn for_path(path: &Path) -> io::Result<Self> {
        Self::new(&Directory::open_trusted(directory_of(path))?, path.file_name().unwrap_or_default())
    }

    /// Gives the finished content a hidden name in its directory, so that another program can read or run it.
    pub fn expose(&mut self) -> io::Result<PathBuf> {
        let scratch = Scratch::with_extension_of(&self.directory, self.name.as_ref());
        match &self.scratch {
            Some(old) => self.directory.rename(old.name(), &self.directory, scratch.name()),
            None => self.directory.link_open_file(&self.file, scratch.name()),
        }?;
        // The kernel does not run a file that is open for writing.
        if let Ok(file) = self.directory.reopen(scratch.name(), OFlag::O_RDONLY, &self.file.metadata()?) {
            self.file = file;
        }
        Ok(self.directory.path().join(self.scratch.insert(scratch).name()))
    }

    pub fn place(self) -> io::Result<()> {
        let link = |name: &OsStr| self.directory.link_open_file(&self.file, name);
        let placed = match &self.scratch {
            Some(scratch) => self.directory.rename(scratch.name(), &self.directory, &self.name),
            None => link(&self.name).or_else(|_| scratch::replace(&self.directory, &self.name, link)),
        };
        match placed {
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => self.overwrite(),
            placed => placed,
        }
    }

    /// A file that is a mount point, as /etc/hosts is in a container, cannot be renamed over.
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
        if std::mem::replace(&mut current, mode) == mode {
            Ok(())
        } else {
            file.set_permissions(Permissions::from_mode(mode))
        }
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
    scratch::replace(directory, name, |scratch| {
        make(scratch)?;
        Label::wanted(directory, name, kind).map_or(Ok(()), |label| label.set(directory, scratch, kind))
    })
}

/// Has `make` create something beside `path`, and renames that over it. For cfn-boot's own files.
pub fn replace_with(path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let directory = Directory::open_trusted(directory_of(path))?;
    scratch::replace(&directory, path.file_name().unwrap_or_default(), |scratch| make(&path.with_file_name(scratch)))
}

/// Write, sync, rename, sync the directory.
pub fn write_durably(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let mut draft = Draft::for_path(path)?;
    draft.file.write_all(bytes)?;
    draft.file.set_permissions(Permissions::from_mode(mode))?;
    durability::sync(&draft.file)?;
    let directory = draft.directory.open(".", OFlag::O_DIRECTORY)?;
    draft.place()?;
    durability::sync(&directory)
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Reads the mask without setting it, which would race with other threads.
pub fn umask() -> u32 {
    static UMASK: LazyLock<u32> = LazyLock::new(|| {
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let read = status.lines().find_map(|line| u32::from_str_radix(line.strip_prefix("Umask:")?.trim(), 8).ok());
        read.unwrap_or_else(|| {
            let mask = nix::sys::stat::umask(nix::sys::stat::Mode::S_IRWXO);
            nix::sys::stat::umask(mask);
            mask.bits()
        })
    });
    *UMASK
}
