//! Which links may be followed.
//!
//! A link is trusted if root, the running user or the owner of its target owns it, or if the template made it. Otherwise
//! a user could point a link in their home directory at /etc, and have root write there.
//!
//! A later `chown -R` or an archive often changes those owners, so a run marks each link that it trusts, with an extended
//! attribute that only root can set. The mark names the target, so it is worth nothing on a link that leads anywhere
//! else. The template's links are also kept in memory: a plan writes no mark, and NFS or a dangling link can hold none.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use cfn_boot_runtime::threads::lock;

const ATTRIBUTE: &str = "trusted.cfn-boot.link";
const FORMAT: u32 = 1;
/// How a user namespace shows an owner from outside it.
const OVERFLOW_UID: u32 = 65534;

#[derive(Default)]
pub struct LinkTrust {
    writes_marks: bool,
    /// The path and text of each link that the template asked for.
    declared: Mutex<BTreeSet<(PathBuf, PathBuf)>>,
    /// Those that have been declared since `take_unmarked`.
    unmarked: Mutex<Vec<PathBuf>>,
}

impl LinkTrust {
    pub(super) fn marking() -> Self {
        Self { writes_marks: true, ..Self::default() }
    }

    /// Trusts a link that the template made, whoever it was given to.
    pub fn declare(&self, link: PathBuf, text: PathBuf) {
        lock(&self.unmarked).push(link.clone());
        lock(&self.declared).insert((link, text));
    }

    pub(super) fn take_unmarked(&self) -> Vec<PathBuf> {
        std::mem::take(&mut lock(&self.unmarked))
    }

    /// Whether a link with this text and owner may be followed to `target`. If so, it is marked.
    pub(super) fn admit(&self, link: &Path, text: &Path, owner: u32, target: &Path, found: &Metadata) -> bool {
        let mark = mark_for(target, found.ino());
        let is_marked = || xattr::get(link, ATTRIBUTE).is_ok_and(|stored| stored.as_ref() == Some(&mark));
        let is_declared = || lock(&self.declared).contains(&(link.to_owned(), text.to_owned()));
        if !(owner == found.uid() || is_trusted(owner) || is_declared()) {
            return is_marked();
        }
        if self.writes_marks && !belongs_to_system(link) && !is_marked() {
            _ = xattr::set(link, ATTRIBUTE, &mark);
        }
        true
    }
}

fn mark_for(target: &Path, inode: u64) -> Vec<u8> {
    [format!("{FORMAT} {inode} ").as_bytes(), target.as_os_str().as_bytes()].concat()
}

/// Whether it is a link such as /bin or /var/run, which gets no mark.
fn belongs_to_system(link: &Path) -> bool {
    link.parent() == Some(Path::new("/")) || ["/var/run", "/var/lock"].map(Path::new).contains(&link)
}

fn is_trusted(uid: u32) -> bool {
    uid == 0 || uid == nix::unistd::geteuid().as_raw() || (uid == OVERFLOW_UID && !is_mapped(uid))
}

/// Whether the uid is mapped. In a user namespace, the machine's own links can have an owner that is not.
fn is_mapped(uid: u32) -> bool {
    let covers = |line: &str| {
        let numbers: Vec<u64> = line.split_whitespace().filter_map(|number| number.parse().ok()).collect();
        matches!(numbers[..], [first, _, count] if (first..first + count).contains(&uid.into()))
    };
    fs::read_to_string("/proc/self/uid_map").map_or(true, |map| map.lines().any(covers))
}

#[test]
fn the_stored_form_stays_as_it_is() {
    assert_eq!(mark_for(Path::new("/srv/data"), 12), b"1 12 /srv/data");
}
