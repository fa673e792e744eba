//! A file of flags for each command that needs the agent. These are in every build, so that the help is the same on any
//! system. The flags of the commands that user data calls are in `cfn_boot_runtime::flags`.

pub mod doctor;
pub mod from;
pub mod install;
pub mod rehearse;
pub mod status;

use std::path::PathBuf;

use clap::{Args, Subcommand};

pub use cfn_boot_runtime::flags::{OutputFlags, SourceFlags, ValueFlags, given, hup, init, run, signal};
pub use cfn_boot_runtime::origin::read_bytes;

#[derive(Subcommand)]
pub enum AgentCommand {
    #[command(display_order = 0)]
    Run(run::Flags),
    Rehearse(rehearse::Flags),
    Status(status::Flags),
    /// Continue a run that a reboot or a crash interrupted, deliver pending signals, or complete a warm pool's hook
    ///
    /// Exits with the run's code, or with 0 if nothing is pending. cfn-boot-resume.service calls this at boot.
    Resume,
    Doctor(doctor::Flags),
    Init(init::Flags),
    Signal(signal::Flags),
    Hup(hup::Flags),
    Install(install::Flags),
    /// Undo `cfn-boot install`, and restore the files that it replaced
    Uninstall(install::RootFlag),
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
