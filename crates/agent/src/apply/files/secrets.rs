//! Masks the private text that is known only once a file is examined or downloaded.

use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use super::disk::LocalPlace;
use super::write::Prepared;
use cfn_boot_runtime::log;
use cfn_boot_runtime::secrets::hide_content;
use cfn_boot_template::model::{Content, Download, File, is_world_readable};
use cfn_boot_template::plan::file_change::{Existing, FileChange, FileKind, Operation};

/// How much of a private file is masked. A larger one is data, and masking it would slow down all later output.
const LARGEST_MASKED: usize = 1 << 20;

pub fn hide(file: &File, content: &Prepared, place: &LocalPlace, change: &FileChange) -> io::Result<()> {
    hide_replaced(place, change);
    match &file.content {
        Content::Download { from, .. } => hide_download(from, content, change.wanted.mode)?,
        // With a mode of its own it was masked before the first step. Without one, it keeps that of the old file.
        Content::Inline(bytes) if file.mode.is_none() => hide_content(bytes, change.wanted.mode),
        _ => {}
    }
    Ok(())
}

/// Masks the private file that is replaced. Its password may still be in use, and a command may print a diff.
fn hide_replaced(place: &LocalPlace, change: &FileChange) {
    let Existing::Found(FileKind::File, old) = &change.existing else { return };
    if is_world_readable(old.mode) || matches!(change.operation, Operation::Keep | Operation::SetAccess) {
        return;
    }
    let mut start = Vec::new();
    let read = place.open().and_then(|file| file.take(LARGEST_MASKED as u64).read_to_end(&mut start));
    if read.is_ok() && !start.contains(&0) {
        hide_content(&start, old.mode);
    }
}

/// Masks a download in all later output, if it comes from a secret store or goes to a private file.
fn hide_download(from: &Download, content: &Prepared, mode: u32) -> io::Result<()> {
    if !from.location.is_secret() && is_world_readable(mode) {
        return Ok(());
    }
    let start = match content {
        Prepared::Bytes(bytes) => bytes[..bytes.len().min(LARGEST_MASKED + 1)].to_vec(),
        Prepared::Downloaded(temp_file) => {
            let mut start = vec![0; temp_file.file.metadata()?.len().min(LARGEST_MASKED as u64 + 1) as usize];
            temp_file.file.read_exact_at(&mut start, 0).map(|()| start)?
        }
        Prepared::Link(_) => return Ok(()),
    };
    if from.location.is_secret() {
        log::hide_fetched(from.location.json_key(), &start);
    } else if !start.contains(&0) {
        hide_content(&start, mode);
        if start.len() > LARGEST_MASKED {
            log::warn(format!("only the first 1 MiB of {} is masked in output", from.location));
        }
    }
    Ok(())
}
