//! What `init` and `run` both do between finding metadata and the first step.

use super::Caller;
use crate::host::files;
use cfn_boot_runtime::layout::{Layout, make_private_directory};
use cfn_boot_runtime::origin::Found;
use cfn_boot_runtime::{Failure, Result, log};
use cfn_boot_template::plan::{self, Plan};
use cfn_boot_template::{Finding, INIT_KEY, JsonStyle, Node};

const MOST_SHOWN: usize = 20;

/// The plan, unless the chosen configs hold a mistake. Each warning goes to `warn`, with the line that shows it.
pub fn checked_plan(found: &Found, caller: Caller, warn: &mut dyn FnMut(&Finding, String)) -> Result<Plan> {
    let loaded = &found.loaded;
    let built = plan::build(&loaded.resolved, &loaded.config_sets).for_boot();
    let built = if caller == Caller::Run { built.for_run() } else { built };
    loaded.resolved.secrets.iter().for_each(|secret| log::hide(secret));
    cfn_boot_runtime::secrets::hide_in_plan(&built.plan);
    let (errors, warnings): (Vec<_>, Vec<_>) = built.findings.iter().partition(|finding| finding.is_error());
    for warning in warnings.iter().take(MOST_SHOWN) {
        let (line, column, rule) = (warning.position.line, warning.position.column, warning.rule.name());
        let place = found.text.as_ref().map(|text| format!("{}:{line}:{column}: [{rule}]: ", text.name));
        warn(warning, log::one_line(&format!("{}{warning}", place.unwrap_or_default())));
    }
    if !errors.is_empty() {
        let describe = |error: &&Finding| format!("\n  {}", log::one_line(&found.describe(error)));
        let listed: String = errors.iter().take(MOST_SHOWN).map(describe).collect();
        return Err(Failure::new(format!("the metadata cannot be applied, and no step has run:{listed}")));
    }
    if !loaded.resolved.metadata.is_empty() && loaded.resolved.metadata.get(INIT_KEY).is_none_or(Node::is_empty) {
        log::notice(format!("the metadata has nothing under {INIT_KEY}, so there is nothing to configure"));
    }
    let sets = if loaded.config_sets.is_empty() { plan::DEFAULT_SET.to_owned() } else { loaded.config_sets.join(", ") };
    log::info(format!("Running configSets: {sets}"));
    Ok(built.plan)
}

/// Writes /var/lib/cfn-init/data/metadata.json, which scripts and agents read. The boot continues if that fails.
/// Only cfn-init leaves the secrets in it, and only in the system's own directories.
pub fn keep_metadata_copy(metadata: &Node, caller: Caller, layout: &Layout) {
    let keeps_secrets = caller == Caller::CfnInit && *layout == Layout::System;
    let copy = if keeps_secrets { metadata.clone() } else { metadata.map_text(&log::masked) };
    let write = || {
        layout.prepare()?;
        make_private_directory(&layout.init_state())?;
        make_private_directory(&layout.init_state().join("data"))?;
        files::write_without_sync(&layout.metadata_copy(), copy.to_json(JsonStyle::PythonIndented).as_bytes())
    };
    if let Err(error) = write() {
        log::info(format!("Cannot keep a copy of the metadata: {error}"));
    }
}
