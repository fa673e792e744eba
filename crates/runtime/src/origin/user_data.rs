//! The document in user data: plain, gzipped, or one part of a MIME message.

use std::io::Read;

use mail_parser::{HeaderName, MessageParser, MessagePart, MimeHeaders};

use crate::failure::{Failure, Result};
use cfn_boot_template::{self as template, Extent, Finding, INIT_KEY, MAX_BYTES, Position, Rule};

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
/// Each header and each part takes many times its length in memory.
const LARGEST_MESSAGE: usize = 4 << 20;
/// Each level of nesting needs one, and the parser frees nested messages by recursion.
const MOST_CONTENT_TYPES: usize = 500;

/// One part of a MIME message, or all of other user data.
pub struct Part {
    /// In lower case, such as `x-shellscript`. `None` if the user data is not a MIME message.
    pub subtype: Option<String>,
    pub file_name: Option<String>,
    pub merge_type: Option<String>,
    /// Decoded and decompressed.
    pub content: Vec<u8>,
}

/// `None` if it contains only other things, such as the script that called us.
pub fn document_in(user_data: &[u8]) -> Result<Option<Vec<u8>>> {
    parts(user_data).map(document_among)
}

pub(super) fn document_among(parts: Vec<Part>) -> Option<Vec<u8>> {
    let is_it =
        |part: &Part| part.subtype.as_ref().map_or_else(|| is_document(&part.content), |kind| kind == "x-cfn-init");
    parts.into_iter().find(is_it).map(|part| part.content)
}

pub fn parts(user_data: &[u8]) -> Result<Vec<Part>> {
    split(user_data).map_err(|finding| Failure::new(finding).during("cannot read the user data"))
}

pub(super) fn split(user_data: &[u8]) -> Result<Vec<Part>, Finding> {
    let mut spent = Extent::default();
    let plain = unpacked(user_data, &mut spent)?;
    let whole = |content| Ok(vec![Part { subtype: None, file_name: None, merge_type: None, content }]);
    if !is_mime(&plain) {
        return whole(plain);
    }
    let plain = plain.trim_ascii_start();
    check_message(plain)?;
    // Nothing is decoded yet, as an encoded message could hide any amount of nesting.
    let parser = MessageParser::new().with_mime_headers().default_header_text();
    let Some(message) = parser.ignore_header(HeaderName::ContentTransferEncoding).parse(plain) else {
        return whole(plain.to_vec());
    };
    let read = |part: &MessagePart| {
        let subtype = part.content_type().and_then(|kind| kind.subtype()).unwrap_or("plain").to_ascii_lowercase();
        let bytes = body_of(part, plain);
        let content = match unpacked(&bytes, &mut spent) {
            // A damaged part of cloud-init's is no reason to refuse ours.
            Err(_) if subtype != "x-cfn-init" && !spent.is_over_limit() => bytes,
            content => content?,
        };
        let merge_type =
            part.headers().iter().find(|header| header.name().to_ascii_lowercase().ends_with("merge-type"));
        Ok(Part {
            subtype: Some(subtype),
            file_name: part.attachment_name().map(str::to_owned),
            merge_type: merge_type.and_then(|header| header.value().as_text()).map(str::to_owned),
            content,
        })
    };
    message.parts.iter().filter(|part| !part.is_multipart()).map(read).collect()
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

/// Whether it is compressed, or a MIME message.
pub fn is_packed(bytes: &[u8]) -> bool {
    bytes.starts_with(GZIP_MAGIC) || is_mime(bytes)
}

/// The document in a MIME message. Blank lines are put before it, so that its line numbers match the message.
pub fn mime_part(message: &[u8]) -> Result<Option<Vec<u8>>, Finding> {
    let Some(part) = is_mime(message).then(|| split(message)).transpose()?.and_then(document_among) else {
        return Ok(None);
    };
    let (whole, own) = (String::from_utf8_lossy(message), String::from_utf8_lossy(&part));
    let lines_before = whole.split_once(&*own).map_or(0, |(before, _)| before.matches('\n').count());
    Ok(Some([vec![b'\n'; lines_before], part].concat()))
}

/// Whether there is a Content-Type header before the first blank line.
fn is_mime(bytes: &[u8]) -> bool {
    // A large template with no empty line would otherwise be searched to its end.
    const MOST_HEADER_LINES: usize = 200;
    let lines = bytes.trim_ascii_start().split(|byte| *byte == b'\n').take(MOST_HEADER_LINES);
    let mut headers = lines.take_while(|line| !line.trim_ascii().is_empty());
    !bytes.starts_with(b"#") && headers.any(|line| line.to_ascii_lowercase().starts_with(b"content-type:"))
}

fn unpacked(bytes: &[u8], spent: &mut Extent) -> Result<Vec<u8>, Finding> {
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

/// A document with a syntax error still counts, so that the error is shown.
fn is_document(bytes: &[u8]) -> bool {
    let text = template::readable_text(bytes);
    let first_line = text.lines().next().unwrap_or_default();
    let is_for_others =
        (first_line.starts_with("#!") && !first_line.contains("cfn-boot")) || first_line.starts_with("#cloud-");
    !is_for_others && text.lines().any(|line| line.contains(INIT_KEY) && !line.trim_start().starts_with('#'))
}

#[cfg(test)]
mod tests {
    use super::*;

    const DOCUMENT: &str = "AWS::CloudFormation::Init: {config: {files: {/é: {content: x}}}}\n";

    fn found(user_data: &str) -> Option<String> {
        document_in(user_data.as_bytes()).unwrap().map(|bytes| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn a_script_that_mentions_the_key_is_not_a_document() {
        assert_eq!(found(&format!("#!/bin/sh\ncat >x <<E\n{DOCUMENT}E\n")), None);
        assert_eq!(found(&format!("#cloud-config\nwrite_files:\n- content: |\n    {DOCUMENT}")), None);
        assert!(found(&format!("#!/usr/bin/cfn-boot run\n{DOCUMENT}")).is_some());
    }

    #[test]
    fn a_mime_part_keeps_its_bytes_whatever_charset_it_declares() {
        let message = format!(
            "Content-Type: multipart/mixed; boundary=B\r\n\r\n--B\r\nContent-Type: text/x-shellscript\r\n\r\n#!/bin/sh\r\n\
             --B\r\nContent-Type: Text/X-Cfn-Init; charset=us-ascii\r\n\r\n{DOCUMENT}\r\n--B--\r\n"
        );
        assert_eq!(found(&message).as_deref(), Some(DOCUMENT));
        assert_eq!(found(&message.replace("X-Cfn-Init", "plain")), None);
    }
}
