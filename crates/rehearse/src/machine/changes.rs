//! What a rehearsal added, changed and removed, read from the overlays' upper layers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io::Read;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use sha2::{Digest, Sha256};

use super::mounts::Layer;

/// How long one pass reads files. After that, and for sparse files, the size and the time of a file decide.
const READING_TIME: Duration = Duration::from_secs(3);
const LARGEST_HOLES: u64 = 16 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PathChange {
    Added,
    Changed,
    Removed,
}

impl PathChange {
    pub fn word(self) -> &'static str {
        match self {
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Removed => "removed",
        }
    }
}

/// What was in the upper layers before the changes that are of interest.
pub struct FilesBefore(HashMap<PathBuf, UpperEntry>);

struct UpperEntry {
    stamp: (u64, i64, i64),
    /// `None` if the entry is to be compared with the real machine's.
    state: Option<PathState>,
    /// Whether the real machine's entries below it are hidden.
    hides_lower: bool,
}

enum PathState {
    Removed,
    Present {
        /// The mode, the owner, the group, and the size of a file.
        attributes: (u32, u32, u32, u64),
        modified: Option<SystemTime>,
        /// `None` for a file that was not read.
        digest: Option<Vec<u8>>,
    },
}

fn stamp(found: &Metadata) -> (u64, i64, i64) {
    (found.ino(), found.ctime(), found.ctime_nsec())
}

impl PathState {
    fn of(path: &Path, found: &Metadata, deadline: Instant) -> Self {
        if is_whiteout(found) {
            return Self::Removed;
        }
        let digest = match found.is_file() {
            true => digest_of(path, found, deadline),
            false => Some(fs::read_link(path).unwrap_or_default().into_os_string().into_encoded_bytes()),
        };
        let attributes = (found.mode(), found.uid(), found.gid(), if found.is_file() { found.len() } else { 0 });
        Self::Present { attributes, modified: found.modified().ok(), digest }
    }

    fn change_to(&self, new: &Self) -> Option<PathChange> {
        match (self, new) {
            (Self::Removed, Self::Removed) => None,
            (Self::Removed, _) => Some(PathChange::Added),
            (_, Self::Removed) => Some(PathChange::Removed),
            (
                Self::Present { attributes, modified, digest },
                Self::Present { attributes: now, modified: at, digest: new },
            ) => {
                let is_same = digest.as_ref().zip(new.as_ref()).map_or(modified == at, |(old, new)| old == new);
                (!is_same || attributes != now).then_some(PathChange::Changed)
            }
        }
    }
}

/// `None` for a file that is mostly holes, such as a disk image, and for any file once the time is up.
fn digest_of(path: &Path, found: &Metadata, deadline: Instant) -> Option<Vec<u8>> {
    if found.len() > found.blocks() * 512 + LARGEST_HOLES {
        return None;
    }
    // A process that is still running can have put a FIFO there.
    let mut file = fs::File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path).ok()?;
    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    while Instant::now() < deadline {
        match file.read(&mut buffer).ok()? {
            0 => return Some(digest.finalize().to_vec()),
            length => digest.update(&buffer[..length]),
        }
    }
    None
}

impl FilesBefore {
    /// Before a boot, when the upper layers hold only what the rehearsal itself put there.
    pub fn take(layers: &[Layer]) -> Self {
        Self::read(layers, |_, found| UpperEntry { stamp: stamp(found), state: None, hides_lower: false })
    }

    /// Before an update, which is compared with what the boot has left.
    pub fn with_contents(layers: &[Layer]) -> Self {
        let deadline = Instant::now() + READING_TIME;
        Self::read(layers, |upper, found| UpperEntry {
            stamp: stamp(found),
            state: Some(PathState::of(upper, found, deadline)),
            hides_lower: !found.is_dir() || is_opaque(upper),
        })
    }

    fn read(layers: &[Layer], entry: impl Fn(&Path, &Metadata) -> UpperEntry) -> Self {
        let mut entries = HashMap::new();
        for layer in layers {
            walk(layer, Path::new(""), &mut |relative, found| {
                _ = entries.insert(layer.mounted_at.join(relative), entry(&layer.upper().join(relative), found))
            });
        }
        // File times tick every few milliseconds, and a change within the same tick would not show.
        std::thread::sleep(Duration::from_millis(10));
        Self(entries)
    }

    /// Sorted by path.
    pub fn changes(&self, layers: &[Layer]) -> Vec<(PathBuf, PathChange)> {
        // Those that the walk does not find again are gone.
        let present = self.0.iter().filter(|(_, entry)| matches!(entry.state, Some(PathState::Present { .. })));
        let mut gone: HashSet<_> = present.map(|(path, _)| path).collect();
        let (mut changes, deadline) = (BTreeMap::new(), Instant::now() + READING_TIME);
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
                let was_there =
                    |path: &PathBuf| self.0.get(path).is_none_or(|it| !matches!(it.state, Some(PathState::Removed)));
                changes.extend(removed.filter(was_there).map(|path| (path, PathChange::Removed)));
                let change = match known.and_then(|known| known.state.as_ref()) {
                    Some(old) => old.change_to(&PathState::of(&upper, found, deadline)),
                    None if was_hidden => (!is_whiteout(found)).then_some(PathChange::Added),
                    None => compare(&upper, found, &lower, known.is_some(), deadline),
                };
                changes.extend(change.map(|change| (path, change)));
            });
        }
        changes.extend(gone.into_iter().map(|path| (path.clone(), PathChange::Removed)));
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

/// The owner of an entry that `was_adopted` is the rehearsal's doing.
fn compare(upper: &Path, found: &Metadata, lower: &Path, was_adopted: bool, deadline: Instant) -> Option<PathChange> {
    let Ok(old) = lower.symlink_metadata() else {
        return (!(is_whiteout(found) || was_adopted && found.is_dir())).then_some(PathChange::Added);
    };
    // Files of different sizes need not be read.
    let deadline = if old.len() == found.len() { deadline } else { Instant::now() };
    let mut new = PathState::of(upper, found, deadline);
    if let (PathState::Present { attributes: (_, uid, gid, _), .. }, true) = (&mut new, was_adopted) {
        (*uid, *gid) = (old.uid(), old.gid());
    }
    PathState::of(lower, &old, deadline).change_to(&new)
}

/// The old entries of a directory that was removed and created again.
fn hidden_by(upper: &Path, lower: &Path) -> impl Iterator<Item = std::ffi::OsString> {
    let old = is_opaque(upper).then(|| fs::read_dir(lower).ok()).flatten().into_iter().flatten().flatten();
    old.map(|entry| entry.file_name()).filter(|name| upper.join(name).symlink_metadata().is_err())
}
