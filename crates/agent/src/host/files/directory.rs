//! An open directory. A user who renames it, or puts a link in its place, cannot redirect what is done through it.
//!
//! No function here follows a link at the end of a name; `resolve` does that. A name may have several components only
//! below a directory that no other user can write to.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use nix::dir::Type as Kind;
use nix::errno::Errno;
use nix::fcntl::{self, AT_FDCWD, AtFlags, OFlag, OpenHow, ResolveFlag};
use nix::sys::stat::{self, FchmodatFlags, Mode, SFlag};
use nix::unistd::{self, UnlinkatFlags};

use super::file_system::FileSystem;

#[derive(Clone)]
pub struct Directory {
    handle: Arc<File>,
    path: PathBuf,
    file_system: Arc<FileSystem>,
}

impl Directory {
    /// Follows every link. This is for cfn-boot's own files; a path from a template goes through `resolve`.
    pub fn open_trusted(file_system: &Arc<FileSystem>, path: &Path) -> io::Result<Self> {
        let handle =
            fcntl::openat(AT_FDCWD, path, OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC, Mode::empty())?;
        Ok(Self { handle: Arc::new(handle.into()), path: path.to_owned(), file_system: file_system.clone() })
    }

    /// One call in place of a walk. It fails if the path has a link in it, and before Linux 5.6.
    pub fn open_without_links(file_system: &Arc<FileSystem>, path: &Path) -> io::Result<Self> {
        let flags = OFlag::O_PATH | OFlag::O_DIRECTORY | OFlag::O_CLOEXEC;
        let how = OpenHow::new().flags(flags).resolve(ResolveFlag::RESOLVE_NO_SYMLINKS);
        let handle = fcntl::openat2(AT_FDCWD, path, how)?;
        Ok(Self { handle: Arc::new(handle.into()), path: path.to_owned(), file_system: file_system.clone() })
    }

    pub fn file_system(&self) -> &Arc<FileSystem> {
        &self.file_system
    }

    pub fn own_metadata(&self) -> io::Result<Metadata> {
        self.handle.metadata()
    }

    /// Where the directory was when it was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A path that leads through the handle, for calls that take no handle. It needs /proc.
    pub fn path_by_handle(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new(&format!("/proc/self/fd/{}", self.handle.as_raw_fd())).join(name)
    }

    pub fn child(&self, name: impl AsRef<Path>) -> io::Result<Self> {
        let name = name.as_ref();
        let handle = self.open(name, OFlag::O_PATH | OFlag::O_DIRECTORY)?;
        let path = match name.to_str() {
            Some(".") => self.path.clone(),
            Some("..") => self.path.parent().unwrap_or(&self.path).to_owned(),
            _ => self.path.join(name),
        };
        Ok(Self { handle: Arc::new(handle), path, file_system: self.file_system.clone() })
    }

    /// A file that this creates is readable by its owner only. Opening a pipe does not block.
    pub fn open(&self, name: impl AsRef<Path>, flags: OFlag) -> io::Result<File> {
        let flags = flags | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK | OFlag::O_NOCTTY;
        Ok(fcntl::openat(&*self.handle, name.as_ref(), flags, Mode::S_IRUSR | Mode::S_IWUSR)?.into())
    }

    /// Opens the directory itself for reading.
    pub fn open_itself(&self) -> io::Result<File> {
        self.open(".", OFlag::O_DIRECTORY)
    }

    /// Opens a name for reading, only if it is still the file that was examined.
    pub fn reopen(&self, name: impl AsRef<Path>, examined: &Metadata) -> io::Result<File> {
        let file = self.open(name, OFlag::O_RDONLY)?;
        let found = file.metadata()?;
        let is_same =
            (found.dev(), found.ino(), kind_of(&found)) == (examined.dev(), examined.ino(), kind_of(examined));
        if is_same { Ok(file) } else { Err(replaced_meanwhile()) }
    }

    pub fn metadata(&self, name: impl AsRef<Path>) -> io::Result<Metadata> {
        self.open(name, OFlag::O_PATH)?.metadata()
    }

    /// `None` if nothing has this name.
    pub fn find(&self, name: impl AsRef<Path>) -> io::Result<Option<Metadata>> {
        ignoring(io::ErrorKind::NotFound, self.metadata(name).map(Some))
    }

    pub fn entries(&self) -> io::Result<Vec<(OsString, Kind)>> {
        let mut listing = nix::dir::Dir::from_fd(self.open_itself()?.into())?;
        let mut entries = Vec::new();
        for entry in listing.iter() {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name != "." && name != ".." {
                let kind = match entry.file_type() {
                    None => self.find(name)?.as_ref().map(kind_of),
                    known => known,
                };
                entries.extend(kind.map(|kind| (name.to_owned(), kind)));
            }
        }
        Ok(entries)
    }

    pub fn read_link(&self, name: impl AsRef<Path>) -> io::Result<PathBuf> {
        Ok(fcntl::readlinkat(&*self.handle, name.as_ref())?.into())
    }

    pub fn create_file(&self, name: impl AsRef<Path>) -> io::Result<File> {
        self.open(name, OFlag::O_RDWR | OFlag::O_CREAT | OFlag::O_EXCL)
    }

    pub fn create_directory(&self, name: impl AsRef<Path>, mode: u32) -> io::Result<()> {
        Ok(stat::mkdirat(&*self.handle, name.as_ref(), Mode::from_bits_truncate(mode))?)
    }

    pub fn create_link(&self, name: impl AsRef<Path>, target: &Path) -> io::Result<()> {
        Ok(unistd::symlinkat(target, &*self.handle, name.as_ref())?)
    }

    /// Makes a pipe or a device that nobody can open yet. `mode` gives the type.
    pub fn create_node(&self, name: impl AsRef<Path>, mode: u32, device: u64) -> io::Result<()> {
        Ok(stat::mknodat(&*self.handle, name.as_ref(), SFlag::from_bits_truncate(mode), Mode::empty(), device)?)
    }

    pub fn hard_link(&self, name: impl AsRef<Path>, to: &Self, new_name: impl AsRef<Path>) -> io::Result<()> {
        Ok(unistd::linkat(&*self.handle, name.as_ref(), &*to.handle, new_name.as_ref(), AtFlags::empty())?)
    }

    /// Names a file that was opened with `O_TMPFILE`. It needs /proc.
    pub fn link_open_file(&self, file: &File, name: impl AsRef<Path>) -> io::Result<()> {
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        Ok(unistd::linkat(AT_FDCWD, source.as_str(), &*self.handle, name.as_ref(), AtFlags::AT_SYMLINK_FOLLOW)?)
    }

    pub fn rename(&self, name: impl AsRef<Path>, to: &Self, new_name: impl AsRef<Path>) -> io::Result<()> {
        Ok(fcntl::renameat(&*self.handle, name.as_ref(), &*to.handle, new_name.as_ref())?)
    }

    /// For a link, a pipe or a device. A regular file is changed through its own handle.
    pub fn set_special_owner(&self, name: impl AsRef<Path>, uid: Option<u32>, gid: Option<u32>) -> io::Result<()> {
        let handle = self.open(name, OFlag::O_PATH)?;
        let found = handle.metadata()?;
        if found.is_file() || found.is_dir() {
            return Err(replaced_meanwhile());
        } else if has_owner(&found, uid, gid) {
            return Ok(());
        }
        Ok(unistd::fchownat(&handle, "", uid.map(Into::into), gid.map(Into::into), AtFlags::AT_EMPTY_PATH)?)
    }

    pub fn set_mode(&self, name: impl AsRef<Path>, mode: u32) -> io::Result<()> {
        let name = name.as_ref();
        match stat::fchmodat(&*self.handle, name, Mode::from_bits_truncate(mode), FchmodatFlags::NoFollowSymlink) {
            // Without /proc, the C library cannot do it by name.
            Err(Errno::EOPNOTSUPP) => self.open(name, OFlag::O_RDONLY)?.set_permissions(Permissions::from_mode(mode)),
            changed => Ok(changed?),
        }
    }

    pub fn remove_file(&self, name: impl AsRef<Path>) -> io::Result<()> {
        Ok(unistd::unlinkat(&*self.handle, name.as_ref(), UnlinkatFlags::NoRemoveDir)?)
    }

    pub fn remove_empty_directory(&self, name: impl AsRef<Path>) -> io::Result<()> {
        Ok(unistd::unlinkat(&*self.handle, name.as_ref(), UnlinkatFlags::RemoveDir)?)
    }

    /// Removes a file, a link or a whole directory, if it is there. It is only for what is under a temporary name.
    pub(super) fn remove_all(&self, name: &OsStr) -> io::Result<()> {
        let removed = match self.child(name) {
            Ok(directory) => {
                directory.entries()?.iter().try_for_each(|(entry, _)| directory.remove_all(entry))?;
                self.remove_empty_directory(name)
            }
            Err(_) => self.remove_file(name),
        };
        ignoring(io::ErrorKind::NotFound, removed)
    }
}

pub fn kind_of(found: &Metadata) -> Kind {
    match SFlag::from_bits_truncate(found.mode()) & SFlag::S_IFMT {
        SFlag::S_IFDIR => Kind::Directory,
        SFlag::S_IFLNK => Kind::Symlink,
        SFlag::S_IFIFO => Kind::Fifo,
        SFlag::S_IFCHR => Kind::CharacterDevice,
        SFlag::S_IFBLK => Kind::BlockDevice,
        SFlag::S_IFSOCK => Kind::Socket,
        _ => Kind::File,
    }
}

/// Whether a chown would change nothing. Some shares refuse even such a one.
pub fn has_owner(found: &Metadata, uid: Option<u32>, gid: Option<u32>) -> bool {
    uid.is_none_or(|uid| uid == found.uid()) && gid.is_none_or(|gid| gid == found.gid())
}

/// Treats one kind of error as success.
pub fn ignoring<T: Default>(kind: io::ErrorKind, result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if error.kind() == kind { Ok(T::default()) } else { Err(error) })
}

/// Whether a chown or chmod worked. Some network shares and file systems refuse them, and so does a user namespace.
pub fn was_allowed(result: io::Result<()>) -> io::Result<bool> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match result {
        Err(error) if matches!(error.kind(), PermissionDenied | InvalidInput | Unsupported) => Ok(false),
        result => result.map(|()| true),
    }
}

pub fn replaced_meanwhile() -> io::Error {
    io::Error::other("another process replaced it at the same time")
}
