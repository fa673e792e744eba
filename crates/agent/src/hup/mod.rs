//! cfn-hup: runs hooks when a resource or its metadata changes.

mod config;
mod daemon;
mod initial;
mod poll;
mod state;
mod value;

pub use config::HupConfig;
pub use daemon::serve;
pub use poll::poll;
