//! What a finding may quote from a file. Findings end up in CI logs and pull requests, which many can read.

use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::embedded_document;
use crate::log::{self, MASK};
use cfn_boot_template::model::is_world_readable;
use cfn_boot_template::{AUTHENTICATION_KEY, Document, Entry, Node, Position, SourceText, nearest};

/// The most bytes of secrets to search for. The search takes about a hundred times their size in memory.
const MOST_SECRET_BYTES: usize = 2 << 20;
/// These bound the work for what functions make of a parameter. CloudFormation takes no longer value.
const LONGEST_PARAMETER: usize = 4096;
const MOST_DELIMITERS: usize = 6;
/// Every other key of a private file may hold its content, even a misspelled one.
const FILE_SETTINGS: [&str; 9] =
    ["mode", "owner", "group", "source", "authentication", "encoding", "sha256", "validate", "backup"];
const LOGIN_SETTINGS: [&str; 5] = ["type", "roleName", "buckets", "username", "uris"];
/// In a file that does not parse, whatever follows these may be private.
const PRIVATE_KEYS: [&str; 7] =
    ["content", "context", "env", "Default", "parameters", "ParameterValue", "Authentication"];

/// The secrets that are written in a document, or passed to it.
pub struct WrittenSecrets {
    /// Masked wherever they appear. `None` if they are too many to search for, and then nothing is quoted.
    values: Option<AhoCorasick>,
    /// Where each key and value starts, and so where the one before it has ended.
    starts: BTreeSet<Position>,
    /// The starts of the values that are masked whole.
    private: BTreeSet<Position>,
}

#[derive(Default)]
struct SecretSearch {
    values: BTreeSet<String>,
    /// Those of `Fn::Split`.
    delimiters: BTreeSet<String>,
    /// The keys under `secrets`.
    names: BTreeSet<String>,
    starts: BTreeSet<Position>,
    private: BTreeSet<Position>,
}

impl WrittenSecrets {
    /// `source` is the document's text.
    pub fn of(document: &Document, source: &str) -> Self {
        let mut search = SecretSearch::default();
        search.node(&document.root);
        for parameter in document.root.get("Parameters").map(Node::entries).unwrap_or_default() {
            if parameter.node.get("NoEcho").is_some_and(Node::is_true) || log::is_secret_name(&parameter.key) {
                let written =
                    parameter.node.entries().iter().filter(|it| matches!(&*it.key, "Default" | "AllowedValues"));
                written.for_each(|entry| search.secret(&entry.node));
                let (default, input) =
                    (parameter.node.get("Default").and_then(Node::text), document.input(&parameter.key));
                input.into_iter().for_each(|value| search.secret_text(value));
                default.into_iter().chain(input).for_each(|value| search.derived(value));
            }
        }
        for user_data in document.user_data() {
            search.assigned(user_data.script());
            if user_data.is_encoded && user_data.written.kind().is_some() {
                search.private.insert(user_data.written.position);
            }
            if let Some(Ok(embedded)) = embedded_document(&user_data, source) {
                search.node(&embedded.root);
            }
        }
        // `password={{PASSWORD}}` assigns a secret's tag and not its value. Findings quote such tags, even misspelled.
        let is_tag = |value: &str| {
            let name = value.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}"));
            name.is_some_and(|name| nearest(name, search.names.iter().map(String::as_str)).is_some())
        };
        search.values.retain(|value| !is_tag(value));
        // A word such as `admin` is masked only where it is written, or no message would be readable.
        let values = search.values.iter().filter(|value| value.len() >= MASK.len() && !log::is_words(value));
        let escaped = |value: &String| [value.clone(), value.replace('\\', "\\\\").replace('"', "\\\"")];
        let is_searchable = values.clone().map(String::len).sum::<usize>() <= MOST_SECRET_BYTES;
        // Building a DFA takes quadratic time on a long value that repeats itself.
        let build =
            || AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(values.flat_map(escaped)).ok();
        Self { values: is_searchable.then(build).flatten(), starts: search.starts, private: search.private }
    }

    pub fn masked(&self, message: &str) -> String {
        log::masked(&log::with_masks(message, self.values_in(message)))
    }

    /// A line of the document, by its number.
    pub fn line(&self, source: &SourceText, number: usize) -> MaskedLine {
        let line = WrittenLine::new(source.line(number).unwrap_or_default().iter().collect());
        let at = |column| Position { line: number, column };
        let (first, last) = (at(1), at(line.offsets.len()));
        let starts = self.starts.range(..first).next_back().into_iter().chain(self.starts.range(first..last));
        let mut hidden = self.values_in(&line.text);
        for start in starts.filter(|start| self.private.contains(start)) {
            let end = self.starts.range((Bound::Excluded(start), Bound::Unbounded)).next().unwrap_or(&last);
            let written = line.offset((*start).max(first).column)..line.offset((*end).min(last).column);
            hidden.extend(line.without_punctuation(written));
        }
        line.masked(hidden)
    }

    fn values_in(&self, text: &str) -> Vec<Range<usize>> {
        match &self.values {
            Some(values) => values.find_overlapping_iter(text).map(|found| found.range()).collect(),
            None => std::iter::once(0..text.len()).collect(),
        }
    }
}

impl SecretSearch {
    fn node(&mut self, node: &Node) {
        self.starts.insert(node.position);
        node.text().into_iter().for_each(|text| self.assigned(text));
        node.items().unwrap_or_default().iter().for_each(|item| self.node(item));
        for Entry { key, position, node } in node.entries() {
            self.starts.insert(*position);
            self.node(node);
            if &**key == "Fn::Split" {
                self.delimiters.extend(node.items().and_then(|items| items.first()?.text()).map(str::to_owned));
            }
            let has_content = || node.entries().iter().any(|entry| entry.key.starts_with("content"));
            if (key.contains('/') || has_content()) && is_private_file(key, node) {
                other_than(&FILE_SETTINGS, node).for_each(|content| self.private_content(content));
            } else if &**key == AUTHENTICATION_KEY {
                let values = node.children().flat_map(|block| other_than(&LOGIN_SETTINGS, block));
                values.for_each(|value| self.secret(value));
            } else if &**key == "secrets" {
                self.secret(node);
                self.names.extend(node.entries().iter().map(|entry| entry.key.to_string()));
            } else if &**key == "env" {
                let values = literals(node).into_iter().filter(|value| value.text().is_some_and(log::is_random));
                values.for_each(|value| self.secret(value));
            } else if is_value(node) && log::is_secret_name(key) {
                let is_password = |value: &&Node| value.text().is_some_and(|text| log::is_password(key, text));
                literals(node).into_iter().filter(is_password).for_each(|value| self.secret(value));
            }
        }
    }

    fn assigned(&mut self, text: &str) {
        self.values.extend(log::assigned_in(text));
    }

    fn secret(&mut self, node: &Node) {
        for value in literals(node) {
            if let Some(text) = value.text().filter(|text| !text.is_empty() && !log::is_place(text)) {
                self.private.insert(value.position);
                self.secret_text(text);
            }
        }
    }

    fn secret_text(&mut self, text: &str) {
        self.values.extend(text.lines().map(|line| line.trim().to_owned()));
        self.values.extend(text.split_whitespace().filter(|word| log::is_random(word)).map(str::to_owned));
    }

    /// What `Fn::Select`, `Fn::Split` and `Fn::Base64` can make of a secret parameter.
    fn derived(&mut self, value: &str) {
        if value.len() > LONGEST_PARAMETER || log::is_place(value) {
            return;
        }
        let mut parts = BTreeSet::from([value]);
        let delimiters =
            self.delimiters.iter().map(String::as_str).filter(|each| !each.is_empty() && value.contains(each));
        for delimiter in delimiters.take(MOST_DELIMITERS).chain([","]) {
            let split: Vec<_> = parts.iter().flat_map(|part| part.split(delimiter)).map(str::trim).collect();
            parts.extend(split);
        }
        for part in parts.into_iter().filter(|part| part.len() >= MASK.len()) {
            self.values.extend([part.to_owned(), BASE64_STANDARD.encode(part)]);
            // In a longer text, its encoding depends on where it starts.
            let groups = (0..3).map(|skipped| part.as_bytes()[skipped..].as_chunks::<3>().0.as_flattened());
            self.values.extend(groups.filter(|bytes| bytes.len() >= 6).map(|bytes| BASE64_STANDARD.encode(bytes)));
        }
    }

    fn private_content(&mut self, node: &Node) {
        for value in literals(node) {
            self.private.insert(value.position);
            let found = log::in_private_text(value.text().unwrap_or_default());
            self.values.extend(found.values.into_iter().filter(|value| !value.contains("${")));
        }
    }
}

/// The values of a map's keys that are no settings. A misspelled setting is one too, so that its finding can show it.
fn other_than<'a>(settings: &[&str], map: &'a Node) -> impl Iterator<Item = &'a Node> {
    let is_setting = |key: &str| key == "secrets" || nearest(key, settings.iter().copied()).is_some();
    map.entries().iter().filter(move |entry| !is_setting(&entry.key)).map(|entry| &entry.node)
}

/// Whether a file's content is masked whole. A script and the settings of cfn-hup are private only by habit, and are
/// searched for passwords like any other text.
fn is_private_file(path: &str, file: &Node) -> bool {
    let Some(mode) = file.entries().iter().rfind(|entry| nearest(&entry.key, ["mode"]).is_some()) else {
        return file.get("secrets").is_some();
    };
    let bits = mode.node.text().and_then(|text| u32::from_str_radix(text.trim(), 8).ok());
    let is_for_hup = path.starts_with("/etc/cfn/") && path.ends_with(".conf");
    !is_for_hup && bits.is_none_or(|bits| !is_world_readable(bits) && bits & 0o111 == 0)
}

/// Text, or a function that gives text. A step may be named `set-password` too.
fn is_value(node: &Node) -> bool {
    node.kind().is_some() || matches!(node.entries(), [only] if only.key.starts_with("Fn::"))
}

/// The scalars below a node, without the names that functions look up.
fn literals(node: &Node) -> Vec<&Node> {
    match (node.entries(), node.get("Fn::If").and_then(Node::items)) {
        _ if node.kind().is_some() => vec![node],
        ([only], _) if ["Ref", "Fn::GetAtt", "Fn::ImportValue", "Fn::FindInMap"].contains(&&*only.key) => Vec::new(),
        (_, Some([_, branches @ ..])) => branches.iter().flat_map(literals).collect(),
        _ => node.children().flat_map(literals).collect(),
    }
}

/// The line with a caret below the position, for a file that is not a template, or does not parse. Keys and indentation are all there
/// is to go by, so it hides more.
pub fn cautious_excerpt(source: &str, position: Position) -> Option<String> {
    let lines: Vec<_> = source.lines().take(position.line).collect();
    let line = *lines.get(position.line.checked_sub(1)?)?;
    let above = &lines[..position.line - 1];
    // The mistake may be that a line of content is not indented enough, or that a quote above it is not closed.
    let mut earlier = above.iter().enumerate().rfind(|(_, line)| !line.trim().is_empty());
    earlier.take_if(|_| line.contains(": ") || line.trim_end().ends_with(':'));
    let follows_private = earlier
        .is_some_and(|(index, line)| private_from(line).is_some() || is_nested_in_private(line, &above[..index]));
    if follows_private || is_nested_in_private(line, above) {
        return None;
    }
    let is_separator = |c: char| c.is_whitespace() || "\"',:=[]{}".contains(c);
    let mut hidden: Vec<_> = words(line, is_separator).filter(|word| log::is_random(&line[word.clone()])).collect();
    let (private, line) = (private_from(line).map(|start| start..line.len()), WrittenLine::new(line.to_owned()));
    hidden.extend(private.and_then(|value| line.without_punctuation(value)));
    line.masked(hidden).excerpt(position)
}

fn is_nested_in_private(line: &str, above: &[&str]) -> bool {
    let indentation = |line: &str| line.len() - line.trim_start_matches([' ', '\t', '-']).len();
    let mut depth = indentation(line);
    above.iter().rev().filter(|line| !line.trim().is_empty()).any(|line| {
        let is_parent = indentation(line) < depth;
        depth = depth.min(indentation(line));
        is_parent && private_from(line).is_some()
    })
}

/// Where the value of the line's first private key starts.
fn private_from(line: &str) -> Option<usize> {
    let is_private = |word: &Range<usize>| {
        let name = &line[word.clone()];
        !line[..word.start].ends_with('/') && (PRIVATE_KEYS.contains(&name) || log::is_secret_name(name))
    };
    let key = words(line, |c| !c.is_ascii_alphanumeric() && c != '_').find(is_private)?;
    let after = line[key.end..].strip_prefix(['"', '\'']).unwrap_or(&line[key.end..]);
    Some(line.len() - after.strip_prefix([':', '=']).unwrap_or(after).len())
}

fn words(text: &str, is_separator: impl Fn(char) -> bool) -> impl Iterator<Item = Range<usize>> {
    let start = |word: &str| word.as_ptr().addr() - text.as_ptr().addr();
    text.split(is_separator).filter(|word| !word.is_empty()).map(move |word| start(word)..start(word) + word.len())
}

struct WrittenLine {
    text: String,
    /// Where each character starts, and where the last one ends.
    offsets: Vec<usize>,
}

/// A line with its masks. It is made once for all its findings, since a JSON template may be one long line.
pub struct MaskedLine {
    shown: Vec<char>,
    /// For each character as it is written, its column in `shown`.
    columns: Vec<usize>,
}

impl WrittenLine {
    fn new(text: String) -> Self {
        Self { offsets: text.char_indices().map(|(at, _)| at).chain([text.len()]).collect(), text }
    }

    fn offset(&self, column: usize) -> usize {
        self.offsets.get(column.saturating_sub(1)).copied().unwrap_or(self.text.len())
    }

    /// A value's text, without the indentation before it and what leads to the next one.
    fn without_punctuation(&self, written: Range<usize>) -> Option<Range<usize>> {
        let text = self.text.get(written.clone())?.trim_start();
        let start = written.end - text.len();
        let length = text.trim_end_matches([' ', ',', '{', '}', '[', ']', '-']).len();
        (length > 0).then(|| start..start + length)
    }

    fn masked(&self, hidden: Vec<Range<usize>>) -> MaskedLine {
        let mut is_hidden = vec![false; self.text.len()];
        hidden.into_iter().chain(log::secrets_in_source(&self.text)).for_each(|range| is_hidden[range].fill(true));
        let (mut shown, mut columns) = (Vec::new(), Vec::new());
        for (at, character) in self.text.char_indices() {
            if !is_hidden[at] {
                shown.push(character);
            } else if at == 0 || !is_hidden[at - 1] {
                shown.extend(MASK.chars());
            }
            columns.push(shown.len() - if is_hidden[at] { MASK.len() - 1 } else { 0 });
        }
        MaskedLine { shown, columns }
    }
}

impl MaskedLine {
    /// With a caret below the column, unless only masks and punctuation are left of it.
    pub fn excerpt(&self, Position { line, column }: Position) -> Option<String> {
        let column = self.columns.get(column.saturating_sub(1)).copied().unwrap_or(self.shown.len() + 1);
        let is_readable = self.shown.iter().any(|c| c.is_alphanumeric()) || !self.shown.contains(&'*');
        (is_readable && !self.shown.is_empty()).then(|| Position { line, column }.excerpt(&self.shown))
    }
}
