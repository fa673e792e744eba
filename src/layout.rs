//! Where state and logs live.

use std::env;
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

pub const STATE_VARIABLE: &str = "CFN_BOOT_STATE_DIR";

#[derive(Debug, Clone, PartialEq)]
pub enum Layout {
    /// The places that AWS's tools use. Only this layout touches the console and systemd's units.
    System,
    /// Everything in one folder.
    Private(PathBuf),
}

impl Layout {
    pub fn detect() -> Self {
        let set = |name| {
            env::var_os(name).filter(|value| !value.is_empty()).and_then(|value| std::path::absolute(value).ok())
        };
        match set(STATE_VARIABLE) {
            Some(folder) => Self::Private(folder),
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

    pub fn log(&self, name: &str) -> PathBuf {
        self.place("/var/log", "").join(name)
    }

    pub fn init_state(&self) -> PathBuf {
        self.place("/var/lib/cfn-init", "cfn-init")
    }

    pub fn hup_state(&self) -> PathBuf {
        self.place("/var/lib/cfn-hup", "cfn-hup")
    }

    pub fn hup_pid_file(&self) -> PathBuf {
        self.place("/var/run", "").join("cfn-hup.pid")
    }

    /// Makes sure that a private folder is there, and is this user's: its name in /tmp is no secret.
    pub fn prepare(&self) -> io::Result<()> {
        match self {
            Self::System => Ok(()),
            Self::Private(folder) => make_private_folder(folder),
        }
    }

    fn place(&self, system: &str, private: &str) -> PathBuf {
        match self {
            Self::System => system.into(),
            Self::Private(folder) if private.is_empty() => folder.clone(),
            Self::Private(folder) => folder.join(private),
        }
    }
}

pub fn make_private_folder(folder: &Path) -> io::Result<()> {
    folder.parent().map_or(Ok(()), fs::create_dir_all)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let found = fs::metadata(folder)?;
    if [&found, &fs::symlink_metadata(folder)?].iter().any(|each| each.uid() != geteuid().as_raw()) {
        return Err(io::Error::other(format!(
            "it belongs to another user; set {STATE_VARIABLE} to a folder of your own"
        )));
    }
    // A shared folder such as /tmp itself is not ours to close.
    let is_shared = found.mode() & 0o1000 != 0;
    if found.mode() & 0o077 != 0 && !is_shared {
        fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    }
    Ok(())
}
