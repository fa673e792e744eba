//! The `files` section: gets the content, inspects the path, and performs the change.

mod backup;
mod disk;
mod link_target;
mod owners;
mod secrets;
mod write;

use std::borrow::Cow;

pub(super) use backup::{BackupPolicy, sweep as sweep_backups, sweep_in_time as sweep_backups_in_time};
pub use disk::LocalDisk;
pub(super) use owners::Owners;

use super::Caller;
use super::context::StepContext;
use crate::host::files::directory::Directory;
use crate::host::files::{self, TempFile, resolve};
use crate::host::written::{Stamp, Written, checksum_of};
use crate::journal::StepResult;
use cfn_boot_runtime::{Failure, OrFail, Result, log};
use cfn_boot_template::model::{Action, Content, File};
use cfn_boot_template::plan::file_change::{self, Account, Disk, NamedOwner, Operation};
use disk::LocalPlace;
use write::{FileWriter, Prepared, WriteError};

pub(super) fn perform(file: &File, context: &mut StepContext) -> Result<StepResult> {
    declare_earlier_links(context);
    // An unknown owner must leave no directory behind.
    let (uid, gid) = context.owners.ids_for(file, &LocalDisk(context.file_system.clone()))?;
    let (parent, name) = (files::directory_of(&file.path), file.path.file_name().unwrap_or_default());
    let directory = resolve::create(&context.file_system, parent)
        .or_fail(|| format!("cannot open or make the directory {}", parent.display()))?;
    let (content, checksum) = prepare(file, &directory, context)?;
    let place = LocalPlace::new(directory, name).or_fail(|| "cannot examine it")?;
    let owner = NamedOwner { user: uid.map(Account::Id), group: gid.map(Account::Id) };
    let change = file_change::inspect(file, &owner, &content.as_new(), &place);
    secrets::hide(file, &content, &place, &change).or_fail(|| "cannot read the download")?;
    let step = &context.plan.steps[context.step];
    if let Content::Link(target) = &file.content
        && matches!(change.operation, Operation::Keep | Operation::SetAccess)
        && context.listener.applied().is_some_and(|applied| applied.has_outdated_access(step))
    {
        // Otherwise the run would record a wrong mode as the right one.
        link_target::set_mode(&place.directory, target, change.wanted.mode, context)
            .or_fail(|| "cannot set the mode of its target")?;
    }
    match (FileWriter { file, place: &place, change: &change, context }).perform(content) {
        Ok(result) => {
            // A `validate` command may have changed the content.
            let checksum = checksum.filter(|_| file.validate.is_none());
            let stamp = place.directory.metadata(name).ok().map(|found| Stamp::of(&found));
            context.note_written([Written { path: file.path.clone(), content: stamp.zip(checksum) }]);
            Ok(result)
        }
        Err(WriteError::Io(error)) => Err(error).or_fail(|| "cannot write it"),
        Err(WriteError::Invalid(failure)) => Err(failure.during("the new content was not put in place")),
    }
}

/// Trusts the links of the finished steps, which a resumed run skips and must still follow.
pub(super) fn declare_earlier_links(context: &mut StepContext) {
    if std::mem::replace(&mut context.has_declared_links, true) {
        return;
    }
    for step in &context.plan.steps[..context.step] {
        if let Action::File(File { path, content: Content::Link(target), .. }) = &*step.action {
            LocalDisk(context.file_system.clone()).place(path).declare_link(target);
        }
    }
}

/// Downloads and renders the content. It also returns the checksum, for anything but a link.
fn prepare<'a>(file: &'a File, parent: &Directory, context: &mut StepContext) -> Result<(Prepared<'a>, Option<u32>)> {
    let on_mistake = |mistake: String| {
        if context.caller == Caller::Run {
            return Err(Failure::new(mistake));
        }
        log::warn(log::one_line(&format!("{}: {mistake}", file.path.display())));
        Ok(())
    };
    let bytes: Cow<[u8]> = match &file.content {
        Content::Inline(bytes) => bytes.into(),
        Content::Link(target) => return Ok((Prepared::Link(target), None)),
        Content::Download { from, context: Some(values) } => {
            context.fetcher.rendered(from, Some(values), context.prefetch.take(), on_mistake)?.into()
        }
        Content::Download { from, context: None } => {
            let (temp_file, checksum) = context.fetcher.save(from, context.prefetch.take(), |prefetched| {
                let empty = TempFile::new(parent, file.path.file_name().unwrap_or_default())?;
                Ok(prefetched.and_then(|prefetched| empty.with_content_of(prefetched).ok()).unwrap_or(empty))
            })?;
            return Ok((Prepared::Downloaded(temp_file), Some(checksum)));
        }
        Content::WithSecrets(template) => {
            context.fetcher.filled(template, file.mode, context.prefetch.take(), on_mistake)?.into()
        }
        Content::Unresolved(_) => return Err(Failure::new("its content is not known")),
    };
    let checksum = checksum_of(&bytes);
    Ok((Prepared::Bytes(bytes), Some(checksum)))
}
