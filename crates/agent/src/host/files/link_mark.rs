//! Remembers that a link was safe to follow, since a later `chown -R` or an archive often changes who owns it or its target.
//!
//! The mark is an extended attribute on the link that only root can set. It names the target, so it is worth nothing
//! on a link that leads anywhere else.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

const NAME: &str = "trusted.cfn-boot.link";
const FORMAT: u32 = 1;

/// A plan changes nothing, so only the engine turns this on.
static MAY_WRITE: AtomicBool = AtomicBool::new(false);

pub struct Mark(Vec<u8>);

pub fn allow_writing() {
    MAY_WRITE.store(true, Ordering::Relaxed);
}

impl Mark {
    pub fn of(target: &Path, inode: u64) -> Self {
        Self([format!("{FORMAT} {inode} ").as_bytes(), target.as_os_str().as_bytes()].concat())
    }

    pub fn is_on(&self, link: &Path) -> bool {
        xattr::get(link, NAME).is_ok_and(|found| found.as_ref() == Some(&self.0))
    }

    /// Leaves the system's own links alone, such as /bin and /var/run.
    pub fn put_on(&self, link: &Path) {
        let is_systems =
            link.parent() == Some(Path::new("/")) || ["/var/run", "/var/lock"].map(Path::new).contains(&link);
        if MAY_WRITE.load(Ordering::Relaxed) && !is_systems && !self.is_on(link) {
            _ = xattr::set(link, NAME, &self.0);
        }
    }
}

#[test]
fn the_stored_form_stays_as_it_is() {
    assert_eq!(Mark::of(Path::new("/srv/data"), 12).0, b"1 12 /srv/data");
}
