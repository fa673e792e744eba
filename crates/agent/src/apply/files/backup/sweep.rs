//! Looks again at the backups of the steps so far, since a command may have needed one, or made its file private.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::policy::{BackupNeed, BackupPolicy};
use super::secure_at;
use crate::apply::context::StepContext;
use cfn_boot_runtime::{log, threads};
use cfn_boot_template::model::Action;
use cfn_boot_template::plan::backup::path_for;

/// How long the sweep may take, since the report of a failure waits for it.
const DISK_TIMEOUT: Duration = Duration::from_secs(5);

/// `next` is the first step that is still to run, if need be after a reboot.
pub fn sweep(context: &StepContext, next: usize) {
    secure_all(&paths_so_far(context), &context.backups, context.backups.need_from(next));
}

/// For a run that is cut short, perhaps by a disk that hangs. `next` is `None` if it will not go on.
pub fn sweep_in_time(context: &StepContext, next: Option<usize>) {
    let (paths, policy) = (paths_so_far(context), context.backups.clone());
    let need = next.map_or(BackupNeed::None, |next| policy.need_from(next));
    if !paths.is_empty() && threads::within(DISK_TIMEOUT, move || secure_all(&paths, &policy, need)).is_none() {
        for path in threads::lock(&context.backups.waiting).iter() {
            log::warn(format!(
                "{} may still exist, and could be loaded or served; remove it",
                path_for(path).display()
            ));
        }
    }
}

fn paths_so_far(context: &StepContext) -> Vec<PathBuf> {
    let steps = context.plan.steps.iter().enumerate().take(context.step + 1);
    let applied = steps.filter(|(index, _)| !context.history.skipped.contains(index)).map(|(_, step)| &*step.action);
    applied.filter_map(|action| if let Action::File(file) = action { Some(file.path.clone()) } else { None }).collect()
}

fn secure_all(paths: &[PathBuf], policy: &BackupPolicy, need: BackupNeed) {
    // Any other directory was dealt with by its step.
    let has_backup = |path: &Path| {
        let found = path_for(path).symlink_metadata();
        found.is_ok_and(|found| !found.is_dir() || threads::lock(&policy.waiting).contains(path))
    };
    paths.iter().filter(|path| has_backup(path)).for_each(|path| secure_at(path, policy, need));
}
