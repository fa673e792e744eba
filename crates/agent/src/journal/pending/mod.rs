//! The store of pending work: what this machine must still do, whichever run comes next. `docs/reference/formats.md` describes it.

mod file;
mod keeper;
mod next_launch;
mod presence;
mod released;
mod updates;
mod work;

pub use file::{parse, read, read_or_warn, update};
pub use keeper::Keeper;
pub use next_launch::{Checks, NextLaunch, RunningService};
pub use presence::{Presence, ProcessId};
pub use updates::{PendingUpdate, UpdateEntry, UpdateScope, UpdateSource};
pub use work::{PendingWork, RestartsOf, RunSite};
