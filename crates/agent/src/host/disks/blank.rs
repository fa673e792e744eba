//! Whether a disk without a signature is blank. It may still hold raw data, or a file system that has lost its start.
//!
//! AWS says that a new EBS volume reads as zeros or as pseudorandom data. Anywhere else, such noise is taken for
//! encrypted data.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::Hardware;

const BLOCK: usize = 4096;
/// All of this is read. Of the rest there are samples, as a large volume would take hours.
const START: u64 = 64 << 20;
const END: u64 = 1 << 20;
const SAMPLE: u64 = 64 << 10;
const SPREAD_SAMPLES: u64 = 128;
/// How compressed or encrypted streams begin, whose other bytes look like noise: gzip, bzip2, xz, zstd, zip, OpenSSL.
const STREAMS: [&[u8]; 6] = [b"\x1f\x8b\x08", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"PK\x03\x04", b"Salted__"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Filling {
    Zeros,
    Noise,
    Data,
}

/// The offset of the first block that a new disk of this kind would not have.
pub fn first_data(disk: &File, size: u64, hardware: Hardware) -> io::Result<Option<u64>> {
    let (mut buffer, mut first) = (vec![0; SAMPLE as usize], None);
    for offset in offsets(size) {
        let sample = &mut buffer[..SAMPLE.min(size - offset) as usize];
        disk.read_exact_at(sample, offset)?;
        if offset == 0 && STREAMS.iter().any(|start| sample.starts_with(start)) {
            return Ok(Some(0));
        }
        let is_used = |block: &[u8]| match (filling(block), hardware) {
            (Filling::Data, _) | (Filling::Noise, Hardware::Other) => true,
            // It is encrypted, and parts of it may have been trimmed.
            (_, Hardware::InstanceStore) => false,
            // Zeros beside noise mean that one of them was written.
            (found, _) => *first.get_or_insert(found) != found,
        };
        if let Some(index) = sample.chunks(BLOCK).position(is_used) {
            return Ok(Some(offset + (index * BLOCK) as u64));
        }
    }
    Ok(None)
}

/// Where the samples start. File systems keep their spare superblocks at powers of two.
fn offsets(size: u64) -> impl Iterator<Item = u64> {
    let whole = |from: u64, to: u64| (from..to).step_by(SAMPLE as usize);
    let spread = (1..SPREAD_SAMPLES).map(move |index| size / SPREAD_SAMPLES * index / SAMPLE * SAMPLE);
    let middle = (0..u64::BITS).map(|power| 1 << power).chain(spread).filter(move |at| (START..size).contains(at));
    whole(0, START.min(size)).chain(middle).chain(whole(START.max(size.saturating_sub(END) / SAMPLE * SAMPLE), size))
}

fn filling(block: &[u8]) -> Filling {
    static ZEROS: [u8; BLOCK] = [0; BLOCK];
    /// Chi-squared of random bytes is 255, give or take 23. Chance passes this limit less than once in 10^15 blocks.
    const LIMIT: usize = 512;
    if *block == ZEROS[..block.len()] {
        return Filling::Zeros;
    }
    let mut counts = [0_usize; 256];
    block.iter().for_each(|byte| counts[usize::from(*byte)] += 1);
    let squares: usize = counts.iter().map(|count| count * count).sum();
    if squares * 256 / block.len() - block.len() < LIMIT { Filling::Noise } else { Filling::Data }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Hardware::{Ebs, InstanceStore, Other, Xen};

    fn noise(length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        bytes
    }

    /// The answers for EBS, Xen, an instance store and any other disk.
    fn verdicts(size: u64, writes: &[(u64, &[u8])]) -> [Option<u64>; 4] {
        let disk = tempfile::tempfile().unwrap();
        disk.set_len(size).unwrap();
        writes.iter().for_each(|(offset, bytes)| disk.write_all_at(bytes, *offset).unwrap());
        [Ebs, Xen, InstanceStore, Other].map(|hardware| first_data(&disk, size, hardware).unwrap())
    }

    #[test]
    fn one_byte_in_a_place_that_is_read_is_data() {
        const SIZE: u64 = (10 << 30) + 512;
        assert_eq!(verdicts(SIZE, &[]), [None; 4]);
        for offset in [0, 33 << 20, START - 1, 128 << 20, 5 << 30, SIZE - 1] {
            assert_eq!(verdicts(SIZE, &[(offset, b"x")]), [Some(offset / 4096 * 4096); 4]);
        }
    }

    #[test]
    fn noise_is_blank_only_where_a_new_disk_has_it() {
        let all = noise(1 << 20);
        assert_eq!(verdicts(1 << 20, &[(0, &all)]), [None, None, None, Some(0)]);
        assert_eq!(verdicts(2 << 20, &[(0, &all)]), [Some(1 << 20), Some(1 << 20), None, Some(0)]);
        assert_eq!(verdicts(2 << 20, &[(1 << 20, &all)]), [Some(1 << 20), Some(1 << 20), None, Some(1 << 20)]);
    }

    #[test]
    fn data_amid_noise_is_found() {
        let (all, row) = (noise(1 << 20), "order 17, paid\n".repeat(35));
        assert_eq!(verdicts(1 << 20, &[(0, &all), (8192, row.as_bytes())])[..3], [Some(8192); 3]);
        assert_eq!(verdicts(1 << 20, &[(0, &all), (0, b"\x1f\x8b\x08")]), [Some(0); 4]);
    }
}
