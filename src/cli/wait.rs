//! `cfn-boot wait`.

use std::time::Duration;

use clap::Args;

use super::flags::given;
use super::style::{self, paint};
use super::why::{EvidenceFlags, IDS_IN_A_LINE, cause_lines};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::ec2::is_instance_id;
use cfn_boot_runtime::{Result, http, log};
use cfn_boot_template::model::parse_duration;
use cfn_boot_tools::wait::{self, BootEnding, SharedEnding, WaitRequest, WaitResult};

/// Wait until instances have booted, and fail with the cause if a boot fails
///
/// It reads the EC2 console output, and changes nothing. It also works for user data that does not use cfn-boot. It
/// exits with 0 if every boot succeeded, with the exit code of a failed boot, or with 124 on a timeout.
#[derive(Args)]
#[command(after_long_help = "Examples:
  cfn-boot wait i-0123456789abcdef0 --timeout 15m
  cfn-boot wait --group my-group")]
pub struct WaitFlags {
    /// The ids of the instances
    #[arg(value_name = "INSTANCE", required_unless_present = "group", value_parser = instance_id)]
    instances: Vec<String>,
    /// Wait until this Auto Scaling group has its desired capacity, and for each of its instances
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    group: Option<String>,
    /// Give up after this long, such as 90s or 15m
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "1h")]
    timeout: Duration,
    #[command(flatten)]
    evidence: EvidenceFlags,
}

fn instance_id(word: &str) -> Result<String, &'static str> {
    let advice = "an instance's id looks like i-0123456789abcdef0; for an Auto Scaling group, use --group";
    is_instance_id(word).then(|| word.to_ascii_lowercase()).ok_or(advice)
}

pub fn main(flags: WaitFlags) -> Result<u8> {
    let WaitFlags { instances, group, timeout, evidence } = flags;
    let result = http::block_on(async {
        let aws = Aws::for_person(given(&evidence.region), given(&evidence.profile)).await?;
        Ok(wait::wait(aws, WaitRequest { instances, group, sources: evidence.sources(), timeout }).await)
    })?;
    style::print(&in_words(&result, timeout));
    Ok(result.exit_code())
}

/// The worst comes last, since Terraform and CI systems show the end of the output.
fn in_words(result: &WaitResult, timeout: Duration) -> String {
    let mut parts = Vec::from_iter(result.endings.iter().rev().map(|shared| describe(shared, timeout).join("\n")));
    let shortfall = result.shortfall.as_ref().and_then(|ending| {
        let start = if matches!(ending, BootEnding::TimedOut(_)) { timed_out(timeout) } else { "Failed".to_owned() };
        Some(paint(style::RED, &format!("{start}: {}", ending.cause()?.message)))
    });
    parts.extend(shortfall);
    parts.join("\n\n") + "\n"
}

fn timed_out(timeout: Duration) -> String {
    format!("Timed out after {}", log::format_duration(timeout))
}

fn describe(shared: &SharedEnding, timeout: Duration) -> Vec<String> {
    let whose = match &shared.instances[..] {
        [only] => only.clone(),
        several => log::counted(several.len(), "instance"),
    };
    let title = match shared.ending {
        BootEnding::Succeeded => paint(style::GREEN, &format!("The boot of {whose} succeeded")),
        BootEnding::Failed(_) => paint(style::RED, &format!("The boot of {whose} failed")),
        BootEnding::TimedOut(_) => paint(style::RED, &format!("{}, waiting for {whose}", timed_out(timeout))),
    };
    let mut lines = Vec::new();
    if let Some(cause) = shared.ending.cause() {
        lines = cause_lines(cause);
        let first = shared.source.zip(shared.instances.first());
        lines.extend(first.map(|(source, id)| format!("  from: the {} of {id}", source.noun())));
        if shared.instances.len() > 1 {
            lines.push("  instances:".to_owned());
            lines.extend(shared.instances.chunks(IDS_IN_A_LINE).map(|ids| format!("    {}", ids.join(" "))));
        }
    }
    lines.extend(shared.doubt.as_ref().map(|(id, what)| format!("  This did not fail the boot of {id}: {what}")));
    lines.extend(shared.notes.iter().map(|note| format!("  {note}")));
    std::iter::once(title).chain(lines.iter().map(|line| paint(style::PLAIN, line))).collect()
}
