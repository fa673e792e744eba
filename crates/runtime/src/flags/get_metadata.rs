//! The flags of `cfn-boot get-metadata`.

use clap::Args;

use super::{AwsFlags, ValueFlags};

/// Print a resource's metadata, as cfn-get-metadata does
///
/// With a template as FILE, it prints the metadata with the intrinsic functions resolved.
#[derive(Args)]
#[command(after_long_help = "Examples:
  cfn-boot get-metadata --stack web --resource Server
  cfn-boot get-metadata template.yaml --yaml")]
pub struct GetMetadataFlags {
    /// A template or a metadata document, instead of --stack
    #[arg(value_name = "FILE")]
    pub file: Option<String>,
    /// The stack's name or ARN
    #[arg(short, long)]
    pub stack: Option<String>,
    /// The resource that has the metadata
    #[arg(short, long)]
    pub resource: Option<String>,
    /// Print only the value at this dotted path; \. is a dot within a key
    #[arg(short, long, value_name = "A.B")]
    pub key: Option<String>,
    /// Print YAML instead of JSON
    #[arg(long)]
    pub yaml: bool,
    #[arg(short, long, hide = true)]
    pub verbose: bool,
    #[command(flatten)]
    pub values: ValueFlags,
    #[command(flatten)]
    pub aws: AwsFlags,
}
