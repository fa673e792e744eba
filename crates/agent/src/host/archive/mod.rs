//! Unpacks an archive as it arrives into a hidden directory, and moves it into place only when all of it is good.

mod attributes;
mod copy;
mod decompress;
mod merge;
mod relay;
mod sparse;
mod stage;
mod tar;
mod tree;
mod zip;

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;

use super::files::FileSystem;
use decompress::{Concatenated, Zstd};
pub use stage::StagedArchive;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TopDirectory {
    Keep,
    StripIfSingle,
}

pub const BUFFER: usize = 128 << 10;

/// Detects the format from the content. Nothing in `directory` changes until the result is committed.
pub fn unpack(source: &mut dyn Read, file_system: &Arc<FileSystem>, directory: &Path) -> io::Result<StagedArchive> {
    let mut start = Vec::new();
    source.take(tar::BLOCK).read_to_end(&mut start)?;
    let mut source = BufReader::with_capacity(BUFFER, start.chain(source));
    let mut stage = StagedArchive::new(file_system, directory)?;
    if let Some(tar) = as_tar(&start, &mut source) {
        return tar::unpack(tar, &mut stage).map(|()| stage);
    }
    // A damaged tar must not be taken for a zip that is one of its members.
    if start.get(257..262) == Some(b"ustar") {
        return Err(not_an_archive());
    }
    // A zip may start with anything, such as the launch script of an executable jar.
    zip::unpack(&mut source, &start, &mut stage).map(|()| stage)
}

/// Decompresses `source`, whose first bytes are `start`. `None` if it is neither a tar archive nor compressed.
pub fn as_tar<'a>(start: &[u8], source: &'a mut dyn BufRead) -> Option<Box<dyn Read + 'a>> {
    Some(match start {
        // A tar starts with a member's name, which could look like any of the others.
        _ if start.get(..tar::BLOCK as usize).is_some_and(tar::is_header) => Box::new(source),
        [0x1f, 0x8b, ..] => Box::new(Concatenated::new(source, b"\x1f\x8b", GzDecoder::new, GzDecoder::into_inner)),
        [b'B', b'Z', b'h', ..] => Box::new(Concatenated::new(source, b"BZh", BzDecoder::new, BzDecoder::into_inner)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Box::new(lzma_rust2::XzReader::new(source, true)),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Box::new(Zstd::new(source)),
        _ => return None,
    })
}

fn refusal(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

fn not_an_archive() -> io::Error {
    refusal("it is not a tar or zip archive; check that the URL gives the file itself, and not a page")
}
