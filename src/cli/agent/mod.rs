//! The commands that need the agent: their wiring, and what they print. Their flags are in `cli::flags`.
//! `cli/no_agent.rs` must have the same public items.

mod doctor;
mod hup;
mod init;
pub mod inspect;
mod install;
mod rehearse;
mod run;
mod signal;
mod status;

pub use run::after_bad_flag;

use super::flags::AgentCommand;
use crate::cli::agent::inspect::LocalMachine;
use cfn_boot_agent::apply::rehearsed;
use cfn_boot_agent::host::{machine, process, signals};
use cfn_boot_runtime::failure::Result;
use cfn_boot_runtime::http::LongWaits;
use cfn_boot_runtime::layout::Layout;
use cfn_boot_runtime::log;
use cfn_boot_tools::predict::Machine;

/// What `plan` compares with.
pub const DEFAULT_MACHINE: &dyn Machine = &LocalMachine;

/// Call it before any thread starts.
pub fn prepare_process() {
    machine::use_built_in_name_lookups();
    signals::set_defaults();
    rehearsed::join();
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
        LongWaits::Always.allow();
        log::hide_environment();
    }
    if matches!(command, AgentCommand::Init(_)) {
        process::shared_masks::join();
    }
    rehearsed::note_region(match &command {
        AgentCommand::Run(flags) => flags.source.aws.region.as_deref(),
        AgentCommand::Init(flags) => flags.aws.region.as_deref(),
        AgentCommand::Signal(flags) => flags.aws.region.as_deref(),
        _ => None,
    });
    match command {
        AgentCommand::Run(flags) => run::main(flags, layout),
        AgentCommand::Rehearse(flags) => rehearse::main(flags),
        AgentCommand::Status(flags) => status::main(&flags, layout),
        AgentCommand::Resume => cfn_boot_agent::run::resume(layout),
        AgentCommand::Doctor(flags) => doctor::main(flags),
        AgentCommand::Init(flags) => init::main(flags, layout),
        AgentCommand::Signal(flags) => signal::main(flags, layout),
        AgentCommand::Hup(flags) => hup::main(&flags, layout),
        AgentCommand::Install(flags) => install::install(&flags),
        AgentCommand::Uninstall(root) => install::uninstall(&root),
        AgentCommand::Relay { log } => cfn_boot_agent::host::process::relay::serve(log),
    }
}
