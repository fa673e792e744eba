//! Performs the change that an inspection returned.

use std::borrow::Cow;
use std::fs::{self, Metadata};
use std::io::{self, Write};
use std::path::Path;

use super::backup::Backups;
use super::disk::{LocalPlace, access_of, id};
use super::link_target;
use crate::apply::commands;
use crate::apply::context::StepContext;
use crate::host::durability;
use crate::host::files::directory::{Kind, has_owner, was_allowed};
use crate::host::files::{self, TempFile};
use crate::host::process::Options;
use crate::journal::StepResult;
use cfn_boot_runtime::{Failure, Result};
use cfn_boot_template::model::{File, Program};
use cfn_boot_template::plan::file_change::{Account, FileChange, NewContent, Operation};

/// Content that is ready to be written.
pub enum Prepared<'a> {
    Bytes(Cow<'a, [u8]>),
    Downloaded(TempFile),
    Link(&'a Path),
}

impl Prepared<'_> {
    pub fn as_new(&self) -> NewContent<'_> {
        match self {
            Self::Bytes(bytes) => NewContent::Bytes(bytes),
            Self::Downloaded(temp_file) => NewContent::File(&temp_file.file),
            Self::Link(target) => NewContent::Link(target),
        }
    }
}

pub enum WriteError {
    Io(io::Error),
    /// The file's `validate` command did not accept the content.
    Invalid(Failure),
}

impl From<io::Error> for WriteError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

pub struct FileWriter<'a, 'b> {
    pub file: &'a File,
    pub place: &'a LocalPlace,
    pub change: &'a FileChange,
    pub context: &'a mut StepContext<'b>,
}

impl FileWriter<'_, '_> {
    pub fn perform(mut self, content: Prepared) -> Result<StepResult, WriteError> {
        let result = self.write(content)?;
        self.backups().secure();
        Ok(result)
    }

    fn write(&mut self, content: Prepared) -> Result<StepResult, WriteError> {
        let LocalPlace { directory, name, .. } = self.place;
        let temp_file = match (self.change.operation, content) {
            (Operation::Keep, _) => return Ok(StepResult::Unchanged),
            (Operation::SetAccess, Prepared::Link(_)) => {
                self.set_owner(|uid, gid| directory.set_special_owner(name, uid, gid))?;
                return Ok(self.result(&directory.metadata(name)?));
            }
            (Operation::SetAccess, _) if !self.takes_from_another_user() => {
                let file = self.place.open()?;
                self.set_owner(|uid, gid| self.set_access(&file, uid, gid))?;
                durability::sync(&file)?;
                return Ok(self.result(&file.metadata()?));
            }
            (_, Prepared::Link(target)) => return Ok(self.link(target).map(|()| StepResult::Changed)?),
            (_, Prepared::Downloaded(temp_file)) => temp_file,
            (_, Prepared::Bytes(bytes)) => {
                let mut temp_file = TempFile::new(directory, name)?;
                temp_file.file.write_all(&bytes)?;
                temp_file
            }
        };
        self.replace(temp_file)
    }

    /// Whether the file leaves another user's hands. They may have it open for writing, so it must be written again.
    fn takes_from_another_user(&self) -> bool {
        let own = Account::Id(nix::unistd::geteuid().as_raw());
        self.change.existing.access().is_some_and(|old| old.user != self.change.wanted.user && old.user != own)
    }

    /// The result where only the access was to change. A share may ignore a change that the template did not ask for.
    fn result(&self, now: &Metadata) -> StepResult {
        if self.change.existing.access() == Some(&access_of(now)) { StepResult::Unchanged } else { StepResult::Changed }
    }

    /// The wanted uid and gid, each only if the template names it.
    fn named_ids(&self) -> (Option<u32>, Option<u32>) {
        let wanted = &self.change.wanted;
        (self.file.owner.as_ref().and(id(&wanted.user)), self.file.group.as_ref().and(id(&wanted.group)))
    }

    /// Sets the owner and group. Only those that the template names must be accepted, as root_squash refuses any chown.
    fn set_owner(&self, chown: impl Fn(Option<u32>, Option<u32>) -> io::Result<()>) -> io::Result<()> {
        let (wanted, (uid, gid)) = (&self.change.wanted, self.named_ids());
        if was_allowed(chown(id(&wanted.user), id(&wanted.group)))? { Ok(()) } else { chown(uid, gid) }
    }

    /// Sets owner and mode. Only a mode that the template names must be accepted, since some file systems have none.
    fn set_access(&self, file: &fs::File, uid: Option<u32>, gid: Option<u32>) -> io::Result<()> {
        match files::set_access(file, uid, gid, self.change.wanted.mode) {
            refused @ Err(_) if self.file.mode.is_none() && has_owner(&file.metadata()?, uid, gid) => {
                was_allowed(refused).map(drop)
            }
            result => result,
        }
    }

    fn replace(&mut self, mut temp_file: TempFile) -> Result<StepResult, WriteError> {
        // A new file has the default owner already.
        let (uid, gid) = self.named_ids();
        self.set_access(&temp_file.file, uid, gid)?;
        let has_new_content = self.change.operation != Operation::SetAccess;
        if !has_new_content && self.result(&temp_file.file.metadata()?) == StepResult::Unchanged {
            return Ok(StepResult::Unchanged);
        }
        if let Some(program) = self.file.validate.as_ref().filter(|_| has_new_content) {
            self.validate(program, &temp_file.expose()?).map_err(WriteError::Invalid)?;
        }
        if self.change.operation != Operation::Create || self.context.unsynced.admit_file() {
            durability::sync(&temp_file.file)?;
        }
        self.context.unsynced.add_directory(self.place.directory.path());
        if has_new_content {
            self.context.about_to_change(&[]);
            self.backups().make(self.file.backup, &NewContent::File(&temp_file.file))?;
        }
        Ok(temp_file.place().map(|()| StepResult::Changed)?)
    }

    fn validate(&mut self, program: &Program, new: &Path) -> Result<()> {
        let title = format!("Validate {}", self.file.path.display());
        let command = commands::plain(&program.with_path(&new.to_string_lossy()));
        self.context.ask(command, &title, Options::default())?.into_result("its validate command")
    }

    fn link(&mut self, target: &Path) -> io::Result<()> {
        let (LocalPlace { directory, name, .. }, (uid, gid)) = (self.place, self.named_ids());
        link_target::set_mode(directory, target, self.change.wanted.mode, self.context)?;
        self.context.unsynced.add_directory(directory.path());
        self.context.about_to_change(&[]);
        files::replace_with_special(directory, name, Kind::Symlink, |link| {
            directory.create_link(link, target).and_then(|()| directory.set_special_owner(link, uid, gid))?;
            // Last, so that a directory is moved away only once its replacement is ready.
            self.backups().make(self.file.backup, &NewContent::Link(target))
        })
    }

    fn backups(&self) -> Backups<'_> {
        let policy = &self.context.backups;
        Backups { path: &self.file.path, place: self.place, policy, need: policy.need_from(self.context.step) }
    }
}
