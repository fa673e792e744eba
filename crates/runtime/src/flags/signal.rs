//! The flags of `cfn-boot signal`.

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{ArgAction, Args};

use super::AwsFlags;
use crate::http::parse_url;

/// Send one signal to a resource or a wait handle, as cfn-signal does
#[derive(Args)]
#[command(after_long_help = "Example:\n  cfn-boot signal --exit-code 0 --stack web --resource Server")]
pub struct SignalFlags {
    /// The URL of a wait handle (AWS::CloudFormation::WaitConditionHandle), plain or in base64, instead of --resource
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
    /// The signal's unique ID [default: the instance ID, or the host name if IMDS gives none]
    #[arg(short, long, allow_hyphen_values = true)]
    pub id: Option<String>,
    /// The reason to send to a wait handle
    #[arg(short, long, allow_hyphen_values = true)]
    pub reason: Option<String>,
    /// The data to send to a wait handle, at most 4,096 bytes
    #[arg(short, long, allow_hyphen_values = true)]
    pub data: Option<String>,
    #[arg(short, long, hide = true)]
    pub verbose: bool,
    #[command(flatten)]
    pub aws: AwsFlags,
}

/// A wait condition handle's URL. It is given plain, or in base64, as templates write it to get it past the shell.
pub fn handle_url(text: &str) -> Result<String, &'static str> {
    let bytes = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>());
    let decoded = bytes.ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let url = decoded.as_deref().unwrap_or(text).trim();
    let form = "a wait handle is an https URL, plain or in base64; quote it in the shell";
    parse_url(url).map(|_| url.to_owned()).map_err(|_| form)
}
