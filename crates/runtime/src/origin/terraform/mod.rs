//! Terraform's files: the output of `terraform show -json`, and the templates of `templatefile`.

mod appliers;
mod choice;
mod plan;
mod resource;
mod sensitive;
mod template;
mod words;

pub use appliers::UserDataChange;
pub use choice::{InputFile, Needed};
pub use plan::TerraformPlan;
pub use resource::TerraformResource;
pub use template::{Rendering, TerraformTemplate};
