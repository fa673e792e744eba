//! Flags that several commands share, and a file for each command that needs the agent. These are in every build, so
//! that help and the linter know the whole command line on any system.

pub mod doctor;
pub mod from;
pub mod hup;
pub mod init;
pub mod install;
pub mod rehearse;
pub mod run;
pub mod signal;
pub mod status;

use std::path::PathBuf;
use std::sync::Arc;

use clap::{Args, Subcommand};

use cfn_boot_runtime::aws::{Access, Aws, Keys};
use cfn_boot_runtime::failure::{Failure, OrFail, Result, exit};
use cfn_boot_runtime::fetch::read_bounded;
use cfn_boot_runtime::http::Proxies;
use cfn_boot_runtime::origin::{Finder, Found, Origin, Selection, Text};
use cfn_boot_template::model::Location;
use cfn_boot_template::{Inputs, Rule, parameters_from_file, parse_text};

#[derive(Subcommand)]
pub enum AgentCommand {
    #[command(display_order = 0)]
    Run(run::Flags),
    Rehearse(rehearse::Flags),
    Status(status::Flags),
    /// Continue a run that a reboot or a crash interrupted, deliver pending signals, or complete a warm pool's hook
    ///
    /// Exits with the run's code, or with 0 if nothing is pending. cfn-boot-resume.service calls this at boot.
    Resume,
    Doctor(doctor::Flags),
    Init(init::Flags),
    Signal(signal::Flags),
    Hup(hup::Flags),
    Install(install::Flags),
    /// Undo `cfn-boot install`, and restore the files that it replaced
    Uninstall(install::RootFlag),
    /// Log the output of a daemon that a step has started. Only cfn-boot itself runs this
    #[command(hide = true)]
    Relay {
        log: PathBuf,
    },
}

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
    parameter: Vec<(String, String)>,
    /// A file of parameters: a plain map, or any format of the AWS CLI
    #[arg(long, value_name = "FILE")]
    parameters: Option<String>,
    /// From the project file. Every flag overrides them.
    #[arg(skip)]
    pub defaults: Inputs,
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("expected NAME=VALUE")
}

impl ValueFlags {
    pub fn inputs(&self, region: Option<String>, stack: Option<String>) -> Result<Inputs> {
        let mut inputs = self.defaults.clone();
        inputs.extend(region.map(|region| ("AWS::Region".to_owned(), region)));
        if let Some(stack) = stack {
            let name = stack.split('/').nth(1).filter(|_| stack.starts_with("arn:"));
            inputs.extend(name.map(|_| ("AWS::StackId".to_owned(), stack.clone())));
            inputs.insert("AWS::StackName".to_owned(), name.unwrap_or(&stack).to_owned());
        }
        if let Some(path) = &self.parameters {
            let text = read_file(path.trim_start_matches("file://"))?;
            // Any value in it may be a password, so its lines are not quoted.
            let values = parse_text(&text.source).and_then(|root| parameters_from_file(&root));
            inputs.extend(values.map_err(|finding| Failure::new(finding.in_file(&text.name)))?);
        }
        inputs.extend(self.parameter.iter().cloned());
        Ok(inputs)
    }
}

#[derive(Args)]
pub struct ProjectFlag {
    /// Do not read the project file, .cfn-boot.yaml
    #[arg(long)]
    pub no_project: bool,
}

/// `-` is standard input.
pub fn read_file(path: &str) -> Result<Text> {
    Text::new(path, &read_bytes(path)?)
}

pub fn read_bytes(path: &str) -> Result<Vec<u8>> {
    let bytes = if path == "-" {
        read_bounded(&mut std::io::stdin())
    } else {
        std::fs::File::open(path).and_then(|mut file| read_bounded(&mut file))
    };
    bytes.or_fail(|| format!("cannot read {path}"))
}

#[derive(Args, Default)]
pub struct OutputFlags {
    /// Print JSON: the plan, or for a run that applies, its status at the end
    #[arg(long)]
    pub json: bool,
    /// In the plan, show NoEcho values and the content of files that are not world-readable
    #[arg(long)]
    pub show_secrets: bool,
}

/// Where the metadata is, and which part of it to use.
#[derive(Args, Default, Clone)]
pub struct SourceFlags {
    /// A template or a metadata document: a path, - for standard input, https://..., s3://BUCKET/KEY or ssm:NAME
    #[arg(value_name = "FILE")]
    pub file: Option<String>,
    /// Read the document from the instance's user data
    #[arg(long, conflicts_with = "file")]
    pub user_data: bool,
    /// The stack's name or ARN [default: the instance's own]
    #[arg(short, long)]
    pub stack: Option<String>,
    /// The resource that has the metadata [default: the instance's own, or the only one in FILE]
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

impl SourceFlags {
    pub fn origin(&self) -> Result<Origin> {
        Ok(match self.file.as_deref() {
            Some("-") => Origin::Stdin,
            Some(file) => Origin::Document(Location::parse(file).map_err(Failure::new)?),
            None if self.user_data => Origin::UserData,
            None if given(&self.stack).or(given(&self.resource)).is_some() => Origin::Stack,
            None => Origin::Automatic,
        })
    }

    /// On a laptop, a forgotten FILE should not start a search for an instance.
    pub fn require_named(&self) -> Result<()> {
        let message =
            "give a FILE, or --stack and --resource; on an instance, cfn-boot run --dry-run finds them itself";
        if self.origin()? == Origin::Automatic { Err(Failure::with_code(exit::BAD_FLAG, message)) } else { Ok(()) }
    }

    pub fn selection(&self) -> Result<Selection> {
        let inputs = self.values.inputs(given(&self.aws.region), given(&self.stack))?;
        Ok(Selection { resource: given(&self.resource), config_sets: config_sets(self.configsets.as_deref()), inputs })
    }

    pub fn find(&self, aws: &Arc<Aws>) -> Result<Found> {
        Finder::new(aws, given(&self.stack).as_deref(), &self.selection()?).find(&self.origin()?)
    }
}
