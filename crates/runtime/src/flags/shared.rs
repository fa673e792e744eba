//! Flags that several commands share.

use std::path::PathBuf;

use clap::Args;

use crate::aws::{Access, Keys};
use crate::http::Proxies;
use cfn_boot_template::{Inputs, Rule};

#[derive(Args, Default, Clone)]
#[command(next_help_heading = "Reaching AWS")]
pub struct AwsFlags {
    /// The region [default: the instance's own]
    #[arg(long)]
    pub region: Option<String>,
    /// The CloudFormation endpoint URL [default: the region's]
    #[arg(short, long)]
    pub url: Option<String>,
    /// Sign with this instance role instead of the instance's identity
    #[arg(long, value_name = "NAME")]
    pub role: Option<String>,
    /// Sign with this access key
    #[arg(long, value_name = "ID")]
    pub access_key: Option<String>,
    /// The secret access key for --access-key
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    pub secret_key: Option<String>,
    /// Sign with the keys in this file, which only its owner may read
    #[arg(short = 'f', long, value_name = "FILE")]
    pub credential_file: Option<String>,
    /// A proxy for calls to AWS over http
    #[arg(long, value_name = "HOST:PORT")]
    pub http_proxy: Option<String>,
    /// A proxy for calls to AWS over https
    #[arg(long, value_name = "HOST:PORT")]
    pub https_proxy: Option<String>,
}

/// An empty value counts as not given, since scripts pass variables that may be unset.
pub fn given(flag: &Option<String>) -> Option<String> {
    flag.clone().filter(|value| !value.is_empty())
}

impl AwsFlags {
    pub fn access(&self) -> Access {
        Access {
            region: given(&self.region),
            url: given(&self.url),
            credential_file: given(&self.credential_file).map(PathBuf::from),
            role: given(&self.role),
            keys: given(&self.access_key).map(|id| Keys { id, secret: self.secret_key.clone().unwrap_or_default() }),
            proxies: Proxies { http: given(&self.http_proxy), https: given(&self.https_proxy) },
        }
    }
}

#[derive(Args, Default, Clone)]
#[command(next_help_heading = "Values for a template")]
pub struct ValueFlags {
    /// A parameter, or a value resolved at deploy time: Db.Endpoint.Address=db1, AWS::AccountId=...
    #[arg(short, long = "parameter", value_name = "NAME=VALUE", value_parser = assignment)]
    pub parameter: Vec<(String, String)>,
    /// A file of parameters: a plain map, or any format of the AWS CLI
    #[arg(long, value_name = "FILE")]
    pub parameters: Option<String>,
    /// From the project file. Every flag overrides them.
    #[arg(skip)]
    pub defaults: Inputs,
}

pub fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

#[derive(Args, Default)]
pub struct OutputFlags {
    /// Print the result as JSON
    #[arg(long)]
    pub json: bool,
    /// In the plan, show NoEcho values and the content of files that are not world-readable
    #[arg(long)]
    pub show_secrets: bool,
}

/// Where the metadata is, and which part of it to use.
#[derive(Args, Default, Clone)]
pub struct SourceFlags {
    /// A template, a metadata document, user data, cdk.out or the output of `terraform show -json`. Give a path,
    /// https://..., s3://BUCKET/KEY, ssm:NAME, or - for standard input
    #[arg(value_name = "FILE")]
    pub file: Option<String>,
    /// Read the metadata document from the instance's user data
    #[arg(long, conflicts_with = "file")]
    pub user_data: bool,
    /// The stack's name or ARN [default: the instance's own]
    #[arg(short, long)]
    pub stack: Option<String>,
    /// The resource that has the metadata, or its address in a Terraform plan [default: the instance's own, or the only one in FILE]
    #[arg(short, long)]
    pub resource: Option<String>,
    /// The config sets to run, in order [default: default]
    #[arg(short, long, value_name = "A,B")]
    pub configsets: Option<String>,
    #[command(flatten)]
    pub values: ValueFlags,
    #[command(flatten)]
    pub aws: AwsFlags,
    /// The rules that the project file ignores.
    #[arg(skip)]
    pub ignored: Vec<Rule>,
}

pub fn config_sets(flag: Option<&str>) -> Vec<String> {
    flag.unwrap_or_default().split(',').map(str::trim).filter(|set| !set.is_empty()).map(str::to_owned).collect()
}
