//! RubyGems, which keeps several versions side by side.

use super::{Package, StepContext, announce, every_version};
use crate::host::programs;
use crate::journal::StepResult;
use cfn_boot_runtime::Result;
use cfn_boot_template::model::Packages;

pub fn missing(wanted: &Packages) -> Result<Vec<Package<'_>>> {
    let answer = programs::ask(&programs::require(&["gem"])?, ["list", "--local"])?;
    // A line reads `name (2.0 x86_64-linux, default: 1.0)`.
    let is_installed = |package: &Package| {
        let versions = answer.text.lines().find_map(|line| line.strip_prefix(package.name)?.strip_prefix(" ("));
        versions.is_some_and(|versions| {
            package.version.is_none_or(|pin| versions.split([' ', ',', ')']).any(|version| version == pin))
        })
    };
    Ok(every_version(wanted).filter(|package| !is_installed(package)).collect())
}

pub fn install(missing: &[Package], context: &mut StepContext) -> Result<StepResult> {
    let gem = programs::require(&["gem"])?;
    announce(missing, context);
    for package in missing {
        let mut command = programs::command(&gem, ["install", "--both", "--no-document", package.name]);
        if let Some(version) = package.version {
            command.args(["--version", &format!("= {version}")]);
        }
        context.runner.require(command)?;
    }
    Ok(StepResult::Changed)
}
