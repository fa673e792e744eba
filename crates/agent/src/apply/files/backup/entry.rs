//! Links, copies and restricts one entry of a directory.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;

use crate::apply::files::disk::{access_of, id};
use crate::host::durability;
use crate::host::files::directory::{Directory, replaced_meanwhile, was_allowed};
use crate::host::files::{self, TempFile, temp_name};
use cfn_boot_template::plan::backup::limited;
use cfn_boot_template::plan::file_change::FileAccess;

const ACL: &str = "system.posix_acl_access";
const CAPABILITIES: &str = "security.capability";

/// A name in a directory, with what it was when it was examined. A file that has taken the name since is not used.
#[derive(Clone, Copy)]
pub struct BackupEntry<'a> {
    pub directory: &'a Directory,
    pub name: &'a OsStr,
    pub found: &'a Metadata,
}

impl BackupEntry<'_> {
    pub fn is(&self, other: &Metadata) -> bool {
        (self.found.dev(), self.found.ino()) == (other.dev(), other.ino())
    }

    pub fn is_still_there(&self) -> bool {
        self.directory.metadata(self.name).is_ok_and(|now| self.is(&now))
    }

    /// Only a directory is moved away. Anything else gets a hard link, and stays until it is replaced.
    pub fn keep_as(&self, to: &Directory, name: &OsStr) -> io::Result<()> {
        if self.found.is_dir() {
            return self.directory.rename(self.name, to, name);
        }
        temp_name::replace(to, name, |link| {
            self.directory.hard_link(self.name, to, link)?;
            if self.is(&to.metadata(link)?) { Ok(()) } else { Err(replaced_meanwhile()) }
        })
    }

    /// Without `access`, or where that is refused, the copy of a file is private.
    pub fn copy_as(&self, to: &Directory, name: &OsStr, access: Option<&FileAccess>) -> io::Result<()> {
        if self.found.is_symlink() {
            let target = self.directory.read_link(self.name)?;
            return temp_name::replace(to, name, |link| to.create_link(link, &target));
        } else if !self.found.is_file() {
            return Err(io::Error::other("it is neither a file nor a link, so it is not copied"));
        }
        let mut copy = TempFile::new(to, name)?;
        io::copy(&mut self.open()?.take(self.found.len()), &mut copy.file)?;
        was_allowed(copy.file.set_modified(self.found.modified()?))?;
        if let Some(access) = access {
            was_allowed(set_access(&copy.file, access))?;
        }
        durability::sync(&copy.file)?;
        copy.place()
    }

    /// The access that it may have as the backup of a file.
    pub fn limited_by(&self, file: &FileAccess) -> FileAccess {
        let mut access = limited(&access_of(self.found), file);
        // With an ACL, the group's bits stand for other users and groups too.
        if self.has_attribute(ACL) {
            access.mode &= 0o707 | ((file.mode & 0o007) << 3);
        }
        access
    }

    pub fn has_more_than(&self, access: &FileAccess) -> bool {
        access_of(self.found) != *access || self.has_attribute(CAPABILITIES)
    }

    pub fn restrict(&self, access: &FileAccess) -> io::Result<()> {
        // A change in place would reach the file's other names, and a copy has no capabilities.
        if self.found.is_file() && (self.found.nlink() > 1 || self.has_attribute(CAPABILITIES)) {
            return self.copy_as(self.directory, self.name, Some(access));
        }
        set_access(&self.open()?, access)
    }

    fn has_attribute(&self, attribute: &str) -> bool {
        xattr::get(self.directory.path().join(self.name), attribute).is_ok_and(|value| value.is_some())
    }

    fn open(&self) -> io::Result<File> {
        self.directory.reopen(self.name, self.found)
    }
}

fn set_access(file: &File, access: &FileAccess) -> io::Result<()> {
    files::set_access(file, id(&access.user), id(&access.group), access.mode)
}
