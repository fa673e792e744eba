//! The record of what `run` and `cfn-init` have applied to this machine, over all their runs. `plan` finds drift with
//! it, and cfn-hup an update that came before its first poll. `docs/reference/formats.md` describes it.

mod compare;
mod digest;
mod file_state;
mod record;
mod recorder;
mod snapshot;
mod store;

pub use compare::compare;
pub use recorder::Recorder;
pub use snapshot::Snapshot;
pub use store::snapshots_of;
