//! `cfn-boot plan`.

mod drift;
mod from;
mod view;

use std::sync::Arc;

use clap::Args;

use self::drift::DriftReport;
use self::view::{View, findings_of, split_errors};
use super::agent::default_machine;
use super::flags::from::FromFlags;
use super::flags::{OutputFlags, ProjectFlag, SourceFlags};
use super::style;
use cfn_boot_analysis::calls::{TrailingCommand, other_config_sets, selection_of, trailing_command};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::fetch::Fetcher;
use cfn_boot_runtime::origin::{Finder, Found, Origin, Text};
use cfn_boot_runtime::{Failure, Result, exit, log};
use cfn_boot_template::{Document, Inputs, Rule, plan};
use cfn_boot_tools::predict::{self, EmptyMachine, Machine, Secrecy};

/// Show every step in the order in which it runs, and what it would change
///
/// On Linux it compares the steps with this machine, and on other systems with an empty machine. On an instance, with
/// no arguments, it plans what the instance's user data applies.
///
/// It does not need root, writes nothing and runs nothing from the template. With a local FILE, it uses the network
/// only to fetch the secrets of a file that already exists.
#[derive(Args)]
#[command(after_long_help = "Examples:
  cfn-boot plan template.yaml --fresh
  cfn-boot plan new.yaml --from old.yaml")]
pub struct PlanFlags {
    /// Compare with an empty machine instead of this one
    #[arg(long, conflicts_with = "from")]
    fresh: bool,
    /// Exit with 3 if this machine differs from the plan, or if its last run failed. Steps that every run repeats
    /// do not count as a difference. With --from, exit with 3 if the update changes a step or a launch
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    project: ProjectFlag,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    source: SourceFlags,
    #[command(flatten)]
    from: FromFlags,
}

pub fn main(flags: &PlanFlags) -> Result<u8> {
    let aws = Aws::for_query(None, flags.source.aws.access());
    if let Some(old) = flags.from.read(&flags.source, &aws)? {
        return from::main(old, flags, &aws);
    }
    let source = flags.project.apply(&flags.source)?;
    let found = if source.origin()? == Origin::Automatic { find_own(&source, &aws)? } else { source.find(&aws)? };
    let machine: &dyn Machine = if flags.fresh { &EmptyMachine } else { &default_machine() };
    compare(machine, found, aws, None, &source.ignored, &flags.output, flags.exit_code)
}

/// For `run --dry-run`. `command` is what follows `--`.
#[cfg(all(feature = "agent", target_os = "linux"))]
pub fn show(source: &SourceFlags, command: &[String], output: &OutputFlags) -> Result<u8> {
    let aws = Aws::new(source.aws.access());
    compare(&default_machine(), source.find(&aws)?, aws, Some(command), &[], output, false)
}

/// What this instance booted from. Off an instance, a FILE has been forgotten.
fn find_own(source: &SourceFlags, aws: &Arc<Aws>) -> Result<Found> {
    const ADVICE: &str = "give a FILE, or --stack and --resource";
    if default_machine().is_empty() {
        return Err(Failure::with_code(exit::BAD_FLAG, ADVICE));
    }
    let given = source.selection()?;
    let calls = Finder::new(aws, None, &given).own_calls().map_err(|error| {
        Failure::with_code(exit::BAD_FLAG, error).during("this does not seem to be an instance").advise(ADVICE)
    })?;
    Finder::new(aws, None, &selection_of(&calls, given)).find(&Finder::origin_of(&calls))
}

/// Without a `command`, it is the one in the template's user data. `judges_drift` is `--exit-code`.
fn compare(
    machine: &dyn Machine,
    found: Found,
    aws: Arc<Aws>,
    command: Option<&[String]>,
    ignored: &[Rule],
    output: &OutputFlags,
    judges_drift: bool,
) -> Result<u8> {
    if command.is_none_or(<[_]>::is_empty) {
        found.require_metadata()?;
    }
    let loaded = &found.loaded;
    let built = plan::build(&loaded.resolved, &loaded.config_sets);
    let built = if command.is_some() { built.for_run() } else { built };
    let mut plan = built.plan.clone();
    plan.add_command_line(&command.map_or_else(|| command_in_user_data(&found), <[_]>::to_vec));
    let secrecy = if output.show_secrets { Secrecy::Open } else { Secrecy::hiding(&loaded.resolved.secrets) };
    loaded.resolved.secrets.iter().for_each(|secret| log::hide(secret));
    cfn_boot_runtime::secrets::hide_in_plan(&plan);
    let findings = findings_of(&found, built, ignored, &secrecy);
    let (errors, others) = split_errors(&findings);
    let fetcher = Fetcher::new(aws.clone(), &plan.authentication);
    let fetch = |file: &_| fetcher.secret_content(file);
    let mut predictions = Vec::new();
    let drift = errors.is_empty().then(|| {
        predictions = predict::predict(&plan, machine, &fetch, &secrecy);
        let instance_id = aws.imds.identity().instance.map(|instance| instance.id);
        DriftReport::new(&plan, &mut predictions, machine, machine.history(&plan, &found.origin_name(), instance_id))
    });
    let view = View { found: &found, plan: &plan, predictions: &predictions, secrecy: &secrecy };
    if output.json {
        let mut json = view.json(if machine.is_empty() { "empty" } else { "local" }, &findings);
        drift.iter().for_each(|drift| drift.add_to_json(&mut json));
        log::print(format!("{json:#}\n"));
    } else if errors.is_empty() {
        let baseline = if machine.is_empty() { ", on an empty machine" } else { "" };
        let heading = view.heading(&loaded.config_sets, baseline);
        style::print(&[heading, view.steps(), view.findings(&others), view.summary()].concat());
    }
    errors.iter().for_each(|error| log::say(found.describe(error)));
    let Some(drift) = drift else { return Ok(exit::FAILURE) };
    if let Some(sets) = command.is_none().then(|| other_config_sets(&found)).flatten() {
        log::say(format!("note: user data runs other config sets than these; -c {sets} shows them"));
    }
    drift.say_reasons();
    if machine.needs_root() {
        log::say("note: without root, pending restarts are not known, nor is the outcome of the last run");
    }
    if judges_drift {
        drift.say_verdict();
    }
    let code = if judges_drift && drift.has_drift() { exit::HAS_CHANGES } else { 0 };
    // The process ends here, and freeing a large template node by node would take a tenth of its time.
    std::mem::forget((found, plan, predictions));
    Ok(code)
}

fn command_in_user_data(found: &Found) -> Vec<String> {
    let may_have_one = |text: &&Text| text.user_data.is_some() || text.source.contains("cfn-boot");
    let Some(text) = found.text.as_ref().filter(may_have_one) else { return Vec::new() };
    let command = match found.loaded.document.as_ref().filter(|document| document.is_template()) {
        Some(template) => trailing_command(text, template, found.loaded.resource.as_deref()),
        // The document may have come from a template's user data.
        None => {
            let outer = text.root().and_then(|root| Document::new(root, Inputs::new()));
            outer.ok().and_then(|outer| trailing_command(text, &outer, None))
        }
    };
    if command == Some(TrailingCommand::NeedsShell) {
        log::say("note: the command after -- in user data is not shown, as it is known only when the script runs");
    }
    if let Some(TrailingCommand::Words(words)) = command { words } else { Vec::new() }
}
