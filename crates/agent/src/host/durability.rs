//! Syncs written files in batches, before the journal says that they are there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// Up to this many files, syncing each is cheaper than syncing the file system, which also waits for other writers.
const SINGLE_SYNCS: usize = 32;

#[derive(Default)]
pub struct Unsynced {
    files: usize,
    directories: BTreeSet<PathBuf>,
}

impl Unsynced {
    /// Whether the next new file should be synced by itself.
    pub fn admit_file(&mut self) -> bool {
        self.files += 1;
        self.files <= SINGLE_SYNCS
    }

    pub fn add_directory(&mut self, directory: &Path) {
        if !self.directories.contains(directory) {
            self.directories.insert(directory.to_owned());
        }
    }

    /// For a directory with more new files than are worth counting.
    pub fn add_tree(&mut self, directory: &Path) {
        self.files += SINGLE_SYNCS + 1;
        self.add_directory(directory);
    }

    pub fn sync(&mut self) -> io::Result<()> {
        let Self { files, directories } = std::mem::take(self);
        // Without the flag, a pipe that a user put in a directory's place would block the run.
        let open = |directory| File::options().read(true).custom_flags(nix::libc::O_DIRECTORY).open(directory).ok();
        let mut opened = directories.iter().filter_map(open);
        if files <= SINGLE_SYNCS {
            return opened.try_for_each(|directory| sync(&directory));
        }
        let mut by_device = BTreeMap::new();
        for directory in opened {
            by_device.insert(directory.metadata()?.dev(), directory);
        }
        by_device.values().try_for_each(|directory| Ok(nix::unistd::syncfs(directory)?))
    }
}

/// Syncs a file, if its file system can. That it cannot is no reason to fail a boot.
pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        synced => synced,
    }
}
