//! One static binary that replaces cfn-init and cfn-signal on Linux.
//!
//! The command line is the interface; `docs/architecture.md` maps the crates.

#![forbid(unsafe_code)]

mod cli;

/// For `tests/fuzz`.
#[doc(hidden)]
pub use cli::project::ProjectSettings;

/// Runs the command line of this process. Call it before any thread starts.
pub fn main() -> std::process::ExitCode {
    cfn_boot_runtime::threads::spare_address_space();
    cli::main(std::env::args_os().collect()).into()
}
