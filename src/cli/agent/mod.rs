//! The commands that need the agent: their wiring, and what they print. Their flags are in `cli::flags`.
//! `cli/no_agent.rs` must have the same public items.

mod doctor;
mod hup;
mod init;
mod inspect;
mod install;
mod rehearse;
mod run;
mod signal;
mod status;

use std::ffi::OsString;

use super::flags::AgentCommand;
use cfn_boot_agent::host::{machine, process, signals};
use cfn_boot_agent::wiring::Wiring;
use cfn_boot_runtime::{Layout, Result, log};
use cfn_boot_tools::predict::Machine;

/// What `plan` compares with.
pub fn default_machine() -> impl Machine {
    inspect::LocalMachine::default()
}

pub use cfn_boot_rehearse::watch_init;

/// Call it before any thread starts.
pub fn prepare_process() {
    machine::use_built_in_name_lookups();
    signals::set_defaults();
    cfn_boot_rehearse::join();
}

/// The agent's wiring. A sandbox puts its own parts between the agent and the world.
fn wiring(layout: &Layout, region: Option<&str>) -> Wiring {
    cfn_boot_rehearse::sandbox_wiring(layout, region).unwrap_or_else(|| Wiring::direct(layout.clone()))
}

pub fn after_bad_flag(arguments: &[OsString], error: &clap::Error, layout: &Layout) -> Result<u8> {
    run::after_bad_flag(arguments, error, &wiring(layout, None))
}

pub fn dispatch(command: AgentCommand, layout: &Layout) -> Result<u8> {
    if matches!(
        command,
        AgentCommand::Run(_)
            | AgentCommand::Resume
            | AgentCommand::Init(_)
            | AgentCommand::Signal(_)
            | AgentCommand::Hup(_)
    ) {
        log::hide_environment();
    }
    if matches!(command, AgentCommand::Init(_)) {
        process::shared_masks::join();
    }
    let region = match &command {
        AgentCommand::Run(flags) => flags.source.aws.region.as_deref(),
        AgentCommand::Init(flags) => flags.aws.region.as_deref(),
        AgentCommand::Signal(flags) => flags.aws.region.as_deref(),
        _ => None,
    };
    let wiring = &wiring(layout, region);
    match command {
        AgentCommand::Run(flags) => run::main(flags, wiring),
        AgentCommand::Rehearse(flags) => rehearse::main(flags),
        AgentCommand::Status(flags) => status::main(&flags, layout),
        AgentCommand::Resume => cfn_boot_agent::run::resume(wiring),
        AgentCommand::Doctor(flags) => doctor::main(&flags),
        AgentCommand::Init(flags) => init::main(flags, wiring),
        AgentCommand::Signal(flags) => signal::main(flags, wiring),
        AgentCommand::Hup(flags) => hup::main(&flags, wiring),
        AgentCommand::Install(flags) => install::install(&flags),
        AgentCommand::Uninstall(root) => install::uninstall(&root),
        AgentCommand::Relay { log } => cfn_boot_agent::host::process::relay::serve(log),
    }
}
