//! SELinux labels for files that are made in one place and renamed to another.
//!
//! The kernel labels a file when it is created, by its directory and its name, and a rename keeps the label. So it is
//! asked what label the final directory and name would have given. Without SELinux, nothing here does anything.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{LazyLock, Once};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use xattr::FileExt;

use super::directory::{Directory, Kind};
use cfn_boot_runtime::log;

const ATTRIBUTE: &str = "security.selinux";
const SELINUXFS: &str = "/sys/fs/selinux";
const CLASSES: [(Kind, &str); 7] = [
    (Kind::File, "file"),
    (Kind::Directory, "dir"),
    (Kind::Symlink, "lnk_file"),
    (Kind::Fifo, "fifo_file"),
    (Kind::CharacterDevice, "chr_file"),
    (Kind::BlockDevice, "blk_file"),
    (Kind::Socket, "sock_file"),
];

static POLICY: LazyLock<Option<Policy>> = LazyLock::new(Policy::load);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Label(String);

impl Label {
    /// It never opens the file, which fapolicyd may forbid.
    pub fn of(directory: &Directory, name: impl AsRef<Path>) -> Option<Self> {
        POLICY.as_ref()?;
        Some(Self::parse(&xattr::get(directory.path_by_handle(name), ATTRIBUTE).ok()??))
    }

    /// The label for something that is about to get this name. A file that replaces another keeps its label.
    pub fn wanted(directory: &Directory, name: &OsStr, kind: Kind) -> Option<Self> {
        let parent = Self::of(directory, ".")?;
        let replaces_file = kind == Kind::File && directory.metadata(name).is_ok_and(|found| found.is_file());
        replaces_file.then(|| Self::of(directory, name)).flatten().or_else(|| parent.for_new(name, kind))
    }

    /// The label of something that is created in a directory with this label.
    fn for_new(&self, name: &OsStr, kind: Kind) -> Option<Self> {
        POLICY.as_ref()?.compute(self, name, kind).inspect_err(|error| warn(name, error)).ok()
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
                self.for_new(&name, kind).map_or(Ok(()), |label| label.set(&inner, &name, kind))?;
            }
        }
        Ok(())
    }

    fn parse(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).trim_end_matches(['\0', '\n']).to_owned())
    }

    fn encoded(&self) -> Vec<u8> {
        [self.0.as_bytes(), b"\0"].concat()
    }
}

/// Some file systems, such as NFS, have one label for all their files. That is no reason to warn.
fn warn(name: &OsStr, error: &io::Error) {
    static WARNED: Once = Once::new();
    if error.kind() != io::ErrorKind::Unsupported {
        WARNED.call_once(|| {
            log::warn(format!(
                "cannot set the SELinux label of {name:?}, and perhaps of other files: {error}; \
                 run restorecon on them in a command"
            ));
        });
    }
}

struct Policy {
    process: Label,
    /// The policy's number for each kind of file.
    classes: Vec<(Kind, u16)>,
}

impl Policy {
    /// `None` if SELinux is off, or has no policy loaded.
    fn load() -> Option<Self> {
        let index = |class| fs::read_to_string(format!("{SELINUXFS}/class/{class}/index")).ok()?.trim().parse().ok();
        let classes = CLASSES.iter().map(|(kind, class)| Some((*kind, index(class)?))).collect::<Option<_>>()?;
        Some(Self { process: Label::parse(&fs::read("/proc/self/attr/current").ok()?), classes })
    }

    fn compute(&self, parent: &Label, name: &OsStr, kind: Kind) -> io::Result<Label> {
        // One open file takes one request, in one write.
        let mut transaction = File::options().read(true).write(true).open(format!("{SELINUXFS}/create"))?;
        transaction.write_all(self.request(parent, name, kind).as_bytes())?;
        let mut answer = Vec::new();
        transaction.read_to_end(&mut answer)?;
        Ok(Label::parse(&answer))
    }

    fn request(&self, parent: &Label, name: &OsStr, kind: Kind) -> String {
        let class = self.classes.iter().find(|(each, _)| *each == kind).map_or(0, |(_, class)| *class);
        format!("{} {} {class} {}", self.process.0, parent.0, percent_encode(name.as_bytes(), NON_ALPHANUMERIC))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_word_of_the_request() {
        let policy = Policy { process: Label::parse(b"u:r:init_t:s0\0"), classes: vec![(Kind::File, 6)] };
        let request = policy.request(&Label::parse(b"u:o:home_t:s0\0"), OsStr::from_bytes(b".a b+%\n\xff"), Kind::File);
        assert_eq!(request, "u:r:init_t:s0 u:o:home_t:s0 6 %2Ea%20b%2B%25%0A%FF");
    }
}
