//! A resource's metadata, from CloudFormation.

use crate::aws::Aws;
use crate::aws::cloudformation::{self, Detail, Resource};
use crate::http::{self, Error, Result};
use cfn_boot_template::{self as template, Node};

/// The metadata is `None` if the resource has none.
pub(super) fn describe(aws: &Aws, resource: &Resource) -> Result<(Detail, Option<Node>)> {
    let detail = http::block_on(http::retrying("CloudFormation", aws.retry_limit.clone(), || {
        cloudformation::describe(aws, resource)
    }));
    let parsed = detail.and_then(|detail| {
        let metadata = detail.metadata.as_deref().map(template::parse_text).transpose().map_err(Error::permanent)?;
        Ok((detail, metadata.filter(|metadata| !metadata.is_empty())))
    });
    parsed.map_err(|error| error.during(format!("cannot read the metadata of {resource}")))
}
