//! Moves a staged tree into a directory that may already have content.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::attributes::Attributes;
use super::copy::copy;
use super::refusal;
use super::tree::Tree;
use crate::host::durability::Unsynced;
use crate::host::files::directory::{Directory, Kind, ignoring};
use crate::host::files::resolve::{self, UnsafeLink};
use crate::host::files::selinux::SelinuxLabel;
use crate::host::files::temp_name;
use cfn_boot_runtime::log;

/// Moves what is in the directory `top` of the tree into `target`.
pub fn merge(tree: Tree, top: &Path, target: &Path, unsynced: &mut Unsynced) -> io::Result<()> {
    tree.check_intact()?;
    let mut merge = Merge {
        tree: &tree,
        followed: HashMap::new(),
        copies: HashMap::new(),
        postponed: Vec::new(),
        unsynced,
        has_synced_tree: false,
    };
    let target = resolve::create(tree.file_system(), target)?;
    merge.check(top, &target)?;
    merge.unsynced.add_tree(target.path());
    merge.directory(top, &target)?;
    tree.check_intact()?;
    let mut postponed = merge.postponed;
    postponed.extend(tree.directories.get(top).map(|attributes| (target.clone(), *attributes)));
    for (path, to) in &tree.users_links {
        tree.file_system().links.declare(target.path().join(path.strip_prefix(top).unwrap_or(path)), to.clone());
    }
    drop(tree);
    postponed.iter().try_for_each(|(directory, attributes)| apply(attributes, directory))
}

struct Merge<'a> {
    tree: &'a Tree,
    /// Where the machine's links lead. It is settled before anything moves, so no link from the archive is followed.
    followed: HashMap<PathBuf, Directory>,
    /// Where files with hard links were copied to, by their staged device and inode.
    copies: HashMap<(u64, u64), (PathBuf, OsString)>,
    /// Directories that hold a temporary directory, whose removal would change their time again.
    postponed: Vec<(Directory, Attributes)>,
    unsynced: &'a mut Unsynced,
    has_synced_tree: bool,
}

impl Merge<'_> {
    /// Finds a file where the archive has a directory, or the reverse, before anything has moved.
    fn check(&mut self, path: &Path, to: &Directory) -> io::Result<()> {
        for (name, kind) in self.tree.open(path)?.entries()? {
            let Some(existing) = to.find(&name).map_err(|error| located(to, &name, &error))? else { continue };
            if kind == Kind::Directory {
                match resolve::enter(to, &name) {
                    Ok(inner) => {
                        self.check(&path.join(&name), &inner)?;
                        self.followed.extend(existing.is_symlink().then(|| (path.join(&name), inner)));
                    }
                    Err(error) if UnsafeLink::caused(&error) => {
                        log::warn(format!("a directory from the archive replaces a link: {error}"));
                    }
                    Err(error) => return Err(resolve::explain(to, &name, error)),
                }
            } else if existing.is_dir() {
                let directory = format!("the directory {}", to.path().join(name).display());
                return Err(refusal(format!("{directory} is in the way of a file; remove it first")));
            }
        }
        Ok(())
    }

    fn directory(&mut self, path: &Path, to: &Directory) -> io::Result<()> {
        let from = self.tree.open(path)?;
        for (name, kind) in from.entries()? {
            if kind == Kind::Directory {
                self.subdirectory(&from, &path.join(&name), to, &name)?;
            } else {
                self.entry(&from, to, &name, kind).map_err(|error| located(to, &name, &error))?;
            }
        }
        Ok(())
    }

    fn subdirectory(&mut self, from: &Directory, path: &Path, to: &Directory, name: &OsStr) -> io::Result<()> {
        let existing = match self.followed.remove(path).map_or_else(|| to.child(name), Ok) {
            Ok(existing) => Some(existing),
            Err(_) => self.new_directory(from, path, to, name).map_err(|error| located(to, name, &error))?,
        };
        let Some(inner) = existing else { return Ok(()) };
        self.directory(path, &inner)?;
        let attributes = self.tree.directories.get(path);
        if self.tree.has_mount_within(path) {
            self.unsynced.add_tree(inner.path());
            self.postponed.extend(attributes.map(|attributes| (inner, *attributes)));
            return Ok(());
        }
        attributes.map_or(Ok(()), |attributes| apply(attributes, &inner))
    }

    /// Moves a whole directory if it can. Otherwise it returns the directory to move the entries into.
    fn new_directory(
        &mut self,
        from: &Directory,
        path: &Path,
        to: &Directory,
        name: &OsStr,
    ) -> io::Result<Option<Directory>> {
        // A link that may not be followed is replaced, as tar does.
        if to.read_link(name).is_ok() {
            ignoring(io::ErrorKind::NotFound, to.remove_file(name))?;
        }
        if !self.tree.has_mount_within(path) {
            let moved = from.child(name)?;
            if rename(from, to, name, Kind::Directory).is_ok() {
                return self.apply_attributes_within(path, &moved).map(|()| None);
            }
        }
        // Another process may be unpacking the same archive.
        ignoring(io::ErrorKind::AlreadyExists, to.create_directory(name, 0o777))?;
        to.child(name).map(Some)
    }

    /// Applies the directories' attributes, children first, since a new owner could interfere with what is inside.
    fn apply_attributes_within(&self, path: &Path, directory: &Directory) -> io::Result<()> {
        if self.tree.has_attributes_below(path) {
            for (name, _) in directory.entries()?.iter().filter(|(_, kind)| *kind == Kind::Directory) {
                let path = path.join(name);
                if self.tree.directories.contains_key(&path) || self.tree.has_attributes_below(&path) {
                    self.apply_attributes_within(&path, &directory.child(name)?)?;
                }
            }
        }
        self.tree.directories.get(path).map_or(Ok(()), |attributes| apply(attributes, directory))
    }

    fn entry(&mut self, from: &Directory, to: &Directory, name: &OsStr, kind: Kind) -> io::Result<()> {
        // Otherwise a power loss could leave an empty file in place of the old one.
        if !self.has_synced_tree && to.find(name)?.is_some() {
            self.tree.sync()?;
            self.has_synced_tree = true;
        }
        rename(from, to, name, kind).or_else(|_| self.copy(from, to, name))
    }

    /// For a destination on another mount, or one that is a mount point itself.
    fn copy(&mut self, from: &Directory, to: &Directory, name: &OsStr) -> io::Result<()> {
        let staged = from.metadata(name)?;
        let inode = (staged.dev(), staged.ino());
        self.unsynced.add_tree(to.path());
        let link_to = |(directory, first): &(PathBuf, OsString)| {
            temp_name::replace(to, name, |link| resolve::open(to.file_system(), directory)?.hard_link(first, to, link))
                .is_ok()
        };
        if !self.copies.get(&inode).is_some_and(link_to) {
            copy(from, name.as_ref(), to, name)?;
        }
        if staged.nlink() > 1 {
            self.copies.insert(inode, (to.path().to_owned(), name.to_owned()));
            return Ok(());
        }
        // Frees the space early.
        from.remove_file(name)
    }
}

/// Labels an entry and then renames it, so that nothing is ever in place with a wrong label.
fn rename(from: &Directory, to: &Directory, name: &OsStr, kind: Kind) -> io::Result<()> {
    SelinuxLabel::wanted(to, name, kind).map_or(Ok(()), |label| label.set(from, name, kind))?;
    from.rename(name, to, name)
}

fn apply(attributes: &Attributes, directory: &Directory) -> io::Result<()> {
    let applied = directory.open_itself().and_then(|opened| attributes.apply(&opened));
    // A directory that was there already may be another user's.
    ignoring(io::ErrorKind::PermissionDenied, applied).map_err(|error| located(directory, ".".as_ref(), &error))
}

fn located(directory: &Directory, name: &OsStr, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", directory.path().join(name).display()))
}
