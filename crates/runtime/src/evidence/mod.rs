//! The formats in which a run reports its outcome, and from which `why` reads it.

pub mod cause;
pub mod console;
pub mod marker;
pub mod report;
