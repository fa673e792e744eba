//! What a plan may show.

use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};

use cfn_boot_runtime::log::{self, MASK};

pub enum Secrecy {
    Open,
    /// Finds all secrets in one pass. `None` if they are too many for that, and then no text is shown.
    Hiding(Option<AhoCorasick>),
}

impl Secrecy {
    /// Unlike in a log, a secret of any length is masked.
    pub fn hiding(secrets: &BTreeSet<String>) -> Self {
        let lines = secrets.iter().flat_map(|secret| secret.lines()).map(str::trim).filter(|line| !line.is_empty());
        // Building a DFA takes quadratic time on a long value that repeats itself.
        let mut builder = AhoCorasick::builder();
        builder.kind(Some(AhoCorasickKind::ContiguousNFA)).match_kind(MatchKind::LeftmostLongest);
        Self::Hiding(builder.build(lines).ok())
    }

    pub fn is_open(&self) -> bool {
        matches!(self, Self::Open)
    }

    pub fn finds_secret_in(&self, text: &str) -> bool {
        matches!(self, Self::Hiding(secrets) if secrets.as_ref().is_none_or(|secrets| secrets.is_match(text)))
    }

    pub fn apply(&self, text: &str) -> String {
        match self {
            Self::Open => text.to_owned(),
            Self::Hiding(None) => MASK.to_owned(),
            Self::Hiding(Some(secrets)) => {
                let mut masked = String::new();
                secrets.replace_all_with(text, &mut masked, |_, _, masked| {
                    masked.push_str(MASK);
                    true
                });
                log::masked(&masked)
            }
        }
    }
}
