//! Which files are known not to be executable.

use super::{Inventory, ancestors};
use crate::boot::effects::Effects;
use crate::boot::paths::{fixed_directory, normal};
use crate::known::ResourceKind;

/// Why a file is taken not to be executable.
pub struct PlainMode {
    /// The event that gave it the mode.
    pub writer: usize,
    /// It is not sure if it may have replaced a file from an archive or a copy, whose mode it would keep.
    pub is_sure: bool,
}

impl Inventory<'_> {
    /// Call it before the event's other effects are recorded, since it asks what was there before.
    pub fn record_modes(&mut self, index: usize, effects: &Effects) {
        for path in &effects.removes {
            self.may_be_executable.remove(path);
        }
        for (path, is_executable) in &effects.modes {
            self.set_mode(index, path, *is_executable);
        }
        for path in &effects.writes {
            self.write_in_place(index, path);
        }
    }

    fn set_mode(&mut self, index: usize, path: &str, is_executable: Option<bool>) {
        // A pattern or a directory may cover any file below it. A relative path may be any file.
        let start = if path.starts_with('/') { fixed_directory(path) } else { String::new() };
        if is_executable == Some(false) && start == normal(path) {
            self.may_be_executable.remove(&start);
            self.not_executable.insert(start, PlainMode { writer: index, is_sure: true });
            return;
        }
        let covered = self.not_executable.range(start.clone()..).take_while(|(known, _)| known.starts_with(&start));
        for known in covered.map(|(known, _)| known.clone()).collect::<Vec<_>>() {
            self.not_executable.remove(&known);
            self.may_be_executable.insert(known);
        }
        self.may_be_executable.insert(start);
    }

    /// A new file is not executable, and one that exists keeps its mode.
    fn write_in_place(&mut self, index: usize, path: &str) {
        if !path.starts_with('/') || fixed_directory(path) != normal(path) {
            return self.set_mode(index, path, None);
        }
        let path = normal(path);
        let is_below = |above: &str| self.may_be_executable.contains(above);
        let may_be_covered = ancestors(&path).skip(1).chain(["/", ""]).any(is_below);
        let may_exist =
            self.may_be_made.contains_key(&path) || self.made.contains_key(&(ResourceKind::Path, path.clone()));
        if self.may_be_executable.contains(&path) || may_be_covered && may_exist {
            return;
        }
        let is_sure = !may_be_covered && !ancestors(&path).skip(1).any(|above| self.may_be_made.contains_key(above));
        self.not_executable.entry(path).or_insert(PlainMode { writer: index, is_sure });
    }
}
