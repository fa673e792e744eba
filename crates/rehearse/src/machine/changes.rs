//! What a rehearsal added, changed and removed, read from the overlays' upper layers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::mounts::Layer;
use cfn_boot_template::plan::file_change::NewContent;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Added,
    Changed,
    Removed,
}

impl Change {
    pub fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Removed => "removed",
        }
    }
}

/// What was in the upper layers before the changes that are of interest.
pub struct Baseline(HashMap<PathBuf, Entry>);

struct Entry {
    stamp: (u64, i64, i64),
    /// `None` if the entry is to be compared with the real machine's.
    state: Option<State>,
    /// Whether the real machine's entries below it are hidden.
    hides_lower: bool,
}

#[derive(PartialEq)]
enum State {
    Removed,
    Present { mode: u32, owner: (u32, u32), digest: Vec<u8> },
}

fn stamp(found: &Metadata) -> (u64, i64, i64) {
    (found.ino(), found.ctime(), found.ctime_nsec())
}

impl State {
    fn of(path: &Path, found: &Metadata) -> Self {
        if is_whiteout(found) {
            return Self::Removed;
        }
        let (mut digest, mut buffer) = (Sha256::new(), vec![0; if found.is_file() { 64 << 10 } else { 0 }]);
        if let Ok(target) = fs::read_link(path) {
            digest.update(target.as_os_str().as_encoded_bytes());
        } else if let Some(mut file) = found.is_file().then(|| fs::File::open(path).ok()).flatten() {
            while let Ok(length @ 1..) = file.read(&mut buffer) {
                digest.update(&buffer[..length]);
            }
        }
        Self::Present { mode: found.mode(), owner: (found.uid(), found.gid()), digest: digest.finalize().to_vec() }
    }

    fn change_to(&self, new: &Self) -> Option<Change> {
        match (self, new) {
            _ if self == new => None,
            (Self::Removed, _) => Some(Change::Added),
            (_, Self::Removed) => Some(Change::Removed),
            _ => Some(Change::Changed),
        }
    }
}

impl Baseline {
    /// Before a boot, when the upper layers hold only what the rehearsal itself put there.
    pub fn take(layers: &[Layer]) -> Self {
        Self::read(layers, |_, found| Entry { stamp: stamp(found), state: None, hides_lower: false })
    }

    /// Before an update, which is compared with what the boot has left.
    pub fn with_contents(layers: &[Layer]) -> Self {
        Self::read(layers, |upper, found| Entry {
            stamp: stamp(found),
            state: Some(State::of(upper, found)),
            hides_lower: !found.is_dir() || is_opaque(upper),
        })
    }

    fn read(layers: &[Layer], entry: impl Fn(&Path, &Metadata) -> Entry) -> Self {
        let mut entries = HashMap::new();
        for layer in layers {
            walk(layer, Path::new(""), &mut |relative, found| {
                _ = entries.insert(layer.mounted_at.join(relative), entry(&layer.upper().join(relative), found))
            });
        }
        // File times tick every few milliseconds, and a change within the same tick would not show.
        std::thread::sleep(std::time::Duration::from_millis(10));
        Self(entries)
    }

    /// Sorted by path.
    pub fn changes(&self, layers: &[Layer]) -> Vec<(PathBuf, Change)> {
        // Those that the walk does not find again are gone.
        let present = self.0.iter().filter(|(_, entry)| matches!(entry.state, Some(State::Present { .. })));
        let mut gone: HashSet<_> = present.map(|(path, _)| path).collect();
        let mut changes = BTreeMap::new();
        for layer in layers {
            walk(layer, Path::new(""), &mut |relative, found| {
                let (path, lower, upper) =
                    (layer.mounted_at.join(relative), layer.lower().join(relative), layer.upper().join(relative));
                gone.remove(&path);
                let known = self.0.get(&path);
                if known.is_some_and(|known| known.stamp == stamp(found)) {
                    return;
                }
                let was_hidden = path.ancestors().any(|above| self.0.get(above).is_some_and(|it| it.hides_lower));
                let removed = hidden_by(&upper, &lower).filter(|_| !was_hidden).map(|name| path.join(name));
                let was_there = |path: &PathBuf| self.0.get(path).is_none_or(|it| it.state != Some(State::Removed));
                changes.extend(removed.filter(was_there).map(|path| (path, Change::Removed)));
                let change = match known.and_then(|known| known.state.as_ref()) {
                    Some(old) => old.change_to(&State::of(&upper, found)),
                    None if was_hidden => (!is_whiteout(found)).then_some(Change::Added),
                    None => compare(&upper, found, &lower, known.is_some()),
                };
                changes.extend(change.map(|change| (path, change)));
            });
        }
        changes.extend(gone.into_iter().map(|path| (path.clone(), Change::Removed)));
        changes.into_iter().collect()
    }
}

fn is_whiteout(found: &Metadata) -> bool {
    found.file_type().is_char_device() && found.rdev() == 0
}

/// Whether it is a directory that was removed and created again.
fn is_opaque(upper: &Path) -> bool {
    let names = ["trusted.overlay.opaque", "user.overlay.opaque"];
    names.iter().any(|name| xattr::get(upper, name).is_ok_and(|mark| mark.is_some()))
}

fn walk(layer: &Layer, directory: &Path, visit: &mut impl FnMut(&Path, &Metadata)) {
    let device = layer.upper().metadata().map(|top| top.dev()).ok();
    for entry in fs::read_dir(layer.upper().join(directory)).into_iter().flatten().flatten() {
        let Some(found) = entry.path().symlink_metadata().ok().filter(|found| Some(found.dev()) == device) else {
            continue;
        };
        let relative = directory.join(entry.file_name());
        visit(&relative, &found);
        if found.is_dir() {
            walk(layer, &relative, visit);
        }
    }
}

fn compare(upper: &Path, found: &Metadata, lower: &Path, was_adopted: bool) -> Option<Change> {
    let is_whiteout = is_whiteout(found);
    let Ok(old) = lower.symlink_metadata() else {
        return (!(is_whiteout || was_adopted && found.is_dir())).then_some(Change::Added);
    };
    let is_same = match found.file_type() {
        _ if is_whiteout => return Some(Change::Removed),
        kind if kind != old.file_type() => false,
        kind if kind.is_symlink() => fs::read_link(upper).ok() == fs::read_link(lower).ok(),
        kind if kind.is_file() => fs::File::open(upper)
            .is_ok_and(|new| NewContent::File(&new).equals(old.len(), || fs::File::open(lower)) == Some(true)),
        _ => true,
    };
    let has_new_owner = (found.uid(), found.gid()) != (old.uid(), old.gid()) && !was_adopted;
    (!is_same || found.mode() != old.mode() || has_new_owner).then_some(Change::Changed)
}

/// The old entries of a directory that was removed and created again.
fn hidden_by(upper: &Path, lower: &Path) -> impl Iterator<Item = std::ffi::OsString> {
    let old = is_opaque(upper).then(|| fs::read_dir(lower).ok()).flatten().into_iter().flatten().flatten();
    old.map(|entry| entry.file_name()).filter(|name| upper.join(name).symlink_metadata().is_err())
}
