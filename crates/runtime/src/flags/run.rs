//! The flags of `cfn-boot run`.

use std::time::Duration;

use clap::Args;

use super::{OutputFlags, SourceFlags};
use cfn_boot_template::model::{is_bucket_name, parse_duration};

/// Fetch the metadata, apply it and signal the outcome, even if a step fails or hangs
///
/// With no arguments, it applies the metadata document in the instance's user data. If there is none, it applies the
/// metadata of the instance's own stack and resource.
#[derive(Args, Default)]
#[command(after_long_help = "Exit codes:
  0      every step succeeded, or had its failure ignored
  N      the failed process's own code, or 128+N for signal N
  124    a timeout expired
  75     the steps succeeded, but the signal could not be delivered
  2      a bad flag
  1      anything else

Examples:
  cfn-boot run --stack web --resource Server --timeout 12m
  cfn-boot run s3://my-bucket/boot.yaml --lifecycle-hook launch")]
pub struct RunFlags {
    /// Fail if the whole run takes longer, reboots included: 90s, 15m, 1h [default with --lifecycle-hook: 1h]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// Start the run as a systemd unit and return immediately
    #[arg(long)]
    pub detach: bool,
    /// Do nothing if cfn-boot or cfn-init has already run on this instance
    #[arg(long, conflicts_with = "detach")]
    pub once: bool,
    /// Show what would change, as `cfn-boot plan` does, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub output: OutputFlags,
    /// Do not write errors and output to the console; a detached or suspended run still writes its state there
    #[arg(long)]
    pub no_console: bool,
    /// Log more to cfn-init.log
    #[arg(short, long)]
    pub verbose: bool,
    #[command(flatten)]
    pub source: SourceFlags,
    #[command(flatten)]
    pub signal: SignallingFlags,
    /// Run COMMAND last; if it fails, FAILURE is signalled
    #[arg(last = true, help_heading = None)]
    pub command: Vec<String>,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Signalling")]
pub struct SignallingFlags {
    /// Signal this resource, such as the Auto Scaling group of a launch template
    #[arg(long, value_name = "RESOURCE")]
    pub signal_resource: Option<String>,
    /// Signal this wait handle instead of the stack
    #[arg(long, value_name = "URL")]
    pub wait_handle: Option<String>,
    /// Complete this Auto Scaling lifecycle hook instead of signalling the stack
    #[arg(long, value_name = "NAME")]
    pub lifecycle_hook: Option<String>,
    /// Do not send any signal
    #[arg(long)]
    pub no_signal: bool,
    /// Keep trying to signal for this long [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub signal_timeout: Option<Duration>,
    /// Upload a report before signalling: the run's status, and its log if it failed
    #[arg(long, value_name = "s3://BUCKET/PREFIX/", value_parser = report_place)]
    pub report: Option<(String, String)>,
    /// Stream the masked log to this CloudWatch Logs group
    #[arg(long, value_name = "NAME", value_parser = log_group_name)]
    pub log_group: Option<String>,
}

pub fn log_group_name(text: &str) -> Result<String, &'static str> {
    let is_valid = crate::aws::logs::is_group_name(text);
    is_valid.then(|| text.to_owned()).ok_or("expected a log group's name: up to 512 letters, digits and . _ - / #")
}

pub fn report_place(text: &str) -> Result<(String, String), &'static str> {
    let place = text.strip_prefix("s3://").map(|path| path.split_once('/').unwrap_or((path, "")));
    let (bucket, prefix) = place.filter(|(bucket, _)| is_bucket_name(bucket)).ok_or("expected s3://BUCKET/PREFIX/")?;
    let slash = if prefix.is_empty() || prefix.ends_with('/') { "" } else { "/" };
    Ok((bucket.to_owned(), format!("{prefix}{slash}")))
}
