//! The private directories for backups that cannot stay beside their file. Each repeats the file's whole path.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::sys::statvfs::statvfs;

use super::entry::BackupEntry;
use crate::host::durability;
use crate::host::files::directory::{Directory, ignoring, was_allowed};
use crate::host::files::{TempFile, resolve};
use cfn_boot_runtime::layout::{self, Layout};
use cfn_boot_template::plan::backup::{is_exposed_directory, path_for};

const IN_STATE: &str = "backups";
/// The store on the file's own file system. It is hidden, so that a pattern like `sites-enabled/*` does not match it.
const NEARBY: &str = ".cfn-boot-backups";

#[derive(Clone, Copy)]
pub enum Slot {
    /// `NAME.bak`, which the next backup of the file replaces.
    Latest,
    /// `NAME.bak.1` and so on, which nothing replaces.
    Numbered,
}

/// Keeps an entry for the file `name` of its directory, and returns where. Only a directory leaves its place.
///
/// If the state directory has no room, or a directory cannot be renamed into it, the entry stays on its own file
/// system, where it needs no space.
pub fn put(entry: BackupEntry, name: &Path, slot: Slot, layout: &Layout) -> io::Result<PathBuf> {
    let put_in = |store: io::Result<Directory>| put_in(&store?, entry, name, slot);
    let state = layout.state();
    let in_state = layout::make_private_directory(&state)
        .and_then(|()| Directory::open_trusted(entry.directory.file_system(), &state));
    let mut kept = put_in(in_state.and_then(|state| open_private(&state, IN_STATE)));
    for parent in nearby(entry.directory) {
        match &kept {
            // A mount point cannot be moved anywhere.
            Err(error) if error.kind() != io::ErrorKind::ResourceBusy && entry.is_still_there() => {
                kept = put_in(open_private(&parent, NEARBY));
            }
            _ => break,
        }
    }
    kept
}

/// Removes the `Slot::Latest` of a file, if it has one.
pub fn remove_latest(directory: &Directory, name: &Path, layout: &Layout) {
    let stores = nearby(directory).map(|parent| parent.path().join(NEARBY)).chain([layout.state().join(IN_STATE)]);
    for store in stores {
        let mirror =
            resolve::open(directory.file_system(), &store.join(directory.path().iter().skip(1).collect::<PathBuf>()));
        _ = mirror.and_then(|mirror| mirror.remove_file(path_for(name)));
    }
}

/// The closest directory above that is not loaded or served, if it is on the same file system; then the directory itself.
fn nearby(directory: &Directory) -> impl Iterator<Item = Directory> {
    let device = |directory: &Directory| directory.own_metadata().ok().map(|found| found.dev());
    let unexposed = directory.path().ancestors().find(|path| !is_exposed_directory(path));
    let above = unexposed.filter(|path| *path != directory.path());
    let above = above.and_then(|path| resolve::open(directory.file_system(), path).ok());
    above.filter(|above| device(above) == device(directory)).into_iter().chain([directory.clone()])
}

fn open_private(parent: &Directory, name: &str) -> io::Result<Directory> {
    let store = open_or_create(parent, name.as_ref())?;
    let found = store.own_metadata()?;
    // A user who can write to the parent could have made it. A share may map our uid, so a new file shows what it is.
    if TempFile::new(&store, name.as_ref())?.file.metadata()?.uid() != found.uid() {
        return Err(io::Error::other(format!("{} belongs to another user; move it away", store.path().display())));
    } else if found.mode() & 0o077 != 0 {
        was_allowed(parent.set_mode(name, 0o700))?;
    }
    Ok(store)
}

fn open_or_create(parent: &Directory, name: &Path) -> io::Result<Directory> {
    ignoring(io::ErrorKind::AlreadyExists, parent.create_directory(name, 0o700))?;
    parent.child(name)
}

fn put_in(store: &Directory, entry: BackupEntry, name: &Path, slot: Slot) -> io::Result<PathBuf> {
    let mut parents = entry.directory.path().iter().skip(1);
    let to = parents.try_fold(store.clone(), |parent, name| open_or_create(&parent, name.as_ref()))?;
    let name = name_in(&to, name, slot)?;
    // A copy can be made private, which a hard link to a file that is still in use cannot.
    if !has_room(&to, entry) || entry.copy_as(&to, &name, None).is_err() {
        entry.keep_as(&to, &name)?;
    }
    durability::sync(&to.open_itself()?)?;
    Ok(to.path().join(name))
}

fn name_in(directory: &Directory, name: &Path, slot: Slot) -> io::Result<OsString> {
    let latest = path_for(name);
    let Slot::Numbered = slot else { return Ok(latest.into()) };
    let mut number = 1_u64;
    loop {
        let name = latest.with_added_extension(number.to_string());
        if directory.find(&name)?.is_none() {
            return Ok(name.into());
        }
        number += 1;
    }
}

/// Whether a copy takes no more than half of what is free, so that it does not fill /var.
fn has_room(directory: &Directory, entry: BackupEntry) -> bool {
    statvfs(directory.path())
        .is_ok_and(|disk| entry.found.len() <= disk.blocks_available().saturating_mul(disk.fragment_size()) / 2)
}
