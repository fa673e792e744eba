//! Sets a link's mode on its target.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::unistd::geteuid;

use super::backup;
use super::disk::link_target_of;
use crate::apply::Caller;
use crate::apply::context::StepContext;
use crate::host::files::directory::Directory;
use crate::host::files::resolve::{self, PathEnd, UnsafeLink};
use cfn_boot_runtime::log;
use cfn_boot_template::model::Action;

/// A file is taken for a secret if one of these is in the last three parts of its path.
const SECRET_HINTS: &str = "key pass pwd secret token cred private shadow ssh pem .env netrc auth cert";
/// The longest text that is taken as harmless. Any longer one could be a password, or contain one.
const MOST_LETTERS: usize = 3;
const LONGEST_EXAMINED: u64 = 8;

/// Gives the target the mode of its link. A device, such as the /dev/null that masks a unit, is left alone.
pub fn set_mode(directory: &Directory, target: &Path, mode: u32, context: &StepContext) -> io::Result<()> {
    let warn = |why: &dyn std::fmt::Display| {
        log::warn(format!("{} does not get mode {mode:03o} from its link: {why}", target.display()));
    };
    let followed = resolve::follow(directory, target).inspect_err(|error| {
        if UnsafeLink::caused(error) {
            warn(error);
        }
    });
    let Some((found, end)) = followed.ok().and_then(|end| Some((link_target_of(&end.metadata)?, end))) else {
        return Ok(());
    };
    let is_opened = found.is_opened_by(mode);
    let may_open = is_opened && context.caller == Caller::CfnInit && mode & 0o022 == 0 && is_harmless(&end, context);
    let new = if may_open { mode } else { found.mode_after(mode) };
    if new & 0o777 != mode & 0o777 {
        let why = if is_opened { "it is private" } else { "everyone could write to it" };
        warn(&format!("{why}, so its mode is {new:03o}; to give it wider permissions, run chmod in a command"));
    }
    if may_open {
        let (path, old) = (target.display(), found.mode);
        log::warn(format!("{path} had the private mode {old:03o}, and gets mode {mode:03o} from its link"));
    }
    if new != found.mode {
        end.directory.set_mode(&end.name, new)?;
        backup::secure_at(&end.path(), &context.backups, context.backups.need_from(context.step));
    }
    Ok(())
}

/// Whether a private file is too short to hold a secret. A template for AWS's tools may count on its link to make it readable.
fn is_harmless(target: &PathEnd, context: &StepContext) -> bool {
    let path = target.path();
    let has_hint = |text: &str| {
        let text = text.to_lowercase();
        SECRET_HINTS.split(' ').any(|hint| text.contains(hint))
    };
    let is_meant_private = context.plan.steps.iter().any(|step| match &*step.action {
        Action::File(file) if file.mode.is_some() && file.path.file_name() == path.file_name() => {
            file.path.canonicalize().is_ok_and(|declared| declared == path)
        }
        _ => false,
    });
    let is_plain = |text: Vec<u8>| {
        text.trim_ascii().len() <= MOST_LETTERS && text.trim_ascii().iter().all(u8::is_ascii_alphabetic)
    };
    target.metadata.is_file()
        && target.metadata.uid() == geteuid().as_raw()
        && target.metadata.mode() & 0o200 != 0
        && target.metadata.len() <= LONGEST_EXAMINED
        && !is_meant_private
        && !path.iter().rev().take(3).any(|name| has_hint(&name.to_string_lossy()))
        && start_of(target).is_ok_and(is_plain)
}

fn start_of(target: &PathEnd) -> io::Result<Vec<u8>> {
    let (file, mut start) = (target.directory.reopen(&target.name, &target.metadata)?, Vec::new());
    file.take(LONGEST_EXAMINED).read_to_end(&mut start).map(|_| start)
}
