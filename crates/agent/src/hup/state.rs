//! What each hook last saw. `docs/reference/formats.md` describes the file.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::initial::Initial;
use crate::host::files;
use crate::journal;
use crate::journal::versioned::{self, Stored};
use cfn_boot_runtime::{Layout, OrFail, Result, log};

const FORMAT: u32 = 1;
const FAILURES_BEFORE_BACKOFF: u32 = 5;
/// 32 polls are 8 hours at the default interval.
const MOST_DOUBLINGS: u32 = 5;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct SeenByHook {
    /// Null if there was nothing at the path.
    pub value: Value,
    /// How often the action has started since, and been interrupted.
    #[serde(default)]
    pub interruptions: u32,
    /// When it last did, in seconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started: Option<f64>,
    /// Takes the place of `value` until the first complete poll.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub initial: Option<Initial>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing: Option<Failing>,
}

/// An action that has failed, or been interrupted, each time for one value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failing {
    pub value: Value,
    pub action: String,
    pub failures: u32,
    pub polls_to_skip: u32,
}

impl Failing {
    /// Counts one more failure.
    pub fn after(earlier: Option<&Self>, value: &Value, action: &str) -> Self {
        let failures = earlier.map_or(0, |earlier| earlier.failures).saturating_add(1);
        let polls_to_skip =
            failures.checked_sub(FAILURES_BEFORE_BACKOFF).map_or(0, |more| 1 << more.min(MOST_DOUBLINGS));
        Self { value: value.clone(), action: action.to_owned(), failures, polls_to_skip }
    }
}

#[derive(Serialize, Deserialize)]
struct HupRecord {
    format: u32,
    /// By `STACK|HOOK|PATH`.
    #[serde(default)]
    hooks: BTreeMap<String, SeenByHook>,
}

/// What the file held when it was opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Prior {
    Nothing,
    Damage,
    Hooks,
}

pub struct HupState {
    path: PathBuf,
    stored: HupRecord,
    pub prior: Prior,
    /// The lock on its directory, which a restarted daemon waits for until the hook that restarted it has ended.
    _lock: File,
}

impl HupState {
    pub fn open(layout: &Layout) -> Result<Self> {
        let directory = layout.hup_state();
        let cannot_use = || format!("cannot use {}", directory.display());
        layout.prepare().or_fail(cannot_use)?;
        let lock = journal::open_directory(&directory).or_fail(cannot_use)?;
        lock.lock().or_fail(cannot_use)?;
        let path = directory.join("state.json");
        let (hooks, prior) = match versioned::read(&path, FORMAT, layout)? {
            Stored::Found(HupRecord { hooks, .. }) => (hooks, Prior::Hooks),
            Stored::Absent => (BTreeMap::new(), Prior::Nothing),
            Stored::Damaged(failure) => {
                log::warn(format!(
                    "each hook runs again, unless its watched value is unchanged since it was last applied: {failure}"
                ));
                (BTreeMap::new(), Prior::Damage)
            }
        };
        Ok(Self { stored: HupRecord { format: FORMAT, hooks }, prior, path, _lock: lock })
    }

    pub fn has(&self, key: &str) -> bool {
        self.stored.hooks.contains_key(key)
    }

    pub fn get(&self, key: &str) -> SeenByHook {
        self.stored.hooks.get(key).cloned().unwrap_or_default()
    }

    pub fn set(&mut self, key: &str, seen: SeenByHook) -> Result<()> {
        if self.stored.hooks.get(key) == Some(&seen) {
            return Ok(());
        }
        self.stored.hooks.insert(key.to_owned(), seen);
        let bytes = serde_json::to_vec(&self.stored).unwrap_or_default();
        files::write_durably(&self.path, &bytes, 0o600).or_fail(|| format!("cannot write {}", self.path.display()))
    }
}
