//! The container registry.

use serde_json::json;

use super::Aws;
use super::endpoint::AwsService;
use crate::http::{Error, Result};
use cfn_boot_template::model::{EcrImage, ImageVersion};

/// Succeeds if the image is there.
pub async fn find(aws: &Aws, image: &EcrImage) -> Result<()> {
    let id = match &image.version {
        ImageVersion::Tag(tag) => json!({"imageTag": tag}),
        ImageVersion::Digest(digest) => json!({"imageDigest": digest}),
    };
    let mut input = json!({"repositoryName": image.repository, "imageIds": [id]});
    if let Some(account) = &image.account {
        input["registryId"] = account.as_str().into();
    }
    let region = match &image.region {
        Some(region) => region,
        None => aws.region().await?,
    };
    let output =
        aws.call_json(AwsService::Ecr, region, "AmazonEC2ContainerRegistry_V20150921.DescribeImages", input).await?;
    output.pointer("/imageDetails/0").map(drop).ok_or_else(|| Error::permanent("the repository has no such image"))
}
