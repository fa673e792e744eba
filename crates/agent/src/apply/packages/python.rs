//! pip.

use std::collections::HashMap;

use super::tool::{self, Symptom};
use super::{Package, StepContext, announce, highest_version};
use crate::host::programs;
use crate::journal::StepResult;
use cfn_boot_runtime::Result;
use cfn_boot_template::model::Packages;

const NAMES: [&str; 2] = ["pip3", "pip"];

const EXTERNALLY_MANAGED: &str = "this system's Python is externally managed (PEP 668), so install the distribution's \
    package (python3-NAME), or make a virtual environment in a command, or write an /etc/pip.conf with \
    `break-system-packages = true` under [global] in an earlier config";

pub fn missing(wanted: &Packages) -> Result<Vec<Package<'_>>> {
    let query = ["list", "--format=freeze", "--disable-pip-version-check", "--no-cache-dir"];
    let answer = programs::ask(&programs::require(&NAMES)?, query)?;
    let pairs = answer.text.lines().filter_map(|line| line.split_once("=="));
    let installed: HashMap<_, _> = pairs.map(|(name, version)| (normalised(name), version)).collect();
    let is_installed = |package: &Package| {
        let version = installed.get(&normalised(package.name));
        version.is_some_and(|version| package.version.is_none_or(|pin| significant(pin) == significant(version)))
    };
    Ok(highest_version(wanted).filter(|package| !is_installed(package)).collect())
}

pub fn install(missing: &[Package], context: &mut StepContext) -> Result<StepResult> {
    let pip = programs::require(&NAMES)?;
    let specs = missing.iter().map(|package| match package.version {
        Some(url) if url.contains("://") && !url.starts_with('-') => url.to_owned(),
        _ => package.spec("=="),
    });
    let mut command = programs::command(&pip, ["install"]);
    command.env("PIP_DISABLE_PIP_VERSION_CHECK", "1").args(specs);
    announce(missing, context);
    let attempt = tool::run(command, context)?;
    let is_refused = attempt.failed_with(Symptom::ExternallyManaged);
    let result = attempt.into_result(&pip).map(|_| StepResult::Changed);
    result.map_err(|failure| if is_refused { failure.advise(EXTERNALLY_MANAGED) } else { failure })
}

fn normalised(name: &str) -> String {
    name.to_lowercase().replace(['_', '.'], "-")
}

/// The version without its final zeros. To pip, 1.0 and 1.0.0 are one version.
fn significant(version: &str) -> &str {
    version.trim_end_matches(".0")
}
