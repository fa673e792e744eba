//! How much of a document's scripts and files `check` reads, so that its time and memory stay small.

use std::cell::Cell;

use cfn_boot_runtime::flags::CallReader;
use cfn_boot_template::shell::{self, BYTES_IN_A_UNIT, MAX_WORK, Trace, Tracing};
use cfn_boot_template::{Document, Extent, Insertion};

/// What the scripts of a document are read with.
pub struct Tools {
    pub budget: Budget,
    pub(super) calls: CallReader,
}

impl Tools {
    pub fn new(document: &Document) -> Self {
        // Functions multiply the files that a script writes, so a small document gets less.
        let left = MAX_WORK.min(100_000 + 4 * Extent::of(&document.root).bytes);
        Self { budget: Budget { left: left.into(), is_exceeded: false.into() }, calls: CallReader::default() }
    }
}

/// In the units of the shell's tracer. What is beyond it is left out, and a note says so.
pub struct Budget {
    left: Cell<usize>,
    is_exceeded: Cell<bool>,
}

impl Budget {
    pub fn is_exceeded(&self) -> bool {
        self.is_exceeded.get()
    }

    pub fn trace(&self, script: &str, given: &[Insertion], tracing: Tracing) -> Trace {
        let mut left = self.left.get();
        let trace = shell::trace_paths(script, given, tracing, &mut left);
        self.left.set(left);
        trace
    }

    /// Whether this text can be read. One that is too large takes nothing from the others.
    pub fn allows_text(&self, text: &str) -> bool {
        let cost = text.len() / BYTES_IN_A_UNIT + text.bytes().filter(|byte| *byte == b'\n').count();
        let left = self.left.get().checked_sub(cost);
        self.left.set(left.unwrap_or(self.left.get()));
        self.is_exceeded.set(self.is_exceeded() || left.is_none());
        left.is_some()
    }

    /// For a tree that has been read already. Whether it fitted.
    pub fn spend(&self, extent: Extent) -> bool {
        let left = self.left.get().checked_sub(extent.nodes + extent.bytes / BYTES_IN_A_UNIT);
        self.left.set(left.unwrap_or(0));
        self.is_exceeded.set(self.is_exceeded() || left.is_none());
        left.is_some()
    }
}
