//! A resource as CloudFormation described it at one moment, without the text of its metadata.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::digest::Salt;
use cfn_boot_runtime::aws::cloudformation::Detail;
use cfn_boot_template as template;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub status: String,
    pub physical_id: Option<String>,
    pub last_updated: Option<f64>,
    salt: Salt,
    /// With a digest for each value.
    metadata: Value,
}

impl Snapshot {
    pub fn of(detail: &Detail) -> Self {
        Self::salted(detail, Salt::random())
    }

    pub(super) fn salted(detail: &Detail, salt: Salt) -> Self {
        let metadata = detail.metadata.as_deref().and_then(|text| template::parse_text(text).ok());
        Self {
            status: detail.status.clone(),
            physical_id: detail.physical_id.clone(),
            last_updated: detail.last_updated,
            salt,
            metadata: metadata.map(|metadata| salt.tree(&metadata)).unwrap_or_default(),
        }
    }

    /// `keys` is a dotted path into the metadata.
    pub fn has_metadata_of(&self, detail: &Detail, keys: Option<&str>) -> bool {
        self.digests_at(keys) == Self::salted(detail, self.salt).digests_at(keys)
    }

    pub fn has_value_at(&self, keys: Option<&str>) -> bool {
        !self.digests_at(keys).is_null()
    }

    fn digests_at(&self, keys: Option<&str>) -> Value {
        let metadata = template::parse_text(&self.metadata.to_string()).ok();
        let node = metadata.as_ref().and_then(|node| keys.map_or(Some(node), |keys| node.at_dotted(keys)));
        serde_json::to_value(node.filter(|node| !node.is_empty())).unwrap_or_default()
    }
}
