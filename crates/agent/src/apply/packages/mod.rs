//! The `packages` section, with a file for each manager.
//!
//! Each has two functions. `missing` changes nothing and uses no network, since a plan calls it too. `install` calls
//! `announce` before it changes anything, and uses `verify` if its tool can exit with 0 and leave a package out.

mod apt;
pub mod dpkg_database;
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
use cfn_boot_runtime::Result;
use cfn_boot_template::model::{PackageManager, Packages};
pub use cfn_boot_template::plan::change::Package;
use cfn_boot_template::plan::versions::{every_version, highest_version};

pub fn inspect(wanted: &Packages) -> Result<Vec<Package<'_>>> {
    match wanted.manager {
        _ if wanted.wanted.is_empty() => Ok(Vec::new()),
        PackageManager::Rpm => rpm::missing(wanted),
        PackageManager::Apt => apt::missing(wanted),
        PackageManager::Yum => yum::missing(wanted),
        PackageManager::Zypper => zypper::missing(wanted),
        PackageManager::Python => python::missing(wanted),
        PackageManager::Rubygems => rubygems::missing(wanted),
    }
}

pub(super) fn perform(wanted: &Packages, context: &mut StepContext) -> Result<StepResult> {
    let missing = inspect(wanted)?;
    match wanted.manager {
        _ if missing.is_empty() => Ok(StepResult::Unchanged),
        PackageManager::Rpm => rpm::install(&missing, context),
        PackageManager::Apt => apt::install(&missing, context),
        PackageManager::Yum => yum::install(&missing, context),
        PackageManager::Zypper => zypper::install(&missing, context),
        PackageManager::Python => python::install(&missing, context),
        PackageManager::Rubygems => rubygems::install(&missing, context),
    }
}

fn announce(packages: &[Package], context: &mut StepContext) {
    context.about_to_change(&packages.iter().map(|package| package.name.to_owned()).collect::<Vec<_>>());
}
