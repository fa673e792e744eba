//! Where something is written.

use cfn_boot_template::{Entry, Finding, KeyPath, Kind, Node, Rule};

#[derive(Debug, Clone)]
pub struct Place {
    pub node: Node,
    pub path: KeyPath,
    /// Into the node's text. `None` for the node as a whole.
    offset: Option<usize>,
}

impl Place {
    pub fn new(node: &Node, path: KeyPath) -> Self {
        Self { node: node.clone(), path, offset: None }
    }

    pub fn of_key(entry: &Entry, path: KeyPath) -> Self {
        Self::new(&Node::scalar(entry.key.clone(), Kind::Text, entry.position), path)
    }

    /// A key inside a resource, whose path starts with the resource's name.
    pub fn in_resource(resource: &Entry, entry: &Entry) -> Self {
        Self::of_key(entry, KeyPath::of(&[&resource.key]))
    }

    pub fn text(&self) -> &str {
        self.node.text().unwrap_or_default()
    }

    pub fn at(&self, offset: usize) -> Self {
        Self { offset: Some(offset), ..self.clone() }
    }

    /// Another node under the same path.
    pub fn with(&self, node: &Node) -> Self {
        Self::new(node, self.path.clone())
    }

    /// A text that is written inside this one, from `start` on.
    pub fn inner(&self, start: usize, text: &str) -> Self {
        self.with(&self.node.inner_text(start, text))
    }

    /// Each line without its end, and with its offset.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        self.text().split_inclusive('\n').scan(0, |next, line| {
            Some((std::mem::replace(next, *next + line.len()), line.trim_end_matches(['\r', '\n'])))
        })
    }

    pub fn finding(&self, rule: Rule, message: String) -> Finding {
        let finding = match self.offset {
            Some(offset) => Finding::inside(rule, &self.node, offset, message),
            None => Finding::new(rule, self.node.position, message),
        };
        finding.under(self.path.clone())
    }
}
