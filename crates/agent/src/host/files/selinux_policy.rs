//! Asks the kernel which label the loaded SELinux policy gives to a new file.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;

use nix::dir::Type as Kind;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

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

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SelinuxLabel(String);

impl SelinuxLabel {
    pub(super) fn parse(bytes: &[u8]) -> Self {
        Self(String::from_utf8_lossy(bytes).trim_end_matches(['\0', '\n']).to_owned())
    }

    pub(super) fn encoded(&self) -> Vec<u8> {
        [self.0.as_bytes(), b"\0"].concat()
    }
}

pub(super) struct SelinuxPolicy {
    process: SelinuxLabel,
    /// The policy's number for each kind of file.
    classes: Vec<(Kind, u16)>,
}

impl SelinuxPolicy {
    /// `None` if SELinux is off, or has no policy loaded.
    pub fn load() -> Option<Self> {
        let index = |class| fs::read_to_string(format!("{SELINUXFS}/class/{class}/index")).ok()?.trim().parse().ok();
        let classes = CLASSES.iter().map(|(kind, class)| Some((*kind, index(class)?))).collect::<Option<_>>()?;
        Some(Self { process: SelinuxLabel::parse(&fs::read("/proc/self/attr/current").ok()?), classes })
    }

    pub fn compute(&self, parent: &SelinuxLabel, name: &OsStr, kind: Kind) -> io::Result<SelinuxLabel> {
        // One open file takes one request, in one write.
        let mut transaction = File::options().read(true).write(true).open(format!("{SELINUXFS}/create"))?;
        transaction.write_all(self.request(parent, name, kind).as_bytes())?;
        let mut answer = Vec::new();
        transaction.read_to_end(&mut answer)?;
        Ok(SelinuxLabel::parse(&answer))
    }

    fn request(&self, parent: &SelinuxLabel, name: &OsStr, kind: Kind) -> String {
        let class = self.classes.iter().find(|(each, _)| *each == kind).map_or(0, |(_, class)| *class);
        format!("{} {} {class} {}", self.process.0, parent.0, percent_encode(name.as_bytes(), NON_ALPHANUMERIC))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_word_of_the_request() {
        let policy = SelinuxPolicy { process: SelinuxLabel::parse(b"u:r:init_t:s0\0"), classes: vec![(Kind::File, 6)] };
        let request =
            policy.request(&SelinuxLabel::parse(b"u:o:home_t:s0\0"), OsStr::from_bytes(b".a b+%\n\xff"), Kind::File);
        assert_eq!(request, "u:r:init_t:s0 u:o:home_t:s0 6 %2Ea%20b%2B%25%0A%FF");
    }
}
