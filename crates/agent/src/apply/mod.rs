//! A file for each section. Each looks at the machine without touching it and says what it would change;
//! the engine performs that, and a plan prints it.

pub mod accounts;
mod commands;
mod context;
pub mod ecs;
mod engine;
pub mod files;
pub mod mounts;
pub mod packages;
mod prefetches;
mod preflight;
mod progress;
mod reboot;
mod recording;
mod restarts;
mod scripts;
pub mod services;
mod sources;
mod wait_for;

pub use context::{Caller, End, Listener, StepContext};
pub use engine::{Engine, StepFailure};
pub use preflight::{checked_plan, keep_metadata_copy};
pub use progress::{banner, show_step};
pub use recording::run_and_record;
