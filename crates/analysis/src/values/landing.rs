//! Where a value lands, and which of its characters do not arrive there as they are.

use std::sync::Arc;

use cfn_boot_template::shell::{self, Argument, Quoting, QuotingMap, inline_script};
use cfn_boot_template::{Insertion, Node};

use super::{insertions, placeholders};
use crate::read::{Place, Role, ShellScript, WrittenFile, WrittenStep};

/// How far back a value's surroundings are read.
const NEARBY: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Landing {
    Shell(Quoting),
    /// In the quoted text of `sh -c` or `su -c`, as that shell reads it.
    InnerShell(Quoting),
    /// After `$` or `${`, where the shell expands it.
    VariableName,
    /// In an `s` command, with its delimiter.
    Sed(char),
    /// Between two braces.
    Mustache,
    JsonString,
}

pub struct Landed {
    /// Of the parameter, or of what else CloudFormation fills in.
    pub name: Arc<str>,
    pub landing: Landing,
    pub place: Place,
}

impl Landing {
    /// The characters that have a meaning of their own there.
    pub fn special(self) -> Vec<char> {
        let special = match self {
            Self::InnerShell(quoting) => return Self::Shell(quoting).special(),
            Self::Shell(Quoting::Unquoted) => "$&;|<>()`\\\"' ",
            Self::Shell(Quoting::Double) => "$`\\\"",
            Self::Shell(Quoting::HereDocument) => "$`\\",
            Self::Shell(Quoting::Single) => "'",
            Self::Shell(Quoting::LiteralHereDocument | Quoting::Comment) | Self::VariableName => "",
            Self::Sed(delimiter) => return vec!['&', delimiter, '\\'],
            Self::Mustache => "&<>\"",
            Self::JsonString => "\"\\",
        };
        special.chars().collect()
    }
}

/// A value can land several times: in the quotes of `su -c`, in those of the inner shell, and then in sed.
pub fn landings_in_script(script: &ShellScript) -> Vec<Landed> {
    let inserted = insertions(&script.place.node);
    // After a syntax error, it is not known which quotes are open.
    if inserted.is_empty() || script.trace.notes.problem.is_some() {
        return Vec::new();
    }
    let at = |name: Arc<str>, landing, offset| Landed { name, landing, place: script.place.at(offset) };
    let own = in_shell(script.place.text(), &script.trace.notes.quoting, inserted);
    // A command that is a list gets its single quotes from whoever runs it. In metadata, its text has no origin.
    let may_be_list =
        script.role == Role::CloudConfig || std::ptr::eq(script.place.node.origin(0).0, &script.place.node);
    let own = own.filter(|(_, landing)| !may_be_list || *landing != Landing::Shell(Quoting::Single));
    let mut all: Vec<_> = own.map(|(each, landing)| at(each.name, landing, each.span.start)).collect();
    for run in script.runs() {
        if let Some(Argument { text, offset, has_quotes, .. }) =
            inline_script(&run).filter(|inner| inner.known().is_none())
        {
            let quoting = shell::quoting_of(text);
            let inner = in_shell(text, &quoting, placeholders(text));
            let nested = |landing| match landing {
                Landing::Shell(quoting @ (Quoting::Unquoted | Quoting::Double)) if *has_quotes => {
                    Landing::InnerShell(quoting)
                }
                other => other,
            };
            all.extend(inner.map(|(each, landing)| at(each.name, nested(landing), *offset)));
        } else if run.program() == "sed" {
            for word in run.arguments() {
                let Some(delimiter) = sed_delimiter(&word.text) else { continue };
                let inside = placeholders(&word.text).into_iter();
                all.extend(inside.map(|each| at(each.name, Landing::Sed(delimiter), word.offset)));
            }
        }
    }
    all
}

/// Leaves out a value that is only compared, since nothing keeps what the shell makes of it.
fn in_shell(text: &str, quoting: &QuotingMap, all: Vec<Insertion>) -> impl Iterator<Item = (Insertion, Landing)> {
    all.into_iter().filter_map(move |each| {
        let (before, quoting) = (line_before(text, each.span.start), quoting.at(each.span.start));
        let expands = matches!(quoting, Quoting::Unquoted | Quoting::Double | Quoting::HereDocument);
        let is_braced = before.ends_with("${") && text.get(each.span.end..)?.starts_with('}');
        let is_name = (is_braced || before.ends_with('$')) && !before.trim_end_matches(['$', '{']).ends_with('\\');
        let landing = match quoting {
            _ if expands && is_name && !each.span.is_empty() => Landing::VariableName,
            Quoting::Double | Quoting::Single if before.rfind("[ ") > before.rfind(" ]") => return None,
            Quoting::LiteralHereDocument if opens_json_string(before) => Landing::JsonString,
            _ => Landing::Shell(quoting),
        };
        Some((each, landing))
    })
}

/// For a file that is no script.
pub fn landings_in_file(file: &WrittenFile) -> Vec<Landed> {
    // A map is written as JSON after its values are filled in.
    let is_json_text = file.path.ends_with(".json") && file.structure.is_none();
    let Some(content) = file.content.as_ref().filter(|_| is_json_text) else { return Vec::new() };
    insertions(&content.node)
        .into_iter()
        .filter(|each| opens_json_string(line_before(content.text(), each.span.start)))
        .map(|each| Landed { name: each.name, landing: Landing::JsonString, place: content.at(each.span.start) })
        .collect()
}

/// The values of a file's `context` that are escaped for HTML.
pub fn landings_in_mustache(step: &WrittenStep) -> Vec<Landed> {
    let (content, context) = (step.place_of("content"), step.get("context").map(Node::by_key).unwrap_or_default());
    let (text, mut all) = (content.text(), Vec::new());
    let wants_escapes = step.entry.key.ends_with("html") || step.entry.key.ends_with("xml");
    let mut unused = if wants_escapes || text.contains("{{=") { Default::default() } else { context };
    for (offset, _) in text.match_indices("{{") {
        let tag = text[offset + 2..].split(['{', '}']).next().unwrap_or_default();
        let inserted = unused.remove(tag.trim()).into_iter().flat_map(|value| insertions(&value.node));
        let place = || content.at(offset);
        all.extend(inserted.map(|each| Landed { name: each.name, landing: Landing::Mustache, place: place() }));
    }
    all
}

fn line_before(text: &str, offset: usize) -> &str {
    let nearby = text.get(text.ceil_char_boundary(offset.saturating_sub(NEARBY))..offset).unwrap_or_default();
    nearby.rsplit('\n').next().unwrap_or_default()
}

fn opens_json_string(before: &str) -> bool {
    let key = before.strip_suffix('"').and_then(|before| before.trim_end().strip_suffix(':'));
    key.is_some_and(|key| key.trim_end().ends_with('"'))
}

/// That of `s/a/b/`, which may have an address before it.
fn sed_delimiter(expression: &str) -> Option<char> {
    let command = match expression.strip_prefix('/') {
        Some(address) => address.split_once('/')?.1,
        None => expression.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',' || c == '$'),
    };
    let delimiter = command.trim_start().strip_prefix('s')?.chars().next().filter(char::is_ascii_punctuation)?;
    (command.matches(delimiter).count() >= 3).then_some(delimiter)
}
