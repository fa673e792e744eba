//! Copies a staged entry, where a rename or a hard link cannot reach.

use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::fcntl::OFlag;

use super::attributes::Attributes;
use crate::host::durability;
use crate::host::files::directory::{Directory, Kind, kind_of};
use crate::host::files::{self, TempFile};

pub fn copy(from: &Directory, path: &Path, to: &Directory, name: &OsStr) -> io::Result<()> {
    let found = from.metadata(path)?;
    let (attributes, kind) = (Attributes::of(&found), kind_of(&found));
    if kind != Kind::File {
        return files::replace_with_special(to, name, kind, |temporary| match kind {
            Kind::Symlink => attributes.create_link(to, temporary.as_ref(), &from.read_link(path)?),
            _ => attributes.create_node(to, temporary.as_ref(), found.rdev()),
        });
    }
    let mut temp_file = TempFile::new(to, name)?;
    io::copy(&mut from.open(path, OFlag::O_RDONLY)?, &mut temp_file.file)?;
    attributes.apply(&temp_file.file)?;
    if to.find(name)?.is_some() {
        durability::sync(&temp_file.file)?;
    }
    temp_file.place()
}
