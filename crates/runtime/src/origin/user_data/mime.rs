//! Unpacks user data, and splits a MIME message into its parts.

use std::io::Read;

use mail_parser::{HeaderName, MessageParser, MessagePart, MimeHeaders};

use super::part::Part;
use cfn_boot_template::{Extent, Finding, MAX_BYTES, Position, Rule};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
/// The limit in bytes. Each header and each part takes many times its length in memory.
const LARGEST_MESSAGE: usize = 4 << 20;
/// The limit on Content-Type headers, and so on nesting. The parser frees nested messages by recursion.
const MOST_CONTENT_TYPES: usize = 500;

pub fn split(user_data: &[u8]) -> Result<Vec<Part>, Finding> {
    let mut spent = Extent::default();
    let plain = unpacked(user_data, &mut spent)?;
    let whole = |content| Ok(vec![Part { content, is_verbatim: true, ..Part::default() }]);
    if !is_mime(&plain) {
        return whole(plain);
    }
    check_message(&plain)?;
    let skipped = plain.len() - plain.trim_ascii_start().len();
    let (message_bytes, added) = with_ended_headers(&plain[skipped..]);
    // Nothing is decoded yet, as an encoded message could hide any amount of nesting.
    let parser = MessageParser::new().with_mime_headers().default_header_text();
    let Some(message) = parser.ignore_header(HeaderName::ContentTransferEncoding).parse(&message_bytes) else {
        return whole(plain);
    };
    let read = |part: &MessagePart| {
        let subtype = part.content_type().and_then(|kind| kind.subtype()).unwrap_or("plain").to_ascii_lowercase();
        let bytes = body_of(part, &message_bytes);
        let start = part.raw_body_offset() as usize;
        let offset = skipped + start - added.partition_point(|place| *place < start);
        let content = match unpacked(&bytes, &mut spent) {
            // A damaged part of cloud-init's is no reason to refuse ours.
            Err(_) if subtype != "x-cfn-init" && !spent.is_over_limit() => bytes,
            content => content?,
        };
        let merge_type =
            part.headers().iter().find(|header| header.name().to_ascii_lowercase().ends_with("merge-type"));
        Ok(Part {
            subtype: Some(subtype),
            is_multipart: part.content_type().is_some_and(|kind| kind.ctype() == "multipart"),
            offset,
            is_verbatim: plain.get(offset..).is_some_and(|rest| rest.starts_with(&content)),
            file_name: part.attachment_name().map(str::to_owned),
            merge_type: merge_type.and_then(|header| header.value().as_text()).map(str::to_owned),
            content,
        })
    };
    message.parts.iter().filter(|part| !part.is_multipart()).map(read).collect()
}

/// The message with an empty line after all headers, and the offsets of those that were added. Python ends the headers
/// at any line that is not one.
fn with_ended_headers(message: &[u8]) -> (Vec<u8>, Vec<usize>) {
    let (mut ended, mut added, mut is_in_headers) = (Vec::new(), Vec::new(), false);
    let mut previous = &b"--"[..];
    for line in message.split_inclusive(|byte| *byte == b'\n') {
        let starts_with = |name: &[u8]| line.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name));
        is_in_headers |= previous.starts_with(b"--") && (starts_with(b"content-") || starts_with(b"mime-version"));
        is_in_headers &= !line.trim_ascii().is_empty();
        let first_word = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        let is_header = first_word.is_empty() || (line[0].is_ascii_alphabetic() && first_word.contains(&b':'));
        if is_in_headers && !is_header {
            added.push(ended.len());
            ended.push(b'\n');
            is_in_headers = false;
        }
        ended.extend(line);
        previous = line;
    }
    (ended, added)
}

fn check_message(message: &[u8]) -> Result<(), Finding> {
    let exceeds = |what: &str| {
        Err(Finding::new(Rule::Limit, Position::START, format!("the MIME message exceeds the limit of {what}")))
    };
    if message.len() > LARGEST_MESSAGE {
        return exceeds("4 MiB");
    }
    let is_content_type = |line: &&[u8]| {
        let visible = line.iter().filter(|byte| !byte.is_ascii_whitespace()).map(u8::to_ascii_lowercase);
        Vec::from_iter(visible).windows(b"content-type".len()).any(|word| word == b"content-type")
    };
    if message.split(|byte| *byte == b'\n').filter(is_content_type).count() > MOST_CONTENT_TYPES {
        return exceeds(&format!("{MOST_CONTENT_TYPES} Content-Type headers, in all its parts and levels"));
    }
    Ok(())
}

/// Without its transfer encoding. A message inside the message is left as it is.
fn body_of(part: &MessagePart, message: &[u8]) -> Vec<u8> {
    let from = |start: u32| message.get(start as usize..part.raw_end_offset() as usize).unwrap_or_default();
    let is_nested = part.content_type().is_some_and(|kind| ["message", "multipart"].contains(&kind.ctype()));
    let alone = if is_nested { None } else { MessageParser::default().parse(from(part.raw_header_offset())) };
    // The parser would apply a declared charset, and cloud-init's tools declare us-ascii for anything.
    let encoded = alone.as_ref().and_then(|alone| alone.parts.first());
    let encoded = encoded.filter(|part| part.encoding != mail_parser::Encoding::None);
    encoded.map_or(from(part.raw_body_offset()), MessagePart::contents).to_vec()
}

/// Whether there is a Content-Type header before the first blank line.
pub fn is_mime(bytes: &[u8]) -> bool {
    // A large template with no empty line would otherwise be searched to its end.
    const MOST_HEADER_LINES: usize = 200;
    let lines = bytes.trim_ascii_start().split(|byte| *byte == b'\n').take(MOST_HEADER_LINES);
    let mut headers = lines.take_while(|line| !line.trim_ascii().is_empty());
    !bytes.starts_with(b"#") && headers.any(|line| line.to_ascii_lowercase().starts_with(b"content-type:"))
}

pub fn unpacked(bytes: &[u8], spent: &mut Extent) -> Result<Vec<u8>, Finding> {
    if bytes.starts_with(GZIP_MAGIC) { gunzip(bytes, spent) } else { Ok(bytes.to_vec()) }
}

/// `spent` is what all of this user data has expanded to so far.
pub fn gunzip(bytes: &[u8], spent: &mut Extent) -> Result<Vec<u8>, Finding> {
    let mut plain = Vec::new();
    let read = flate2::read::MultiGzDecoder::new(bytes).take(MAX_BYTES as u64 + 1).read_to_end(&mut plain);
    spent.grow(Extent::of_text(plain.len()), Position::START)?;
    match read {
        Ok(length) if length <= MAX_BYTES => Ok(plain),
        Ok(_) => Err(Finding::new(Rule::Limit, Position::START, "decompressed, it exceeds the limit of 16 MiB")),
        Err(error) => Err(Finding::new(Rule::Syntax, Position::START, format!("cannot decompress it: {error}"))),
    }
}
