//! The flags of `cfn-boot rehearse`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::from::FromFlags;
use super::{ProjectFlag, SourceFlags};
use cfn_boot_template::model::parse_duration;

/// Boot a template in a sandbox, and show what it changed
///
/// The sandbox is a throwaway copy of this machine or of an image, with its own network and a stand-in for AWS. The
/// steps do not get your environment variables, AWS keys or home directory. No signal is sent to AWS. The sandbox
/// protects against accidents, not against a malicious template.
///
/// The verdict lists what was skipped, faked or not run. The exit code is that of the boot, or of COMMAND if you give
/// one.
#[derive(Args)]
#[command(after_long_help = "Examples:
  cfn-boot rehearse template.yaml
  cfn-boot rehearse template.yaml --full -- test -f /etc/app.conf")]
pub struct RehearseFlags {
    /// Run the user data as cloud-init would, and report the signal that it sends
    #[arg(long, conflicts_with_all = ["configsets", "user_data"], requires = "file")]
    pub full: bool,
    /// Boot the sandbox's systemd, so that services start and waitFor checks run; needs root and systemd-nspawn
    #[arg(long)]
    pub systemd: bool,
    /// Copy this container image instead of this machine: a name in a registry, or an OCI or Docker archive
    #[arg(long, value_name = "REF", conflicts_with = "root")]
    pub image: Option<String>,
    /// Copy this directory, such as a mounted AMI, instead of this machine
    #[arg(long, value_name = "DIR", default_value = "/")]
    pub root: PathBuf,
    /// Run the steps with no network except loopback
    #[arg(long)]
    pub offline: bool,
    /// Share this machine's network, with its loopback services and its ports; needs root
    #[arg(long, conflicts_with = "offline")]
    pub host_network: bool,
    /// Fetch the private objects, secrets and parameters that the metadata names, with your credentials
    #[arg(long)]
    pub read_aws: bool,
    /// Use a local file as a stub for a secret, a parameter, an S3 object or a URL, such as secretsmanager:db=db.json
    #[arg(long, value_name = "LOCATION=PATH")]
    pub stub: Vec<String>,
    /// Replace a program with one that succeeds, and list its calls
    #[arg(long, value_name = "PROGRAM", value_parser = program)]
    pub fake: Vec<String>,
    /// Leave out the steps whose NAME or CONFIG:NAME matches this glob
    #[arg(long, value_name = "NAME")]
    pub skip: Vec<String>,
    /// Fail if the boot, the update or COMMAND takes longer [default: 1h, or with --full the template's timeout]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// With --full, how long to wait for a signal after user data ends, or for user data to end after a signal
    #[arg(long, value_name = "TIME", value_parser = parse_duration, default_value = "10s")]
    pub grace: Duration,
    /// Exit with 1 if there is a warning
    #[arg(long)]
    pub strict: bool,
    /// Print the status as JSON, with the changed files and what was not performed
    #[arg(long)]
    pub json: bool,
    /// Open a shell in the sandbox at the failing step, or at the end
    #[arg(long)]
    pub shell: bool,
    /// Show user data or a template that a Terraform plan marks as sensitive; known secrets stay masked
    #[arg(long)]
    pub show_sensitive: bool,
    #[command(flatten)]
    pub project: ProjectFlag,
    #[command(flatten)]
    pub source: SourceFlags,
    #[command(flatten)]
    pub from: FromFlags,
    /// Run COMMAND in the sandbox after the boot, and exit with its code
    #[arg(last = true, help_heading = None)]
    pub command: Vec<String>,
}

fn program(text: &str) -> Result<String, &'static str> {
    let is_name = !text.contains('/') && text.contains(char::is_alphanumeric);
    let is_path = text.starts_with('/') && !text.ends_with('/');
    if is_name || is_path { Ok(text.to_owned()) } else { Err("expected a program's name, or its absolute path") }
}
