//! Why something could not be done, and the exit code that says so.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

pub mod exit {
    pub const FAILURE: u8 = 1;
    pub const BAD_FLAG: u8 = 2;
    pub const STILL_RUNNING: u8 = 3;
    /// From `plan --exit-code`.
    pub const HAS_CHANGES: u8 = 3;
    pub const UNDELIVERED: u8 = 75;
    pub const TIMED_OUT: u8 = 124;

    pub fn for_signal(number: i32) -> u8 {
        u8::try_from(128 + number).unwrap_or(FAILURE)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub exit_code: u8,
    /// What failed, why, and what to do.
    pub message: String,
    /// The last lines that the failed process printed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub output: Vec<String>,
    /// The server that gave no answer, for a diagnosis.
    #[serde(skip)]
    pub unreached: Option<String>,
    /// The end of the message that says what to do, if `advise` added it.
    #[serde(skip)]
    pub advice: Option<String>,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub fn new(message: impl Display) -> Self {
        Self::with_code(exit::FAILURE, message)
    }

    pub fn with_code(exit_code: u8, message: impl Display) -> Self {
        Self { exit_code, message: message.to_string(), output: Vec::new(), unreached: None, advice: None }
    }

    /// Puts what was being done in front of the cause.
    pub fn during(self, what: impl Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }

    /// Puts what to do after the cause.
    pub fn advise(self, advice: impl Display) -> Self {
        let advice = format!("; {advice}");
        Self { message: self.message + &advice, advice: Some(advice), ..self }
    }

    pub fn without_advice(&self) -> &str {
        self.advice.as_ref().and_then(|advice| self.message.strip_suffix(advice)).unwrap_or(&self.message)
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.output.iter().try_for_each(|line| write!(f, "\n  | {line}"))
    }
}

pub trait OrFail<T> {
    /// Turns any error into a failure that reads `WHAT: ERROR`.
    fn or_fail<D: Display>(self, what: impl FnOnce() -> D) -> Result<T>;
}

impl<T, E: Display> OrFail<T> for Result<T, E> {
    fn or_fail<D: Display>(self, what: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| Failure::new(format!("{}: {error}", what())))
    }
}
