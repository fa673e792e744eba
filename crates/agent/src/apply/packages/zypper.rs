//! SUSE's zypper.

use super::rpm_database::{self, RpmDatabase};
use super::{Package, StepContext, highest_version, tool, verify};
use crate::host::process::Exit;
use crate::host::programs;
use crate::journal::StepResult;
use cfn_boot_runtime::Result;
use cfn_boot_template::model::Packages;

pub fn missing(wanted: &Packages) -> Result<Vec<Package<'_>>> {
    programs::require(&["zypper"])?;
    rpm_database::absent(highest_version(wanted))
}

pub fn install(missing: &[Package], context: &mut StepContext) -> Result<StepResult> {
    let zypper = programs::require(&["zypper"])?;
    verify::install::<RpmDatabase>(missing, context, |context| {
        tool::refresh(context, &zypper, || programs::command(&zypper, ["--non-interactive", "refresh"]))?;
        let attempt = tool::run_when_unlocked(context, || {
            let mut command = programs::command(&zypper, ["--non-interactive", "install", "--oldpackage"]);
            command.args(missing.iter().map(|package| package.rpm_argument("=")));
            command
        })?;
        match attempt.finished.exit {
            // Installed, with a note: updates or a reboot are due, or a repository was skipped.
            Exit::Code(100..=103 | 106) => Ok(attempt.finished.last_lines),
            _ => attempt.into_result(&zypper),
        }
    })
}
