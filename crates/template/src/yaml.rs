//! YAML events to nodes: aliases, merge keys and CloudFormation's short tags.

use std::collections::{HashMap, HashSet};

use cfn_boot_libyaml::{ErrorPlace, Labels, YamlError, YamlEvent, YamlParser};

use super::limits::{Extent, check_depth};
use super::node::boolean_of;
use super::{Entry, Finding, INIT_KEY, Kind, MAX_DEPTH, Node, Position, Rule, Value};

const CORE_SCHEMA: &str = "tag:yaml.org,2002:";
const TAB_ADVICE: &str =
    "a tab is not allowed here; replace it with spaces, or write |2 for a block whose text starts with a tab";

/// Reads a whole document. `yes`, `no`, `on` and `off` are booleans in a template, and text in any other document.
pub fn parse(text: &str) -> Result<Node, Finding> {
    let root = parse_snippet(text)?;
    let is_word = |text: &str, kind| kind == Some(Kind::Boolean) && Kind::of_plain(text) == Kind::Text;
    let is_template = root.get(INIT_KEY).is_none() && root.get("Resources").is_some();
    if is_template || !root.any(&|node| is_word(node.text().unwrap_or_default(), node.kind())) {
        return Ok(root);
    }
    Ok(root.map_scalars(&|text, kind| (text.to_owned(), if is_word(text, Some(kind)) { Kind::Text } else { kind })))
}

/// Reads a part of a template.
pub fn parse_snippet(text: &str) -> Result<Node, Finding> {
    let mut builder =
        NodeBuilder { events: Events::new(text), anchors: HashMap::new(), extent: Extent::default(), deepest: 0 };
    let mut root = Node::scalar("", Kind::Null, Position::START);
    loop {
        match builder.events.next()? {
            (YamlEvent::StreamEnd, _) => return Ok(root),
            (YamlEvent::Boundary, _) => {}
            (event, position) => match builder.node(event, position, 1)? {
                document if document.kind() == Some(Kind::Null) => {}
                document if root.kind() == Some(Kind::Null) => root = document,
                _ => return Err(syntax(position, "a second document starts here; keep one in each file")),
            },
        }
    }
}

/// Why a text is not YAML. Unlike a template, it may hold several documents, and any keys.
pub fn problem(text: &str) -> Option<Finding> {
    let (mut events, mut depth) = (Events::new(text), 0_usize);
    while depth <= MAX_DEPTH {
        match events.next() {
            Ok((YamlEvent::StreamEnd, _)) => break,
            Ok((YamlEvent::ListStart(_) | YamlEvent::MapStart(_), _)) => depth += 1,
            Ok((YamlEvent::End, _)) => depth = depth.saturating_sub(1),
            Ok(_) => {}
            Err(finding) => return Some(finding),
        }
    }
    None
}

/// libyaml's events with their positions, and its errors as findings.
struct Events<'a> {
    text: &'a str,
    parser: YamlParser<'a>,
}

impl<'a> Events<'a> {
    fn new(text: &'a str) -> Self {
        Self { text, parser: YamlParser::new(text) }
    }

    fn next(&mut self) -> Result<(YamlEvent, Position), Finding> {
        let (event, (line, column)) = self.parser.next_event().map_err(|error| self.finding(error))?;
        Ok((event, Position { line, column }))
    }

    fn finding(&self, error: YamlError) -> Finding {
        let position = match error.place {
            // The end of the text counts as a line of its own, even with no line break before it.
            ErrorPlace::At((line, column)) => Position { line, column }.min(Position::after(self.text)),
            ErrorPlace::Byte(offset) => Position::after(self.text.get(..offset).unwrap_or(self.text)),
        };
        // libyaml does not always say which character it refuses, and a tab cannot be seen.
        let found = self.text.lines().nth(position.line - 1).and_then(|line| line.chars().nth(position.column - 1));
        syntax(position, if found == Some('\t') { TAB_ADVICE } else { &error.message })
    }
}

struct Anchored {
    node: Node,
    extent: Extent,
    height: usize,
}

struct NodeBuilder<'a> {
    events: Events<'a>,
    anchors: HashMap<String, Anchored>,
    extent: Extent,
    /// The deepest level reached inside the node being built.
    deepest: usize,
}

impl NodeBuilder<'_> {
    fn node(&mut self, event: YamlEvent, position: Position, depth: usize) -> Result<Node, Finding> {
        let before = self.extent;
        let deepest_outside = std::mem::replace(&mut self.deepest, depth - 1);
        let (node, Labels { anchor, tag }) = match event {
            YamlEvent::Alias(anchor) => (self.alias(&anchor, position, depth)?, Labels::default()),
            YamlEvent::Scalar { text, is_plain, labels } => {
                self.extent.grow(Extent::of_scalar(&text), position)?;
                let keeps_type = |tag: &str| tag.strip_prefix(CORE_SCHEMA).is_some_and(|name| name != "str");
                let kind = match is_plain && labels.tag.as_deref().is_none_or(keeps_type) {
                    true if boolean_of(&text).is_some() => Kind::Boolean,
                    true => Kind::of_plain(&text),
                    false => Kind::Text,
                };
                (Node::scalar(text, kind, position), labels)
            }
            YamlEvent::ListStart(labels) => (Node::list(self.children(position, depth)?, position), labels),
            YamlEvent::MapStart(labels) => (Node::map(pair_up(self.children(position, depth)?)?, position), labels),
            _ => return Err(syntax(position, "the document ends in the middle of a value")),
        };
        let node = with_tag(node, tag.as_deref().unwrap_or_default());
        if let Some(anchor) = anchor {
            let anchored =
                Anchored { node: node.clone(), extent: self.extent.since(before), height: self.deepest + 1 - depth };
            self.anchors.insert(anchor, anchored);
        }
        self.deepest = self.deepest.max(deepest_outside);
        Ok(node)
    }

    fn alias(&mut self, anchor: &str, position: Position, depth: usize) -> Result<Node, Finding> {
        let anchored = self.anchors.get(anchor).ok_or_else(|| {
            syntax(position, "no anchor of this name ends before this alias; quote a value that starts with *")
        })?;
        self.deepest = depth - 1 + anchored.height;
        check_depth(self.deepest, position)?;
        self.extent.grow(anchored.extent, position)?;
        Ok(anchored.node.clone())
    }

    fn children(&mut self, position: Position, depth: usize) -> Result<Vec<Node>, Finding> {
        check_depth(depth, position)?;
        self.deepest = depth;
        self.extent.grow(Extent::of_scalar(""), position)?;
        let mut children = Vec::new();
        loop {
            match self.events.next()? {
                (YamlEvent::End, _) => return Ok(children),
                (event, position) => children.push(self.node(event, position, depth + 1)?),
            }
        }
    }
}

/// Turns keys and values into entries. Those merged with `<<` are overridden by the map's own.
fn pair_up(keys_and_values: Vec<Node>) -> Result<Vec<Entry>, Finding> {
    let (mut own, mut merged) = (Vec::new(), Vec::new());
    let mut nodes = keys_and_values.into_iter();
    while let (Some(Node { value, position, .. }), Some(node)) = (nodes.next(), nodes.next()) {
        let Value::Scalar(key, _) = value else {
            return Err(syntax(position, "a key must be plain text; quote it if it starts with !, { or ["));
        };
        if &*key != "<<" {
            own.push(Entry { key, position, node });
        } else if node.one_or_many().iter().all(Node::is_map) {
            merged.extend(node.one_or_many().iter().flat_map(Node::entries).cloned());
        } else {
            return Err(syntax(position, "<< merges a map, or a list of maps"));
        }
    }
    if merged.is_empty() {
        return Ok(own);
    }
    let mut taken: HashSet<_> = own.iter().map(|entry| entry.key.clone()).collect();
    merged.retain(|entry| taken.insert(entry.key.clone()));
    merged.append(&mut own);
    Ok(merged)
}

/// Writes out a short tag: `!Sub x` is `{"Fn::Sub": x}`.
fn with_tag(node: Node, tag: &str) -> Node {
    let key = match tag.strip_prefix('!') {
        None | Some("") => return node,
        Some(name @ ("Ref" | "Condition")) => name.to_owned(),
        Some(name) => format!("Fn::{name}"),
    };
    let position = node.position;
    Node::map(vec![Entry { key: key.into(), position, node }], position)
}

fn syntax(position: Position, message: &str) -> Finding {
    Finding::new(Rule::Syntax, position, message)
}
