//! Bounds far beyond any real template, so that no input can exhaust time or memory.

use super::{Finding, Position, Rule};

pub const MAX_BYTES: usize = 16 << 20;
pub const MAX_DEPTH: usize = 128;
pub const MAX_NODES: usize = 1_000_000;
pub const MAX_STEPS: usize = 100_000;
/// Aliases, functions and Mustache sections can each multiply text.
pub const MAX_EXPANDED_BYTES: usize = 64 << 20;

/// The size of a tree with every alias written out.
#[derive(Debug, Clone, Copy, Default)]
pub struct Extent {
    pub nodes: usize,
    pub bytes: usize,
}

impl Extent {
    pub fn of_scalar(text: &str) -> Self {
        Self { nodes: 1, bytes: text.len() }
    }

    pub fn grow(&mut self, by: Self, position: Position) -> Result<(), Finding> {
        self.nodes += by.nodes;
        self.bytes += by.bytes;
        let exceeded = if self.nodes > MAX_NODES {
            "a million nodes"
        } else if self.bytes > MAX_EXPANDED_BYTES {
            "64 MiB of text"
        } else {
            return Ok(());
        };
        let message =
            format!("the document exceeds the limit of {exceeded}, counting each use of an alias or function");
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
