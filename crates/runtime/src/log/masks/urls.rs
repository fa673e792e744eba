//! The credentials in any URL, which are masked without being known.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::guess::{Guess, Notation, guess, is_random};
use super::keys::{KeyKind, classify};
use super::values::is_ordinary;

const LONGEST_NAME: usize = 40;
/// For one with a slash in it. It bounds the work for a long line that has many URLs.
const LONGEST_LOGIN: usize = 256;
const AFTER_SCHEME: &str = "://";
/// These are masked outside a URL too, as in a header or an error of S3.
const SIGNING_KEYS: [&str; 5] =
    ["Signature=", "Security-Token=", "security-token=", "X-Amz-Credential=", "AWSAccessKeyId="];

static MARKERS: LazyLock<AhoCorasick> = LazyLock::new(|| {
    // Only a leftmost search uses SIMD.
    AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostFirst)
        .build([AFTER_SCHEME, "?", "&"].into_iter().chain(SIGNING_KEYS))
        .expect("a few short patterns are within its limits")
});

pub fn credentials_in(text: &[u8]) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for marker in MARKERS.find_iter(text) {
        if found.last().is_some_and(|last| last.end > marker.end()) {
            continue;
        }
        let after = &text[marker.end()..];
        let (skipped, length) = match marker.pattern().as_usize() {
            0 => (0, login_length(after)),
            1 | 2 => secret_parameter(after).map_or((0, 0), |value| (value, word_length(&after[value..], b'&'))),
            _ => (0, word_length(after, b'&')),
        };
        let start = marker.end() + skipped;
        found.extend((length > 0).then(|| start..start + length));
    }
    found
}

/// The length of the `user:password` that the text starts with, or 0. Scripts put a password there without encoding it,
/// so a slash ends the search only after a host or a port.
fn login_length(text: &[u8]) -> usize {
    let last_at = |end: usize| text[..end].iter().rposition(|byte| *byte == b'@');
    let authority = &text[..word_length(text, b'/')];
    let is_port = |port: &[u8]| match port {
        [] => authority.len() <= "C:".len(),
        [b'$', b'{', .., b'}'] | [.., b']'] => true,
        _ => port.split(|byte| b"?#".contains(byte)).next().is_some_and(|port| port.iter().all(u8::is_ascii_digit)),
    };
    let colon = authority.iter().rposition(|byte| *byte == b':');
    let with_slash = || {
        colon.filter(|colon| !is_port(&authority[colon + 1..]))?;
        last_at(word_length(&text[..text.len().min(LONGEST_LOGIN)], b' '))
    };
    last_at(authority.len()).or_else(with_slash).unwrap_or(0)
}

/// If `secret` is the login of a URL: its password, as written and decoded, unless that is a word such as `postgres`.
pub fn passwords_at(text: &[u8], secret: &Range<usize>) -> Vec<String> {
    if text.get(secret.end) != Some(&b'@') || !text[..secret.start].ends_with(AFTER_SCHEME.as_bytes()) {
        return Vec::new();
    }
    let login = String::from_utf8_lossy(&text[secret.clone()]);
    let Some((_, password)) = login.split_once(':') else { return Vec::new() };
    let is_distinct = is_random(password) || (password.len() >= 8 && !is_ordinary(password));
    if !is_distinct || guess("password", KeyKind::Secret, Notation::Inline, password, false) != Guess::Secret {
        return Vec::new();
    }
    vec![password.to_owned(), percent_encoding::percent_decode_str(password).decode_utf8_lossy().into_owned()]
}

/// Where the value starts, if the text starts with a parameter such as `access_token=`.
fn secret_parameter(text: &[u8]) -> Option<usize> {
    let ends_name = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"_-.".contains(byte);
    let end = text.iter().take(LONGEST_NAME).position(ends_name).filter(|end| text[*end] == b'=')?;
    let name = str::from_utf8(&text[..end]).ok()?;
    (["sig", "key"].contains(&name) || classify(name) == KeyKind::Secret).then_some(end + 1)
}

/// Where the text ends in `://user:pass`, before the `@` has come.
pub fn unfinished(text: &[u8]) -> Option<Range<usize>> {
    let start = text.iter().rposition(|byte| *byte == b'/')? + 1;
    let (before, rest) = text.split_at(start);
    let after_colon = rest.splitn(2, |byte| *byte == b':').nth(1)?;
    let is_port = after_colon.iter().all(u8::is_ascii_digit);
    let is_open = word_length(rest, b'@') == rest.len();
    (before.ends_with(AFTER_SCHEME.as_bytes()) && is_open && !is_port).then_some(start..text.len())
}

fn word_length(text: &[u8], delimiter: u8) -> usize {
    let ends_word = |byte: &u8| byte.is_ascii_whitespace() || b"\"'<>".contains(byte) || *byte == delimiter;
    text.iter().position(ends_word).unwrap_or(text.len())
}
