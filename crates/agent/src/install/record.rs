//! What `install` did, for `uninstall` to undo. `docs/reference/formats.md` describes the file.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::host::{files, root};
use crate::journal::versioned::{self, Stored};
use cfn_boot_runtime::{Failure, OrFail, Result};

const FORMAT: u32 = 1;
const DIRECTORY: &str = "/var/lib/cfn-boot";
const FILE: &str = "/var/lib/cfn-boot/install.json";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Before {
    Nothing,
    SetAside,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InstalledPath {
    pub path: PathBuf,
    /// Its target, if what was installed is a link.
    pub link: Option<PathBuf>,
    pub before: Before,
}

/// Paths are as the installed system sees them.
#[derive(Serialize, Deserialize)]
pub struct InstallRecord {
    format: u32,
    /// In the order in which they were installed.
    pub(super) entries: Vec<InstalledPath>,
    /// Those that were made, or were about to be, outermost first.
    #[serde(rename = "folders")] // Its name in format 1.
    directories: Vec<PathBuf>,
    #[serde(skip)]
    root: PathBuf,
}

impl InstallRecord {
    /// It also removes what an install that was killed left of a new record.
    pub fn open(root: &Path) -> Result<Self> {
        if !root.is_dir() {
            return Err(Failure::new(format!("--root: {} is not a directory", root.display())));
        }
        let place = root::place(root, Path::new(FILE));
        place.ancestors().take_while(|place| *place != root).for_each(files::remove_abandoned_beside);
        let stored = match fs::read(&place) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Stored::Absent,
            bytes => versioned::parse(&bytes.or_fail(|| format!("cannot read {}", place.display()))?, &place, FORMAT)?,
        };
        let empty = || Self { format: FORMAT, entries: Vec::new(), directories: Vec::new(), root: PathBuf::new() };
        let stored = stored.require_whole()?.unwrap_or_else(empty);
        Ok(Self { root: root.to_owned(), ..stored })
    }

    pub fn entry(&self, path: &Path) -> Option<&InstalledPath> {
        self.entries.iter().find(|entry| entry.path == path)
    }

    pub fn add(&mut self, path: &Path, link: Option<PathBuf>, before: Before) -> io::Result<()> {
        self.entries.retain(|entry| entry.path != path);
        self.entries.push(InstalledPath { path: path.to_owned(), link, before });
        self.save()
    }

    pub fn make_directories(&mut self, directory: &Path) -> io::Result<()> {
        if !self.note_missing(directory).is_empty() {
            self.save()?;
        }
        // Saving may have made some of them.
        self.note_missing(directory).iter().try_for_each(|place| make_directory(place, 0o755))
    }

    /// Removes the record, and each directory that was made and is empty again. It needs no free space.
    pub fn close(self) -> io::Result<()> {
        let remove_directories = || {
            for directory in self.directories.iter().rev() {
                _ = fs::remove_dir(root::resolve(&self.root, directory));
            }
        };
        // Once before the record goes, so that an uninstall that is killed can be run again.
        remove_directories();
        let file = root::place(&self.root, Path::new(FILE));
        if file.exists() {
            fs::remove_file(&file)?;
        }
        remove_directories();
        Ok(())
    }

    /// Adds the missing directories of a path to the record, and returns their places, outermost first.
    fn note_missing(&mut self, directory: &Path) -> Vec<PathBuf> {
        let place = root::resolve(&self.root, directory);
        let mut missing: Vec<_> = place.ancestors().take_while(|each| !each.is_dir()).map(Path::to_owned).collect();
        missing.reverse();
        for inside in missing.iter().filter_map(|each| each.strip_prefix(&self.root).ok()) {
            let path = Path::new("/").join(inside);
            if !self.directories.contains(&path) {
                self.directories.push(path);
            }
        }
        missing
    }

    fn save(&mut self) -> io::Result<()> {
        let missing = self.note_missing(Path::new(DIRECTORY));
        let (file, bytes) = (root::place(&self.root, Path::new(FILE)), serde_json::to_vec_pretty(self)?);
        let Some(outermost) = missing.first() else { return files::write_durably(&file, &bytes, 0o600) };
        // The record's own directories appear in one move with the record in them, so none is ever unrecorded.
        files::create_directory_with(outermost, |new| {
            let within = |place: &Path| new.join(place.strip_prefix(outermost).unwrap_or(place));
            for place in &missing {
                make_directory(&within(place), if Some(place) == missing.last() { 0o700 } else { 0o755 })?;
            }
            files::write_durably(&within(&file), &bytes, 0o600)
        })
    }
}

/// Whatever the umask is, other users must be able to reach the programs.
fn make_directory(place: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(mode).create(place)?;
    fs::set_permissions(place, Permissions::from_mode(mode))
}
