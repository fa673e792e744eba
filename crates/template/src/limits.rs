//! Bounds far beyond any real template, so that no input can exhaust time or memory.

use super::{Finding, Node, Position, Rule};

pub const MAX_BYTES: usize = 16 << 20;
pub const MAX_DEPTH: usize = 128;
const MAX_NODES: usize = 1_000_000;
pub const MAX_STEPS: usize = 100_000;
/// The most text that aliases, functions and Mustache sections may make.
const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// The size of a tree with every alias written out, or of all that a document has expanded to so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extent {
    pub nodes: usize,
    pub bytes: usize,
}

impl Extent {
    pub const LIMIT: Self = Self { nodes: MAX_NODES, bytes: MAX_EXPANDED_BYTES };

    pub fn of_scalar(text: &str) -> Self {
        Self { nodes: 1, bytes: text.len() }
    }

    pub fn of_text(bytes: usize) -> Self {
        Self { nodes: 0, bytes }
    }

    pub fn of(node: &Node) -> Self {
        let keys = node.entries().iter().map(|entry| entry.key.len()).sum::<usize>();
        let own = Self { nodes: 1, bytes: keys + node.text().map_or(0, str::len) };
        node.children().map(Self::of).fold(own, Self::plus)
    }

    /// What keeping and printing a finding costs. A small document can repeat one mistake a million times.
    pub fn of_finding(finding: &Finding) -> Self {
        let path = finding.path.0.iter().map(|key| size_of_val(key) + key.len()).sum::<usize>();
        Self::of_text(size_of::<Finding>() + path + finding.message.len())
    }

    pub fn plus(self, more: Self) -> Self {
        Self { nodes: self.nodes.saturating_add(more.nodes), bytes: self.bytes.saturating_add(more.bytes) }
    }

    pub fn is_over_limit(self) -> bool {
        self.nodes > MAX_NODES || self.bytes > MAX_EXPANDED_BYTES
    }

    pub fn grow(&mut self, by: Self, position: Position) -> Result<(), Finding> {
        *self = self.plus(by);
        if !self.is_over_limit() {
            return Ok(());
        }
        let exceeded = if self.nodes > MAX_NODES { "a million nodes" } else { "64 MiB of text" };
        let message = format!(
            "the document exceeds the limit of {exceeded} once it is expanded; repeat less, or download large files"
        );
        Err(Finding::new(Rule::Limit, position, message))
    }

    pub fn since(self, earlier: Self) -> Self {
        Self { nodes: self.nodes - earlier.nodes, bytes: self.bytes - earlier.bytes }
    }
}

pub fn check_depth(depth: usize, position: Position) -> Result<(), Finding> {
    if depth > MAX_DEPTH { Err(too_deep(position)) } else { Ok(()) }
}

pub fn too_deep(position: Position) -> Finding {
    Finding::new(Rule::Limit, position, format!("the document exceeds the limit of {MAX_DEPTH} levels of nesting"))
}
