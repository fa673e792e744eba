//! The binary as its users see it. No test here needs root, or reaches beyond loopback and a temporary directory.

#![cfg(all(feature = "agent", target_os = "linux"))]

mod backups;
mod check;
mod commands;
mod consoles;
mod downloads;
mod drift;
mod early_downloads;
mod evidence;
mod files;
mod formats;
mod fresh;
mod hup;
mod inputs;
mod install;
mod large_downloads;
mod leniency;
mod limited_servers;
mod limits;
mod login;
mod machine;
mod old_names;
mod origins;
mod output;
mod pending;
mod plan;
mod restarts;
mod resume;
mod s3;
mod secrets;
mod service_health;
mod sources;
mod stopped;
mod targets;
mod terraform;
mod threadless;
mod tls;
mod trap;
mod user_data;
mod validate;
mod wait;
mod wait_for;
mod warm_pool;
mod why;

#[path = "../stand_in"]
mod stand_in {
    pub mod service;
}
