//! One static binary that replaces cfn-init and cfn-signal on Linux.
//!
//! The command line is the interface; `docs/architecture.md` maps the modules.
#![allow(dead_code, unused_imports)]

mod init;
mod plan;
mod template;

/// Runs the command line of this process.
pub fn main() -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
