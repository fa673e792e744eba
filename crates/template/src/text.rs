//! Decodes a file in any common encoding to text with `\n` line ends.

use super::{Finding, MAX_BYTES, Position, Rule};

pub fn decode(bytes: &[u8]) -> Result<String, Finding> {
    if bytes.len() > MAX_BYTES {
        return Err(Finding::new(Rule::Limit, Position::START, "the document exceeds the limit of 16 MiB"));
    }
    // Without a byte order mark, the zeros of a first character in ASCII tell the encoding.
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [1..=127, 0, 0, 0, ..] => utf32(bytes, u32::from_le_bytes),
        [0, 0, 0xfe, 0xff, ..] | [0, 0, 0, 1..=127, ..] => utf32(bytes, u32::from_be_bytes),
        [0xff, 0xfe, ..] | [1..=127, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=127, ..] => utf16(bytes, u16::from_be_bytes),
        _ => utf8(bytes),
    }?;
    let text = text.trim_start_matches('\u{feff}');
    let text = if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.to_owned() };
    match text.split_once('\0') {
        Some((before, _)) => Err(undecodable(before, "a zero byte")),
        None => Ok(text),
    }
}

/// A comment in a legacy encoding changes nothing, so it is accepted. Anywhere else it would corrupt a value.
fn utf8(bytes: &[u8]) -> Result<String, Finding> {
    if let Ok(text) = str::from_utf8(bytes) {
        return Ok(text.to_owned());
    }
    let with_replacement = |replacement| -> String {
        bytes
            .utf8_chunks()
            .flat_map(|chunk| [chunk.valid(), if chunk.invalid().is_empty() { "" } else { replacement }])
            .collect()
    };
    let (one, other) = (with_replacement("\u{fffd}"), with_replacement("\u{fffc}"));
    match (super::parse_text(&one), super::parse_text(&other)) {
        (Ok(one_way), Ok(other_way)) if one_way == other_way => Ok(one),
        _ => Err(undecodable(bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid()), "bytes that are not UTF-8")),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Finding> {
    let (units, rest) = bytes.as_chunks();
    collect(char::decode_utf16(units.iter().copied().map(unit)).map(Result::ok), rest)
}

fn utf32(bytes: &[u8], unit: fn([u8; 4]) -> u32) -> Result<String, Finding> {
    let (units, rest) = bytes.as_chunks();
    collect(units.iter().copied().map(unit).map(char::from_u32), rest)
}

fn collect(characters: impl Iterator<Item = Option<char>>, rest: &[u8]) -> Result<String, Finding> {
    let mut text = String::new();
    for character in characters.chain(rest.first().map(|_| None)) {
        text.push(character.ok_or_else(|| undecodable(&text, "a broken character"))?);
    }
    Ok(text)
}

fn undecodable(before: &str, what: &str) -> Finding {
    Finding::new(Rule::Syntax, Position::after(before), format!("the file has {what} here; save it as UTF-8 text"))
}
