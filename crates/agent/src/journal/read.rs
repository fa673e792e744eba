//! Finds the journal, and folds its lines into a run.

use std::path::{Path, PathBuf};

use super::versioned::{self, Stored, read_own};
use super::{FORMAT, Run};
use cfn_boot_runtime::{Layout, Result};

pub(super) const JOURNAL: &str = "journal.jsonl";

/// Where the journal or the store of pending work may be, in order of preference.
pub(super) fn places(layout: &Layout, name: &str) -> Vec<PathBuf> {
    let mut directories = vec![layout.state(), layout.spare_state(), layout.runtime()];
    directories.dedup();
    directories.iter().map(|directory| directory.join(name)).collect()
}

/// The last run, if there has been one.
pub fn read(layout: &Layout) -> Result<Option<Run>> {
    newest(layout, JOURNAL)?.map_or(Ok(None), |(place, bytes)| parse(&bytes, &place))
}

/// Whether a reboot would lose the journal.
pub fn is_only_in_memory(layout: &Layout) -> bool {
    ![layout.state(), layout.spare_state()].iter().any(|directory| directory.join(JOURNAL).exists())
}

/// The last place that has the file. Each is removed as soon as it falls behind, but /var may be an old copy.
pub(super) fn newest(layout: &Layout, name: &str) -> Result<Option<(PathBuf, Vec<u8>)>> {
    for place in places(layout, name).into_iter().rev() {
        if let Some(bytes) = read_own(&place, layout)? {
            return Ok(Some((place, bytes)));
        }
    }
    Ok(None)
}

/// Ignores any line that a crash or a full disk has left incomplete.
pub fn parse(bytes: &[u8], path: &Path) -> Result<Option<Run>> {
    let mut lines = bytes.split(|byte| *byte == b'\n');
    let first = versioned::parse(lines.next().unwrap_or_default(), path, FORMAT)?;
    let Stored::Found(first) = first else { return Ok(None) };
    let rest = lines.filter_map(|line| serde_json::from_slice(line).ok());
    Ok(Run::from_records([first].into_iter().chain(rest)))
}
