//! What a command that runs, resumes or refuses a run has come to.

use crate::journal::Run;

pub struct Ran {
    pub exit_code: u8,
    /// `None` if there was nothing to do.
    pub run: Option<Run>,
}
