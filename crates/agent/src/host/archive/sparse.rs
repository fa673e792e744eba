//! Sparse members of a tar archive, whose holes must stay holes.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use super::{BUFFER, refusal};

const PAGE: usize = 4096;
/// The map at the start of a member is padded to this.
const MAP_BLOCK: usize = 512;
/// Limits the memory that a map can take to 256 MiB.
const MOST_REGIONS: u64 = 16 << 20;

/// For the old GNU form, which the tar crate reads with its holes filled with zeros.
pub fn write_with_holes(content: &mut impl Read, file: &mut File) -> io::Result<()> {
    let (mut buffer, mut offset) = (vec![0; BUFFER], 0);
    while let length @ 1.. = content.read(&mut buffer)? {
        for page in buffer[..length].chunks(PAGE) {
            if page != &[0; PAGE][..page.len()] {
                file.write_all_at(page, offset)?;
            }
            offset += page.len() as u64;
        }
    }
    file.set_len(offset)
}

/// The pax forms 0.0, 0.1 and 1.0. The member holds the regions that have data, one after another.
pub struct PaxSparse {
    /// The member's own name is a placeholder.
    pub name: Option<PathBuf>,
    size: u64,
    /// An offset and a length for each region. In form 1.0 it is at the start of the member instead.
    map: Option<Vec<u64>>,
}

impl PaxSparse {
    /// `None` if the member is not sparse.
    pub fn of(entry: &mut tar::Entry<impl Read>) -> io::Result<Option<Self>> {
        let (mut name, mut size, mut map, mut major) = (None, None, Vec::new(), 0);
        for record in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let value = record.value_bytes();
            match record.key_bytes().strip_prefix(b"GNU.sparse.") {
                Some(b"name") => name = Some(OsStr::from_bytes(value).into()),
                Some(b"size" | b"realsize") => size = Some(number(value)?),
                Some(b"major") => major = number(value)?,
                Some(b"offset" | b"numbytes") => map.push(number(value)?),
                Some(b"map") if !value.is_empty() => {
                    map = value.split(|byte| *byte == b',').map(number).collect::<io::Result<_>>()?;
                }
                _ => {}
            }
        }
        match (size, major) {
            (None, 0) if name.is_none() && map.is_empty() => Ok(None),
            (Some(size), 0 | 1) => Ok(Some(Self { name, size, map: (major == 0).then_some(map) })),
            _ => Err(refusal("it has a sparse member in an unknown format; create it again without tar's --sparse")),
        }
    }

    pub fn write(self, content: &mut impl Read, file: &mut File) -> io::Result<()> {
        let map = self.map.map_or_else(|| read_map(content), Ok)?;
        let (regions, []) = map.as_chunks() else { return Err(damaged_map()) };
        for &[offset, length] in regions {
            if offset.checked_add(length).is_none_or(|end| end > self.size) {
                return Err(damaged_map());
            }
            file.seek(SeekFrom::Start(offset))?;
            if io::copy(&mut content.by_ref().take(length), file)? != length {
                return Err(refusal("it has less data than its map lists"));
            }
        }
        file.set_len(self.size)
    }
}

/// The number of regions, then their offsets and lengths, each in decimal on a line of its own.
fn read_map(content: &mut impl Read) -> io::Result<Vec<u64>> {
    let (mut numbers, mut digits, mut block) = (Vec::new(), Vec::new(), [0; MAP_BLOCK]);
    loop {
        content.read_exact(&mut block)?;
        for byte in block {
            if byte != b'\n' {
                digits.push(byte);
                continue;
            }
            numbers.push(number(&std::mem::take(&mut digits))?);
            if numbers[0] > MOST_REGIONS {
                return Err(damaged_map());
            } else if numbers.len() as u64 > 2 * numbers[0] {
                numbers.remove(0);
                return Ok(numbers);
            }
        }
        if digits.len() > MAP_BLOCK {
            return Err(damaged_map());
        }
    }
}

fn number(digits: &[u8]) -> io::Result<u64> {
    str::from_utf8(digits).ok().and_then(|text| text.parse().ok()).ok_or_else(damaged_map)
}

fn damaged_map() -> io::Error {
    refusal("the map of a sparse file is damaged")
}
