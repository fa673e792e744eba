//! What a user's repository uses: the project file, `check` in hooks and in CI, and the schema.
//! The links of the manual and the seeds of `tests/fuzz` are tested here too, which saves a test binary.

#![cfg(all(feature = "agent", target_os = "linux"))]

mod check;
#[path = "../fuzz/entries.rs"]
mod fuzz;
mod links;
#[allow(dead_code, reason = "these tests need only a part of it")]
#[path = "../cli/machine.rs"]
mod machine;
mod schema;

#[path = "../stand_in"]
mod stand_in {
    pub mod service;
}
