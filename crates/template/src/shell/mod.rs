//! Shell scripts: bash's grammar, and the commands that a script runs, in order. Nothing is executed.
//!
//! The parser is our own because it runs as root on any user data, and because a syntax error must be certain.
//! brush-parser has open reports of hangs, stack overflows and rejected valid scripts, and tree-sitter-bash is C code that
//! is built to recover from errors. Neither was measured. `docs/reference/rules.md` compares this parser with `bash -n`.

mod branches;
mod builtins;
mod compound;
mod endings;
mod expansion;
mod guards;
mod invocation;
mod listing;
mod parser;
mod quoting;
mod syntax;
mod trace;
mod unchecked;
mod words;
mod wrappers;

#[cfg(test)]
mod tests;

pub use guards::Question;
pub use invocation::{Argument, Invocation, Status, When, file_name, is_known, readable};
pub use listing::Trace;
pub use parser::quoting_of;
pub use quoting::{Quoting, QuotingMap};
pub use syntax::{Join, Problem, Remark};
pub use trace::{BYTES_IN_A_UNIT, MAX_WORK, Tracing, trace, trace_paths, trace_within};
pub use unchecked::unchecked_commands;
pub use wrappers::inline_script;
