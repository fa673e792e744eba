//! Safeguards that are indented too far, and so have become values of a file's Mustache context.

use std::collections::BTreeSet;

use super::Location;
use super::safeguards::{is_digest, is_one_typo_from, is_validate, is_variant_of};
use super::secrets::tag_names;
use crate::{Entry, Node, Position};

/// The place of each, with a message. A key counts only if its value has the safeguard's shape and `content` does
/// not use it. Without the content, as before a download, a digest does not count: scripts are often given one.
pub fn safeguards_in_context(context: &Node, content: Option<&[u8]>) -> Vec<(Position, String)> {
    let tags = tag_names(content.unwrap_or_default());
    let is_stored =
        |value: &Node| value.text().is_some_and(|text| Location::parse(text).is_ok_and(|at| at.is_secret()));
    let is_secret = |inner: &Entry| is_stored(&inner.node) || tags.contains(&*inner.key);
    let is_safeguard = |entry: &&Entry| {
        (is_one_typo_from(&entry.key, "secrets") && entry.node.entries().iter().any(is_secret))
            || (is_variant_of(entry, "validate") && is_validate(&entry.node))
            || (is_variant_of(entry, "sha256") && is_digest(&entry.node) && content.is_some())
    };
    // After `{{=<% %>=}}`, tags have other delimiters.
    let may_hide_tags = tags.iter().any(|tag| tag.starts_with('='));
    let used: BTreeSet<_> = tags.iter().filter_map(|tag| tag.split('.').next()).collect();
    let unused = context.entries().iter().filter(|entry| !may_hide_tags && !used.contains(&*entry.key));
    let mistake =
        |entry: &Entry| (entry.position, format!("{} is ignored; it belongs one level up, beside context", entry.key));
    unused.filter(is_safeguard).map(mistake).collect()
}
