//! The part that changes a Linux machine.

#![cfg(target_os = "linux")]

pub mod applied;
pub mod apply;
pub mod host;
pub mod hup;
pub mod install;
pub mod journal;
pub mod run;
pub mod signal;
pub mod wiring;
