//! Where a boot's metadata comes from.

mod cdk;
mod discovery;
mod document;
mod embedded;
mod finder;
mod from_flags;
mod input;
mod quoting;
mod terraform;
pub mod user_data;

use serde::{Deserialize, Serialize};

pub use cdk::{CDK_SUFFIX, CdkStack};
pub use discovery::may_be_lag;
pub use document::{Loaded, Selection, Text};
pub use embedded::{embedded_document, with_unknowns};
pub use finder::{Finder, Found};
pub use input::{Input, UserDataFile, is_named_user_data, locate, read_bytes};
pub use quoting::{WrittenSecrets, cautious_excerpt};
pub use terraform::{
    InputFile, Needed, Rendering, TerraformPlan, TerraformResource, TerraformTemplate, UserDataChange,
};

use cfn_boot_template::model::Location;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// A document in user data if there is one, else the instance's own stack.
    Automatic,
    Stack,
    UserData,
    Document(Location),
    Stdin,
    /// The text read from standard input, for a run that another process performs.
    Inline(String),
}
