//! `cfn-boot init`, which is cfn-init.

use std::sync::Arc;

use crate::cli::flags::init::InitFlags;
use cfn_boot_agent::applied::Recorder;
use cfn_boot_agent::apply::{self, Caller, Listener};
use cfn_boot_agent::host::process;
use cfn_boot_agent::journal::pending::{Keeper, Presence, ProcessId, UpdateScope, UpdateSource};
use cfn_boot_agent::journal::{Planned, Record, StartingPoint};
use cfn_boot_agent::run::InitRecord;
use cfn_boot_agent::wiring::Wiring;
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::cloudformation::Resource;
use cfn_boot_runtime::evidence::console;
use cfn_boot_runtime::flags::{config_sets, given};
use cfn_boot_runtime::log::{self, Heartbeat};
use cfn_boot_runtime::origin::{Found, Text};
use cfn_boot_runtime::{Failure, Layout, Result, diagnosis, exit};
use cfn_boot_template::model::Section;
use cfn_boot_template::plan::Plan;

struct InitProgress<'a>(&'a Plan);

impl Listener for InitProgress<'_> {
    fn record(&mut self, record: Record) {
        if let Record::StepFinished { step, result, seconds } = record {
            apply::show_step(&self.0.steps[step].label, result, seconds);
        }
    }
}

pub fn main(flags: InitFlags, wiring: &Wiring) -> Result<u8> {
    let layout = &wiring.layout;
    log::start(layout, log::INIT_LOG, flags.verbose);
    let has_console = *layout == Layout::System && !flags.no_console;
    if has_console {
        Heartbeat::copy_to_console();
    }
    // `run --once` may come while the metadata is still being fetched.
    let _presence = Presence::under(ProcessId::ANY_INIT, layout);
    let aws = Aws::through(wiring.transport.clone(), flags.aws.access());
    let sets = config_sets(flags.configsets.as_deref());
    let mut applied = Recorder::new(layout);
    let prepared = process::end_steps_on_signal().and_then(|()| prepare(&flags, &aws, wiring)).map(|(found, plan)| {
        applied.set_origin(&found);
        (Planned::of(&plan, found.loaded), plan)
    });
    let planned = prepared.as_ref().ok().map(|(planned, _)| planned);
    let steps = planned.map_or(&[][..], |planned| &planned.steps);
    let scope = source_of(&flags).map(|source| UpdateScope::new(source, &sets, steps));
    let record = scope.and_then(|scope| InitRecord::begin(scope, planned, &aws, layout));
    let built = prepared.and_then(|(planned, plan)| {
        let _keeper = Keeper::new(layout);
        perform(&plan, applied, &aws, wiring).map(|()| (planned, plan))
    });
    apply::banner(if built.is_ok() { "Build complete" } else { "BUILD FAILED!" });
    match built {
        Ok((planned, plan)) => {
            if has_console {
                log::console_status(&console::init_succeeded(plan.steps.iter().map(|step| &*step.label.config)));
            }
            record.into_iter().for_each(|record| record.succeed(&plan, &planned, layout));
            apply::ecs::warn_if_held(layout);
            Ok(0)
        }
        Err(failure) => {
            let failure = Failure { exit_code: exit::FAILURE, ..diagnosis::explained(failure, &aws) };
            if has_console {
                log::console(&format!("error: {failure}"));
            }
            record.into_iter().for_each(|record| record.fail(&failure, layout));
            Err(failure)
        }
    }
}

/// `None` if the flags name nothing to apply, which is no failed update.
fn source_of(flags: &InitFlags) -> Option<UpdateSource> {
    match (&flags.files[..], given(&flags.stack), given(&flags.resource)) {
        ([], Some(_), Some(resource)) => Some(UpdateSource::Resource(resource)),
        ([file], None, None) => Some(UpdateSource::Document(file.clone())),
        _ => None,
    }
}

fn prepare(flags: &InitFlags, aws: &Aws, wiring: &Wiring) -> Result<(Found, Plan)> {
    let found = find(flags, aws)?;
    apply::keep_metadata_copy(&found.loaded.resolved.metadata, Caller::CfnInit, &wiring.layout);
    apply::banner("Starting build");
    let plan = apply::checked_plan(&found, Caller::CfnInit, &mut |finding, line| wiring.warn(finding, line))?;
    Ok((found, plan))
}

fn perform(plan: &Plan, applied: Recorder, aws: &Arc<Aws>, wiring: &Wiring) -> Result<()> {
    let (start, progress) = (StartingPoint::default(), &mut InitProgress(plan));
    let ended = apply::run_and_record(plan, &start, aws, applied, progress, Caller::CfnInit, wiring);
    ended.map(drop).map_err(|failed| {
        // Scripts and runbooks look for these words.
        let label = &plan.steps[failed.step].label;
        let summary = if label.section == Section::Commands {
            format!("Command {} failed", label.name)
        } else {
            format!("{label} failed")
        };
        log::notice(format!("Error occurred during build: {}", log::one_line(&summary)));
        failed.failure
    })
}

fn find(flags: &InitFlags, aws: &Aws) -> Result<Found> {
    let _heartbeat = Heartbeat::start("fetching the metadata");
    let sets = config_sets(flags.configsets.as_deref());
    let found = match (&flags.files[..], given(&flags.stack), given(&flags.resource)) {
        ([], Some(stack), Some(name)) => Found::in_stack(aws, Resource { stack, name }, &sets)?,
        ([file], None, None) => {
            let text = Text::from_file(file)?;
            let metadata = Some(text.parse()?).filter(|metadata| metadata.is_map() && !metadata.is_empty());
            let metadata =
                metadata.ok_or_else(|| Failure::new(format!("{} does not specify any metadata", text.name)))?;
            return Ok(Found { text: Some(text), ..Found::delivered(Some(metadata), None, &sets) });
        }
        _ => return Err(Failure::new("give either --stack and --resource, or one file, or - for standard input")),
    };
    found.require_metadata().map(|()| found)
}
