//! What a prefetch has received: in memory while it is small, and then in a file without a name.

use std::fs::{File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::sync::Arc;

use nix::sys::statvfs::{Statvfs, fstatvfs, statvfs};

use super::digests::Digests;
use super::part::Chunk;

const IN_MEMORY: usize = 64 << 10;
/// It is on disk, while /tmp may be in memory.
const DIRECTORY: &str = "/var/tmp";
/// The free space that is always left to the steps.
pub const LEAST_FREE: u64 = 1 << 30;

#[derive(Default)]
pub struct Spool {
    memory: Vec<u8>,
    /// Ranges may have been written to it beyond the length of `digests`.
    pub file: Option<Arc<File>>,
    pub digests: Digests,
}

impl Spool {
    pub fn new(sha256: Option<[u8; 32]>) -> Self {
        Self { digests: Digests::new(sha256), ..Self::default() }
    }

    pub fn move_to_disk(&mut self) -> io::Result<&Arc<File>> {
        let file = match self.file.take() {
            Some(file) => file,
            None => {
                let mut file = tempfile::tempfile_in(DIRECTORY)?;
                file.set_permissions(Permissions::from_mode(0o600))?;
                file.write_all(&self.memory)?;
                self.memory = Vec::new();
                file.into()
            }
        };
        Ok(self.file.insert(file))
    }

    pub fn add(&mut self, chunk: &Chunk) -> io::Result<()> {
        let length = self.digests.length;
        if self.file.is_none() && self.memory.len() + chunk.bytes.len() <= IN_MEMORY {
            self.memory.extend_from_slice(&chunk.bytes);
        } else {
            chunk.save_in(self.move_to_disk()?, length)?;
        }
        self.digests.update(&chunk.bytes);
        Ok(())
    }

    /// The free bytes of its file system. A step may have mounted another one over the directory since.
    pub fn room(&self) -> u64 {
        self.file.as_deref().map_or_else(room, room_beside)
    }

    pub fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        let length = self.digests.length.saturating_sub(position).min(buffer.len() as u64) as usize;
        match &self.file {
            Some(file) => file.read_exact_at(&mut buffer[..length], position)?,
            None => buffer[..length].copy_from_slice(&self.memory[position as usize..][..length]),
        }
        Ok(length)
    }

    /// The kernel makes the copy, and on XFS shares the blocks.
    pub fn copy_to(&self, mut target: &File) -> io::Result<()> {
        let Some(mut file) = self.file.as_deref() else { return target.write_all(&self.memory) };
        file.rewind()?;
        let copied = io::copy(&mut file.take(self.digests.length), &mut target)?;
        if copied == self.digests.length { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}

/// The free bytes for a new spool.
pub fn room() -> u64 {
    statvfs(DIRECTORY).map_or(0, free_bytes)
}

pub fn room_beside(file: &File) -> u64 {
    fstatvfs(file).map_or(0, free_bytes)
}

fn free_bytes(disk: Statvfs) -> u64 {
    (u128::from(disk.blocks_available()) * u128::from(disk.fragment_size())).try_into().unwrap_or(u64::MAX)
}
