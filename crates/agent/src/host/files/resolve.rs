//! Walks a path from a template, one directory at a time.
//!
//! A link is followed only if root, the running user or the owner of its target owns it. Otherwise a user could point a
//! link in their home directory at /etc, and have root write there.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use nix::errno::Errno;
use nix::fcntl::{OFlag, readlinkat};

use super::directory::{Directory, ignoring, replaced_meanwhile};
use super::link_mark::Mark;
use cfn_boot_runtime::threads::lock;

/// The kernel's limit.
const MOST_LINKS: u32 = 40;
/// How a user namespace shows an owner from outside it.
const OVERFLOW_UID: u32 = 65534;

/// The path and target of each link that the template itself asked for.
static DECLARED_LINKS: Mutex<BTreeSet<(PathBuf, PathBuf)>> = Mutex::new(BTreeSet::new());
static UNMARKED_LINKS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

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
pub struct Target {
    pub directory: Directory,
    pub name: OsString,
    pub metadata: Metadata,
}

/// Lets later steps write through a link that the template made, whoever it was given to.
pub fn trust_link(path: PathBuf, target: PathBuf) {
    cfn_boot_runtime::threads::lock(&UNMARKED_LINKS).push(path.clone());
    lock(&DECLARED_LINKS).insert((path, target));
}

/// Lets later runs write through those links too. Following a link marks it.
pub fn mark_declared_links() {
    let links = std::mem::take(&mut *cfn_boot_runtime::threads::lock(&UNMARKED_LINKS));
    links.iter().for_each(|link| _ = root().and_then(|root| follow(&root, link)));
}

pub fn open(path: &Path) -> io::Result<Directory> {
    Walk::default().directory(root()?, &std::path::absolute(path)?)
}

/// The deepest directory of `path` that exists, and the rest of the path.
pub fn nearest(path: &Path) -> io::Result<(Directory, PathBuf)> {
    let path = std::path::absolute(path)?;
    if !path.components().any(|component| component == Component::ParentDir)
        && let Ok(directory) = Directory::open_without_links(&path)
    {
        return Ok((directory, PathBuf::new()));
    }
    let (mut directory, mut names) = (root()?, path.iter().skip(1).peekable());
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
pub fn create(path: &Path) -> io::Result<Directory> {
    let (existing, missing) = nearest(path)?;
    missing.iter().try_fold(existing, |directory, name| {
        ignoring(io::ErrorKind::AlreadyExists, directory.create_directory(name, 0o777))?;
        enter(&directory, name)
    })
}

/// Opens a subdirectory, or the directory that a link of this name leads to.
pub fn enter(directory: &Directory, name: &OsStr) -> io::Result<Directory> {
    Walk::default().enter(directory, name)
}

pub fn follow(start: &Directory, path: &Path) -> io::Result<Target> {
    Walk::default().path(start, path)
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

fn root() -> io::Result<Directory> {
    Directory::open_trusted(Path::new("/"))
}

#[derive(Default)]
struct Walk {
    links: u32,
}

impl Walk {
    fn directory(&mut self, start: Directory, path: &Path) -> io::Result<Directory> {
        path.components().try_fold(start, |directory, component| match component {
            Component::RootDir => root(),
            _ => self.enter(&directory, component.as_os_str()),
        })
    }

    fn enter(&mut self, directory: &Directory, name: &OsStr) -> io::Result<Directory> {
        match directory.child(name) {
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => {
                let target = self.name(directory, name)?;
                let entered = target.directory.child(&target.name)?;
                // The rule was checked against this owner.
                if entered.own_metadata()?.uid() == target.metadata.uid() {
                    Ok(entered)
                } else {
                    Err(replaced_meanwhile())
                }
            }
            entered => entered,
        }
    }

    fn path(&mut self, start: &Directory, path: &Path) -> io::Result<Target> {
        let (parent, name) = path.parent().zip(path.file_name()).unwrap_or((path, OsStr::new(".")));
        let directory = self.directory(start.clone(), parent)?;
        self.name(&directory, name)
    }

    fn name(&mut self, directory: &Directory, name: &OsStr) -> io::Result<Target> {
        // Opening it as a directory first makes an automount happen.
        let as_directory = directory.open(name, OFlag::O_PATH | OFlag::O_DIRECTORY);
        let handle = as_directory.or_else(|_| directory.open(name, OFlag::O_PATH))?;
        let metadata = handle.metadata()?;
        if !metadata.is_symlink() {
            return Ok(Target { directory: directory.clone(), name: name.to_owned(), metadata });
        }
        self.links += 1;
        if self.links > MOST_LINKS {
            return Err(Errno::ELOOP.into());
        }
        // Through the handle, so that the owner and the text belong to the same link.
        let text = PathBuf::from(readlinkat(&handle, "")?);
        let target = self.path(directory, &text)?;
        let (link, link_owner, target_owner) = (directory.path().join(name), metadata.uid(), target.metadata.uid());
        let mark = Mark::of(&target.directory.path().join(&target.name), target.metadata.ino());
        if link_owner == target_owner || is_trusted(link_owner) || is_declared(&link, &text) || mark.is_on(&link) {
            mark.put_on(&link);
            return Ok(target);
        }
        Err(io::Error::new(
            io::ErrorKind::PermissionDenied,
            UnsafeLink { link, link_owner, target: text, target_owner },
        ))
    }
}

fn is_declared(link: &Path, target: &Path) -> bool {
    lock(&DECLARED_LINKS).contains(&(link.to_owned(), target.to_owned()))
}

fn is_trusted(uid: u32) -> bool {
    uid == 0 || uid == nix::unistd::geteuid().as_raw() || (uid == OVERFLOW_UID && !is_mapped(uid))
}

/// In a user namespace, the machine's own links can have an owner that is not mapped.
fn is_mapped(uid: u32) -> bool {
    let covers = |line: &str| {
        let numbers: Vec<u64> = line.split_whitespace().filter_map(|number| number.parse().ok()).collect();
        matches!(numbers[..], [first, _, count] if (first..first + count).contains(&uid.into()))
    };
    fs::read_to_string("/proc/self/uid_map").map_or(true, |map| map.lines().any(covers))
}
