//! The flags of `cfn-boot init`.

use clap::Args;

use super::AwsFlags;

/// Apply a resource's metadata, as cfn-init does, without sending a signal
#[derive(Args)]
#[command(after_long_help = "Example:\n  cfn-boot init --stack web --resource Server --configsets install,start")]
pub struct InitFlags {
    /// A metadata document in JSON or YAML, or - for standard input, instead of --stack and --resource
    #[arg(value_name = "FILE")]
    pub files: Vec<String>,
    /// The stack's name or ARN
    // The versions of AWS's cfn-init that have no `--strict` accept `--st`.
    #[arg(short, long, alias = "st")]
    pub stack: Option<String>,
    /// The resource that has the metadata
    #[arg(short, long)]
    pub resource: Option<String>,
    /// The config sets to run, in order [default: default]
    #[arg(short, long, value_name = "A,B")]
    pub configsets: Option<String>,
    /// Ignored, for compatibility with AWS's cfn-init; an rpm package that cannot be read always fails its step
    #[arg(short = 't', long)]
    pub strict: bool,
    /// Log more to cfn-init.log
    #[arg(short, long)]
    pub verbose: bool,
    /// Do not write a failure or a long wait to the console
    #[arg(long)]
    pub no_console: bool,
    #[command(flatten)]
    pub aws: AwsFlags,
}
