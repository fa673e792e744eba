//! Creating something under a fixed name and renaming it, so that `uninstall` can find what a killed `install` left.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::host::{durability, files};

fn path_for(place: &Path) -> PathBuf {
    place.with_added_extension("cfn-boot-install~")
}

/// Removes the draft for `place`, if there is one.
pub fn remove(place: &Path) -> io::Result<()> {
    let draft = path_for(place);
    match draft.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(draft),
        Ok(_) => fs::remove_file(draft),
        Err(_) => Ok(()),
    }
}

/// `make` creates a file or a directory at the path that it is given, which is then moved to `place`.
pub fn create(place: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
    let draft = path_for(place);
    remove(place)?;
    make(&draft).and_then(|()| fs::rename(&draft, place)).inspect_err(|_| _ = remove(place))?;
    durability::sync(&File::open(files::directory_of(place))?)
}

pub fn write(place: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    create(place, |draft| {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(draft)?;
        file.write_all(bytes)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        durability::sync(&file)
    })
}
