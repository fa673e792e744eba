//! `cfn-boot run`. A supervisor owns the deadline and the signal; a worker fetches and applies.

mod attempt;
mod channel;
mod delivery;
mod detach;
mod earlier_signals;
pub mod environment;
mod first_boot;
mod init_record;
mod leaving;
mod ownership;
mod ran;
mod remote_log;
mod report;
mod resume;
mod start;
mod supervisor;
mod warm_pool;
mod worker;

pub use detach::detach;
pub use first_boot::start_once;
pub use init_record::InitRecord;
pub use ran::Ran;
pub use resume::resume;
pub use start::{fail, start};
