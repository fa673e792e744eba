//! /var/lib/cfn-init/data/metadata.json, which scripts and agents read.

use std::io;

use crate::host::files;
use cfn_boot_runtime::layout::{Layout, make_private_directory};
use cfn_boot_runtime::log;
use cfn_boot_template::{JsonStyle, Node};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SecretsInCopy {
    Kept,
    Masked,
}

/// The boot continues if the copy cannot be written.
pub fn keep_metadata_copy(metadata: &Node, secrets: SecretsInCopy, layout: &Layout) {
    let json = if secrets == SecretsInCopy::Masked { metadata.map_text(&log::masked) } else { metadata.clone() }
        .to_json(JsonStyle::PythonIndented);
    let write = || -> io::Result<()> {
        layout.prepare()?;
        make_private_directory(&layout.init_state())?;
        make_private_directory(&layout.init_state().join("data"))?;
        files::write_without_sync(&layout.metadata_copy(), json.as_bytes())
    };
    if let Err(error) = write() {
        log::info(format!("Cannot keep a copy of the metadata: {error}"));
    }
}
