//! Decodes a file to text with `\n` line ends. It is UTF-8, unless a byte order mark says UTF-16.

use encoding_rs::UTF_8;

use super::{Finding, MAX_BYTES, Position, Rule};

pub fn decode(bytes: &[u8]) -> Result<String, Finding> {
    if bytes.len() > MAX_BYTES {
        return Err(Finding::new(Rule::Limit, Position::START, "the document exceeds the limit of 16 MiB"));
    }
    let (text, encoding, has_errors) = UTF_8.decode(bytes);
    let text = with_unix_line_ends(&text);
    let is_invalid = |c| c == '\0' || (has_errors && c == char::REPLACEMENT_CHARACTER);
    let Some(offset) = text.find(is_invalid) else { return Ok(text) };
    let what = if text[offset..].starts_with('\0') {
        "a zero byte here, so it is binary, UTF-32, or UTF-16 without a byte order mark".to_owned()
    } else {
        format!("bytes that are not {} here", encoding.name())
    };
    let message = format!("the file has {what}; save it as UTF-8 text");
    Err(Finding::new(Rule::Syntax, Position::after(&text[..offset]), message))
}

/// What is readable in bytes that [`decode`] may refuse. It tells what kind of file they are, and is never content.
pub fn readable_text(bytes: &[u8]) -> String {
    with_unix_line_ends(&UTF_8.decode(bytes).0.replace('\0', ""))
}

fn with_unix_line_ends(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
