//! What earlier runs have recorded on a machine.

/// What the record of what was applied says of one step.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Recorded {
    /// It may have been applied before the record began, or its files cannot be read.
    Unknown,
    /// No run has finished it.
    NotApplied,
    /// It was last applied with another URL, content or command.
    OtherVersion,
    /// It was applied, and its files have changed since. Each sentence names one.
    Altered(Vec<String>),
    /// It was applied, and its files are as the runs left them. They are `rewritten` if a later step changed them.
    Intact { rewritten: bool },
}

#[derive(Default)]
pub struct History {
    /// One for each step of the plan, or none if there is no record.
    pub steps: Vec<Recorded>,
    pub why_no_record: Option<String>,
    /// A sentence for each run that has failed or is unfinished.
    pub failures: Vec<String>,
}
