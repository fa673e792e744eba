//! Takes the place of `cli/agent` in a build without the agent.

use std::ffi::OsString;

use clap::{CommandFactory, Subcommand};

use super::flags::AgentCommand;
use cfn_boot_runtime::{Failure, Layout, Result, exit};
use cfn_boot_tools::predict::{EmptyMachine, Machine};

/// What `plan` compares with. A laptop says nothing about an instance.
pub fn default_machine() -> impl Machine {
    EmptyMachine
}

pub fn prepare_process() {}

pub fn dispatch(_command: AgentCommand, _layout: &Layout) -> Result<u8> {
    let all = super::CliCommand::command();
    let names = all.get_subcommands().filter(|command| !command.is_hide_set()).map(clap::Command::get_name);
    let portable: Vec<_> = names.filter(|name| !AgentCommand::has_subcommand(name)).collect();
    let feature = if cfg!(target_os = "linux") { " and a build with the agent feature" } else { "" };
    let portable = portable.join(", ");
    Err(Failure::new(format!("this command needs Linux{feature}; the commands that work here are {portable}")))
}

/// No stack waits for this machine, so there is nobody to signal.
pub fn after_bad_flag(_arguments: &[OsString], _error: &clap::Error, _layout: &Layout) -> Result<u8> {
    Ok(exit::BAD_FLAG)
}

pub fn watch_init(_: &[OsString], work: impl FnOnce() -> Result<u8>) -> Result<u8> {
    work()
}
