//! What the agent and the tools share: logs and masks, HTTP, AWS, downloads, and the formats of the console and the report.

pub mod aws;
pub mod diagnosis;
pub mod evidence;
pub mod failure;
pub mod fetch;
pub mod flags;
pub mod http;
pub mod layout;
pub mod log;
pub mod origin;
pub mod secrets;
pub mod threads;
