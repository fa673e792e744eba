//! `cfn-boot why`.

use std::collections::BTreeMap;

use clap::Args;

use super::flags::given;
use super::flags::run::{log_group_name, report_place};
use super::style::{self, paint};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::{OrFail, Result, http, log};
use cfn_boot_tools::why::{self, Answer, Instance, SharedCause, Sources, State};

const IDS_IN_A_LINE: usize = 4;

/// Show why a deployment failed: each distinct cause once, with its instances
///
/// It only reads. It exits with 0 if it could read the stack or the group, whatever it found there.
#[derive(Args)]
pub struct WhyFlags {
    /// The stack's name or id; it may have been deleted
    #[arg(required_unless_present = "group")]
    stack: Option<String>,
    /// Look at this Auto Scaling group, which needs no stack
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// Also read the reports that `run --report` uploaded here
    #[arg(long, value_name = "s3://BUCKET/PREFIX/", value_parser = report_place)]
    report: Option<(String, String)>,
    /// Also read the streams that `run --log-group` wrote here
    #[arg(long, value_name = "NAME", value_parser = log_group_name)]
    log_group: Option<String>,
    /// The region [default: that of the stack's id, the environment or the profile]
    #[arg(long)]
    region: Option<String>,
    /// Use this profile of the AWS CLI
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn main(flags: WhyFlags) -> Result<u8> {
    let WhyFlags { stack, group, report, log_group, region, profile, json } = flags;
    let in_id = stack.as_deref().and_then(|stack| stack.strip_prefix("arn:")?.split(':').nth(2)).map(str::to_owned);
    let answer = http::block_on(async {
        let aws = Aws::for_person(given(&region).or(in_id), given(&profile)).await?;
        why::explain(aws, stack.as_deref(), group.as_deref(), Sources { report, log_group }).await
    })?;
    answer.warnings.iter().for_each(log::warn);
    if json {
        log::print(safe_json(&serde_json::to_string_pretty(&answer).or_fail(|| "cannot write JSON")?) + "\n");
    } else {
        style::print(&(in_words(&answer).join("\n") + "\n"));
    }
    Ok(0)
}

/// JSON escapes only the first 32 control characters, and a terminal also obeys those from 127 to 159.
pub fn safe_json(json: &str) -> String {
    let escape = |c: char| if c >= '\x7f' && c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    json.chars().map(escape).collect()
}

fn in_words(answer: &Answer) -> Vec<String> {
    let mut lines = Vec::new();
    if let Some(stack) = &answer.stack {
        let title = format!("Stack {}: {} (the operation began at {})", stack.name, stack.status, stack.started);
        lines.push(paint(style::BOLD, &title));
    }
    lines.extend(answer.group.iter().map(|group| paint(style::BOLD, &format!("Auto Scaling group {group}"))));
    for failure in &answer.failures {
        lines.push(paint(style::PLAIN, &format!("  {} {}: {}", failure.resource, failure.status, failure.reason)));
    }
    for (index, shared) in answer.causes.iter().enumerate() {
        let title = format!("Cause {} of {}, on {}", index + 1, answer.causes.len(), count(&shared.instances));
        lines.extend([String::new(), paint(style::RED, &title)]);
        lines.extend(describe(shared).iter().map(|line| paint(style::PLAIN, line)));
    }
    if !answer.unknown.is_empty() {
        lines.extend([String::new(), paint(style::YELLOW, &format!("No cause found for {}", count(&answer.unknown)))]);
        lines.extend(list(&answer.unknown).iter().map(|line| paint(style::PLAIN, line)));
        lines.push("  A console can lag by minutes, and may be gone an hour after its instance.".to_owned());
        lines.push("  To keep the evidence, boot with cfn-boot run --report or --log-group.".to_owned());
    }
    if !answer.without_failure.is_empty() {
        lines.push(format!("\nThe evidence of {} shows no failure.", count(&answer.without_failure)));
    } else if answer.causes.is_empty() && answer.unknown.is_empty() {
        let limit = if answer.warnings.is_empty() { "" } else { " in what could be read" };
        lines.push(format!("\nNo failed instance was found{limit}."));
    }
    lines
}

fn count(instances: &[Instance]) -> String {
    log::counted(instances.len(), "instance")
}

fn describe(shared: &SharedCause) -> Vec<String> {
    let cause = &shared.cause;
    let mut lines: Vec<_> = cause.message.lines().map(|line| format!("  {line}")).collect();
    lines.extend(cause.output.iter().map(|line| format!("    | {line}")));
    lines.extend(cause.step.iter().map(|step| format!("  step: {step}")));
    lines.extend(cause.exit_code.map(|code| format!("  exit code: {code}")));
    let first = shared.instances.first().and_then(|first| Some((first.source?.noun(), &first.id)));
    lines.extend(first.map(|(source, id)| format!("  from: the {source} of {id}")));
    lines.extend(list(&shared.instances));
    lines
}

/// Instances of which the same is known share a heading.
fn list(instances: &[Instance]) -> Vec<String> {
    let mut sets = BTreeMap::new();
    for instance in instances {
        let state = match instance.state {
            State::SignalledFailure => "signalled FAILURE",
            State::Replaced => "given up by Auto Scaling",
            State::NeverSignalled => "never signalled",
            State::NotSignalledYet => "no signal yet",
            State::MaybeSilent => "in a stack whose wait condition lacks a signal",
            State::Launched => "launched",
        };
        let notes: String = instance.notes.iter().map(|note| format!("; {note}")).collect();
        let key = (&*instance.resource, instance.state, cfn_boot_runtime::evidence::cause::pattern_of(&notes));
        let heading = format!("  {}, {state}{notes}:", instance.resource);
        sets.entry(key).or_insert((heading, Vec::new())).1.push(&*instance.id);
    }
    let mut lines = Vec::new();
    for (heading, ids) in sets.into_values() {
        lines.push(heading);
        lines.extend(ids.chunks(IDS_IN_A_LINE).map(|ids| format!("    {}", ids.join(" "))));
    }
    lines
}
