//! What the agent and the tools share: logs and masks, HTTP, AWS, downloads, and the formats of the console and the report.

pub mod aws;
pub mod diagnosis;
pub mod evidence;
mod failure;
pub mod fetch;
pub mod flags;
pub mod http;
pub mod layout;
pub mod log;
pub mod origin;
pub mod secrets;
pub mod threads;

pub use failure::{Failure, OrFail, Result, exit};
pub use layout::Layout;
