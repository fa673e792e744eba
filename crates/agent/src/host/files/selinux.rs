//! SELinux labels for files that are made in one place and renamed to another.
//!
//! The kernel labels a file when it is created, by its directory and its name, and a rename keeps the label. So it is
//! asked what label the final directory and name would have given. Without SELinux, nothing here does anything.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Once;

use xattr::FileExt;

use super::directory::{Directory, Kind};
pub use super::selinux_policy::SelinuxLabel;
use cfn_boot_runtime::log;

const ATTRIBUTE: &str = "security.selinux";

impl SelinuxLabel {
    /// The label that a file has. The file is not opened, which fapolicyd may forbid.
    pub fn of(directory: &Directory, name: impl AsRef<Path>) -> Option<Self> {
        directory.file_system().selinux()?;
        Some(Self::parse(&xattr::get(directory.path_by_handle(name), ATTRIBUTE).ok()??))
    }

    /// The label for something that is about to get this name. A file that replaces another keeps its label.
    pub fn wanted(directory: &Directory, name: &OsStr, kind: Kind) -> Option<Self> {
        let parent = Self::of(directory, ".")?;
        let replaces_file = kind == Kind::File && directory.metadata(name).is_ok_and(|found| found.is_file());
        replaces_file.then(|| Self::of(directory, name)).flatten().or_else(|| parent.for_new(directory, name, kind))
    }

    /// The label of something that is created in a directory with this label.
    fn for_new(&self, directory: &Directory, name: &OsStr, kind: Kind) -> Option<Self> {
        directory.file_system().selinux()?.compute(self, name, kind).inspect_err(|error| warn(name, error)).ok()
    }

    pub fn set_on_file(&self, file: &File, name: &OsStr) {
        if file.get_xattr(ATTRIBUTE).ok().flatten().is_none_or(|found| Self::parse(&found) != *self) {
            _ = file.set_xattr(ATTRIBUTE, &self.encoded()).inspect_err(|error| warn(name, error));
        }
    }

    /// Labels an entry, and for a directory all that is in it.
    pub fn set(&self, directory: &Directory, name: &OsStr, kind: Kind) -> io::Result<()> {
        // What was created inside a directory that has the right label is right too.
        if Self::of(directory, name).as_ref() == Some(self) {
            return Ok(());
        }
        if let Err(error) = xattr::set(directory.path_by_handle(name), ATTRIBUTE, &self.encoded()) {
            warn(name, &error);
        } else if kind == Kind::Directory {
            let inner = directory.child(name)?;
            for (name, kind) in inner.entries()? {
                self.for_new(&inner, &name, kind).map_or(Ok(()), |label| label.set(&inner, &name, kind))?;
            }
        }
        Ok(())
    }
}

/// Logs the first failure of the process. Some file systems, such as NFS, have one label for all their files, which
/// is no reason to warn.
fn warn(name: &OsStr, error: &io::Error) {
    static WARNED: Once = Once::new();
    if error.kind() != io::ErrorKind::Unsupported {
        let problem = format!("cannot set the SELinux label of {name:?}, and perhaps of other files: {error}");
        WARNED.call_once(|| log::warn(format!("{problem}; run restorecon on them in a command")));
    }
}
