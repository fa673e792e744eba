//! The one record of a run, which `status`, `resume` and the report all read. `docs/reference/formats.md` describes it.

mod lock;
pub mod pending;
mod read;
mod record;
mod request;
mod state;
mod status;
mod store;
mod stored_plan;
mod takeover;
mod target;
pub mod versioned;
mod writer;

pub use lock::Lock;
pub(crate) use lock::open_directory;
pub use read::{is_only_in_memory, parse, read};
pub use record::{Delivery, FORMAT, Header, Outcome, Planned, Receipt, Record, StepResult, now};
pub use request::{OtherTargets, Request, StackSignal, StepEnvironment};
pub use state::{Run, StartingPoint};
pub use status::{RunStatus, StepStatus, timestamp};
pub use target::StackTarget;
pub use writer::Journal;
