//! The value that a hook watches.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use cfn_boot_runtime::aws::cloudformation::Detail;
use cfn_boot_runtime::failure::{OrFail, Result};
use cfn_boot_template::hup::Watched;
use cfn_boot_template::{self as template, JsonStyle};

/// As JSON values, maps are equal whatever the order of their keys, which CloudFormation does not keep.
pub fn value_of(detail: &Detail, watched: &Watched) -> Result<Value> {
    Ok(match watched {
        Watched::PhysicalId => detail.physical_id.clone().into(),
        Watched::LastUpdated => {
            let since_1970 =
                detail.last_updated.and_then(|seconds| Duration::try_from_secs_f64(seconds.min(2e11)).ok());
            since_1970
                .map(|time| {
                    humantime::format_rfc3339_millis(SystemTime::UNIX_EPOCH + time)
                        .to_string()
                        .replace(".000", "")
                        .replace('Z', "")
                })
                .into()
        }
        Watched::Metadata(keys) => {
            let metadata = detail
                .metadata
                .as_deref()
                .map(template::parse_text)
                .transpose()
                .or_fail(|| "cannot read the metadata")?;
            let node = metadata
                .as_ref()
                .and_then(|metadata| keys.as_ref().map_or(Some(metadata), |keys| metadata.at_dotted(keys)));
            serde_json::to_value(node.filter(|node| !node.is_empty())).unwrap_or_default()
        }
    })
}

/// As an action gets it in its environment.
pub fn bare(value: &Value) -> String {
    let node = template::parse_text(&format!("[{value}]")).ok().filter(|_| !value.is_null());
    node.and_then(|list| Some(list.items()?.first()?.to_bare(JsonStyle::Python))).unwrap_or_default()
}
