//! `cfn-boot why`.

use std::collections::BTreeMap;

use clap::Args;

use super::flags::given;
use super::flags::run::{log_group_name, report_place};
use super::style::{self, paint};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::ec2::is_instance_id;
use cfn_boot_runtime::evidence::cause::{FailureCause, pattern_of};
use cfn_boot_runtime::{Failure, OrFail, Result, exit, http, log};
use cfn_boot_tools::sources::Sources;
use cfn_boot_tools::why::{self, Answer, Instance, SharedCause, State, Subjects};

pub const IDS_IN_A_LINE: usize = 4;

/// Show why a stack, an Auto Scaling group or an instance failed to boot
///
/// It prints each cause once, with the instances that had it, and changes nothing. It exits with 0 if it could read the
/// stack, the group or an instance, even if the boot failed.
#[derive(Args)]
#[command(after_long_help = "Examples:
  cfn-boot why my-stack
  cfn-boot why i-0123456789abcdef0
  cfn-boot why --group my-group")]
pub struct WhyFlags {
    /// A stack's name or id, or the ids of instances. The stack may have been deleted
    #[arg(value_name = "STACK|INSTANCE", required_unless_present = "group")]
    subjects: Vec<String>,
    /// Look at this Auto Scaling group; it does not have to belong to a stack
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    #[command(flatten)]
    evidence: EvidenceFlags,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Where `why` and `wait` look, and as whom.
#[derive(Args)]
pub struct EvidenceFlags {
    /// Also read the reports that `run --report` uploaded here
    #[arg(long, value_name = "s3://BUCKET/PREFIX/", value_parser = report_place)]
    report: Option<(String, String)>,
    /// Also read the streams that `run --log-group` wrote here
    #[arg(long, value_name = "NAME", value_parser = log_group_name)]
    log_group: Option<String>,
    /// The region [default: from the stack's id, the environment or the profile]
    #[arg(long)]
    pub region: Option<String>,
    /// Use this profile of the AWS CLI
    #[arg(long, value_name = "NAME")]
    pub profile: Option<String>,
}

impl EvidenceFlags {
    pub fn sources(&self) -> Sources {
        Sources { report: self.report.clone(), log_group: self.log_group.clone() }
    }
}

pub fn main(flags: WhyFlags) -> Result<u8> {
    let WhyFlags { subjects, group, evidence, json } = flags;
    let (instances, mut stacks): (Vec<_>, Vec<_>) = subjects.into_iter().partition(|word| is_instance_id(word));
    if let [first, second, ..] = &stacks[..] {
        let message = format!("why takes one stack, and neither {first} nor {second} is the id of an instance");
        return Err(Failure::with_code(exit::BAD_FLAG, message));
    }
    let subjects = Subjects { stack: stacks.pop(), group, instances };
    let in_id = subjects.stack.as_deref().and_then(|stack| stack.strip_prefix("arn:")?.split(':').nth(2));
    let region = given(&evidence.region).or(in_id.map(str::to_owned));
    let answer = http::block_on(async {
        let aws = Aws::for_person(region, given(&evidence.profile)).await?;
        why::explain(aws, &subjects, evidence.sources()).await
    })?;
    answer.warnings.iter().for_each(log::warn);
    if json {
        log::print(safe_json(&serde_json::to_string_pretty(&answer).or_fail(|| "cannot write JSON")?) + "\n");
    } else {
        style::print(&format!("{}\n", in_words(&answer).join("\n").trim_start()));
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
        let named: Vec<_> = answer.without_failure.iter().filter(|each| each.state == State::Named).cloned().collect();
        lines.extend(list(&named).iter().map(|line| paint(style::PLAIN, line)));
    } else if answer.causes.is_empty() && answer.unknown.is_empty() {
        let limit = if answer.warnings.is_empty() { "" } else { " in what could be read" };
        lines.push(format!("\nNo failed instance was found{limit}."));
    }
    lines
}

fn count(instances: &[Instance]) -> String {
    log::counted(instances.len(), "instance")
}

pub fn cause_lines(cause: &FailureCause) -> Vec<String> {
    let mut lines: Vec<_> = cause.message.lines().map(|line| format!("  {line}")).collect();
    lines.extend(cause.output.iter().map(|line| format!("    | {line}")));
    lines.extend(cause.step.iter().map(|step| format!("  step: {step}")));
    lines.extend(cause.exit_code.map(|code| format!("  exit code: {code}")));
    lines
}

fn describe(shared: &SharedCause) -> Vec<String> {
    let mut lines = cause_lines(&shared.cause);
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
            State::Named => "named on the command line",
            State::Launched => "launched",
        };
        let notes: String = instance.notes.iter().map(|note| format!("; {note}")).collect();
        let key = (&*instance.resource, instance.state, pattern_of(&notes));
        let comma = if instance.resource.is_empty() { "" } else { ", " };
        let heading = format!("  {}{comma}{state}{notes}:", instance.resource);
        sets.entry(key).or_insert((heading, Vec::new())).1.push(&*instance.id);
    }
    let mut lines = Vec::new();
    for (heading, ids) in sets.into_values() {
        lines.push(heading);
        lines.extend(ids.chunks(IDS_IN_A_LINE).map(|ids| format!("    {}", ids.join(" "))));
    }
    lines
}
