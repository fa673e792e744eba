//! Walks a path from a template, one directory at a time, and follows only the links that `link_trust` admits.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use nix::errno::Errno;
use nix::fcntl::{OFlag, readlinkat};

use super::directory::{Directory, ignoring, replaced_meanwhile};
use super::file_system::FileSystem;

/// The kernel's limit.
const MOST_LINKS: u32 = 40;

#[derive(Debug, thiserror::Error)]
#[error(
    "the link {} is not followed, because user {link_owner} owns it and user {target_owner} owns its target {}; \
     use the target's path, or give the link to root with chown -h",
    link.display(),
    target.display()
)]
pub struct UnsafeLink {
    link: PathBuf,
    link_owner: u32,
    target: PathBuf,
    target_owner: u32,
}

impl UnsafeLink {
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// Where a path ends. It is not a link.
pub struct PathEnd {
    pub directory: Directory,
    pub name: OsString,
    pub metadata: Metadata,
}

impl PathEnd {
    pub fn path(&self) -> PathBuf {
        self.directory.path().join(&self.name)
    }
}

/// Lets later runs write through the template's links too. Following a link marks it.
pub fn mark_declared_links(file_system: &Arc<FileSystem>) {
    for link in file_system.links.take_unmarked() {
        _ = root(file_system).and_then(|root| follow(&root, &link));
    }
}

pub fn open(file_system: &Arc<FileSystem>, path: &Path) -> io::Result<Directory> {
    PathWalk::default().directory(root(file_system)?, &std::path::absolute(path)?)
}

/// The deepest directory of `path` that exists, and the rest of the path.
pub fn nearest(file_system: &Arc<FileSystem>, path: &Path) -> io::Result<(Directory, PathBuf)> {
    let path = std::path::absolute(path)?;
    if !path.components().any(|component| component == Component::ParentDir)
        && let Ok(directory) = Directory::open_without_links(file_system, &path)
    {
        return Ok((directory, PathBuf::new()));
    }
    let (mut directory, mut names) = (root(file_system)?, path.iter().skip(1).peekable());
    while let Some(name) = names.peek() {
        match enter(&directory, name) {
            Ok(next) => directory = next,
            // Another process may have just made it, so only a link can be in the way here.
            Err(error) if error.kind() == io::ErrorKind::NotFound && directory.read_link(name).is_err() => break,
            Err(error) => return Err(explain(&directory, name, error)),
        }
        names.next();
    }
    Ok((directory, names.collect()))
}

/// Opens a directory, and makes it first if it is missing.
pub fn create(file_system: &Arc<FileSystem>, path: &Path) -> io::Result<Directory> {
    let (existing, missing) = nearest(file_system, path)?;
    missing.iter().try_fold(existing, |directory, name| {
        ignoring(io::ErrorKind::AlreadyExists, directory.create_directory(name, 0o777))?;
        enter(&directory, name)
    })
}

/// Opens a subdirectory, or the directory that a link of this name leads to.
pub fn enter(directory: &Directory, name: &OsStr) -> io::Result<Directory> {
    PathWalk::default().enter(directory, name)
}

pub fn follow(start: &Directory, path: &Path) -> io::Result<PathEnd> {
    PathWalk::default().path(start, path)
}

/// Says why `enter` failed for a name that exists.
pub fn explain(directory: &Directory, name: &OsStr, error: io::Error) -> io::Error {
    let path = directory.path().join(name);
    let message = match error.kind() {
        _ if UnsafeLink::caused(&error) => return error,
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
            format!("{} is in the way of a directory; remove it first", path.display())
        }
        _ => format!("{}: {error}", path.display()),
    };
    io::Error::new(error.kind(), message)
}

fn root(file_system: &Arc<FileSystem>) -> io::Result<Directory> {
    Directory::open_trusted(file_system, Path::new("/"))
}

#[derive(Default)]
struct PathWalk {
    links: u32,
}

impl PathWalk {
    fn directory(&mut self, start: Directory, path: &Path) -> io::Result<Directory> {
        path.components().try_fold(start, |directory, component| match component {
            Component::RootDir => root(directory.file_system()),
            _ => self.enter(&directory, component.as_os_str()),
        })
    }

    fn enter(&mut self, directory: &Directory, name: &OsStr) -> io::Result<Directory> {
        match directory.child(name) {
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
                let target = self.name(directory, name)?;
                let entered = target.directory.child(&target.name)?;
                // The rule was checked against this owner.
                let has_same_owner = entered.own_metadata()?.uid() == target.metadata.uid();
                if has_same_owner { Ok(entered) } else { Err(replaced_meanwhile()) }
            }
            entered => entered,
        }
    }

    fn path(&mut self, start: &Directory, path: &Path) -> io::Result<PathEnd> {
        let (parent, name) = path.parent().zip(path.file_name()).unwrap_or((path, OsStr::new(".")));
        let directory = self.directory(start.clone(), parent)?;
        self.name(&directory, name)
    }

    fn name(&mut self, directory: &Directory, name: &OsStr) -> io::Result<PathEnd> {
        // Opening it as a directory first makes an automount happen.
        let as_directory = directory.open(name, OFlag::O_PATH | OFlag::O_DIRECTORY);
        let handle = as_directory.or_else(|_| directory.open(name, OFlag::O_PATH))?;
        let metadata = handle.metadata()?;
        if !metadata.is_symlink() {
            return Ok(PathEnd { directory: directory.clone(), name: name.to_owned(), metadata });
        }
        self.links += 1;
        if self.links > MOST_LINKS {
            return Err(Errno::ELOOP.into());
        }
        // Through the handle, so that the owner and the text belong to the same link.
        let text = PathBuf::from(readlinkat(&handle, "")?);
        let target = self.path(directory, &text)?;
        let (link, link_owner, target_owner) = (directory.path().join(name), metadata.uid(), target.metadata.uid());
        if directory.file_system().links.admit(&link, &text, link_owner, &target.path(), &target.metadata) {
            return Ok(target);
        }
        let unsafe_link = UnsafeLink { link, link_owner, target: text, target_owner };
        Err(io::Error::new(io::ErrorKind::PermissionDenied, unsafe_link))
    }
}
