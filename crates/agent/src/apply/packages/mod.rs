//! The `packages` section, with a file for each manager.

mod apt;
mod dpkg_database;
mod python;
mod rpm;
mod rpm_database;
mod rubygems;
mod tool;
mod verify;
mod yum;
mod zypper;

use super::context::StepContext;
use crate::journal::StepResult;
use cfn_boot_runtime::failure::Result;
use cfn_boot_template::model::{PackageManager, Packages};
pub use cfn_boot_template::plan::change::Package;
use cfn_boot_template::plan::versions::{every_version, highest_version};

trait PackageInstaller {
    /// Changes nothing and uses no network, since a plan calls it too.
    fn missing<'a>(&self, wanted: &'a Packages) -> Result<Vec<Package<'a>>>;

    /// Calls `announce` before it changes anything. If its tool can exit with 0 and leave a package out, it uses `verify`.
    fn install(&self, missing: &[Package], context: &mut StepContext) -> Result<StepResult>;
}

fn manager(kind: PackageManager) -> &'static dyn PackageInstaller {
    match kind {
        PackageManager::Rpm => &rpm::Rpm,
        PackageManager::Apt => &apt::Apt,
        PackageManager::Yum => &yum::Yum,
        PackageManager::Zypper => &zypper::Zypper,
        PackageManager::Python => &python::Pip,
        PackageManager::Rubygems => &rubygems::Gem,
    }
}

pub fn inspect(wanted: &Packages) -> Result<Vec<Package<'_>>> {
    if wanted.wanted.is_empty() { Ok(Vec::new()) } else { manager(wanted.manager).missing(wanted) }
}

pub(super) fn perform(wanted: &Packages, context: &mut StepContext) -> Result<StepResult> {
    match &inspect(wanted)?[..] {
        [] => Ok(StepResult::Unchanged),
        missing => manager(wanted.manager).install(missing, context),
    }
}

fn announce(packages: &[Package], context: &mut StepContext) {
    context.about_to_change(&packages.iter().map(|package| package.name.to_owned()).collect::<Vec<_>>());
}
