//! The `files` and `sources` sections.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, NO_PAD};
use sha2::{Digest, Sha256};

use super::commands::read_program;
use super::context::safeguards_in_context;
use super::location::read_location;
use super::reader::ModelReader;
use super::{
    Action, Backup, Content, Download, File, Location, Program, Secrets, Section, Source, keys, mustache, safeguards,
    secrets,
};
use crate::{Entry, Extent, JsonStyle, Kind, Node, Refusal, Rule};

const TYPE_BITS: u32 = 0o170_000;
const LINK: u32 = 0o120_000;

pub fn read_source(reader: &mut ModelReader, entry: &Entry) -> Option<Action> {
    if is_windows_path(&entry.key) {
        return Some(reader.windows(Section::Sources, entry));
    }
    let node = &entry.node;
    if entry.key.is_empty() || entry.key.contains('\0') || node.get("source").unwrap_or(node).is_empty() {
        return reader.invalid(node, "a source maps a directory to the URL or path of an archive");
    }
    if let Some(advice) = safeguards::advice(entry, &[]).filter(|_| node.text().is_some() && !entry.key.contains('/')) {
        reader.ignored(Refusal::Always, entry.position, format!("{} is treated as a directory; {advice}", entry.key));
    }
    let archive = if node.get("source").is_some() {
        reader.attributes(node, keys::SOURCE)?;
        read_download(reader, node)?
    } else {
        read_location(reader, node)?.into()
    };
    Some(Action::Source(Source { directory: PathBuf::from(&*entry.key), archive }))
}

pub fn read_file(reader: &mut ModelReader, entry: &Entry) -> Option<Action> {
    if is_windows_path(&entry.key) {
        return Some(reader.windows(Section::Files, entry));
    }
    let (node, path) = (&entry.node, Path::new(&*entry.key));
    if !path.is_absolute() || path.file_name().is_none() || entry.key.contains('\0') {
        reader.report(Rule::Invalid, entry.position, "a file needs an absolute path, such as /etc/app.conf");
    }
    reader.attributes_with_hint(node, keys::FILE, |entry| {
        entry.key.starts_with('/').then(|| "it looks like a file, which belongs one level up".to_owned())
    })?;
    let mode = reader.optional(node, "mode", read_mode);
    let owner = reader.optional(node, "owner", ModelReader::text);
    let group = reader.optional(node, "group", ModelReader::text);
    let secrets = secrets::read(reader, node);
    let is_link = mode.is_some_and(|mode| mode & TYPE_BITS == LINK);
    let content = if is_link { read_link(reader, node) } else { read_content(reader, node, &secrets) }?;
    let content = secrets::attach(reader, node, content, secrets);
    let is_secret = matches!(&content, Content::Download { from, .. } if from.location.is_secret())
        || matches!(content, Content::WithSecrets(_));
    let mode = mode.map(|mode| mode & 0o7777).or(is_secret.then_some(0o600));
    // AWS's tools do not know these two keys, so a template may use them for something else.
    let validate = reader
        .safeguard(|reader| reader.optional(node, "validate", |reader, node| read_validate(reader, node, &content)));
    let backup = reader.leniently(|reader| reader.optional(node, "backup", read_backup)).unwrap_or_default();
    Some(Action::File(File { path: path.components().collect(), content, mode, owner, group, validate, backup }))
}

fn read_validate(reader: &mut ModelReader, node: &Node, content: &Content) -> Option<Program> {
    let program = read_program(reader, node)?;
    if matches!(content, Content::Link(_)) {
        reader.invalid(node, "a link has no content to validate; move validate to its target")
    } else if program.with_path("a") == program.with_path("b") && !node.any(&Node::is_unknown) {
        let message = "without %s for its path, the command cannot see the new content, so the file is not validated; \
                       write it like \"nginx -t -c %s\"";
        reader.invalid(node, message)
    } else {
        Some(program)
    }
}

/// Reads `backup`. Only a clear no gives it up.
fn read_backup(reader: &mut ModelReader, node: &Node) -> Option<Backup> {
    match reader.text(node)?.trim().to_lowercase().as_str() {
        "false" | "no" | "n" | "0" | "off" => Some(Backup::None),
        "true" | "yes" | "y" | "1" | "on" => Some(Backup::Keep),
        _ if node.is_unknown() => None,
        _ => reader.invalid(node, "expected true or false"),
    }
}

fn is_windows_path(path: &str) -> bool {
    matches!(path.as_bytes(), [b'a'..=b'z' | b'A'..=b'Z', b':', b'\\' | b'/', ..] | [b'\\', ..])
}

pub(super) fn read_mode(reader: &mut ModelReader, node: &Node) -> Option<u32> {
    let text = reader.text(node)?;
    let mode = u32::from_str_radix(text.trim().to_lowercase().trim_start_matches("0o"), 8).ok();
    let message = || format!("the mode {text:?} is not octal; write it in quotes, like \"000644\"");
    mode.or_else(|| reader.invalid(node, message()))
}

fn read_link(reader: &mut ModelReader, node: &Node) -> Option<Content> {
    if node.filled("content").is_none() {
        return reader.invalid(node, "mode 120xxx makes a link; give its target as content");
    }
    if let Some(digest) = node.entry("sha256").filter(|digest| !digest.node.is_empty()) {
        reader.ignored(Refusal::Always, digest.position, "sha256 is ignored, as a link has no content; remove it");
    }
    reader.optional(node, "content", ModelReader::text).map(|target| Content::Link(target.into()))
}

fn read_content(reader: &mut ModelReader, node: &Node, secrets: &Secrets) -> Option<Content> {
    // Even an empty context makes the file a template.
    let context = node.get("context").filter(|context| context.kind() != Some(Kind::Null));
    let context = context.map(|context| secrets::with_placeholders(reader, context, secrets));
    check_context(reader, node);
    let has_source = node.filled("source").is_some();
    match node.entry("content").filter(|content| !(has_source && content.node.is_empty())) {
        Some(content) => {
            let content = reader.within(content, |reader, content| {
                read_inline(reader, content, node.get_text("encoding"), context.as_ref())
            })?;
            check_encoding(reader, node);
            check_inline_digest(reader, node, &content);
            Some(content)
        }
        None if has_source => {
            let from = read_download(reader, node)?;
            if matches!(&from.location, Location::Local(path) if path.is_relative()) {
                return reader.invalid(node.get("source")?, "the source is neither a URL nor an absolute path");
            }
            Some(Content::Download { from, context })
        }
        None => reader.lacking(node, &["content", "source"], "the file has neither content nor source; add one"),
    }
}

fn read_inline(
    reader: &mut ModelReader,
    content: &Node,
    encoding: Option<&str>,
    context: Option<&Node>,
) -> Option<Content> {
    let text = match content.kind() {
        Some(_) => content.text().unwrap_or_default().to_owned(),
        None => content.to_json(JsonStyle::Python),
    };
    let is_text = content.kind().is_some() && !content.is_unknown();
    let is_base64 = is_text && encoding == Some("base64");
    if let Some(context) = context.filter(|_| is_text && !is_base64) {
        let text = reader.expand(content.position, |spent| mustache::render_within(&text, context, spent))?;
        let has_unknowns = context.any(&Node::is_unknown);
        return Some(if has_unknowns { Content::Unresolved(text) } else { Content::Inline(text.into()) });
    }
    reader.expand(content.position, |spent| spent.grow(Extent::of_text(text.len()), content.position))?;
    if content.any(&Node::is_unknown) {
        Some(Content::Unresolved(text))
    } else if is_base64 {
        decode_base64(&text).map(Content::Inline).or_else(|| reader.invalid(content, "this is not valid base64"))
    } else {
        Some(Content::Inline(text.into()))
    }
}

/// Decodes what Python does, and clean base64 that only lacks its padding.
fn decode_base64(text: &str) -> Option<Vec<u8>> {
    const DECODER: GeneralPurpose =
        GeneralPurpose::new(&base64::alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));
    let compact: String = text.split_whitespace().collect();
    let clean = DECODER.decode(compact.trim_end_matches('=')).ok();
    clean.or_else(|| DECODER.decode(base64_digits(text)?).ok().filter(|bytes| !bytes.is_empty()))
}

/// The digits that Python decodes: it skips other characters and misplaced `=`, and stops at the padding.
/// `None` if the last group is incomplete.
fn base64_digits(text: &str) -> Option<Vec<u8>> {
    let mut rest = text.bytes().filter(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)).peekable();
    let mut digits = Vec::new();
    while let Some(byte) = rest.next() {
        match (byte, digits.len() % 4) {
            (b'=', 3) => return Some(digits),
            (b'=', 2) if rest.peek() == Some(&b'=') => return Some(digits),
            (b'=', _) => {}
            _ => digits.push(byte),
        }
    }
    digits.len().is_multiple_of(4).then_some(digits)
}

fn check_encoding(reader: &mut ModelReader, node: &Node) {
    if let Some(encoding) = node.get("encoding")
        && encoding.text().is_some_and(|name| name != "base64" && name.trim().eq_ignore_ascii_case("base64"))
    {
        reader.report(Rule::UnknownKey, encoding.position, "this encoding is ignored; write base64, in lower case");
    }
}

fn check_context(reader: &mut ModelReader, node: &Node) {
    let is_unknown = node.get("content").is_some_and(Node::is_unknown);
    let Some(context) = node.get("context").filter(|_| !is_unknown) else { return };
    let content = node.get_text("content").filter(|content| !content.is_empty());
    for (position, message) in safeguards_in_context(context, content.map(str::as_bytes)) {
        reader.ignored(Refusal::Always, position, message);
    }
}

fn check_inline_digest(reader: &mut ModelReader, node: &Node, content: &Content) {
    reader.optional(node, "sha256", |reader, written| match (read_digest(reader, written), content) {
        (Some(digest), Content::Inline(bytes)) if Sha256::digest(bytes)[..] != digest => {
            reader.invalid::<()>(written, "the content has another sha256; correct one of them")
        }
        _ => None,
    });
}

fn read_download(reader: &mut ModelReader, node: &Node) -> Option<Download> {
    let authentication = reader.optional(node, "authentication", ModelReader::text);
    let sha256 = reader.optional(node, "sha256", read_digest);
    Some(Download { location: reader.optional(node, "source", read_location)?, authentication, sha256 })
}

fn read_digest(reader: &mut ModelReader, node: &Node) -> Option<[u8; 32]> {
    let digits: Option<Vec<_>> = reader.text(node)?.trim().chars().map(|digit| digit.to_digit(16)).collect();
    let pairs = digits.filter(|digits| digits.len() == 64);
    let digest =
        pairs.map(|digits| std::array::from_fn(|index| (digits[2 * index] * 16 + digits[2 * index + 1]) as u8));
    digest.or_else(|| reader.invalid(node, "a sha256 is 64 hexadecimal digits, as sha256sum prints them"))
}
