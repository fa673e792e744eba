//! Gets written files onto the disk before a record says that they are there, without a sync for each.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Up to here a sync for each file is cheaper than one for the file system, which waits for others' writes too.
const SINGLE_SYNCS: usize = 32;

#[derive(Default)]
pub struct Unsynced {
    files: usize,
    folders: BTreeSet<PathBuf>,
}

impl Unsynced {
    /// Whether the next new file should be synced by itself.
    pub fn admit_file(&mut self) -> bool {
        self.files += 1;
        self.files <= SINGLE_SYNCS
    }

    pub fn add_folder(&mut self, folder: &Path) {
        if !self.folders.contains(folder) {
            self.folders.insert(folder.to_owned());
        }
    }

    /// For a folder with more new files than are worth counting.
    pub fn add_tree(&mut self, folder: &Path) {
        self.files += SINGLE_SYNCS + 1;
        self.add_folder(folder);
    }

    pub fn sync(&mut self) -> io::Result<()> {
        let Self { files, folders } = std::mem::take(self);
        let mut opened = folders.iter().filter_map(|folder| File::open(folder).ok());
        if files <= SINGLE_SYNCS {
            return opened.try_for_each(|folder| sync(&folder));
        }
        let by_device: BTreeMap<_, _> =
            opened.map(|folder| (folder.metadata().map_or(0, |found| found.dev()), folder)).collect();
        by_device.values().try_for_each(|folder| Ok(nix::unistd::syncfs(folder)?))
    }
}

/// Some file systems cannot sync, which is no reason to fail a boot.
pub fn sync(file: &File) -> io::Result<()> {
    file.sync_all().or_else(|error| {
        if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) {
            Ok(())
        } else {
            Err(error)
        }
    })
}
