//! What a hook compares with at its first complete poll. Without it, that poll would take an update that has come since
//! the boot for the value that the instance started with.

use std::fs;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::value::value_of;
use crate::applied::Snapshot;
use cfn_boot_runtime::Layout;
use cfn_boot_runtime::aws::cloudformation::Detail;
use cfn_boot_template::hup::Watched;

/// Stands for an earlier value whose text is not known. It differs from every real one, since those are never empty.
const UNKNOWN: &str = "";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Initial {
    /// `None` if it was lost with a damaged state file.
    snapshot: Option<Snapshot>,
    /// The watched value at that time.
    value: Value,
}

impl Initial {
    pub fn lost() -> Self {
        Self { snapshot: None, value: UNKNOWN.into() }
    }

    /// From the oldest of the snapshots that differs from the resource `now`, or else from the last.
    pub fn choose(snapshots: &[Snapshot], now: &Detail, watched: &Watched, layout: &Layout) -> Option<Self> {
        let snapshot = snapshots.iter().find(|old| has_changed(old, now, watched)).or(snapshots.last())?;
        // A snapshot has no text. The copy of the metadata has, unless it was masked or replaced.
        let copy = Detail {
            metadata: fs::read_to_string(layout.metadata_copy()).ok(),
            status: snapshot.status.clone(),
            physical_id: snapshot.physical_id.clone(),
            last_updated: snapshot.last_updated,
            ..Detail::default()
        };
        let nothing = Detail::default();
        let known = match watched {
            Watched::Metadata(keys) if !snapshot.has_value_at(keys.as_deref()) => Some(&nothing),
            Watched::Metadata(_) => [now, &copy].into_iter().find(|detail| !has_changed(snapshot, detail, watched)),
            Watched::LastUpdated | Watched::PhysicalId => Some(&copy),
        };
        let value = known.and_then(|detail| value_of(detail, watched).ok()).unwrap_or(UNKNOWN.into());
        Some(Self { snapshot: Some(snapshot.clone()), value })
    }

    /// The hook's old value. It equals `new`, the value in `now`, unless there has been an update.
    pub fn into_old_value(self, now: &Detail, new: &Value, watched: &Watched) -> Value {
        let has_changed = self.snapshot.map_or(!new.is_null(), |snapshot| has_changed(&snapshot, now, watched));
        match self.value {
            _ if !has_changed => new.clone(),
            old if old == *new => UNKNOWN.into(),
            old => old,
        }
    }
}

fn has_changed(old: &Snapshot, now: &Detail, watched: &Watched) -> bool {
    match watched {
        Watched::Metadata(keys) => !old.has_metadata_of(now, keys.as_deref()),
        Watched::PhysicalId => old.physical_id != now.physical_id,
        Watched::LastUpdated => {
            // The time also moves when the operation that the boot was a part of ends, which is no update.
            let may_be_same_operation = old.status.ends_with("_IN_PROGRESS")
                && (old.status.starts_with("UPDATE_") || !now.status.starts_with("UPDATE_"));
            let has_new_time = match (old.last_updated, now.last_updated) {
                (Some(old), Some(now)) => (old - now).abs() >= 0.001,
                (old, now) => old != now,
            };
            (has_new_time && !may_be_same_operation)
                || !old.has_metadata_of(now, None)
                || (old.physical_id.is_some() && old.physical_id != now.physical_id)
        }
    }
}
