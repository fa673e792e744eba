//! The key `secrets` of a file or a command: values that are fetched on the instance, by name.

use std::collections::{BTreeMap, BTreeSet};

use super::location::read_location;
use super::reader::ModelReader;
use super::safeguards::is_one_typo_from;
use super::{Content, Download, Location, SecretTemplate, Secrets};
use crate::{Entry, Extent, Kind, Node, Refusal, Rule};

/// The most names of each kind that are compared, since that is done in pairs.
const MOST_COMPARED: usize = 200;
/// Variables that a shell has without being given them.
const USUAL_VARIABLES: [&str; 9] = ["HOME", "HOSTNAME", "LANG", "LOGNAME", "PATH", "PWD", "SHELL", "UID", "USER"];

pub fn read(reader: &mut ModelReader, attributes: &Node) -> Secrets {
    reader.optional(attributes, "secrets", read_map).unwrap_or_default()
}

/// The secrets of a command. It gets them in its environment, so a `{{NAME}}` in it is reported.
pub fn read_for_command(reader: &mut ModelReader, attributes: &Node) -> Secrets {
    let secrets = read(reader, attributes);
    let Some(written) = attributes.get("secrets").filter(|_| !secrets.is_empty()) else { return secrets };
    let parts = ["command", "test", "env"].into_iter().filter_map(|key| attributes.get(key));
    for part in parts.clone() {
        let text = text_of(part);
        // As in `sed "s/{{NAME}}/$NAME/"`.
        let is_also_read = |name: &str| text.contains(&format!("${name}")) || text.contains(&format!("${{{name}"));
        let is_mistake = |name: &&str| secrets.contains_key(*name) && !is_also_read(name);
        for name in tag_names(text.as_bytes()).into_iter().filter(is_mistake) {
            let message = format!("{{{{{name}}}}} is not filled in; a command reads the secret as ${name}");
            reader.ignored(Refusal::Always, part.position, message);
        }
    }
    let text = parts.map(text_of).collect::<Vec<_>>().join(" ");
    for message in misspellings(&text, attributes.get("env"), &secrets) {
        reader.ignored(Refusal::Always, written.position, message);
    }
    secrets
}

fn text_of(part: &Node) -> String {
    part.scalars().into_iter().filter_map(Node::text).collect::<Vec<_>>().join(" ")
}

/// A message for each secret that a command never reads, while it reads a name like it that nothing sets.
fn misspellings(text: &str, env: Option<&Node>, secrets: &Secrets) -> Vec<String> {
    let (mut read, mut bare, mut start) = (BTreeSet::new(), BTreeSet::new(), 0);
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    for piece in text.split_inclusive(is_separator) {
        let before = &text[..start];
        let is_read = ["$", "${", "{{", "{{ "].iter().any(|open| before.ends_with(open));
        let word = piece.trim_end_matches(is_separator);
        if is_read { &mut read } else { &mut bare }.insert(word);
        start += piece.len();
    }
    // A name that is also written bare may be assigned there, as by `read NAME`.
    let is_unset = |word: &&str| {
        !bare.contains(word)
            && !secrets.contains_key(*word)
            && !USUAL_VARIABLES.contains(word)
            && env.is_none_or(|env| env.get(word).is_none())
    };
    let unset: Vec<_> = read.iter().copied().take(MOST_COMPARED).filter(is_unset).collect();
    let misspelling = |name: &String| {
        let word = unset.iter().find(|word| is_one_typo_from(word, name) || is_slip_for(word, name))?;
        Some(format!("the command reads {word}, which is not set; did you mean ${name}?"))
    };
    secrets.keys().take(MOST_COMPARED).filter(|name| !read.contains(name.as_str())).filter_map(misspelling).collect()
}

/// Whether it is the name with one wrong keystroke, and not a name of its own such as `TOKEN2` beside `TOKEN1`,
/// `KEY_B` beside `KEY_A`, `POST` beside `PORT` or `KEYS` beside `KEY`.
fn is_slip_for(word: &str, name: &str) -> bool {
    const LONGEST: usize = 64;
    if !(3..=LONGEST).contains(&name.len()) || word.len().abs_diff(name.len()) > 1 {
        return false;
    }
    let stem = |text: &str| {
        let stem = text.rsplit_once(['_', '-']).filter(|(_, last)| last.len() == 1).map_or(text, |(stem, _)| stem);
        stem.replace(|c: char| c.is_ascii_digit(), "")
    };
    let is_plural = |of: &str, text: &str| !of.ends_with(['s', 'S']) && text.strip_suffix(['s', 'S']) == Some(of);
    let is_other_word = strsim::hamming(word, name) == Ok(1) || is_plural(name, word) || is_plural(word, name);
    strsim::osa_distance(word, name) == 1 && stem(word) != stem(name) && (name.len() > 4 || !is_other_word)
}

fn read_map(reader: &mut ModelReader, node: &Node) -> Option<Secrets> {
    // AWS's tools do not know the key, so a template may use it for a note.
    if !node.is_map() {
        return reader.safeguard(|reader| reader.invalid(node, "expected {NAME: LOCATION}"));
    }
    let secret = |entry: &Entry| {
        reader.within(entry, |reader, value| {
            if !is_name(&entry.key) {
                return reader.invalid(value, "a secret's name can contain only letters, digits, _ and -");
            }
            match read_location(reader, value)? {
                // The text is not quoted here: it may be the secret itself.
                Location::Local(path) if path.is_relative() && !value.is_unknown() => {
                    reader.invalid(value, "expected where the secret is, such as secretsmanager:ID or ssm:NAME")
                }
                location => Some((entry.key.to_string(), location)),
            }
        })
    };
    Some(node.entries().iter().filter_map(secret).collect())
}

/// The Mustache context of a file, in which each secret renders as its own `{{NAME}}`.
pub fn with_placeholders(reader: &mut ModelReader, context: &Node, secrets: &Secrets) -> Node {
    if secrets.is_empty() {
        return context.clone();
    }
    for entry in context.entries().iter().filter(|entry| secrets.contains_key(&*entry.key)) {
        let message = format!("{} is in both context and secrets; rename one", entry.key);
        reader.report(Rule::Invalid, entry.position, message);
    }
    let placeholder = |name: &String| Entry {
        key: name.as_str().into(),
        position: context.position,
        node: Node::scalar(format!("{{{{{name}}}}}"), Kind::Text, context.position),
    };
    Node::map(context.entries().iter().cloned().chain(secrets.keys().map(placeholder)).collect(), context.position)
}

/// Adds a file's secrets to its content.
pub fn attach(reader: &mut ModelReader, attributes: &Node, content: Content, secrets: Secrets) -> Content {
    let Some(written) = attributes.get("secrets").filter(|_| !secrets.is_empty()) else { return content };
    if matches!(content, Content::Link(_)) {
        reader.ignored(Refusal::Always, written.position, "secrets is ignored, as a link has no content; remove it");
        return content;
    }
    let is_json = attributes.filled("content").is_some_and(|content| content.kind().is_none());
    let mut template = SecretTemplate { content, secrets, is_json };
    // The text of a download is known only at its step.
    if let Content::Inline(bytes) = &template.content {
        let unrendered = attributes.get_text("content").unwrap_or_default().as_bytes();
        for (refusal, message) in template.mistakes(unrendered, bytes, attributes.get("context")) {
            reader.ignored(refusal, written.position, message);
        }
        template.secrets = template.used_in(bytes);
    }
    Content::WithSecrets(template.into())
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// The name in each `{{NAME}}`.
pub fn tag_names(text: &[u8]) -> BTreeSet<&str> {
    let opened = text.windows(2).enumerate().filter(|(_, pair)| pair == b"{{").map(|(at, _)| &text[at + 2..]);
    let names = opened.filter_map(|inside| {
        let (name, rest) = inside.split_at(inside.iter().position(|byte| b"{}".contains(byte))?);
        str::from_utf8(name).ok().filter(|_| rest.starts_with(b"}}"))
    });
    names.map(|name| name.trim_start_matches(['&', '#', '^', '/']).trim()).collect()
}

impl SecretTemplate {
    /// Why a secret would not get to its place. A tag in a Mustache section that is left out is only in `unrendered`.
    pub fn mistakes(&self, unrendered: &[u8], rendered: &[u8], context: Option<&Node>) -> Vec<(Refusal, String)> {
        let tags: BTreeSet<_> = tag_names(unrendered).into_iter().chain(tag_names(rendered)).collect();
        let is_in_context = |tag: &str| context.is_some_and(|context| context.find(tag).is_some());
        let is_unknown = |tag: &&str| is_name(tag) && !self.secrets.contains_key(*tag) && !is_in_context(tag);
        let unknown: Vec<_> = tags.iter().copied().take(MOST_COMPARED).filter(is_unknown).collect();
        let uses_any = self.secrets.keys().any(|name| tags.contains(name.as_str()));
        let text = String::from_utf8_lossy(unrendered);
        let mistake = |name: &String| {
            let is_used = tags.contains(name.as_str());
            // Without a context, other tags stay in the file, where another program may fill them in.
            let may_be_other_case = context.is_some() || !is_used;
            // Only a tag that is nearly the secret's name is quoted, since the content may be secret itself.
            let is_meant = |tag: &str| is_slip_for(tag, name) || (may_be_other_case && tag.eq_ignore_ascii_case(name));
            if let Some(tag) = unknown.iter().find(|tag| is_meant(tag)) {
                let message = format!("{{{{{tag}}}}} is not filled in; did you mean {{{{{name}}}}}?");
                return Some((Refusal::Always, message));
            } else if is_used {
                return None;
            }
            // Files can share one list of secrets, so one that is left over is a mistake only if it seems to be wanted.
            let is_wanted = !uses_any || !unknown.is_empty() || text.contains(name.as_str());
            let message = format!(
                "the secret {name} is ignored, as the content has no {{{{{name}}}}}; write that where its value goes"
            );
            Some((if is_wanted { Refusal::Always } else { Refusal::Never }, message))
        };
        self.secrets.keys().take(MOST_COMPARED).filter_map(mistake).collect()
    }

    pub fn download(&self) -> Option<&Download> {
        if let Content::Download { from, .. } = &self.content { Some(from) } else { None }
    }

    /// Puts the values in place of their names. Other tags stay, and a value is never searched for tags.
    pub fn fill(&self, text: &[u8], values: &BTreeMap<String, Vec<u8>>) -> Result<Vec<u8>, &'static str> {
        let written = |value: &[u8]| {
            if !self.is_json {
                return value.to_vec();
            }
            let quoted = serde_json::Value::from(String::from_utf8_lossy(value)).to_string();
            quoted.as_bytes()[1..quoted.len() - 1].to_vec()
        };
        let values: BTreeMap<_, _> = values.iter().map(|(name, value)| (name.as_str(), written(value))).collect();
        let mut filled = Vec::new();
        for (before, name) in self.parts(text) {
            let value = name.and_then(|name| values.get(name)).map_or(&[][..], Vec::as_slice);
            if Extent::of_text(filled.len() + before.len() + value.len()).is_over_limit() {
                return Err("with its secrets filled in, the file exceeds the limit of 64 MiB; repeat them less");
            }
            filled.extend_from_slice(before);
            filled.extend_from_slice(value);
        }
        Ok(filled)
    }

    pub fn used_in(&self, text: &[u8]) -> Secrets {
        let names = self.parts(text).into_iter().filter_map(|(_, name)| self.secrets.get_key_value(name?));
        names.map(|(name, location)| (name.clone(), location.clone())).collect()
    }

    /// The text before each tag, with the tag's name; and last the rest.
    fn parts<'a>(&self, text: &'a [u8]) -> Vec<(&'a [u8], Option<&'a str>)> {
        let (mut parts, mut start, mut at) = (Vec::new(), 0, 0);
        while at < text.len() {
            match self.tag(&text[at..]) {
                Some((name, rest)) => {
                    parts.push((&text[start..at], Some(name)));
                    start = text.len() - rest.len();
                    at = start;
                }
                None => at += 1,
            }
        }
        parts.push((&text[start..], None));
        parts
    }

    /// The secret's name, if the text starts with a tag for one, and the text after the tag.
    fn tag<'a>(&self, text: &'a [u8]) -> Option<(&'a str, &'a [u8])> {
        text.starts_with(b"{{").then_some(())?;
        [("{{{", "}}}"), ("{{&", "}}"), ("{{", "}}")].into_iter().find_map(|(open, close)| {
            let inside = text.strip_prefix(open.as_bytes())?;
            let (name, rest) = inside.split_at(inside.iter().position(|byte| b"{}".contains(byte))?);
            let name = str::from_utf8(name).ok().map(str::trim).filter(|name| self.secrets.contains_key(*name))?;
            Some((name, rest.strip_prefix(close.as_bytes())?))
        })
    }
}
