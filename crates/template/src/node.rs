//! A tree that remembers where each part was written, and how.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::renderer::DEFAULT_TERM_WIDTH;
use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// Starts the placeholder for a value that is resolved at deploy time: `<unknown:NAME>`.
pub const UNKNOWN_MARK: &str = "<unknown:";

/// A line and a column, both counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };

    /// The place just after `text`.
    pub fn after(text: &str) -> Self {
        let last_line = text.rsplit('\n').next().unwrap_or_default();
        Self { line: text.matches('\n').count() + 1, column: last_line.chars().count() + 1 }
    }

    /// The line with its number, and a caret below this column. It is cut to fit a terminal, and nothing in it is masked.
    pub fn excerpt(self, line: &[char]) -> String {
        // The renderer gets no more than it can show: a JSON template may be one long line with many findings.
        let (before, after) = line.split_at(self.column.saturating_sub(1).min(line.len()));
        let shown = |part: &[char]| part.iter().map(|c| if c.is_control() { ' ' } else { *c }).collect::<String>();
        let before = shown(&before[before.len().saturating_sub(DEFAULT_TERM_WIDTH)..]);
        let after = shown(&after[..after.len().min(DEFAULT_TERM_WIDTH)]);
        let caret = AnnotationKind::Primary.span(before.len()..before.len());
        let snippet = Snippet::source(before + &after).line_start(self.line).annotation(caret);
        Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)])
    }
}

#[derive(Debug, Clone)]
pub struct Node {
    pub value: Value,
    pub position: Position,
    /// The parts of a text that was put together. They are kept only for the linter.
    pub(super) pieces: Option<Arc<Composition>>,
}

/// What a node holds. It is cheap to clone, so an alias costs no memory.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    /// The text is as written, whatever the kind: `1.10` and `000640` keep their zeros.
    Scalar(Arc<str>, Kind),
    List(Arc<[Node]>),
    /// In written order. Of two equal keys, the later one counts.
    Map(Arc<[Entry]>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Number,
    Boolean,
    Null,
    /// A number or boolean in a template, which CloudFormation delivers as text.
    Stringified,
    /// Text of which some or all is resolved at deploy time. It may also stand for a list or map.
    Unknown,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Arc<str>,
    pub position: Position,
    pub node: Node,
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.value == other.value
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.node == other.node
    }
}

impl Kind {
    /// What a scalar without quotes is.
    pub fn of_plain(text: &str) -> Self {
        let is_numeric = |byte| b"0123456789+-.eE".contains(&byte);
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => Self::Boolean,
            _ if text.bytes().all(is_numeric) && text.parse::<f64>().is_ok() => Self::Number,
            _ => Self::Text,
        }
    }
}

/// The words that YAML 1.1, which CloudFormation reads, takes for booleans.
pub fn boolean_of(text: &str) -> Option<bool> {
    match text {
        "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some(true),
        "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some(false),
        _ => None,
    }
}

/// How a text was put together.
#[derive(Debug)]
pub struct Composition {
    pub pieces: Vec<Piece>,
    /// In order.
    pub insertions: Vec<Insertion>,
}

/// The part of a text that is the value of a parameter, or a placeholder.
#[derive(Debug, Clone)]
pub struct Insertion {
    pub span: Range<usize>,
    pub name: Arc<str>,
}

/// One part of a computed text.
#[derive(Debug, Clone)]
pub struct Piece {
    /// Where it starts in the computed text.
    pub start: usize,
    pub from: Node,
    /// Where it starts in the text of `from`.
    pub offset: usize,
    /// How much of it is a copy. The rest, such as the value of a `${Name}`, has no place of its own.
    pub copied: usize,
}

impl Node {
    pub fn scalar(text: impl Into<Arc<str>>, kind: Kind, position: Position) -> Self {
        Self { value: Value::Scalar(text.into(), kind), position, pieces: None }
    }

    pub fn list(items: Vec<Self>, position: Position) -> Self {
        Self { value: Value::List(items.into()), position, pieces: None }
    }

    pub fn map(entries: Vec<Entry>, position: Position) -> Self {
        Self { value: Value::Map(entries.into()), position, pieces: None }
    }

    pub fn kind(&self) -> Option<Kind> {
        match self.value {
            Value::Scalar(_, kind) => Some(kind),
            _ => None,
        }
    }

    /// The text of any scalar but null.
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar(text, kind) if *kind != Kind::Null => Some(text),
            _ => None,
        }
    }

    /// The text as CloudFormation passes it on: a boolean is `true` or `false`, however it was written.
    pub fn delivered_text(&self) -> Option<&str> {
        match self.text().filter(|_| self.kind() == Some(Kind::Boolean)).and_then(boolean_of) {
            Some(true) => Some("true"),
            Some(false) => Some("false"),
            None => self.text(),
        }
    }

    pub fn items(&self) -> Option<&[Self]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// The items of a list, or anything else as a list of one.
    pub fn one_or_many(&self) -> &[Self] {
        self.items().unwrap_or(std::slice::from_ref(self))
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    /// Empty unless this is a map.
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The entries in byte order of their keys, which is the order in which they run.
    pub fn by_key(&self) -> BTreeMap<&str, &Entry> {
        self.entries().iter().map(|entry| (&*entry.key, entry)).collect()
    }

    pub fn entry(&self, key: &str) -> Option<&Entry> {
        self.entries().iter().rfind(|entry| &*entry.key == key)
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).map(|entry| &entry.node)
    }

    /// The value under this key, unless it is empty.
    pub(crate) fn filled(&self, key: &str) -> Option<&Self> {
        self.get(key).filter(|node| !node.is_empty())
    }

    pub fn get_text(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |node, key| node.get(key))
    }

    /// Follows `a.b\.c` as cfn-get-metadata and cfn-hup do: a backslash keeps a dot in the key.
    pub fn at_dotted(&self, path: &str) -> Option<&Self> {
        let protected = path.replace("\\.", "\0");
        protected.split('.').try_fold(self, |node, key| node.get(&key.replace('\0', ".")))
    }

    /// The first entry with this key, at any depth.
    pub fn find(&self, key: &str) -> Option<&Entry> {
        self.entry(key).or_else(|| self.children().find_map(|child| child.find(key)))
    }

    pub fn children(&self) -> impl Iterator<Item = &Self> {
        self.items().unwrap_or_default().iter().chain(self.entries().iter().map(|entry| &entry.node))
    }

    /// Every scalar at or below this node, in written order.
    pub fn scalars(&self) -> Vec<&Self> {
        if self.kind().is_some() { vec![self] } else { self.children().flat_map(Self::scalars).collect() }
    }

    /// Whether this node or any below it passes the test.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.children().any(|child| child.any(test))
    }

    /// A copy with each text, but no key, rewritten.
    pub fn map_text(&self, rewrite: &impl Fn(&str) -> String) -> Self {
        self.map_scalars(&|text, kind| if kind == Kind::Text { (rewrite(text), kind) } else { (text.to_owned(), kind) })
    }

    pub fn map_scalars(&self, rewrite: &impl Fn(&str, Kind) -> (String, Kind)) -> Self {
        let child = |node: &Self| node.map_scalars(rewrite);
        let entry = |entry: &Entry| Entry { node: child(&entry.node), ..entry.clone() };
        match &self.value {
            Value::Scalar(text, kind) => {
                let (text, kind) = rewrite(text, *kind);
                Self::scalar(text, kind, self.position)
            }
            Value::List(items) => Self::list(items.iter().map(child).collect(), self.position),
            Value::Map(entries) => Self::map(entries.iter().map(entry).collect(), self.position),
        }
    }

    /// A copy with each position rewritten.
    pub fn moved(&self, to: &impl Fn(Position) -> Position) -> Self {
        let entry = |entry: &Entry| Entry { position: to(entry.position), node: entry.node.moved(to), ..entry.clone() };
        match &self.value {
            Value::Scalar(text, kind) => Self::scalar(text.clone(), *kind, to(self.position)),
            Value::List(items) => Self::list(items.iter().map(|item| item.moved(to)).collect(), to(self.position)),
            Value::Map(entries) => Self::map(entries.iter().map(entry).collect(), to(self.position)),
        }
    }

    pub fn is_unknown(&self) -> bool {
        self.kind() == Some(Kind::Unknown)
    }

    /// Null, `""`, `[]` or `{}`.
    pub fn is_empty(&self) -> bool {
        self.text().is_none_or(str::is_empty) && self.children().next().is_none()
    }

    /// Whether cfn-init would read this as true.
    pub fn is_true(&self) -> bool {
        self.delivered_text()
            .is_some_and(|text| ["true", "yes", "y", "1"].iter().any(|word| text.trim().eq_ignore_ascii_case(word)))
    }

    /// What this is, for a message about what it should have been.
    pub fn shape(&self) -> &'static str {
        match self.value {
            Value::Scalar(_, Kind::Null) => "nothing",
            Value::Scalar(..) => "text",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        }
    }
}
