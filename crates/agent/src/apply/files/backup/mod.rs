//! Keeps what a `files` entry replaces, where `plan::backup` says. Nothing here deletes a directory.

mod entry;
mod policy;
mod store;
mod sweep;

use std::io;
use std::path::Path;

use nix::unistd::geteuid;

use super::disk::{LocalPlace, access_of};
use crate::host::files::directory::ignoring;
use crate::host::files::{self, resolve};
use cfn_boot_runtime::{log, threads};
use cfn_boot_template::model::{Backup, is_world_readable};
use cfn_boot_template::plan::backup::{self, BackupReason, Site, path_for};
use cfn_boot_template::plan::file_change::{Account, Existing, FileAccess, FileKind, FilePlace, NewContent};
use entry::BackupEntry;
use policy::BackupNeed;
pub use policy::BackupPolicy;
use store::Slot;
pub use sweep::{sweep, sweep_in_time};

/// The backups of one path.
pub struct Backups<'a> {
    pub path: &'a Path,
    pub place: &'a LocalPlace,
    pub policy: &'a BackupPolicy,
    pub need: BackupNeed,
}

impl Backups<'_> {
    /// Keeps what is at the path, just before `new` takes its place.
    pub fn make(&self, wanted: Backup, new: &NewContent) -> io::Result<()> {
        let LocalPlace { directory, name, found: Some(inspected), .. } = self.place else { return Ok(()) };
        let now = LocalPlace::new(directory.clone(), name)?;
        let Some(found) = &now.found else { return Ok(()) };
        let old = BackupEntry { directory, name, found };
        // Another process has made the same change, and its backup is the true one.
        if !old.is(inspected) && holds(&now, new) {
            return Ok(());
        }
        let kept = if wanted == Backup::None && !found.is_dir() { self.discard() } else { self.keep(old) };
        kept.or_else(|error| {
            let explained = io::Error::new(error.kind(), format!("cannot back up the existing file: {error}"));
            if old.is_still_there() { Err(explained) } else { Ok(()) }
        })
    }

    fn discard(&self) -> io::Result<()> {
        let LocalPlace { directory, name, .. } = self.place;
        store::remove_latest(directory, name.as_ref(), &self.policy.layout);
        match self.place.backup() {
            Existing::Found(kind, _) if kind != FileKind::Directory => {
                ignoring(io::ErrorKind::NotFound, directory.remove_file(path_for(name)))
            }
            _ => Ok(()),
        }
    }

    fn keep(&self, old: BackupEntry) -> io::Result<()> {
        let path = self.path;
        let why = match self.site() {
            Site::Away(why) => why.describe(path),
            Site::Beside => match self.keep_beside(old) {
                Err(error) if error.kind() != io::ErrorKind::ResourceBusy && old.is_still_there() => {
                    format!("{} cannot be written: {error}", path_for(path).display())
                }
                Ok(()) if self.is_waiting() => {
                    threads::lock(&self.policy.waiting).insert(path.to_owned());
                    return Ok(());
                }
                kept => return kept,
            },
        };
        let slot = if old.found.is_dir() { Slot::Numbered } else { Slot::Latest };
        let kept = store::put(old, old.name.as_ref(), slot, &self.policy.layout)?;
        log::notice(format!("the backup of {} is {}, since {why}", path.display(), kept.display()));
        Ok(())
    }

    fn keep_beside(&self, old: BackupEntry) -> io::Result<()> {
        let (directory, name) = (old.directory, path_for(old.name).into_os_string());
        if !old.found.is_dir() {
            // Some file systems have no hard links, and a file that is a mount point cannot get one.
            let copy = |_| old.copy_as(directory, &name, Some(&old.limited_by(&access_of(old.found))));
            return old.keep_as(directory, &name).or_else(copy);
        }
        ignoring(io::ErrorKind::NotFound, directory.remove_file(&name))?;
        old.keep_as(directory, &name)?;
        log::notice(format!("the directory {} is kept as {}", self.path.display(), path_for(self.path).display()));
        Ok(())
    }

    fn site(&self) -> Site {
        match backup::site(self.path, self.place) {
            Site::Away(BackupReason::Exposed)
                if !matches!(self.place.backup(), Existing::Found(FileKind::Directory, _))
                    && (self.need != BackupNeed::None || self.policy.is_linked(self.path)) =>
            {
                Site::Beside
            }
            site => site,
        }
    }

    /// Whether a backup beside the file is exposed, and is there only for a later command.
    fn is_waiting(&self) -> bool {
        self.need != BackupNeed::None
            && !self.policy.is_linked(self.path)
            && backup::site(self.path, self.place) == Site::Away(BackupReason::Exposed)
    }

    /// Makes `NAME.bak` safe, whoever left it. The step is done by now, so a failure here is only a warning.
    pub fn secure(&self) {
        let (directory, name) = (&self.place.directory, path_for(&self.place.name).into_os_string());
        let Ok(found) = directory.metadata(&name) else { return };
        let backup = BackupEntry { directory, name: &name, found: &found };
        let secured = if found.is_dir() { self.secure_directory(backup) } else { self.secure_file(backup) };
        if let Err(error) = secured
            && backup.is_still_there()
        {
            let path = path_for(self.path);
            log::warn(format!(
                "{} has wider permissions than the file that it backs up; move or remove it: {error}",
                path.display()
            ));
        }
    }

    fn secure_file(&self, backup: BackupEntry) -> io::Result<()> {
        if self.policy.is_declared(self.path) {
            return Ok(());
        } else if let Site::Away(why) = self.site() {
            return self.put_away(backup, &why.describe(self.path));
        }
        let allowed = backup.limited_by(&self.live_access().unwrap_or_else(|| access_of(backup.found)));
        if backup.found.is_file() && self.need == BackupNeed::Removal && self.is_waiting() {
            let (mode, user) = (allowed.mode & 0o600, Account::Id(geteuid().as_raw()));
            // A share may refuse this, and the command must still find the backup.
            if backup.restrict(&FileAccess { mode, user, ..allowed.clone() }).is_ok() {
                return Ok(());
            }
        }
        if !backup.found.is_file() || !backup.has_more_than(&allowed) {
            return Ok(());
        }
        backup.restrict(&allowed).or_else(|error| self.put_away(backup, &format!("it cannot be restricted: {error}")))
    }

    /// Restricts a directory only if this run replaced it, and so knows it for a backup. Any other may be in use.
    fn secure_directory(&self, backup: BackupEntry) -> io::Result<()> {
        let is_replaced = self.place.found.as_ref().is_some_and(|replaced| backup.is(replaced));
        if !is_replaced && self.site() == Site::Away(BackupReason::Exposed) {
            if self.has_waited() {
                let why = BackupReason::Exposed.describe(self.path);
                return if self.need == BackupNeed::None { self.put_away(backup, &why) } else { Ok(()) };
            }
            let advice = "if it is a backup, move it";
            log::warn(format!("the directory {} could be loaded or served; {advice}", path_for(self.path).display()));
        }
        let private = self.live_access().filter(|live| is_replaced && !is_world_readable(live.mode));
        let Some(live) = private else { return Ok(()) };
        let old = access_of(backup.found);
        let user = if old.user == live.user { old.user } else { Account::Id(0) };
        backup.restrict(&FileAccess { mode: old.mode & !0o077, user, group: old.group })
    }

    fn put_away(&self, backup: BackupEntry, why: &str) -> io::Result<()> {
        let slot = if self.has_waited() && !backup.found.is_dir() { Slot::Latest } else { Slot::Numbered };
        let kept = store::put(backup, self.place.name.as_ref(), slot, &self.policy.layout)?;
        let removed = ignoring(io::ErrorKind::NotFound, backup.directory.remove_file(backup.name));
        // Otherwise each run would add a copy.
        removed.inspect_err(|_| _ = std::fs::remove_file(&kept))?;
        threads::lock(&self.policy.waiting).remove(self.path);
        log::notice(format!("moved {} to {}, since {why}", path_for(self.path).display(), kept.display()));
        Ok(())
    }

    /// The access of what is at the path now; for a link, of its target.
    fn live_access(&self) -> Option<FileAccess> {
        let live = resolve::follow(&self.place.directory, self.place.name.as_ref()).ok()?.metadata;
        (live.is_file() || live.is_dir()).then(|| access_of(&live))
    }

    fn has_waited(&self) -> bool {
        threads::lock(&self.policy.waiting).contains(self.path)
    }
}

/// Secures the backup of a path that is not the current step's own.
pub fn secure_at(path: &Path, policy: &BackupPolicy, need: BackupNeed) {
    let Ok(directory) = resolve::open(&policy.file_system, files::directory_of(path)) else { return };
    if let Ok(place) = LocalPlace::new(directory, path.file_name().unwrap_or_default()) {
        Backups { path, place: &place, policy, need }.secure();
    }
}

fn holds(place: &LocalPlace, content: &NewContent) -> bool {
    match (place.existing(), content) {
        (Existing::Found(FileKind::Link(old), _), NewContent::Link(new)) => old == *new,
        (Existing::Found(FileKind::File, _), _) => place.has_content(content) == Some(true),
        _ => false,
    }
}
