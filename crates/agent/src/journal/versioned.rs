//! Reads a stored file that has a `format` number. Every file of state is read through here.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use cfn_boot_runtime::{Failure, Layout, OrFail, Result};

pub enum Stored<T> {
    Absent,
    /// Incomplete or of the wrong shape, as after a power loss. It can be replaced.
    Damaged(Failure),
    Found(T),
}

impl<T> Stored<T> {
    /// For a reader that cannot do without the content of a file that exists.
    pub fn require_whole(self) -> Result<Option<T>> {
        match self {
            Self::Absent => Ok(None),
            Self::Damaged(failure) => Err(failure),
            Self::Found(content) => Ok(Some(content)),
        }
    }
}

/// `format` is the newest that this program knows. A file of a newer one is an error, and must be left alone.
pub fn read<T: DeserializeOwned>(path: &Path, format: u32, layout: &Layout) -> Result<Stored<T>> {
    read_own(path, layout)?.map_or(Ok(Stored::Absent), |json| parse(&json, path, format))
}

/// The same as `read`, for JSON that has been read from `path` already.
pub fn parse<T: DeserializeOwned>(json: &[u8], path: &Path, format: u32) -> Result<Stored<T>> {
    #[derive(Deserialize)]
    struct FormatNumber {
        format: u64,
    }
    match serde_json::from_slice(json) {
        Ok(FormatNumber { format: found }) if found > format.into() => Err(Failure::new(format!(
            "{} has format {found}, from a newer cfn-boot; use that one, or remove the file",
            path.display()
        ))),
        _ => Ok(serde_json::from_slice(json)
            .or_fail(|| format!("{} is damaged", path.display()))
            .map_or_else(Stored::Damaged, Stored::Found)),
    }
}

/// Reads a file only if it is this user's: these files say what to run, and anyone can make one in a shared directory.
pub fn read_own(path: &Path, layout: &Layout) -> Result<Option<Vec<u8>>> {
    let read = |mut file: File| {
        if file.metadata()?.uid() != nix::unistd::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user; remove it"));
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map(|_| Some(bytes))
    };
    match File::open(path) {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
        opened => {
            layout.prepare().or_fail(|| format!("cannot use {}", layout.state().display()))?;
            opened.and_then(read).or_fail(|| format!("cannot read {}", path.display()))
        }
    }
}
