//! The forms that a secret takes when a command passes it on.

use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::matcher::SHORTEST;

/// A shorter part of a base64 text could occur by chance.
const SHORTEST_BASE64: usize = 6;
/// Where the `base64` command breaks its lines.
const BASE64_WIDTH: usize = 76;

const STRICT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// Encoders differ in what they leave alone: curl, Python, JavaScript, Java.
const URL_ESCAPES: [&AsciiSet; 4] = [
    STRICT,
    &STRICT.remove(b'/'),
    &STRICT.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')'),
    &STRICT.remove(b'*').add(b'~'),
];

pub fn of(secret: &[u8]) -> Vec<Vec<u8>> {
    if secret.trim_ascii().len() < SHORTEST {
        return Vec::new();
    }
    let mut forms = base64(secret);
    forms.extend(url_encoded(secret));
    let hex: String = secret
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect();
    forms.extend([hex.to_uppercase(), hex]);
    if let Ok(text) = str::from_utf8(secret) {
        forms.extend(json_escaped(text));
        forms.extend(quoted(text));
    }
    forms.into_iter().map(String::into_bytes).collect()
}

/// As shells and Python print it. Each line is by itself, and a line that needs no escapes is left out.
pub fn quoted(text: &str) -> Vec<String> {
    let mut forms = Vec::new();
    for line in text.lines().filter(|line| line.len() >= SHORTEST) {
        let escaped = |special: &str| {
            replace_characters(line, |character| special.contains(character).then(|| format!("\\{character}")))
        };
        let octal = |character: char| character.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect();
        let all = [
            // `set -x` in bash, and `export -p` in dash.
            line.replace('\'', r"'\''"),
            line.replace('\'', r#"'"'"'"#),
            // `export -p` and `printf %q` in bash.
            escaped("\"$\\`"),
            escaped(" !\"$&'()*,;<>?[\\]^`{|}"),
            // Python's `repr`, and bash's `$'...'` in the C locale.
            escaped("\\"),
            escaped("\\'"),
            replace_characters(&escaped("\\'"), |character| (!character.is_ascii()).then(|| octal(character))),
        ];
        forms.extend(all.into_iter().filter(|form| form != line));
    }
    forms
}

/// Python escapes all that is not ASCII, PHP also `/`, and Go the characters of HTML.
fn json_escaped(text: &str) -> [String; 4] {
    let json = serde_json::Value::from(text).to_string();
    let json = &json[1..json.len() - 1];
    let units = |character: char| -> String {
        character.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
    };
    let ascii = replace_characters(json, |character| (!character.is_ascii()).then(|| units(character)));
    let html = replace_characters(json, |character| "&<>".contains(character).then(|| units(character)));
    [json.to_owned(), ascii.replace('/', "\\/"), ascii, html]
}

fn replace_characters(text: &str, replacement: impl Fn(char) -> Option<String>) -> String {
    let mut replaced = String::with_capacity(text.len());
    for character in text.chars() {
        match replacement(character) {
            Some(new) => replaced.push_str(&new),
            None => replaced.push(character),
        }
    }
    replaced
}

fn base64(secret: &[u8]) -> Vec<String> {
    let mut forms = vec![BASE64_STANDARD_NO_PAD.encode(secret)];
    // `echo` adds a line break.
    for whole in [BASE64_STANDARD.encode(secret), BASE64_STANDARD.encode([secret, b"\n"].concat())] {
        let lines = whole.as_bytes().chunks(BASE64_WIDTH).chain(whole.as_bytes().chunks(64));
        forms.extend(lines.map(|line| String::from_utf8_lossy(line).into_owned()));
    }
    // Inside a longer text, such as `user:password`, it has one of three alignments. The digits at its edges vary.
    for offset in 0..3 {
        let digits = BASE64_STANDARD.encode([&[0; 2][..offset], secret].concat());
        forms.push(digits[(offset * 4).div_ceil(3)..(offset + secret.len()) * 4 / 3].to_owned());
    }
    forms.retain(|form| form.len() >= SHORTEST_BASE64);
    let url_safe: Vec<_> = forms.iter().map(|form| form.replace('+', "-").replace('/', "_")).collect();
    [forms, url_safe].concat()
}

fn url_encoded(secret: &[u8]) -> Vec<String> {
    let mut forms = Vec::new();
    for escapes in URL_ESCAPES {
        let parts = || percent_encode(secret, escapes);
        let upper: String = parts().collect();
        let lower: String =
            parts().map(|part| if part.starts_with('%') { part.to_lowercase() } else { part.to_owned() }).collect();
        forms.extend([upper.replace("%20", "+"), lower.replace("%20", "+"), upper, lower]);
    }
    forms.sort_unstable();
    forms.dedup();
    forms
}
