//! The document, the resource and the values that flags name.

use std::sync::Arc;

use super::{Finder, Found, Origin, Selection, Text, locate};
use crate::aws::Aws;
use crate::flags::{SourceFlags, ValueFlags, config_sets, given};
use crate::{Failure, Result, exit};
use cfn_boot_template::{Inputs, parameters_from_file, parse_text};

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
            let text = Text::from_file(path.trim_start_matches("file://"))?;
            // Any value in it may be a password, so its lines are not quoted.
            let values = parse_text(&text.source).and_then(|root| parameters_from_file(&root));
            inputs.extend(values.map_err(|finding| Failure::new(finding.as_cause(&text.name)))?);
        }
        inputs.extend(self.parameter.iter().cloned());
        Ok(inputs)
    }
}

impl SourceFlags {
    pub fn origin(&self) -> Result<Origin> {
        Ok(match self.file.as_deref() {
            Some("-") => Origin::Stdin,
            Some(file) => Origin::Document(locate(file, given(&self.stack).as_deref())?),
            None if self.user_data => Origin::UserData,
            None if given(&self.stack).or(given(&self.resource)).is_some() => Origin::Stack,
            None => Origin::Automatic,
        })
    }

    /// Fails unless the flags name the metadata. On a laptop, a forgotten FILE should not search for an instance.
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
