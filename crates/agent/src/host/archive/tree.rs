//! Where the unpacked members wait. Each is stored on the file system that it is going to, so that a rename places it.
//!
//! The tree has the archive's layout. Where the target has another file system mounted, the tree has an empty directory,
//! and its content is in a temporary directory on that file system.

use std::collections::BTreeMap;
use std::io;
use std::ops::Bound;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::attributes::Attributes;
use crate::host::files::directory::Directory;
use crate::host::files::temp_name::{self, TempName};
use crate::host::files::{FileSystem, resolve};

/// Paths are relative to the top of the archive.
pub struct Tree {
    top: StagedPart,
    /// A parent comes before its children.
    mounts: Vec<StagedPart>,
    /// Applied last, since a directory's mode may forbid filling it.
    pub directories: BTreeMap<PathBuf, Attributes>,
    /// The path and target of each link that is not root's.
    pub users_links: Vec<(PathBuf, PathBuf)>,
}

struct StagedPart {
    path: PathBuf,
    content: Directory,
    device: u64,
    temporary: TempName,
}

impl StagedPart {
    fn new(path: &Path, parent: &Directory) -> io::Result<Self> {
        let (temporary, content) = TempName::with_tree(parent)?;
        Ok(Self { path: path.to_owned(), device: content.own_metadata()?.dev(), content, temporary })
    }
}

impl Tree {
    pub fn new(file_system: &Arc<FileSystem>, target: &Path) -> io::Result<Self> {
        let (existing, _) = resolve::nearest(file_system, target)?;
        // An attempt that was killed before the target existed was staged further up.
        let ancestors = existing.path().ancestors().skip(1).filter_map(|path| resolve::open(file_system, path).ok());
        ancestors.for_each(|ancestor| temp_name::remove_abandoned(&ancestor));
        let top = StagedPart::new(Path::new(""), &existing)?;
        Ok(Self { top, mounts: Vec::new(), directories: BTreeMap::new(), users_links: Vec::new() })
    }

    pub fn file_system(&self) -> &Arc<FileSystem> {
        self.top.content.file_system()
    }

    /// The private directory that holds `path`, and the path inside it.
    pub fn locate<'a>(&self, path: &'a Path) -> (&Directory, &'a Path) {
        let part = self.part_for(path);
        let inner = path.strip_prefix(&part.path).ok().filter(|inner| !inner.as_os_str().is_empty());
        (&part.content, inner.unwrap_or(Path::new(".")))
    }

    pub fn open(&self, path: &Path) -> io::Result<Directory> {
        let (directory, inner) = self.locate(path);
        directory.child(inner)
    }

    /// `destination` is where the directory is going.
    pub fn create_directory(&mut self, path: &Path, destination: &Path) -> io::Result<()> {
        let (directory, inner) = self.locate(path);
        directory.create_directory(inner, 0o777)?;
        // If nothing can be staged there, the merge copies, or says what is wrong.
        if destination.metadata().is_ok_and(|found| found.is_dir() && found.dev() != self.part_for(path).device)
            && let Ok(part) =
                resolve::open(self.file_system(), destination).and_then(|mount| StagedPart::new(path, &mount))
        {
            self.mounts.push(part);
        }
        Ok(())
    }

    /// Whether `path`, or a directory below it, is stored on another file system than its parent.
    pub fn has_mount_within(&self, path: &Path) -> bool {
        self.mounts.iter().any(|part| part.path.starts_with(path))
    }

    pub fn has_attributes_below(&self, path: &Path) -> bool {
        let mut later = self.directories.range::<Path, _>((Bound::Excluded(path), Bound::Unbounded));
        later.next().is_some_and(|(next, _)| next.starts_with(path))
    }

    pub fn sync(&self) -> io::Result<()> {
        self.parts().try_for_each(|part| Ok(nix::unistd::syncfs(part.content.open_itself()?)?))
    }

    pub fn check_intact(&self) -> io::Result<()> {
        self.parts().try_for_each(|part| part.temporary.check_tree())
    }

    fn parts(&self) -> impl Iterator<Item = &StagedPart> {
        std::iter::once(&self.top).chain(&self.mounts)
    }

    fn part_for(&self, path: &Path) -> &StagedPart {
        self.mounts.iter().rfind(|part| path.starts_with(&part.path)).unwrap_or(&self.top)
    }
}
