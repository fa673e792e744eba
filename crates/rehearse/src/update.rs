//! The update of `--from`, as it runs inside the sandbox under `--full`: through cfn-hup's hooks, or else through cfn-init.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::programs::write;
use super::scenario::Scenario;
use super::wiring::StepLog;
use super::work;
use crate::shared::{self, DIRECTORY, NOTES, Note};
use cfn_boot_agent::apply::Listener;
use cfn_boot_agent::host::process::{Options, Runner};
use cfn_boot_agent::host::programs;
use cfn_boot_runtime::{OrFail, Result, log};

/// The name of the action that applies an update which no hook has applied.
pub const CFN_INIT: &str = "cfn-init";
const HUP_CONFIG: &str = "/etc/cfn/cfn-hup.conf";

#[derive(Serialize, Deserialize)]
pub struct StackUpdate {
    /// The names of the two documents, for messages.
    pub old_name: String,
    pub new_name: String,
    /// The steps of the new one.
    pub scenario: Scenario,
    pub warnings: Vec<String>,
    pub forecast: Forecast,
}

impl StackUpdate {
    /// Whether it has metadata that `old` has not, and so something for a hook to notice.
    pub fn changes_metadata_of(&self, old: &Scenario) -> bool {
        let known = || old.stack.resources.values().flat_map(|resource| &resource.metadata).chain(&old.applied);
        self.scenario.applied.iter().any(|new| known().all(|known| known != new))
    }
}

/// How `plan --from` expects running instances to get the change.
#[derive(Default, Serialize, Deserialize)]
pub enum Forecast {
    /// They may be replaced, or there is nothing to get.
    #[default]
    NoHookNeeded,
    OnlyByHook,
    /// With the reasons.
    Never(String),
}

/// Lets cfn-hup look at the stack once, if the boot has configured it. A hook's failure is recorded, and not returned.
pub fn poll() -> Result<u8> {
    let mut runner = work::as_a_service()?;
    if Path::new(HUP_CONFIG).exists() {
        // cfn-hup has shown why it could not start, and `apply` then finds that no hook ran.
        _ = run_own(&["hup", "--no-daemon"], "cfn-hup", &mut runner);
    }
    Ok(0)
}

/// `metadata` is JSON text, or empty if the template has only user data.
pub fn apply(metadata: &str, config_sets: &[String], is_changed: bool) -> Result<u8> {
    poll()?;
    let shared = Path::new(DIRECTORY);
    if metadata.is_empty() || shared::read(&shared.join(NOTES)).iter().any(|note| matches!(note, Note::ActionBegan(_)))
    {
        return Ok(0);
    }
    if !is_changed {
        log::say("The metadata has not changed, so the rehearsal only repeats its steps.");
    }
    let (file, sets) = (format!("{DIRECTORY}/update.json"), format!("--configsets={}", config_sets.join(",")));
    write(Path::new(&file), metadata, 0o600).or_fail(|| "cannot store the new metadata")?;
    let mut runner = work::as_a_service()?;
    StepLog.action_started(CFN_INIT);
    let ended = run_own(&["init", &sets, &file], CFN_INIT, &mut runner);
    StepLog.action_ended(CFN_INIT, ended.as_ref().err());
    _ = fs::remove_file(file);
    Ok(0)
}

fn run_own(arguments: &[&str], name: &str, runner: &mut Runner) -> Result<()> {
    let command = programs::command(format!("{DIRECTORY}/cfn-boot"), arguments);
    runner.run(command, name, Options { echo: true, ..Options::default() })?.into_result("it")
}
