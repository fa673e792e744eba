//! `AWS::CloudFormation::Authentication`.

use super::reader::ModelReader;
use super::{Authentication, S3Signer, Scheme, keys};
use crate::{AUTHENTICATION_KEY, Finding, Node, Rule};

pub fn read_authentication(metadata: &Node, findings: &mut Vec<Finding>) -> Vec<Authentication> {
    let Some(blocks) = metadata.get(AUTHENTICATION_KEY) else { return Vec::new() };
    let mut reader = ModelReader::new(&[AUTHENTICATION_KEY], findings);
    reader.map(blocks);
    let read = |(name, entry): (&str, _)| {
        Some(Authentication { name: name.to_owned(), scheme: reader.within(entry, read_scheme)? })
    };
    blocks.by_key().into_iter().filter_map(read).collect()
}

/// Reads one block. One that cannot be used is ignored with a warning, as cfn-init does: the download may be public.
fn read_scheme(reader: &mut ModelReader, node: &Node) -> Option<Scheme> {
    let ignored = |reader: &mut ModelReader, why: &str| {
        if !node.is_empty() && !node.any(&Node::is_unknown) {
            reader.report(Rule::UnknownKey, node.position, format!("this block is ignored; {why}"));
        }
        None
    };
    if !node.is_map() {
        return ignored(reader, "give it a name, with type and the other keys one level down");
    }
    reader.attributes(node, keys::CREDENTIALS)?;
    let text = |key| node.get_text(key).filter(|text| !text.is_empty()).map(str::to_owned);
    match text("type").unwrap_or_default().to_lowercase().as_str() {
        "basic" => Some(Scheme::Basic {
            username: text("username").unwrap_or_default(),
            password: text("password").unwrap_or_default(),
            uris: reader.optional(node, "uris", ModelReader::texts).unwrap_or_default(),
        }),
        "s3" => {
            let keys = text("accessKeyId").zip(text("secretKey")).map(|(id, secret)| S3Signer::Keys { id, secret });
            let Some(signer) = keys.or_else(|| text("roleName").map(S3Signer::Role)) else {
                return ignored(reader, "give it roleName, or accessKeyId and secretKey");
            };
            let buckets = reader.optional(node, "buckets", ModelReader::texts).unwrap_or_default();
            Some(Scheme::S3 { signer, buckets })
        }
        _ => ignored(reader, "its type must be S3 or basic"),
    }
}
