//! The flags of the commands that need the agent. They are in every build, so that the help is the same on any
//! system. The flags of the commands that user data calls are in `cfn_boot_runtime::flags`.

pub mod from;
pub mod rehearse;

use std::path::PathBuf;

use clap::{Args, Subcommand};

pub use cfn_boot_runtime::flags::{OutputFlags, SourceFlags, ValueFlags, given, hup, init, run, signal};
pub use cfn_boot_runtime::origin::read_bytes;

#[derive(Subcommand)]
pub enum AgentCommand {
    #[command(display_order = 0)]
    Run(run::RunFlags),
    Rehearse(rehearse::RehearseFlags),
    Status(StatusFlags),
    /// Continue a run that a reboot or a crash interrupted
    ///
    /// It also delivers pending signals, and completes the lifecycle hook of an instance that leaves a warm pool. It
    /// exits with the run's code, or with 0 if nothing is pending. cfn-boot-resume.service calls it at boot.
    #[command(after_long_help = "Example:\n  cfn-boot resume")]
    Resume,
    /// Check that this instance can reach AWS, its metadata, its secrets and its download hosts
    ///
    /// Without FILE or --stack, it checks the metadata that the instance's user data applies. It does not download
    /// files, try package repositories or run commands. It suggests a fix for each problem, and changes nothing.
    #[command(
        after_long_help = "Examples:\n  cfn-boot doctor --stack web --resource Server\n  cfn-boot doctor s3://my-bucket/init.yaml"
    )]
    Doctor(SourceFlags),
    Init(init::InitFlags),
    Signal(signal::SignalFlags),
    Hup(hup::HupFlags),
    Install(InstallFlags),
    /// Undo `cfn-boot install`, and restore the files that it replaced
    #[command(after_long_help = "Example:\n  cfn-boot uninstall --root /mnt/image")]
    Uninstall(RootFlag),
    /// Format the instance stores of `mounts` that a stop has left blank. Only a boot runs this
    #[command(hide = true)]
    MakeInstanceStores,
    /// Log the output of a daemon that a step has started. Only cfn-boot itself runs this
    #[command(hide = true)]
    Relay {
        log: PathBuf,
    },
}

#[derive(Args)]
pub struct ProjectFlag {
    /// Do not read the project file, .cfn-boot.yaml
    #[arg(long)]
    pub no_project: bool,
}

/// Put cfn-boot in /usr/bin, take over the names of AWS's tools, and install the systemd units
///
/// Existing files are renamed to NAME.before-cfn-boot. It is safe to run again.
#[derive(Args)]
#[command(after_long_help = "Example:\n  cfn-boot status --wait")]
pub struct StatusFlags {
    /// Show this downloaded report instead; - is standard input
    #[arg(conflicts_with = "wait")]
    pub file: Option<String>,
    /// Wait until the run has ended and has tried to signal
    #[arg(long)]
    pub wait: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct RootFlag {
    /// Change the image that is mounted at DIR instead of this machine
    #[arg(long, value_name = "DIR", default_value = "/")]
    pub root: PathBuf,
}

/// Put cfn-boot in /usr/bin, take over the names of AWS's tools, and install the systemd units
///
/// Existing files are renamed to NAME.before-cfn-boot. It is safe to run again.
#[derive(Args)]
#[command(after_long_help = "Examples:
  cfn-boot install
  cfn-boot install --first-boot --root /mnt/image")]
pub struct InstallFlags {
    /// Also run once on each new instance, without a command in user data
    #[arg(long)]
    pub first_boot: bool,
    #[command(flatten)]
    pub root: RootFlag,
}
