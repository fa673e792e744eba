//! One path, as the runs so far have left it.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_NOFOLLOW, O_NONBLOCK, S_IFDIR, S_IFLNK, S_IFMT, S_IFREG};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::{Deserialize, Serialize};

use crate::host::written::{Stamp, checksum, checksum_of};
use cfn_boot_template::model::Section;

/// The largest file that a run reads only to record it. For a larger one, size and time stand for the content.
const LARGEST_READ: u64 = 32 << 20;

/// A path as a JSON key, which must be UTF-8.
pub fn key_of(path: &Path) -> String {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    Cow::from(percent_encode(path.as_os_str().as_bytes(), ESCAPED)).into_owned()
}

pub fn path_of(key: &str) -> PathBuf {
    OsString::from_vec(Cow::from(percent_decode_str(key)).into_owned()).into()
}

/// The mode with the file's type, the uid and the gid. All are 0 if nothing is at the path.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct StoredAccess(u32, u32, u32);

impl StoredAccess {
    fn kind(self) -> u32 {
        self.0 & S_IFMT
    }

    fn permissions(self) -> u32 {
        self.0 & !S_IFMT
    }
}

/// What is known of a path without reading it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Stat {
    access: StoredAccess,
    /// Zero for anything but a regular file or a link.
    stamp: Stamp,
}

impl Stat {
    /// A link counts as having the mode of its target, since that is where the mode of a `files` entry goes.
    pub fn of(path: &Path) -> io::Result<Self> {
        let found = match fs::symlink_metadata(path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(Self::default());
            }
            found => found?,
        };
        let mode = if found.is_symlink() {
            S_IFLNK | fs::metadata(path).map_or(0, |target| target.mode() & !S_IFMT)
        } else {
            found.mode()
        };
        let stamp = if found.is_file() || found.is_symlink() { Stamp::of(&found) } else { Stamp::default() };
        Ok(Self { access: StoredAccess(mode, found.uid(), found.gid()), stamp })
    }

    fn checksum(self, path: &Path) -> io::Result<Option<u32>> {
        Ok(match self.access.kind() {
            S_IFLNK => Some(checksum_of(fs::read_link(path)?.as_os_str().as_bytes())),
            // It may have become a pipe or a link since it was examined.
            S_IFREG => {
                let file = File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(path)?;
                Some(checksum(file.take(self.stamp.size()))?)
            }
            _ => None,
        })
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileState {
    access: StoredAccess,
    /// `None` if it would not show a change.
    stamp: Option<Stamp>,
    crc: Option<u32>,
    /// Whether a later step has changed the content that this step wrote.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub rewritten: bool,
}

impl FileState {
    /// The state of a path that a step has just written. It is complete after `update`.
    pub fn written(content: Option<(Stamp, u32)>) -> Self {
        let (stamp, crc) = content.unzip();
        Self { stamp, crc, ..Self::default() }
    }

    /// Call it before anything else may write to the file.
    pub fn drop_unreliable_stamp(&mut self) {
        self.stamp.take_if(|stamp| !stamp.is_reliable());
    }

    pub fn is_directory(&self) -> bool {
        self.access.kind() == S_IFDIR
    }

    pub fn has_access_of(&self, now: Stat) -> bool {
        self.access == now.access
    }

    pub fn matches(&self, now: Stat) -> bool {
        (self.access, self.stamp) == (now.access, Some(now.stamp))
    }

    /// Takes over what a run has changed. `at_start` is how the run found the path, if that was not as recorded: such
    /// a difference is drift, and stays so.
    pub fn update(&mut self, path: &Path, now: Stat, at_start: Option<&Stat>) {
        let (access, stamp) = at_start.map_or((self.access, self.stamp), |stat| (stat.access, Some(stat.stamp)));
        if now.access != access {
            self.access = now.access;
        }
        if Some(now.stamp) != stamp {
            let crc = (now.stamp.size() <= LARGEST_READ).then(|| now.checksum(path).ok()).flatten().flatten();
            self.rewritten |= self.crc.is_some() && self.crc != crc;
            (self.stamp, self.crc) = (Some(now.stamp), crc);
        }
        self.drop_unreliable_stamp();
    }

    /// How the path differs now, as the end of a sentence. It reads the content whatever the stamp says.
    pub fn difference(&self, path: &Path, section: Section) -> io::Result<Option<String>> {
        let (old, now) = (self.access, Stat::of(path)?);
        let has_same_content = || -> io::Result<bool> {
            Ok(match (self.crc, self.stamp) {
                (Some(_), Some(stamp)) if stamp.size() != now.stamp.size() => false,
                (Some(crc), _) => now.checksum(path)? == Some(crc),
                (None, Some(stamp)) => stamp.has_size_and_time_of(now.stamp),
                (None, None) => return Err(io::Error::other("it could not be read when it was applied")),
            })
        };
        let new = now.access;
        Ok(Some(match (old.kind(), new.kind()) {
            (0, 0) => return Ok(None),
            (_, 0) => "has been removed".to_owned(),
            (0, _) => "had been removed by a later step, and is back".to_owned(),
            (was, is) if was != is => "has been replaced by another kind of file".to_owned(),
            (S_IFLNK, _) if !has_same_content()? => "links to another target".to_owned(),
            _ if !has_same_content()? => "has been edited".to_owned(),
            _ if (old.1, old.2) != (new.1, new.2) => format!("has owner {}:{}, not {}:{}", new.1, new.2, old.1, old.2),
            // An archive gives a link's target no mode, and a link may be made before its target.
            (S_IFLNK, _) if section == Section::Sources || old.permissions() == 0 => return Ok(None),
            (S_IFLNK, _) if new.permissions() == 0 => "has lost its target".to_owned(),
            _ if old.0 == new.0 => return Ok(None),
            (S_IFLNK, _) => format!("has a target with mode {:03o}, not {:03o}", new.permissions(), old.permissions()),
            _ => format!("has mode {:03o}, not {:03o}", new.permissions(), old.permissions()),
        }))
    }
}
