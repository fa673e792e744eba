//! What a template's boot does. It runs nothing and uses no network.
//!
//! `read` turns a template into scripts, files and steps. `boot` puts them in the order in which they run.
//! `calls` says what user data applies, and `versions` matches two versions of a template.
//! `values` says what a parameter may hold and where it lands. `known` holds facts about distributions and AWS.

#![forbid(unsafe_code)]

pub mod boot;
pub mod calls;
pub mod known;
pub mod read;
pub mod values;
pub mod versions;
