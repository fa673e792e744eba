//! Decides what a link's mode does to its target. As with AWS's tools it is set there, unless that opens the target up.

use std::path::Path;

use crate::model::is_world_readable;

const STICKY: u32 = 0o1000;

/// The file or directory that a link leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LinkTarget {
    pub mode: u32,
    pub is_directory: bool,
}

impl LinkTarget {
    /// Whether it is private, and the mode would let in more users.
    pub fn is_opened_by(self, mode: u32) -> bool {
        let is_private = !is_world_readable(self.mode) || (self.is_directory && self.mode & 0o001 == 0);
        is_private && mode & !self.mode & 0o077 != 0
    }

    pub fn mode_after(self, mode: u32) -> u32 {
        if self.is_opened_by(mode) {
            return self.mode;
        }
        // 777 is what `ls` shows for every link, so it is no request to make the target writable.
        let gained = mode & !self.mode;
        let mode = if gained & 0o002 == 0 { mode } else { mode & !(gained & 0o022) };
        // Without that bit, users could replace each other's files in a directory like /tmp.
        if mode & 0o022 == 0 { mode } else { mode | (self.mode & STICKY) }
    }
}

/// What a plan says of a link. `found` is `None` if the target is not known, or does not exist yet.
pub fn describe(path: &Path, mode: u32, found: Option<LinkTarget>) -> String {
    let effect = match found {
        Some(found) if found.is_opened_by(mode) => format!("is private and keeps mode {:03o}", found.mode),
        Some(found) => format!("gets mode {:03o}", found.mode_after(mode)),
        None if mode & 0o002 != 0 => format!("gets mode {:03o} unless it is private", mode & !0o022),
        None if mode & 0o077 != 0 => format!("gets mode {mode:03o} unless it is private"),
        None => format!("gets mode {mode:03o}"),
    };
    format!("link to {}, which {effect}", path.display())
}

#[test]
fn no_mode_opens_a_private_target_or_makes_one_world_writable() {
    for (old, mode) in (0..0o1000).flat_map(|old| (0..0o1000).map(move |mode| (old, mode))) {
        let gained = LinkTarget { mode: old, is_directory: false }.mode_after(mode) & !old;
        assert_eq!(gained & if is_world_readable(old) { 0o002 } else { 0o077 }, 0, "{old:o} {mode:o}");
    }
}
