//! /var/lib/cfn-init/data/metadata.json, which scripts and agents read.

use std::io::{self, Write};

use crate::host::files::Draft;
use cfn_boot_runtime::layout::{Layout, make_private_directory};
use cfn_boot_runtime::log;
use cfn_boot_template::{JsonStyle, Node};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Secrets {
    Kept,
    Masked,
}

/// The boot continues if the copy cannot be written.
pub fn keep_metadata_copy(metadata: &Node, secrets: Secrets, layout: &Layout) {
    let json = if secrets == Secrets::Masked { metadata.map_text(&log::masked) } else { metadata.clone() }
        .to_json(JsonStyle::PythonIndented);
    let write = || -> io::Result<()> {
        let path = layout.metadata_copy();
        layout.prepare()?;
        make_private_directory(&layout.init_state())?;
        make_private_directory(&layout.init_state().join("data"))?;
        let mut draft = Draft::for_path(&path)?;
        draft.file.write_all(json.as_bytes())?;
        draft.place()
    };
    if let Err(error) = write() {
        log::info(format!("Cannot keep a copy of the metadata: {error}"));
    }
}
