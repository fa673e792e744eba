//! Where state and logs live.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use nix::unistd::geteuid;

pub const STATE_VARIABLE: &str = "CFN_BOOT_STATE_DIR";
/// AWS's tools, whose names the binary answers to.
pub const OLD_NAMES: [&str; 4] = ["cfn-init", "cfn-signal", "cfn-get-metadata", "cfn-hup"];

#[derive(Debug, Clone, PartialEq)]
pub enum Layout {
    /// The places that AWS's tools use. Only this layout touches the console and systemd's units.
    System,
    /// Everything in one directory.
    Private(PathBuf),
}

impl Layout {
    pub fn detect() -> Self {
        let set = |name| std::path::absolute(env::var_os(name).filter(|value| !value.is_empty())?).ok();
        match set(STATE_VARIABLE) {
            Some(directory) => Self::Private(directory),
            None if geteuid().is_root() => Self::System,
            None => Self::Private(match set("XDG_STATE_HOME") {
                Some(home) => home.join("cfn-boot"),
                None => env::temp_dir().join(format!("cfn-boot-{}", geteuid())),
            }),
        }
    }

    pub fn state(&self) -> PathBuf {
        self.place("/var/lib/cfn-boot", "")
    }

    /// Holds the lock, and the state too when /var cannot.
    pub fn runtime(&self) -> PathBuf {
        self.place("/run/cfn-boot", "")
    }

    /// Holds a copy of the journal while /var cannot, or may not be the same /var after a reboot.
    pub fn spare_state(&self) -> PathBuf {
        self.place("/.cfn-boot", "")
    }

    pub fn log(&self, name: &str) -> PathBuf {
        self.place("/var/log", "").join(name)
    }

    pub fn init_state(&self) -> PathBuf {
        self.place("/var/lib/cfn-init", "cfn-init")
    }

    pub fn metadata_copy(&self) -> PathBuf {
        self.init_state().join("data/metadata.json")
    }

    pub fn hup_state(&self) -> PathBuf {
        self.place("/var/lib/cfn-hup", "cfn-hup")
    }

    pub fn hup_pid_file(&self) -> PathBuf {
        self.place("/var/run", "").join("cfn-hup.pid")
    }

    /// Creates the private directory and checks that this user owns it, since its name in /tmp is predictable.
    pub fn prepare(&self) -> io::Result<()> {
        match self {
            Self::System => Ok(()),
            Self::Private(directory) => make_private_directory(directory),
        }
    }

    fn place(&self, system: &str, private: &str) -> PathBuf {
        match self {
            Self::System => system.into(),
            Self::Private(directory) if private.is_empty() => directory.clone(),
            Self::Private(directory) => directory.join(private),
        }
    }
}

/// A directory that exists keeps its mode, since others may use it. The files that we put in it have mode 600.
pub fn make_private_directory(directory: &Path) -> io::Result<()> {
    directory.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let owners = [fs::metadata(directory)?.uid(), fs::symlink_metadata(directory)?.uid()];
    if owners != [geteuid().as_raw(); 2] {
        let message = format!("it belongs to another user; set {STATE_VARIABLE} to a directory of your own");
        return Err(io::Error::other(message));
    }
    Ok(())
}
