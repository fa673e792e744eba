//! Expands `AWS::Include` of a local file, which `aws cloudformation package` would upload.

use super::limits::{Extent, check_depth};
use super::scope::TRANSFORM_KEY;
use super::{Entry, Finding, Node, Value, decode, yaml};

/// The tree with its includes expanded, each at the position of the include.
/// `read` gives the bytes at a location. An include that it cannot read stays as it is written.
pub fn with_includes(root: Node, read: &dyn Fn(&str) -> Option<Vec<u8>>) -> Result<Node, Finding> {
    if root.find(TRANSFORM_KEY).is_none() {
        return Ok(root);
    }
    Includer { read, extent: Extent::default(), files: Extent::default() }.node(&root, 1)
}

struct Includer<'a> {
    read: &'a dyn Fn(&str) -> Option<Vec<u8>>,
    extent: Extent,
    /// The bytes that were read, comments and all.
    files: Extent,
}

impl Includer<'_> {
    fn node(&mut self, node: &Node, depth: usize) -> Result<Node, Finding> {
        match &node.value {
            Value::Scalar(..) => Ok(node.clone()),
            Value::List(items) => {
                let items = items.iter().map(|item| self.node(item, depth + 1));
                Ok(Node::list(items.collect::<Result<_, _>>()?, node.position))
            }
            Value::Map(written) => {
                let mut entries = Vec::new();
                for entry in written.iter() {
                    match self.included(entry, depth)? {
                        Some(snippet) if written.len() == 1 => return Ok(snippet),
                        Some(snippet) => entries.extend_from_slice(snippet.entries()),
                        None => entries.push(Entry { node: self.node(&entry.node, depth + 1)?, ..entry.clone() }),
                    }
                }
                Ok(Node::map(entries, node.position))
            }
        }
    }

    /// What the entry includes, if anything. As in CloudFormation, an include inside that is not expanded.
    fn included(&mut self, entry: &Entry, depth: usize) -> Result<Option<Node>, Finding> {
        let is_include = &*entry.key == TRANSFORM_KEY && entry.node.get_text("Name") == Some("AWS::Include");
        let location = entry.node.at(&["Parameters", "Location"]).and_then(Node::text);
        let Some(location) = location.filter(|location| is_include && !location.contains("://")) else {
            return Ok(None);
        };
        let Some(bytes) = (self.read)(location) else { return Ok(None) };
        self.files.grow(Extent::of_text(bytes.len()), entry.position)?;
        let parsed = decode(&bytes).and_then(|text| super::json::parse(&text).or_else(|_| yaml::parse_snippet(&text)));
        let snippet =
            parsed.map_err(|finding| Finding::new(finding.rule, entry.position, finding.as_cause(location)))?;
        self.extent.grow(Extent::of(&snippet), entry.position)?;
        check_depth(depth - 1 + height(&snippet), entry.position)?;
        Ok(Some(snippet.moved(&|_| entry.position)))
    }
}

fn height(node: &Node) -> usize {
    1 + node.children().map(height).max().unwrap_or(0)
}
