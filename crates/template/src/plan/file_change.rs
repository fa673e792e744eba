//! Decides what a `files` entry changes. The engine performs the answer, and `cfn-boot plan` prints it.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::link_mode::LinkTarget;
use crate::model::File;

const SET_USER_ID: u32 = 0o4000;
pub const SET_GROUP_ID: u32 = 0o2000;

/// The files and accounts of a machine. Nothing here changes it.
pub trait Disk {
    fn place(&self, path: &Path) -> Box<dyn FilePlace>;

    fn id(&self, kind: AccountKind, name: &str) -> Option<u32>;

    fn name(&self, kind: AccountKind, id: u32) -> Option<String>;

    /// Looks up a name from a template, which may also be a number.
    fn account(&self, kind: AccountKind, name: &str) -> Account {
        self.id(kind, name).or_else(|| name.parse().ok()).map_or_else(|| Account::Missing(name.to_owned()), Account::Id)
    }
}

/// One path on a machine.
pub trait FilePlace {
    fn existing(&self) -> Existing;

    /// What a new file gets here if the template names no mode, owner or group.
    fn default_access(&self) -> FileAccess;

    /// For a regular file: whether it has this content, if that can be found out.
    fn has_content(&self, content: &NewContent) -> Option<bool>;

    /// For a regular file: its content, for a diff.
    fn read(&self) -> io::Result<Vec<u8>>;

    /// For a link: whether it leads to the same file as `target`, which is spelled differently.
    fn resolves_like(&self, _target: &Path) -> bool {
        false
    }

    /// Tells the machine that the template wants this link here, so that later steps may follow it.
    fn declare_link(&self, _target: &Path) {}

    /// For a link: the access of the regular file that it leads to.
    fn linked_access(&self) -> Option<FileAccess> {
        None
    }

    /// What a link from here to `target` would lead to.
    fn link_target(&self, _target: &Path) -> Option<LinkTarget> {
        None
    }

    /// What is at `NAME.bak`.
    fn backup(&self) -> Existing {
        Existing::Nothing
    }

    /// Whether the machine shows that this directory is loaded or served, which the path alone may not.
    fn is_exposed(&self) -> bool {
        false
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum AccountKind {
    User,
    Group,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Account {
    Id(u32),
    /// Not on the machine. In a plan, an earlier step may still create it.
    Missing(String),
}

/// The owner and group that an entry names.
#[derive(Debug, Clone, Default)]
pub struct NamedOwner {
    pub user: Option<Account>,
    pub group: Option<Account>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileAccess {
    pub mode: u32,
    pub user: Account,
    pub group: Account,
}

impl FileAccess {
    pub fn has_owner_of(&self, other: &Self) -> bool {
        (&self.user, &self.group) == (&other.user, &other.group)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FileKind {
    File,
    Link(PathBuf),
    Directory,
    Special,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Existing {
    Nothing,
    Found(FileKind, FileAccess),
    /// The path cannot be examined, for this reason.
    Unknown(String),
}

impl Existing {
    pub fn access(&self) -> Option<&FileAccess> {
        if let Self::Found(_, access) = self { Some(access) } else { None }
    }
}

/// As much as is known of the content to write.
#[derive(Debug, Clone, Copy)]
pub enum NewContent<'a> {
    Bytes(&'a [u8]),
    File(&'a fs::File),
    /// With a sha256, a download can be compared without making it.
    Sha256([u8; 32]),
    Link(&'a Path),
    Unknown,
}

impl NewContent<'_> {
    /// Compares with `length` bytes of existing content, which are read only if need be.
    pub fn equals<R: Read>(&self, length: u64, open: impl FnOnce() -> io::Result<R>) -> Option<bool> {
        match *self {
            Self::Bytes(bytes) if bytes.len() as u64 != length => Some(false),
            Self::Bytes(bytes) => are_equal(open().ok()?, bytes).ok(),
            Self::File(file) if file.metadata().ok()?.len() != length => Some(false),
            Self::File(mut file) => file.rewind().and_then(|()| are_equal(open()?, file)).ok(),
            Self::Sha256(wanted) => Some(sha256(open().ok()?).ok()? == wanted),
            Self::Link(_) => Some(false),
            Self::Unknown => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Keep,
    /// Only the mode or the owner is wrong, so no service restarts.
    SetAccess,
    Create,
    Replace,
    /// The old content and the new cannot be compared. The engine replaces the file.
    ReplaceUncompared,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileChange {
    pub operation: Operation,
    pub existing: Existing,
    /// For a link, the mode is meant for its target; see `link_mode`.
    pub wanted: FileAccess,
}

pub fn inspect(file: &File, owner: &NamedOwner, content: &NewContent, place: &dyn FilePlace) -> FileChange {
    if let NewContent::Link(target) = content {
        place.declare_link(target);
    }
    let existing = place.existing();
    let wanted = wanted_access(file, owner, &existing, place);
    let operation = match &existing {
        Existing::Nothing => Operation::Create,
        Existing::Unknown(_) => Operation::ReplaceUncompared,
        Existing::Found(kind, access) => {
            let is_same = match (kind, content) {
                (FileKind::Link(old), NewContent::Link(new)) => Some(old == new || place.resolves_like(new)),
                (_, NewContent::Link(_)) => Some(false),
                (FileKind::File, _) => place.has_content(content),
                _ => Some(false),
            };
            let has_mode = access.mode == wanted.mode || *kind != FileKind::File;
            match is_same {
                Some(true) if has_mode && access.has_owner_of(&wanted) => Operation::Keep,
                Some(true) => Operation::SetAccess,
                Some(false) => Operation::Replace,
                None => Operation::ReplaceUncompared,
            }
        }
    };
    FileChange { operation, existing, wanted }
}

/// The access that a file gets. Without a mode, a replaced file keeps its own. Without an owner, the running user owns it.
fn wanted_access(file: &File, owner: &NamedOwner, existing: &Existing, place: &dyn FilePlace) -> FileAccess {
    let default = place.default_access();
    let user = owner.user.clone().unwrap_or(default.user);
    let group = owner.group.clone().unwrap_or(default.group);
    let old = || match existing {
        Existing::Found(FileKind::File, access) => Some(access.clone()),
        Existing::Found(FileKind::Link(_), _) => place.linked_access(),
        _ => None,
    };
    let mode = file.mode.or_else(|| Some(kept_mode(&old()?, &user, &group))).unwrap_or(default.mode);
    FileAccess { mode, user, group }
}

/// The mode that a replaced file keeps. A set-id bit stays only with the account that it was set for. Otherwise any
/// user could set it on a file of their own, and have the new file run as root.
fn kept_mode(old: &FileAccess, user: &Account, group: &Account) -> u32 {
    let keeps_user_bit = old.user == *user;
    let keeps_group_bit = old.group == *group && (keeps_user_bit || old.user == Account::Id(0));
    let lost = |is_kept, bit| if is_kept { 0 } else { bit };
    old.mode & !lost(keeps_user_bit, SET_USER_ID) & !lost(keeps_group_bit, SET_GROUP_ID)
}

fn are_equal(old: impl Read, new: impl Read) -> io::Result<bool> {
    let (mut old, mut new) = (BufReader::new(old), BufReader::new(new));
    loop {
        let (left, right) = (old.fill_buf()?, new.fill_buf()?);
        let shared = left.len().min(right.len());
        if shared == 0 || left[..shared] != right[..shared] {
            return Ok(left.is_empty() && right.is_empty());
        }
        old.consume(shared);
        new.consume(shared);
    }
}

pub fn sha256(mut content: impl Read) -> io::Result<[u8; 32]> {
    let (mut hash, mut buffer) = (Sha256::new(), vec![0; 64 << 10]);
    while let length @ 1.. = content.read(&mut buffer)? {
        hash.update(&buffer[..length]);
    }
    Ok(hash.finalize().into())
}

/// A machine with no files, on which root applies the template with the usual umask.
pub struct EmptyDisk;

impl Disk for EmptyDisk {
    fn place(&self, _path: &Path) -> Box<dyn FilePlace> {
        Box::new(Self)
    }

    fn id(&self, _kind: AccountKind, name: &str) -> Option<u32> {
        (name == "root").then_some(0)
    }

    fn name(&self, _kind: AccountKind, id: u32) -> Option<String> {
        (id == 0).then(|| "root".to_owned())
    }
}

impl FilePlace for EmptyDisk {
    fn existing(&self) -> Existing {
        Existing::Nothing
    }

    fn default_access(&self) -> FileAccess {
        FileAccess { mode: 0o644, user: Account::Id(0), group: Account::Id(0) }
    }

    fn has_content(&self, _content: &NewContent) -> Option<bool> {
        Some(false)
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_id_bit_is_kept_only_for_the_same_account() {
        let kept = |old: (u32, u32), new: (u32, u32)| {
            let old = FileAccess { mode: 0o6755, user: Account::Id(old.0), group: Account::Id(old.1) };
            kept_mode(&old, &Account::Id(new.0), &Account::Id(new.1))
        };
        assert_eq!(kept((0, 0), (0, 0)), 0o6755);
        assert_eq!(kept((7, 7), (7, 7)), 0o6755);
        assert_eq!(kept((7, 7), (0, 0)), 0o755);
        assert_eq!(kept((7, 0), (0, 0)), 0o755);
        assert_eq!(kept((0, 7), (0, 0)), 0o4755);
        assert_eq!(kept((0, 7), (8, 7)), 0o2755);
    }
}
