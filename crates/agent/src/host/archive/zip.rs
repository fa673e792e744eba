//! Reads the members of a zip archive into a stage.

use std::ffi::OsString;
use std::io::{self, BufReader, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use zip::result::ZipError;
use zip::{System, ZipArchive};

use super::attributes::Attributes;
use super::not_an_archive;
use super::stage::StagedArchive;

const LONGEST_LINK: u64 = 4096;

/// `start` is a copy of the first bytes of `source`.
pub fn unpack(source: &mut BufReader<impl Read>, start: &[u8], stage: &mut StagedArchive) -> io::Result<()> {
    // A zip's table of contents is at its end.
    let mut whole = stage.spool_file()?;
    io::copy(source, &mut whole)?;
    let mut archive = match ZipArchive::new(BufReader::new(whole)) {
        Err(ZipError::InvalidArchive(_)) if !start.starts_with(b"PK") => return Err(not_an_archive()),
        opened => opened?,
    };
    for index in 0..archive.len() {
        let mut member = archive.by_index(index)?;
        let is_from_unix = member.system() == System::Unix;
        let name = match str::from_utf8(member.name_raw()) {
            _ if is_from_unix => path_of(member.name_raw().to_vec()),
            Ok(name) => name.replace('\\', "/").into(),
            Err(_) => member.name()?.replace('\\', "/").into(),
        };
        let is_directory = member.is_dir();
        let mode = member.unix_mode().filter(|mode| is_from_unix && mode & 0o777 != 0);
        let attributes =
            Attributes { mode: mode.unwrap_or(if is_directory { 0o755 } else { 0o644 }), owner: None, modified: None };
        if is_directory {
            stage.directory(&name, attributes)?;
        } else if member.is_symlink() {
            let mut target = Vec::new();
            member.by_ref().take(LONGEST_LINK).read_to_end(&mut target)?;
            stage.symbolic_link(&name, attributes, &path_of(target))?;
        } else {
            stage.file(&name, attributes, &mut member)?;
        }
    }
    Ok(())
}

fn path_of(bytes: Vec<u8>) -> PathBuf {
    OsString::from_vec(bytes).into()
}
