//! Reads the members of a tar archive into a stage.

use std::collections::HashMap;
use std::io::{self, Read};
use std::time::{Duration, UNIX_EPOCH};

use nix::sys::stat::{SFlag, makedev};
use tar::{Archive, Entry, EntryType, Header};

use super::attributes::Attributes;
use super::decompress::TrailingData;
use super::relay::relay;
use super::sparse::{self, PaxSparse};
use super::stage::StagedArchive;
use super::{not_an_archive, refusal};
use crate::host::accounts;
use cfn_boot_runtime::log;

pub const BLOCK: u64 = 512;

pub fn unpack(source: impl Read, stage: &mut StagedArchive) -> io::Result<()> {
    relay(source, |source| unpack_members(source, stage))
}

fn unpack_members(source: &mut dyn Read, stage: &mut StagedArchive) -> io::Result<()> {
    let mut first_block = Vec::new();
    source.take(BLOCK).read_to_end(&mut first_block)?;
    if !is_header(&first_block) {
        return Err(not_an_archive());
    }
    let owners = nix::unistd::geteuid()
        .is_root()
        .then(|| Owners { users: accounts::local_ids("passwd"), groups: accounts::local_ids("group") });
    let mut archive = Archive::new(first_block.chain(source));
    for entry in archive.entries()? {
        unpack_member(&mut entry?, owners.as_ref(), stage)?;
    }
    // Every member is whole by now. Reading to the end verifies the compressor's checksum.
    match io::copy(&mut archive.into_inner(), &mut io::sink()) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            log::warn("the archive is cut short after its last member, so its checksum was not verified");
            Ok(())
        }
        Err(error) if !TrailingData::caused(&error) => Err(error),
        _ => Ok(()),
    }
}

pub fn is_header(block: &[u8]) -> bool {
    if block.len() as u64 != BLOCK {
        return false;
    }
    let written = Header::from_byte_slice(block);
    let mut recomputed = written.clone();
    recomputed.set_cksum();
    block.iter().all(|byte| *byte == 0) || written.cksum().ok() == recomputed.cksum().ok()
}

/// The machine's users and groups, with their ids.
struct Owners {
    users: HashMap<String, u32>,
    groups: HashMap<String, u32>,
}

impl Owners {
    /// A member's uid and gid: by name if the machine knows it, else by number.
    fn of(&self, header: &Header) -> (u32, u32) {
        let id = |known: &HashMap<String, u32>, name: Option<&str>, number: io::Result<u64>| {
            name.and_then(|name| known.get(name).copied()).or_else(|| number.ok()?.try_into().ok()).unwrap_or(0)
        };
        let uid = id(&self.users, header.username().ok().flatten(), header.uid());
        (uid, id(&self.groups, header.groupname().ok().flatten(), header.gid()))
    }
}

fn unpack_member(entry: &mut Entry<impl Read>, owners: Option<&Owners>, stage: &mut StagedArchive) -> io::Result<()> {
    let is_regular = matches!(entry.header().entry_type(), EntryType::Regular | EntryType::Continuous);
    let pax_sparse = if is_regular { PaxSparse::of(entry)? } else { None };
    let header = entry.header();
    let name = match pax_sparse.as_ref().and_then(|sparse| sparse.name.clone()) {
        Some(name) => name,
        None => entry.path()?.into_owned(),
    };
    let attributes = Attributes {
        mode: header.mode().unwrap_or(0o644) & 0o7777,
        owner: owners.map(|owners| owners.of(header)),
        modified: header.mtime().ok().and_then(|seconds| UNIX_EPOCH.checked_add(Duration::from_secs(seconds))),
    };
    let link = || entry.link_name()?.ok_or_else(|| refusal(format!("the link {name:?} has no target")));
    let mut node = |kind: SFlag| {
        let number = |field: io::Result<Option<u32>>| u64::from(field.ok().flatten().unwrap_or(0));
        let device = makedev(number(header.device_major()), number(header.device_minor()));
        stage.node(&name, Attributes { mode: attributes.mode | kind.bits(), ..attributes }, device)
    };
    match header.entry_type() {
        EntryType::XGlobalHeader => Ok(()),
        EntryType::Fifo => node(SFlag::S_IFIFO),
        EntryType::Char => node(SFlag::S_IFCHR),
        EntryType::Block => node(SFlag::S_IFBLK),
        EntryType::Symlink => stage.symbolic_link(&name, attributes, &link()?),
        EntryType::Link => stage.hard_link(&name, &link()?),
        // Old archives mark a directory by its name alone.
        kind if kind.is_dir() || entry.path_bytes().ends_with(b"/") => stage.directory(&name, attributes),
        kind => {
            let size = entry.size();
            let read = if pax_sparse.is_some() || kind.is_gnu_sparse() {
                let mut file = stage.empty_file(&name)?;
                let mut content = entry.take(size);
                let written = match pax_sparse {
                    Some(sparse) => sparse.write(&mut content, &mut file),
                    None => sparse::write_with_holes(&mut content, &mut file),
                };
                written
                    .map_err(|error| io::Error::new(error.kind(), format!("the sparse member {name:?}: {error}")))?;
                attributes.apply(&file)?;
                io::copy(&mut content, &mut io::sink())?;
                size - content.limit()
            } else {
                stage.file(&name, attributes, entry)?
            };
            if read == size { Ok(()) } else { Err(refusal(format!("it ends in the middle of {name:?}"))) }
        }
    }
}
