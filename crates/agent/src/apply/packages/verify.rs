//! Checks an install against the package database, since apt, yum, dnf and zypper can exit with 0 and leave a package out.

use std::collections::BTreeSet;

use super::tool::LastLines;
use super::{Package, StepContext, announce};
use crate::journal::StepResult;
use cfn_boot_runtime::{Failure, Result, log};

/// What the database has for one entry of the template.
pub enum PackageState {
    /// The package itself, or those that provide or replace it, by their ids in the database.
    Packages(Vec<String>),
    Nothing,
    /// A group, a pattern, a .deb file or a URL, which only the tool can resolve.
    Unknown,
}

pub trait Database: Sized {
    /// `None` if this machine has no way to list it.
    fn read() -> Result<Option<Self>>;

    /// Each installed package, with its version.
    fn ids(&self) -> BTreeSet<&str>;

    fn find(&self, package: &Package) -> Result<PackageState>;
}

/// Fails if a package is absent after `run_tool` has succeeded.
pub fn install<D: Database>(
    missing: &[Package],
    context: &mut StepContext,
    run_tool: impl FnOnce(&mut StepContext) -> Result<LastLines>,
) -> Result<StepResult> {
    let before = D::read()?;
    let already_changed = context.restarts.changed.clone();
    announce(missing, context);
    let output = run_tool(context)?;
    let Some(after) = D::read()? else {
        log::warn("the package database cannot be read, so the install was not verified");
        return Ok(StepResult::Changed);
    };
    let old_ids = before.as_ref().map(D::ids).unwrap_or_default();
    let has_changed = old_ids != after.ids();
    let (mut absent, mut unchanged) = (Vec::new(), Vec::new());
    for package in missing {
        match after.find(package)? {
            PackageState::Nothing => absent.push(package.spec(" ")),
            PackageState::Packages(ids) if ids.iter().any(|id| !old_ids.contains(id.as_str())) => {}
            PackageState::Unknown if has_changed => {}
            PackageState::Packages(_) | PackageState::Unknown => unchanged.push(package.name.to_owned()),
        }
    }
    if !absent.is_empty() {
        let failure =
            Failure::new(format!("the package manager reported success, but did not install {}", absent.join(", ")))
                .advise("check the name and version, and that a repository has it and no setting excludes it");
        return Err(Failure { output, ..failure });
    }
    // What was there all along restarts no service.
    for trigger in context.plan.steps[context.step].triggers(&unchanged) {
        if !already_changed.contains(&trigger) {
            context.did_not_change(&trigger);
        }
    }
    Ok(if has_changed { StepResult::Changed } else { StepResult::Unchanged })
}
