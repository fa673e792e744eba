//! A template as the things that rules look at.

mod budget;
mod contents;
mod image;
mod managed_policies;
mod metadata;
mod network;
mod permissions;
mod place;
mod script;
mod shell;
mod stack;
mod system;
mod tools;
mod user_data;

pub use budget::Budget;
pub use cfn_boot_runtime::flags::Call;
pub use contents::Contents;
pub use image::{Architecture, Image};
pub use metadata::{Metadata, Step};
pub use network::Network;
pub use permissions::{Access, Profile};
pub use place::Place;
pub use script::{File, Role, Run, Script, hook_settings};
pub use shell::{Shell, interpreter_of};
pub use stack::{GROUP, HANDLE, INSTANCE, Stack, WAIT_CONDITION, is_of_type, launch_data, named_in};
pub use system::{System, Systems};
pub use tools::Tools;
pub use user_data::{CloudConfig, ENCODED_SHEBANG, Format, UserData};

/// Whether `word` is in a list that is separated by spaces.
pub fn is_among(word: &str, list: &str) -> bool {
    !word.is_empty() && list.contains(word) && list.split(' ').any(|known| known == word)
}
