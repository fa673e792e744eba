//! The value that a hook watches.

use std::time::{Duration, SystemTime};

use serde_json::Value;

use cfn_boot_runtime::aws::cloudformation::Detail;
use cfn_boot_runtime::{OrFail, Result};
use cfn_boot_template::hup::Watched;
use cfn_boot_template::{self as template, JsonStyle};

/// The value as JSON, in which maps are equal whatever the order of their keys, which CloudFormation does not keep.
pub fn value_of(detail: &Detail, watched: &Watched) -> Result<Value> {
    Ok(match watched {
        Watched::PhysicalId => detail.physical_id.clone().into(),
        Watched::LastUpdated => detail.last_updated.and_then(format_time).into(),
        Watched::Metadata(keys) => {
            let Some(text) = &detail.metadata else { return Ok(Value::Null) };
            let metadata = template::parse_text(text).or_fail(|| "cannot read the metadata")?;
            let node = keys.as_ref().map_or(Some(&metadata), |keys| metadata.at_dotted(keys));
            serde_json::to_value(node.filter(|node| !node.is_empty())).unwrap_or_default()
        }
    })
}

fn format_time(seconds: f64) -> Option<String> {
    let time = SystemTime::UNIX_EPOCH + Duration::try_from_secs_f64(seconds.min(2e11)).ok()?;
    Some(humantime::format_rfc3339_millis(time).to_string().replace(".000", "").replace('Z', ""))
}

/// The value as an action gets it in its environment.
pub fn bare(value: &Value) -> String {
    let node = template::parse_text(&format!("[{value}]")).ok().filter(|_| !value.is_null());
    node.and_then(|list| Some(list.items()?.first()?.to_bare(JsonStyle::Python))).unwrap_or_default()
}
