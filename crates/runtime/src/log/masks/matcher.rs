//! Finds known secrets in a text by their fingerprints.
//!
//! A fingerprint can be stored or passed to another process without the secret. Adding one takes constant time,
//! where an automaton would have to be built again.

use std::collections::{BTreeSet, HashSet};
use std::ops::{Bound, Range};

use sha2::{Digest, Sha256};

/// The shortest secret. Masking less would shred ordinary text, and the holes would give the secret away.
pub const SHORTEST: usize = 4;
/// A longer secret is matched in pieces, which bounds the work for each byte of text.
const PIECE: usize = 64;
const SLOT_BITS: u32 = 14;
const FILTER_BITS: u32 = 21;

pub const FINGERPRINT_BYTES: usize = 12;
/// A stored format: the slot (2 bytes, little-endian), the length, the tag, and 8 bytes of SHA-256.
type Fingerprint = [u8; FINGERPRINT_BYTES];

pub struct Matcher {
    /// By slot: bit N says that a piece of N + 1 bytes starts like this.
    lengths: Vec<u64>,
    /// A bit for each slot, length and tag. It saves nearly all digests.
    filter: Vec<u64>,
    known: HashSet<Fingerprint>,
    in_order: Vec<Fingerprint>,
    /// The pieces whose text this process has seen.
    pieces: BTreeSet<Box<[u8]>>,
    /// The slots of the others.
    loaded_slots: HashSet<u16>,
}

impl Default for Matcher {
    fn default() -> Self {
        let (lengths, filter) = (vec![0; 1 << SLOT_BITS], vec![0; (1 << FILTER_BITS) / 64]);
        let (known, in_order, pieces, loaded_slots) = Default::default();
        Self { lengths, filter, known, in_order, pieces, loaded_slots }
    }
}

impl Matcher {
    pub fn add(&mut self, secret: &[u8]) {
        if secret.len() < SHORTEST {
            return;
        }
        let length = secret.len().min(PIECE);
        // The last piece overlaps the one before it, so that it is not short.
        for piece in secret.chunks_exact(length).chain([&secret[secret.len() - length..]]) {
            if self.pieces.insert(piece.into()) {
                self.insert(fingerprint(piece));
            }
        }
    }

    pub fn load(&mut self, fingerprint: Fingerprint) {
        let (slot, length) = (u16::from_le_bytes([fingerprint[0], fingerprint[1]]), usize::from(fingerprint[2]));
        if slot < 1 << SLOT_BITS && (SHORTEST..=PIECE).contains(&length) && self.insert(fingerprint) {
            self.loaded_slots.insert(slot);
        }
    }

    /// In the order in which they were added.
    pub fn fingerprints(&self) -> &[Fingerprint] {
        &self.in_order
    }

    fn insert(&mut self, fingerprint: Fingerprint) -> bool {
        let [low, high, length, tag, ..] = fingerprint;
        let (slot, is_new) = (u16::from_le_bytes([low, high]), self.known.insert(fingerprint));
        if is_new {
            self.in_order.push(fingerprint);
            self.lengths[usize::from(slot)] |= 1 << (length - 1);
            let bit = filter_bit(slot, length.into(), tag);
            self.filter[bit / 64] |= 1 << (bit % 64);
        }
        is_new
    }

    pub fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        if self.known.is_empty() {
            return found;
        }
        let by_slot = &self.lengths[..1 << SLOT_BITS];
        for (start, head) in text.array_windows().enumerate() {
            let slot = slot(*head);
            let lengths = by_slot[usize::from(slot)];
            if lengths != 0
                && let Some(length) = self.longest_at(&text[start..], slot, lengths)
            {
                match found.last_mut().filter(|last| last.end >= start) {
                    Some(last) => last.end = last.end.max(start + length),
                    None => found.push(start..start + length),
                }
            }
        }
        found
    }

    fn longest_at(&self, text: &[u8], slot: u16, mut lengths: u64) -> Option<usize> {
        while let Some(highest) = lengths.checked_ilog2() {
            lengths ^= 1 << highest;
            let Some(piece) = text.get(..=highest as usize) else { continue };
            let bit = filter_bit(slot, piece.len(), tag(piece));
            if self.filter[bit / 64] & (1 << (bit % 64)) != 0 && self.known.contains(&fingerprint(piece)) {
                return Some(piece.len());
            }
        }
        None
    }

    /// Where the text ends in what may be the start of a secret.
    pub fn unfinished(&self, text: &[u8]) -> Option<Range<usize>> {
        let starts_known_piece = |rest: &[u8]| {
            let mut later = self.pieces.range::<[u8], _>((Bound::Included(rest), Bound::Unbounded));
            later.next().is_some_and(|piece| piece.starts_with(rest))
        };
        // A slot is weak evidence, so it counts only in the last word.
        let starts_loaded_piece = |rest: &[u8]| {
            !rest.iter().any(u8::is_ascii_whitespace)
                && rest.first_chunk().is_some_and(|head| self.loaded_slots.contains(&slot(*head)))
        };
        (text.len().saturating_sub(PIECE - 1)..text.len().saturating_sub(SHORTEST - 1))
            .find(|start| starts_known_piece(&text[*start..]) || starts_loaded_piece(&text[*start..]))
            .map(|start| start..text.len())
    }
}

fn fingerprint(piece: &[u8]) -> Fingerprint {
    let [low, high] = piece.first_chunk().map_or(0, |head| slot(*head)).to_le_bytes();
    let mut fingerprint = [low, high, piece.len() as u8, tag(piece), 0, 0, 0, 0, 0, 0, 0, 0];
    fingerprint[4..].copy_from_slice(&Sha256::digest(piece)[..8]);
    fingerprint
}

/// A short hash of a piece's first bytes.
#[inline(always)]
fn slot(head: [u8; SHORTEST]) -> u16 {
    hash(u32::from_le_bytes(head), SLOT_BITS) as u16
}

/// A short hash of its last bytes.
fn tag(piece: &[u8]) -> u8 {
    piece.last_chunk().map_or(0, |tail| hash(u32::from_le_bytes(*tail), 8) as u8)
}

fn filter_bit(slot: u16, length: usize, tag: u8) -> usize {
    hash(u32::from(slot) << 16 | (length as u32) << 8 | u32::from(tag), FILTER_BITS) as usize
}

/// Fibonacci hashing.
#[inline(always)]
fn hash(value: u32, bits: u32) -> u32 {
    value.wrapping_mul(0x9E37_79B1) >> (32 - bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_plain_search_finds_from_fingerprints_alone() {
        let mut random = fastrand::Rng::with_seed(13);
        let mut text =
            |lengths: Range<usize>| (0..random.usize(lengths)).map(|_| random.u8(b'a'..=b'c')).collect::<Vec<_>>();
        for _ in 0..50 {
            let secrets: Vec<_> = (0..20).map(|index| text(SHORTEST..if index == 0 { PIECE + 1 } else { 9 })).collect();
            let output = [text(0..200), secrets[0].clone(), text(0..3)].concat();
            let (mut first, mut second) = (Matcher::default(), Matcher::default());
            secrets.iter().for_each(|secret| first.add(secret));
            first.fingerprints().iter().for_each(|fingerprint| second.load(*fingerprint));
            let expected: BTreeSet<_> = (0..output.len())
                .flat_map(|at| secrets.iter().map(move |secret| (at, secret)))
                .filter(|(at, secret)| output[*at..].starts_with(secret))
                .flat_map(|(at, secret)| at..at + secret.len())
                .collect();
            assert_eq!(second.find(&output).into_iter().flatten().collect::<BTreeSet<_>>(), expected);
        }
    }

    #[test]
    fn the_stored_form_does_not_change_and_a_damaged_one_is_ignored() {
        assert_eq!(fingerprint(b"password"), [185, 26, 8, 238, 94, 136, 72, 152, 218, 40, 4, 113]);
        let mut matcher = Matcher::default();
        [[0; 12], [255; 12], [0, 0, 65, 0, 0, 0, 0, 0, 0, 0, 0, 0]].into_iter().for_each(|bad| matcher.load(bad));
        assert!(matcher.fingerprints().is_empty());
    }
}
