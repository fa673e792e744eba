//! The flags of `cfn-boot signal`.

use clap::{ArgAction, Args};

use super::AwsFlags;

/// Send one signal to a resource or a wait condition handle, as cfn-signal does
#[derive(Args)]
pub struct SignalFlags {
    /// A wait condition handle, plain or in base64, instead of --resource
    #[arg(value_name = "HANDLE")]
    pub handle: Vec<String>,
    /// The stack's name or ARN
    #[arg(long)]
    pub stack: Option<String>,
    /// The resource to signal
    #[arg(long)]
    pub resource: Option<String>,
    /// Signal FAILURE unless this is 0
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    pub exit_code: Option<i64>,
    /// Signal FAILURE if this is false
    #[arg(short, long, action = ArgAction::Set, default_value_t = true)]
    pub success: bool,
    /// The signal's unique ID [default: the instance ID, or else the host name]
    #[arg(short, long, allow_hyphen_values = true)]
    pub id: Option<String>,
    /// The reason to send to a wait condition handle
    #[arg(short, long, allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// The data to send to a wait condition handle, at most 4,096 bytes
    #[arg(short, long, allow_hyphen_values = true)]
    pub data: Option<String>,
    #[arg(short, long, hide = true)]
    pub verbose: bool,
    #[command(flatten)]
    pub aws: AwsFlags,
}
