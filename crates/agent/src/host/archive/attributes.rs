//! A member's mode, owner and time. As with tar, a file system that refuses one of them does not fail the archive.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;
use std::time::SystemTime;

use crate::host::files::directory::{Directory, was_allowed};

#[derive(Debug, Clone, Copy)]
pub struct Attributes {
    /// For a pipe or a device, it includes the type.
    pub mode: u32,
    pub owner: Option<(u32, u32)>,
    pub modified: Option<SystemTime>,
}

impl Attributes {
    pub fn of(found: &Metadata) -> Self {
        Self { mode: found.mode(), owner: Some((found.uid(), found.gid())), modified: found.modified().ok() }
    }

    /// Sets all three. The owner goes first, as a chown clears the set-id bits. They are not set for any other owner.
    pub fn apply(&self, file: &File) -> io::Result<()> {
        let has_owner = self.owner.map_or(Ok(true), |(uid, gid)| was_allowed(fchown(file, Some(uid), Some(gid))))?;
        let bits = if has_owner || file.metadata()?.is_dir() { 0o7777 } else { 0o1777 };
        was_allowed(file.set_permissions(Permissions::from_mode(self.mode & bits)))?;
        self.modified.map_or(Ok(()), |time| was_allowed(file.set_modified(time)).map(drop))
    }

    pub fn create_link(&self, directory: &Directory, name: &Path, target: &Path) -> io::Result<()> {
        directory.create_link(name, target)?;
        self.set_special_owner(directory, name)
    }

    pub fn create_node(&self, directory: &Directory, name: &Path, device: u64) -> io::Result<()> {
        directory.create_node(name, self.mode, device)?;
        self.set_special_owner(directory, name)?;
        directory.set_mode(name, self.mode & 0o7777)
    }

    fn set_special_owner(&self, directory: &Directory, name: &Path) -> io::Result<()> {
        let Some((uid, gid)) = self.owner else { return Ok(()) };
        was_allowed(directory.set_special_owner(name, Some(uid), Some(gid))).map(drop)
    }
}
