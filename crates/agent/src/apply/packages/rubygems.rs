//! RubyGems, which keeps several versions side by side.

use super::{Package, PackageInstaller, StepContext, announce, every_version};
use crate::host::programs;
use crate::journal::StepResult;
use cfn_boot_runtime::failure::Result;
use cfn_boot_template::model::Packages;

pub struct Gem;

impl PackageInstaller for Gem {
    fn missing<'a>(&self, wanted: &'a Packages) -> Result<Vec<Package<'a>>> {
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

    fn install(&self, missing: &[Package], context: &mut StepContext) -> Result<StepResult> {
        let gem = programs::require(&["gem"])?;
        announce(missing, context);
        for package in missing {
            let mut command = programs::command(&gem, ["install", "--both", "--no-document", package.name]);
            command.args(
                package.version.map(|version| ["--version".to_owned(), format!("= {version}")]).into_iter().flatten(),
            );
            context.runner.require(command)?;
        }
        Ok(StepResult::Changed)
    }
}
