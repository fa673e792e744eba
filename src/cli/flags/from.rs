//! The flags that name the old version of a template, for `plan` and `rehearse`.

use std::sync::Arc;

use clap::Args;

use super::{SourceFlags, ValueFlags, given, read_bytes};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::fetch::Fetcher;
use cfn_boot_runtime::flags::assignment;
use cfn_boot_runtime::origin::locate;
use cfn_boot_runtime::{Failure, Result, exit};
use cfn_boot_template::Inputs;
use cfn_boot_template::model::Download;

#[derive(Args, Default, Clone)]
#[command(next_help_heading = "An update")]
pub struct FromFlags {
    /// Treat FILE as an update of OLD, which is an earlier version of it, or - for standard input
    #[arg(long, value_name = "OLD", requires = "file")]
    pub from: Option<String>,
    /// A parameter that had another value in OLD; -p applies to both versions
    #[arg(long, value_name = "NAME=VALUE", value_parser = assignment, requires = "from")]
    from_parameter: Vec<(String, String)>,
    /// A file of parameters that had other values in OLD
    #[arg(long, value_name = "FILE", requires = "from")]
    from_parameters: Option<String>,
}

impl FromFlags {
    /// OLD's name for messages, and its bytes. `None` without `--from`. A location that is not a path starts threads.
    pub fn read(&self, new: &SourceFlags, aws: &Arc<Aws>) -> Result<Option<(String, Vec<u8>)>> {
        match self.from.as_deref() {
            Some("-") if new.file.as_deref() == Some("-") => {
                Err(Failure::with_code(exit::BAD_FLAG, "only one of FILE and OLD can be standard input"))
            }
            old => old.map(|old| read_document(old, new, aws)).transpose(),
        }
    }

    /// The values for OLD alone.
    pub fn inputs(&self) -> Result<Inputs> {
        let (parameter, parameters) = (self.from_parameter.clone(), self.from_parameters.clone());
        ValueFlags { parameter, parameters, defaults: Inputs::new() }.inputs(None, None)
    }
}

/// A document's name for messages, and its bytes.
pub fn read_document(place: &str, source: &SourceFlags, aws: &Arc<Aws>) -> Result<(String, Vec<u8>)> {
    if place == "-" {
        return Ok(("<stdin>".to_owned(), read_bytes(place)?));
    }
    let download =
        Download { location: locate(place, given(&source.stack).as_deref())?, authentication: None, sha256: None };
    Ok((download.location.to_string(), Fetcher::new(aws.clone(), &[]).read_all(&download, None)?))
}
