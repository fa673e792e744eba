//! The digests of a download's content, computed as it passes.

use std::io::{self, Read};

use flate2::Crc;
use sha2::{Digest, Sha256};

#[derive(Default)]
pub struct Digests {
    pub length: u64,
    crc: Crc,
    /// With the value that the metadata gives.
    sha256: Option<(Sha256, [u8; 32])>,
}

impl Digests {
    pub fn new(sha256: Option<[u8; 32]>) -> Self {
        Self { sha256: sha256.map(|wanted| (Sha256::new(), wanted)), ..Self::default() }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        self.crc.update(bytes);
        self.sha256.iter_mut().for_each(|(hash, _)| hash.update(bytes));
    }

    /// Returns the CRC-32, unless the SHA-256 is wrong.
    pub fn verify(self) -> io::Result<u32> {
        match self.sha256.map(|(hash, wanted)| (hash.finalize(), wanted)) {
            Some((found, wanted)) if found[..] != wanted => {
                Err(io::Error::other(format!("its sha256 is {}, not {}", hex(&found), hex(&wanted))))
            }
            _ => Ok(self.crc.sum()),
        }
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub struct Hashing<R> {
    pub source: R,
    pub digests: Digests,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        self.digests.update(&buffer[..length]);
        Ok(length)
    }
}
