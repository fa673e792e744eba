//! `cfn-boot get-metadata`, which is cfn-get-metadata.

use super::flags::{SourceFlags, given};
use cfn_boot_runtime::aws::Aws;
pub use cfn_boot_runtime::flags::get_metadata::GetMetadataFlags;
use cfn_boot_runtime::{Failure, OrFail, Result, exit, log};
use cfn_boot_template::{JsonStyle, Rule};

pub fn main(flags: GetMetadataFlags) -> Result<u8> {
    let GetMetadataFlags { file, stack, resource, key, yaml, values, aws, .. } = flags;
    if file.is_none() && given(&stack).and(given(&resource)).is_none() {
        return Err(Failure::new("give either --stack and --resource, or a file"));
    }
    let source = SourceFlags { file, stack, resource, values, aws, ..SourceFlags::default() };
    let found = source.find(&Aws::for_query_or_boot(source.aws.access()))?;
    let resolved = &found.loaded.resolved;
    for finding in resolved.findings.iter().filter(|finding| finding.rule != Rule::SecretInMetadata) {
        log::say(found.describe(finding));
    }
    if resolved.findings.iter().any(|finding| finding.is_error()) {
        return Ok(exit::FAILURE);
    }
    let (value, missing) = match given(&key) {
        Some(key) => (resolved.metadata.at_dotted(&key), format!("the metadata has no value at {key}")),
        None => (Some(&resolved.metadata), "the resource does not specify any metadata".to_owned()),
    };
    let value = value.filter(|value| !value.is_empty()).ok_or_else(|| Failure::new(missing))?;
    log::print(if yaml {
        serde_yaml::to_string(value).or_fail(|| "cannot write YAML")?
    } else {
        value.to_bare(JsonStyle::PythonIndented) + "\n"
    });
    Ok(0)
}
