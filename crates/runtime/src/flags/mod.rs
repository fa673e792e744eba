//! The command lines of the tools that user data calls. One definition reads them at boot, and in a template's scripts.

mod call;
pub mod get_metadata;
pub mod hup;
pub mod init;
pub mod run;
pub mod salvage;
mod shared;
pub mod signal;

pub use call::{Call, CallReader, Flag, Tool};
pub use shared::{AwsFlags, OutputFlags, SourceFlags, ValueFlags, assignment, config_sets, given};
