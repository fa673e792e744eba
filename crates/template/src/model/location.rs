//! Where a document, file or archive comes from.

use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::reader::ModelReader;
use crate::{Node, UNKNOWN_MARK};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Location {
    /// `http` or `https`, as written: CDK leaves S3 keys unescaped.
    Web(String),
    S3 {
        bucket: String,
        key: String,
    },
    Parameter(String),
    /// What follows `secretsmanager:`; see [`SecretReference`].
    Secret(String),
    Local(PathBuf),
}

impl Location {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let Some((scheme, rest)) = text.split_once(':') else { return Ok(Self::Local(text.into())) };
        match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("//")) {
            ("http" | "https", Some(_)) => url::Url::parse(text)
                .map(|_| Self::Web(text.to_owned()))
                .map_err(|why| format!("this is not a valid URL: {why}")),
            ("s3", Some(path)) => match path.split_once('/') {
                Some((bucket, key)) if is_bucket_name(bucket) && !key.is_empty() => {
                    Ok(Self::S3 { bucket: bucket.into(), key: key.into() })
                }
                _ => Err("expected s3://BUCKET/KEY".to_owned()),
            },
            ("ssm" | "ssm-secure" | "secretsmanager", _) if rest.is_empty() => {
                Err(format!("expected a name after {scheme}:"))
            }
            ("ssm" | "ssm-secure", _) => Ok(Self::Parameter(rest.to_owned())),
            ("secretsmanager", _) if rest.contains(UNKNOWN_MARK) => Ok(Self::Secret(rest.to_owned())),
            ("secretsmanager", _) => SecretReference::parse(rest).map(|_| Self::Secret(rest.to_owned())),
            ("file", Some(path)) => Ok(Self::Local(path.into())),
            (_, Some(_)) if !scheme.contains('/') => {
                Err(format!("{scheme}:// is not supported; use https://, s3://, ssm: or secretsmanager:"))
            }
            _ => Ok(Self::Local(text.into())),
        }
    }

    /// Whether it is a store for secrets.
    pub fn is_secret(&self) -> bool {
        matches!(self, Self::Parameter(_) | Self::Secret(_))
    }

    /// The key, if it names one value of a JSON secret.
    pub fn json_key(&self) -> Option<&str> {
        if let Self::Secret(reference) = self { SecretReference::parse(reference).ok()?.key } else { None }
    }
}

/// `ID[:SecretString[:KEY[:STAGE[:VERSION]]]]`, as in CloudFormation's dynamic references. Each part after the ID can be empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SecretReference<'a> {
    /// A name or an ARN.
    pub id: &'a str,
    pub key: Option<&'a str>,
    pub stage: Option<&'a str>,
    pub version: Option<&'a str>,
}

impl<'a> SecretReference<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        // arn:PARTITION:secretsmanager:REGION:ACCOUNT:secret:NAME. A name has no colon.
        let colons_in_id = if text.starts_with("arn:") { 6 } else { 0 };
        let (id, rest) = text.split_at(text.match_indices(':').nth(colons_in_id).map_or(text.len(), |(at, _)| at));
        let mut parts = rest.split(':').skip(1).map(|part| Some(part).filter(|part| !part.is_empty()));
        let [field, key, stage, version] = std::array::from_fn(|_| parts.next().flatten());
        if id.is_empty() || field.is_some_and(|field| field != "SecretString") || parts.next().is_some() {
            return Err(
                "expected secretsmanager:ID, or secretsmanager:ID:SecretString:KEY[:STAGE[:VERSION]]".to_owned()
            );
        }
        Ok(Self { id, key, stage, version })
    }
}

pub(super) fn read_location(reader: &mut ModelReader, node: &Node) -> Option<Location> {
    let text = reader.text(node)?;
    match Location::parse(&text) {
        Ok(location) if location.is_secret() || !node.is_unknown() => Some(location),
        Err(why) if !node.is_unknown() => reader.invalid(node, why),
        _ if text.contains("://") => Some(Location::Web(text)),
        _ => Some(Location::Local(text.into())),
    }
}

/// Whether it has only the characters of a bucket's name. It goes into a host name, and must not change the host.
pub fn is_bucket_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

/// Safe to log: a URL is shown without its password and its query.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Web(url) => {
                let (scheme, rest) = url.split_once("://").unwrap_or(("https", url));
                let (place, query) = rest.split_once('?').map_or((rest, ""), |(place, _)| (place, "?..."));
                let (authority, path) = place.split_at(place.find('/').unwrap_or(place.len()));
                write!(f, "{scheme}://{}{path}{query}", authority.rsplit('@').next().unwrap_or(authority))
            }
            Self::S3 { bucket, key } => write!(f, "s3://{bucket}/{key}"),
            Self::Parameter(name) => write!(f, "ssm:{name}"),
            Self::Secret(id) => write!(f, "secretsmanager:{id}"),
            Self::Local(path) => path.display().fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_written_as_in_a_dynamic_reference() {
        for id in ["app/db", "arn:aws:secretsmanager:us-west-2:123456789012:secret:app/db-a1b2c3"] {
            for (rest, key, stage, version) in [
                ("", None, None, None),
                ("::::", None, None, None),
                (":SecretString", None, None, None),
                (":SecretString:password", Some("password"), None, None),
                (":SecretString:password::", Some("password"), None, None),
                (":SecretString::AWSPREVIOUS", None, Some("AWSPREVIOUS"), None),
                (":SecretString:password::v1", Some("password"), None, Some("v1")),
            ] {
                let text = format!("{id}{rest}");
                assert_eq!(SecretReference::parse(&text), Ok(SecretReference { id, key, stage, version }));
            }
            for rest in [":password", ":SecretString:a:b:c:d"] {
                assert!(Location::parse(&format!("secretsmanager:{id}{rest}")).is_err());
            }
        }
    }
}
