//! Applies one layer of an image to a root. Every path is resolved inside that root, so no link leads out of it.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use tar::{Archive, Entry, EntryType};

use cfn_boot_agent::host::files::directory::{ignoring, was_allowed};
use cfn_boot_agent::host::files::directory_of;
use cfn_boot_agent::host::{archive, root};

/// Before a name, it removes what lower layers have under that name.
const WHITEOUT: &[u8] = b".wh.";
/// After that prefix, it removes all that lower layers have in the directory.
const OPAQUE: &[u8] = b".wh..opq";

/// Gives `read` the tar archive in `source`, which can be compressed.
pub fn with_tar<T>(source: impl Read, read: impl FnOnce(&mut dyn Read) -> io::Result<T>) -> io::Result<T> {
    let mut source = BufReader::with_capacity(archive::BUFFER, source);
    let start = source.fill_buf()?.to_vec();
    let mut tar = archive::as_tar(&start, &mut source).ok_or_else(|| io::Error::other("it is not a tar archive"))?;
    read(&mut tar)
}

pub fn apply(layer: impl Read, root: &Path) -> io::Result<()> {
    create_directory(root, 0o755)?;
    let mut own = HashSet::new();
    with_tar(layer, |tar| {
        Archive::new(tar).entries()?.try_for_each(|member| {
            let mut member = member?;
            let name = member.path()?.into_owned();
            apply_member(&mut member, &name, root, &mut own).map_err(|error| {
                // The tar crate keeps the cause, such as a full disk, out of its message.
                let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
                io::Error::other(format!("{name:?}: {}", causes.last().unwrap_or(&error)))
            })
        })
    })
}

/// `own` is what this layer has written, with the directories above it.
fn apply_member(member: &mut Entry<impl Read>, name: &Path, root: &Path, own: &mut HashSet<PathBuf>) -> io::Result<()> {
    let kind = member.header().entry_type();
    // The root keeps its mode.
    let Some(file_name) = name.file_name().filter(|_| kind != EntryType::XGlobalHeader) else { return Ok(()) };
    let path = root::place(root, name);
    let directory = directory_of(&path);
    create_directory(directory, 0o755)?;
    own.extend(directory.ancestors().map(Path::to_owned));
    match file_name.as_bytes().strip_prefix(WHITEOUT) {
        Some(OPAQUE) => return remove_lower(directory, own),
        Some(b"" | b"." | b"..") => return Err(io::Error::other("this whiteout names no file")),
        Some(hidden) => return remove_lower(&directory.join(OsStr::from_bytes(hidden)), own),
        None => own.insert(path.clone()),
    };
    if !(kind.is_dir() && is_directory(&path)) {
        remove(&path)?;
    }
    match kind {
        // The sandbox has its own /dev and /run.
        EntryType::Char | EntryType::Block | EntryType::Fifo => return Ok(()),
        EntryType::Link => return fs::hard_link(root::place(root, &member.link_name()?.unwrap_or_default()), &path),
        _ => member.unpack(&path)?,
    };
    let (header, is_root) = (member.header(), nix::unistd::geteuid().is_root());
    if is_root {
        // By number: the names are the image's, and not this machine's.
        let id = |field: io::Result<u64>| field.ok().and_then(|id| id.try_into().ok());
        was_allowed(lchown(&path, id(header.uid()), id(header.gid())))?;
    }
    // Without root, the one user has to read, replace and remove everything.
    let added = match (is_root, is_directory(&path)) {
        (true, _) => 0,
        (false, true) => 0o700,
        (false, false) => 0o600,
    };
    if path.is_symlink() { Ok(()) } else { set_mode(&path, header.mode()? & 0o7777 | added) }
}

/// A whiteout spares its own layer's files, wherever it stands in the archive.
fn remove_lower(path: &Path, own: &HashSet<PathBuf>) -> io::Result<()> {
    if !own.contains(path) {
        remove(path)
    } else if is_directory(path) {
        fs::read_dir(path)?.try_for_each(|entry| remove_lower(&entry?.path(), own))
    } else {
        Ok(())
    }
}

/// Removes a file, a link or a whole directory, if it is there.
pub fn remove(path: &Path) -> io::Result<()> {
    ignoring(io::ErrorKind::NotFound, if is_directory(path) { fs::remove_dir_all(path) } else { fs::remove_file(path) })
}

/// Creates it and its parents if they are missing, whatever the umask is.
pub fn create_directory(path: &Path, mode: u32) -> io::Result<()> {
    let missing: Vec<_> = path.ancestors().take_while(|each| !each.is_dir()).collect();
    missing.into_iter().rev().try_for_each(|each| {
        fs::create_dir(each).and_then(|()| set_mode(each, if each == path { mode } else { 0o755 }))
    })
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// A link to one does not count.
fn is_directory(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}
