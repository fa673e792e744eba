//! Replaces secrets with `****`. All the rules are here, for boots and plans alike.

mod assignments;
mod colours;
mod encodings;
mod guess;
mod keys;
mod line;
mod matcher;
mod quotes;
mod scripts;
mod shared;
mod stream;
mod urls;
mod values;

use std::collections::HashSet;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::{LazyLock, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, Engine};

pub use colours::without_colours;
pub use guess::{is_place, is_random, is_words};
pub use keys::is_secret_name;
pub use matcher::FINGERPRINT_BYTES;
pub use scripts::passwords_in;
pub use stream::MaskedStream;
pub use values::{in_private_text, is_password};

use crate::threads::lock;
use assignments::Scanner;
use colours::Plain;
use matcher::Matcher;
use shared::SharedFile;

pub const MASK: &str = "****";

static MASKS: LazyLock<Mutex<Masks>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct Masks {
    matcher: Matcher,
    /// The named secrets so far. Credentials are added again on each use.
    named: HashSet<Vec<u8>>,
    /// How many fingerprints `unsaved_masks` has returned or `load_masks` has read.
    saved: usize,
    /// How many of the fingerprints this process has learned from output.
    learned: usize,
    shared: Option<SharedFile>,
}

/// Masks a password or another named secret from now on: as it is, encoded, and each secret value inside it.
pub fn hide(secret: &str) {
    hide_fetched(None, secret.as_bytes());
}

/// The same for a fetched secret, or for the value of one of its JSON keys. A `host` or a `port` stays readable.
pub fn hide_fetched(key: Option<&str>, secret: &[u8]) {
    let text = str::from_utf8(secret).ok();
    let is_setting = key.zip(text).is_some_and(|(key, value)| values::is_plain_setting(key, value));
    if is_setting || !lock(&MASKS).named.insert(secret.to_vec()) {
        return;
    }
    let found = text.map(values::in_private_text).unwrap_or_default();
    let mut texts: Vec<_> = found.lines.into_iter().map(String::into_bytes).collect();
    if text.is_none() {
        texts.extend(secret.split(|byte| *byte == b'\n').map(<[u8]>::to_vec));
    }
    for value in found.values.iter().map(String::as_bytes).chain([secret, secret.trim_ascii()]) {
        texts.extend(encodings::of(value));
    }
    add(texts.iter().map(Vec::as_slice).chain(found.values.iter().map(String::as_bytes)));
}

/// Masks the content of a file that is not world-readable, except for the settings in it that are clearly no secret.
pub fn hide_private_text(text: &str) {
    let found = values::in_private_text(text);
    let quoted: Vec<_> = found.values.iter().flat_map(|value| encodings::quoted(value)).collect();
    add(found.lines.iter().chain(&found.values).chain(&quoted).map(String::as_bytes));
}

/// Masks only what a script assigns to names such as `DB_PASSWORD`. Its other lines hold the messages that it prints.
pub fn hide_in_script(script: &str) {
    scripts::passwords_in(script).iter().for_each(|password| hide(password));
}

/// Masks the generated passwords in a command or a file that is not private, such as a `NoEcho` value in metadata.
pub fn hide_assigned(text: &str) {
    assigned_in(text).iter().filter(|value| guess::is_random(value)).for_each(|value| hide(value));
}

/// Masks the value of an environment variable, if its name is one such as `DB_PASSWORD`.
pub fn hide_variable(name: &str, value: &str) {
    if values::is_password(name, value) {
        hide(value);
    }
}

/// The same for the variables that this process has inherited, and passes on to commands.
pub fn hide_environment() {
    for (name, value) in std::env::vars_os() {
        // `PWD` sounds like a password.
        let is_path = Path::new(&value).is_absolute() && Path::new(&value).exists();
        if let (Some(name), Some(value), false) = (name.to_str(), value.to_str(), is_path) {
            hide_variable(name, value);
        }
    }
}

/// Masks a value that output has shown, unless `limit` fingerprints are learned already. Returns how many it took.
fn learn(value: &str, limit: usize) -> usize {
    /// A longer one is a key or a document, whose encodings would use up the room.
    const LONGEST_ENCODED: usize = 256;
    let before = match &*lock(&MASKS) {
        masks if masks.learned >= limit || value.len() < matcher::SHORTEST => return 0,
        masks => masks.matcher.fingerprints().len(),
    };
    if value.len() <= LONGEST_ENCODED {
        hide(value);
    } else {
        hide_private_text(value);
    }
    let mut masks = lock(&MASKS);
    let taken = masks.matcher.fingerprints().len() - before;
    masks.learned += taken;
    taken
}

fn add<'a>(texts: impl Iterator<Item = &'a [u8]>) {
    let mut masks = lock(&MASKS);
    texts.for_each(|text| masks.matcher.add(text));
    masks.exchange();
}

/// The fingerprints of the secrets that were added since the last call, for a later process to `load_masks`.
pub fn unsaved_masks() -> Option<String> {
    let masks = &mut *current_masks();
    let new = &masks.matcher.fingerprints()[masks.saved..];
    masks.saved += new.len();
    (!new.is_empty()).then(|| BASE64_STANDARD.encode(new.as_flattened()))
}

/// From now on this process masks the same secrets as the others that have `file`.
/// It must be open for reading and appending, and start with a header of `FINGERPRINT_BYTES`.
pub fn share_masks(file: File) {
    let mut masks = lock(&MASKS);
    masks.shared = Some(SharedFile::new(file));
    masks.exchange();
}

/// False once the shared file has failed, so that the others may know secrets that this process does not.
pub fn are_masks_shared() -> bool {
    current_masks().shared.is_some()
}

pub fn load_masks(saved: &str) {
    let fingerprints = BASE64_STANDARD.decode(saved).unwrap_or_default();
    let mut masks = lock(&MASKS);
    let was_saved = masks.saved == masks.matcher.fingerprints().len();
    fingerprints.as_chunks().0.iter().for_each(|fingerprint| masks.matcher.load(*fingerprint));
    if was_saved {
        masks.saved = masks.matcher.fingerprints().len();
    }
    masks.exchange();
}

impl Masks {
    fn exchange(&mut self) {
        self.shared.take_if(|shared| shared.exchange(&mut self.matcher).is_err());
    }
}

/// The masks, with what other processes have added.
fn current_masks() -> MutexGuard<'static, Masks> {
    let mut masks = lock(&MASKS);
    masks.exchange();
    masks
}

pub fn masked(text: &str) -> String {
    with_masks(text, secrets_in(text.as_bytes()))
}

/// Where the known secrets and the credentials of URLs are. The ranges may overlap.
fn secrets_in(text: &[u8]) -> Vec<Range<usize>> {
    known_in(text, &Plain::of(text))
}

fn known_in(text: &[u8], plain: &Plain) -> Vec<Range<usize>> {
    let masks = current_masks();
    let mut secrets = masks.matcher.find(&plain.text);
    secrets.extend(urls::credentials_in(&plain.text));
    if plain.had_colours() {
        secrets = secrets.into_iter().map(|secret| plain.in_original(secret)).collect();
        // A secret can have an escape character itself, or start with what looks like the end of a code.
        secrets.extend(masks.matcher.find(text));
    }
    secrets
}

/// Where a line of a template or a script has secrets: the known ones, and those that it assigns.
pub fn secrets_in_source(text: &str) -> Vec<Range<usize>> {
    let assigned = Scanner::for_source().scan(text.as_bytes()).into_iter().map(|assignment| assignment.range);
    assigned.chain(secrets_in(text.as_bytes())).collect()
}

/// `masked` for such a line.
pub fn masked_source(text: &str) -> String {
    with_masks(text, secrets_in_source(text))
}

/// `masked` for the whole output of a program, from which it learns.
pub fn masked_output(text: &str) -> String {
    let mut stream = MaskedStream::default();
    String::from_utf8_lossy(&[stream.push(text.as_bytes()), stream.finish()].concat()).into_owned()
}

/// For text that was masked before: the secrets that have become known since.
pub fn masked_again(text: &str) -> String {
    let secrets = current_masks().matcher.find(text.as_bytes());
    with_masks(text, secrets)
}

/// The text with a mask in place of these ranges, which may overlap, or reach past the end.
pub fn with_masks(text: &str, secrets: Vec<Range<usize>>) -> String {
    String::from_utf8_lossy(&replace(text.as_bytes(), 0..text.len(), secrets)).into_owned()
}

/// The values that a text assigns to secret names.
pub fn assigned_in(text: &str) -> Vec<String> {
    Scanner::for_source().scan(text.as_bytes()).into_iter().flat_map(|assignment| assignment.values).collect()
}

/// The part of `text` that is in `window`, with one mask for each run of secrets.
fn replace(text: &[u8], window: Range<usize>, mut secrets: Vec<Range<usize>>) -> Vec<u8> {
    secrets.retain(|secret| secret.start < window.end && secret.end > window.start);
    secrets.sort_unstable_by_key(|secret| secret.start);
    let (mut out, mut copied) = (Vec::with_capacity(window.len()), window.start);
    for secret in secrets {
        if secret.start > copied || out.is_empty() {
            out.extend_from_slice(&text[copied..secret.start.max(copied)]);
            out.extend_from_slice(MASK.as_bytes());
        }
        copied = copied.max(secret.end).min(window.end);
    }
    out.extend_from_slice(&text[copied..window.end]);
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_urls_are_always_masked() {
        assert_eq!(masked("get https://me:p@ss@host/a@b now"), "get https://****@host/a@b now");
        assert_eq!(masked("'https://h/k?X-Amz-Signature=abc&x=1'"), "'https://h/k?X-Amz-Signature=****&x=1'");
        assert_eq!(masked("https://host/plain?x=1"), "https://host/plain?x=1");
    }

    #[test]
    fn a_query_parameter_is_masked_by_its_name() {
        for name in ["token", "access_token", "private_token", "api_key", "apiKey", "client_secret", "sig", "key"] {
            let url = |value| format!("https://h/?{name}={value}&token_type=bearer&{name}={value} next");
            assert_eq!(masked(&url("abc")), url(MASK));
        }
    }

    #[test]
    fn a_named_secret_is_masked_when_escaped() {
        hide("k9$w\"T&ä/😀'x");
        for escaped in [
            r#"k9$w\"T&\u00e4/\ud83d\ude00'x"#,
            r#"k9$w\"T&\u00e4\/\ud83d\ude00'x"#,
            r#"k9$w\"T\u0026ä/😀'x"#,
            r#"k9\$w\"T&ä/😀'x"#,
            r#"k9\$w\"T\&ä/😀\'x"#,
            r#"k9$w"T&ä/😀'"'"'x"#,
            r#"k9$w"T&ä/😀\'x"#,
            r#"k9$w"T&\303\244/\360\237\230\200\'x"#,
        ] {
            assert_eq!(masked(escaped), MASK, "{escaped}");
        }
    }

    #[test]
    fn overlapping_secrets_leave_no_remnant() {
        ["lap-one-shared", "shared-lap-two", "one-sh"].into_iter().for_each(hide);
        assert_eq!(masked("<lap-one-shared-lap-two> <one-sh>"), "<****> <****>");
    }

    #[test]
    fn a_named_secret_is_masked_when_encoded() {
        hide("it's p&ss/w0rd?>>");
        for encoded in [
            "aXQncyBwJnNzL3cwcmQ/Pj4=",
            "aXQncyBwJnNzL3cwcmQ_Pj4",
            "it%27s%20p%26ss%2Fw0rd%3F%3E%3E",
            "it%27s+p%26ss%2Fw0rd%3F%3E%3E",
            "it%27s%20p%26ss/w0rd%3F%3E%3E",
            "it's%20p%26ss%2Fw0rd%3F%3E%3E",
            "it%27s%20p%26ss%2fw0rd%3f%3e%3e",
            r"it'\''s p&ss/w0rd?>>",
        ] {
            assert_eq!(masked(encoded), MASK, "{encoded}");
        }
        for user in ["a", "ab", "abc"] {
            let header = BASE64_STANDARD.encode(format!("{user}:it's p&ss/w0rd?>>\n"));
            assert!(masked(&header).len() <= header.len() - 21 + MASK.len(), "{header}");
        }
    }

    #[test]
    fn a_long_secret_is_masked_in_wrapped_base64() {
        let secret: String = (0..90).map(|number| format!("{number:x}~")).collect();
        hide(&secret);
        for width in [64, 76] {
            for line in BASE64_STANDARD.encode(&secret).as_bytes().chunks(width) {
                assert_eq!(masked(str::from_utf8(line).unwrap()), MASK);
            }
        }
    }

    #[test]
    fn one_key_of_a_secret_is_masked_unless_it_is_a_plain_setting() {
        for (key, value) in [("port", "15432"), ("host", "keyed.db.internal"), ("value", "sesameseed")] {
            hide_fetched(Some(key), value.as_bytes());
        }
        assert_eq!(masked("keyed.db.internal:15432 sesameseed"), "keyed.db.internal:15432 ****");
    }
}
