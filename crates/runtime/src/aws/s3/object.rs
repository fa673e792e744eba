//! S3 objects, under every spelling of their URL.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use url::Url;

use crate::aws::Aws;
use crate::aws::endpoint::{AwsService, is_region};
use crate::http::{Error, Result};
use cfn_boot_template::PARTITIONS;

const ESCAPED_IN_KEYS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');

#[derive(Debug, Clone, PartialEq)]
pub struct Object {
    pub url: Url,
    pub bucket: String,
    /// As far as the URL tells.
    pub(super) region: Option<String>,
}

impl Object {
    /// `None` unless the URL is S3's.
    pub fn at(url: &Url) -> Option<Self> {
        let first_directory = || url.path_segments()?.next().map(str::to_owned);
        let overridden = AwsService::S3.overridden().and_then(|endpoint| Url::parse(&endpoint).ok());
        if overridden.is_some_and(|endpoint| endpoint.origin() == url.origin()) {
            return Some(Self { url: url.clone(), bucket: first_directory()?, region: None });
        }
        let host = url.host_str()?;
        let before_domain = PARTITIONS.iter().find_map(|(.., suffix)| host.strip_suffix(suffix)?.strip_suffix('.'))?;
        let labels: Vec<_> = before_domain.split('.').collect();
        let service = labels.iter().rposition(|label| *label == "s3" || label.starts_with("s3-"))?;
        let is_foreign = |label: &&str| !is_region(label) && !["dualstack", "vpce"].contains(label);
        // Website endpoints take no signature, and a load balancer may be named like S3.
        if labels[service].starts_with("s3-website") || labels[service + 1..].iter().any(is_foreign) {
            return None;
        }
        let mut bare =
            labels[service..].iter().map(|label| label.trim_start_matches("s3-").trim_start_matches("fips-"));
        let region = bare.find(|label| is_region(label));
        let bucket = match labels[..service] {
            [] | ["bucket", _] if service == 0 || labels.contains(&"vpce") => first_directory()?,
            [ref bucket @ .., "bucket", _] if labels.contains(&"vpce") => bucket.join("."),
            ref bucket => bucket.join("."),
        };
        Some(Self { url: url.clone(), bucket, region: region.map(str::to_owned) })
    }

    pub async fn named(aws: &Aws, bucket: &str, key: &str) -> Result<Self> {
        Self::in_region(aws.region().await?, bucket, &percent_encode(key.as_bytes(), ESCAPED_IN_KEYS).to_string()).await
    }

    async fn in_region(region: &str, bucket: &str, escaped_key: &str) -> Result<Self> {
        let mut url = AwsService::S3.url(region).await?;
        // S3's certificate covers no name with a dot in it.
        let fits_in_host = bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
        if AwsService::S3.overridden().is_some() || !fits_in_host {
            url.set_path(&format!("{}/{bucket}/{escaped_key}", url.path().trim_end_matches('/')));
        } else {
            url.set_host(Some(&format!("{bucket}.{}", url.host_str().unwrap_or_default())))
                .map_err(Error::permanent)?;
            url.set_path(&format!("/{escaped_key}"));
        }
        Ok(Self { url, bucket: bucket.to_owned(), region: Some(region.to_owned()) })
    }

    pub fn is_presigned(&self) -> bool {
        self.url.query_pairs().any(|(name, _)| name == "Signature" || name == "X-Amz-Signature")
    }

    /// The same object at the endpoint of `region`.
    pub(super) async fn moved_to(&self, region: &str) -> Result<Self> {
        let path = self.url.path().strip_prefix('/').unwrap_or_default();
        let key = if self.is_virtual_hosted() { path } else { path.split_once('/').unwrap_or_default().1 };
        let mut moved = Self::in_region(region, &self.bucket, key).await?;
        moved.url.set_query(self.url.query());
        Ok(moved)
    }

    pub(super) fn bucket_url(&self) -> Url {
        let mut url = self.url.clone();
        url.set_path(if self.is_virtual_hosted() { "" } else { &self.bucket });
        url.set_query(None);
        url
    }

    /// The URL with the path that S3 computes for a signature, however the key was escaped.
    pub(super) fn canonical_url(&self) -> Url {
        let key: Vec<u8> = percent_decode_str(self.url.path()).collect();
        let mut url = self.url.clone();
        url.set_path(&percent_encode(&key, ESCAPED_IN_KEYS).to_string());
        url
    }

    /// The object under the other meaning of a `+` in its URL, which is a space to S3's console, and a plus to CDK.
    /// A signed request sends it as a plus, and in an unsigned one S3 reads it as a space.
    pub fn with_other_plus(&self, is_signed: bool) -> Option<Self> {
        let mut other = self.clone();
        other.url.set_path(&self.url.path().replace('+', if is_signed { "%20" } else { "%2B" }));
        (other.url != self.url && !self.is_presigned()).then_some(other)
    }

    fn is_virtual_hosted(&self) -> bool {
        // A bucket may itself be named `s3` or `bucket`, as the first label of a path-style host is.
        let rest = self.url.host_str().and_then(|host| host.strip_prefix(&format!("{}.", self.bucket)));
        rest.is_some_and(|rest| rest.starts_with("s3") || rest.starts_with("bucket.vpce-"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str) -> Option<(String, Option<String>)> {
        Object::at(&Url::parse(url).unwrap()).map(|object| (object.bucket, object.region))
    }

    #[test]
    fn every_spelling_names_its_bucket_and_region() {
        for (url, bucket, region) in [
            ("https://b.s3.amazonaws.com/k", "b", None),
            ("http://s3.amazonaws.com/a.b/k", "a.b", None),
            ("https://s3-eu-west-1.amazonaws.com/b/k", "b", Some("eu-west-1")),
            ("https://s3.a.s3.dualstack.eu-west-1.amazonaws.com/k", "s3.a", Some("eu-west-1")),
            ("https://b.s3.cn-north-1.amazonaws.com.cn/k", "b", Some("cn-north-1")),
            ("https://b.s3-fips.us-gov-west-1.amazonaws.com/k", "b", Some("us-gov-west-1")),
            ("https://bucket.vpce-1a.s3.us-east-1.vpce.amazonaws.com/b/k", "b", Some("us-east-1")),
        ] {
            assert_eq!(read(url), Some((bucket.to_owned(), region.map(str::to_owned))), "{url}");
        }
    }

    #[test]
    fn a_redirect_keeps_the_bucket_and_key_of_either_style() {
        for (url, bucket_url) in [
            ("https://b.s3.amazonaws.com/d/a+b?versionId=1", "https://b.s3.amazonaws.com/"),
            ("https://s3.amazonaws.com/b/d/a+b?versionId=1", "https://s3.amazonaws.com/b"),
        ] {
            let object = Object::at(&Url::parse(url).unwrap()).unwrap();
            let moved = crate::http::block_on(object.moved_to("eu-west-1")).unwrap();
            assert_eq!(moved.url.as_str(), "https://b.s3.eu-west-1.amazonaws.com/d/a+b?versionId=1");
            assert_eq!(object.bucket_url().as_str(), bucket_url);
        }
    }

    #[test]
    fn look_alikes_get_no_signature() {
        for url in [
            "https://b.s3.amazonaws.com.example.com/k",
            "https://b.s3-website-us-east-1.amazonaws.com/",
            "https://s3-1.us-east-1.elb.amazonaws.com/b",
        ] {
            assert_eq!(read(url), None, "{url}");
        }
    }
}
