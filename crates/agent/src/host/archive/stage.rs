//! Writes members into the hidden tree, and refuses those that would leave it.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use flate2::Crc;

use super::attributes::Attributes;
use super::copy::copy;
use super::tree::Tree;
use super::{BUFFER, TopDirectory, merge, refusal};
use crate::host::durability::Unsynced;
use crate::host::files::directory::{Directory, Kind};
use crate::host::files::{FileSystem, directory_of};
use crate::host::written::{Stamp, Written};

pub struct StagedArchive {
    target: PathBuf,
    tree: Tree,
    /// Known to be a real directory, and reached through no link.
    checked: PathBuf,
    buffer: Vec<u8>,
    /// With paths in the tree.
    members: Vec<Written>,
}

impl StagedArchive {
    pub(super) fn new(file_system: &Arc<FileSystem>, target: &Path) -> io::Result<Self> {
        let target = std::path::absolute(target)?;
        let tree = Tree::new(file_system, &target)?;
        Ok(Self { tree, target, checked: PathBuf::new(), buffer: vec![0; BUFFER], members: Vec::new() })
    }

    /// A file without a name, for a whole archive. It goes to /var/tmp if there is more space than at the target.
    pub(super) fn spool_file(&self) -> io::Result<File> {
        const NAME: &str = "spool";
        let free = |file: &File| {
            nix::sys::statvfs::fstatvfs(file)
                .map_or(0, |found| found.blocks_available().saturating_mul(found.fragment_size()))
        };
        // Above the tree, since NFS keeps a removed file under a hidden name while it is open.
        let private = self.tree.open(Path::new(""))?.child("..")?;
        let near_target = private.create_file(NAME)?;
        private.remove_file(NAME)?;
        Ok(tempfile::tempfile_in("/var/tmp").ok().filter(|file| free(file) > free(&near_target)).unwrap_or(near_target))
    }

    pub(super) fn directory(&mut self, name: &Path, attributes: Attributes) -> io::Result<()> {
        let path = inside(&self.target, name)?;
        self.create_directories(&path, name)?;
        self.members.push(Written { path: path.clone(), content: None });
        self.tree.directories.insert(path, attributes);
        Ok(())
    }

    /// Returns the number of bytes.
    pub(super) fn file(&mut self, name: &Path, attributes: Attributes, content: &mut dyn Read) -> io::Result<u64> {
        let (mut file, mut written, mut crc) = (self.empty_file(name)?, 0, Crc::new());
        while let length @ 1.. = content.read(&mut self.buffer)? {
            file.write_all(&self.buffer[..length])?;
            crc.update(&self.buffer[..length]);
            written += length as u64;
        }
        attributes.apply(&file)?;
        if let (Some(member), Ok(found)) = (self.members.last_mut(), file.metadata()) {
            member.content = Some((Stamp::of(&found), crc.sum()));
        }
        Ok(written)
    }

    pub(super) fn empty_file(&mut self, name: &Path) -> io::Result<File> {
        self.create(name, |directory, path| directory.create_file(path))
    }

    pub(super) fn symbolic_link(&mut self, name: &Path, attributes: Attributes, to: &Path) -> io::Result<()> {
        if attributes.owner.is_some_and(|(uid, _)| uid != 0) {
            self.tree.users_links.push((inside(&self.target, name)?, to.to_owned()));
        }
        self.create(name, |directory, path| attributes.create_link(directory, path, to))
    }

    pub(super) fn hard_link(&mut self, name: &Path, to: &Path) -> io::Result<()> {
        let original = self.create_parents(to)?;
        let is_link_to_itself = original == self.create_parents(name)?;
        let (from, original) = self.tree.locate(&original);
        let from = from.clone();
        if from.find(original)?.is_none_or(|found| found.is_dir()) {
            let why = format!("the member {name:?} is a hard link to {to:?}, which is no file in the archive");
            return Err(refusal(why));
        } else if is_link_to_itself {
            return Ok(());
        }
        self.create(name, |directory, path| match (from.hard_link(original, directory, path), path.file_name()) {
            // The two are on different file systems, or on one that has no hard links.
            (Err(error), Some(name)) if error.kind() != io::ErrorKind::AlreadyExists => {
                copy(&from, original, &directory.child(directory_of(path))?, name)
            }
            (linked, _) => linked,
        })
    }

    /// A pipe or a device.
    pub(super) fn node(&mut self, name: &Path, attributes: Attributes, device: u64) -> io::Result<()> {
        self.create(name, |directory, path| attributes.create_node(directory, path, device))
    }

    /// A later member replaces an earlier one of the same name.
    fn create<T>(&mut self, name: &Path, make: impl Fn(&Directory, &Path) -> io::Result<T>) -> io::Result<T> {
        let path = self.create_parents(name)?;
        self.members.push(Written { path: path.clone(), content: None });
        let (directory, path) = self.tree.locate(&path);
        match make(directory, path) {
            Err(_) if directory.metadata(path).is_ok_and(|found| found.is_dir()) => {
                Err(refusal(format!("the member {name:?} is also a directory")))
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                directory.remove_file(path).and_then(|()| make(directory, path))
            }
            made => made,
        }
    }

    /// Returns the member's path in the tree, with real directories all the way to it.
    fn create_parents(&mut self, name: &Path) -> io::Result<PathBuf> {
        let path = inside(&self.target, name)?;
        self.create_directories(path.parent().unwrap_or(&path), name)?;
        Ok(path)
    }

    fn create_directories(&mut self, path: &Path, member: &Path) -> io::Result<()> {
        let unchecked: Vec<_> = path.ancestors().take_while(|each| !self.checked.starts_with(each)).collect();
        for each in unchecked.into_iter().rev() {
            let (directory, inner) = self.tree.locate(each);
            match directory.find(inner)? {
                Some(found) if found.is_dir() => {}
                Some(_) => {
                    let how = "through a link or file from the same archive";
                    return Err(refusal(format!("the member {member:?} would be written {how}")));
                }
                None => self.tree.create_directory(each, &self.target.join(each))?,
            }
        }
        path.clone_into(&mut self.checked);
        Ok(())
    }

    /// Returns the target directory and the members, with the paths that they now have.
    pub fn commit(self, top: TopDirectory, unsynced: &mut Unsynced) -> io::Result<Vec<Written>> {
        let top = match &self.tree.open(Path::new(""))?.entries()?[..] {
            [(only, Kind::Directory)] if top == TopDirectory::StripIfSingle => PathBuf::from(only),
            _ => PathBuf::new(),
        };
        merge::merge(self.tree, &top, &self.target, unsynced)?;
        let placed = self.members.into_iter().filter_map(|member| {
            Some(Written { path: self.target.join(member.path.strip_prefix(&top).ok()?), ..member })
        });
        // With a final slash, so that it is a directory even where the machine has a link to one.
        Ok(placed.chain([Written { path: self.target.join(""), content: None }]).collect())
    }
}

/// A member's path below the target, if that is where its name leads.
fn inside(target: &Path, name: &Path) -> io::Result<PathBuf> {
    let outside = || refusal(format!("the member {name:?} lies outside {}", target.display()));
    let from_target = if name.is_absolute() { name.strip_prefix(target).map_err(|_| outside())? } else { name };
    let mut relative = PathBuf::new();
    for component in from_target.components() {
        match component {
            Component::Normal(part) => relative.push(part),
            Component::CurDir => {}
            Component::ParentDir if relative.pop() => {}
            _ => return Err(outside()),
        }
    }
    Ok(relative)
}
