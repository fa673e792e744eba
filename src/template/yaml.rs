//! YAML events to nodes: aliases, merge keys and CloudFormation's short tags.

use std::collections::{HashMap, HashSet};

use saphyr_parser::{Event, Marker, Parser, ScalarStyle, StrInput, Tag};

use super::limits::{Extent, check_depth, too_deep};
use super::{Entry, Finding, Kind, Node, Position, Rule, Value};

pub fn parse(text: &str) -> Result<Node, Finding> {
    let mut builder =
        Builder { events: Parser::new_from_str(text), anchors: HashMap::new(), extent: Extent::default(), deepest: 0 };
    let mut root = Node::scalar("", Kind::Null, Position::START);
    loop {
        match builder.next()? {
            (Event::StreamEnd, _) => return Ok(root),
            (Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd | Event::Nothing, _) => {}
            (event, position) => match builder.node(event, position, 1)? {
                document if document.kind() == Some(Kind::Null) => {}
                document if root.kind() == Some(Kind::Null) => root = document,
                _ => return Err(syntax(position, "a second document starts here; keep one in each file")),
            },
        }
    }
}

struct Anchored {
    node: Node,
    extent: Extent,
    height: usize,
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Anchored>,
    extent: Extent,
    /// The deepest level reached inside the node being built.
    deepest: usize,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, Position), Finding> {
        match self.events.next_event() {
            Some(Ok((event, span))) => Ok((event, position_of(&span.start))),
            // The scanner looks ahead, so it can reach its own limit before ours is seen.
            Some(Err(error)) if error.info().contains("recursion limit") => Err(too_deep(position_of(error.marker()))),
            Some(Err(error)) => Err(syntax(position_of(error.marker()), error.info())),
            None => Ok((Event::StreamEnd, Position::START)),
        }
    }

    fn node(&mut self, event: Event<'a>, position: Position, depth: usize) -> Result<Node, Finding> {
        let before = self.extent;
        let deepest_outside = std::mem::replace(&mut self.deepest, depth - 1);
        let (node, anchor, tag) = match event {
            Event::Alias(anchor) => (self.alias(anchor, position, depth)?, 0, None),
            Event::Scalar(text, style, anchor, tag) => {
                self.extent.grow(Extent::of_scalar(&text), position)?;
                let is_typed = style == ScalarStyle::Plain
                    && tag.as_deref().is_none_or(|tag| tag.is_yaml_core_schema() && tag.suffix != "str");
                let kind = if is_typed { Kind::of_plain(&text) } else { Kind::Text };
                (Node::scalar(text, kind, position), anchor, tag)
            }
            Event::SequenceStart(anchor, tag) => (Node::list(self.children(position, depth)?, position), anchor, tag),
            Event::MappingStart(anchor, tag) => {
                (Node::map(pair_up(self.children(position, depth)?)?, position), anchor, tag)
            }
            _ => return Err(syntax(position, "the document ends in the middle of a value")),
        };
        let node = match tag {
            Some(tag) => with_tag(node, &tag),
            None => node,
        };
        if anchor != 0 {
            let anchored =
                Anchored { node: node.clone(), extent: self.extent.since(before), height: self.deepest + 1 - depth };
            self.anchors.insert(anchor, anchored);
        }
        self.deepest = self.deepest.max(deepest_outside);
        Ok(node)
    }

    fn alias(&mut self, anchor: usize, position: Position, depth: usize) -> Result<Node, Finding> {
        let anchored =
            self.anchors.get(&anchor).ok_or_else(|| syntax(position, "this alias is inside its own anchor"))?;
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
            match self.next()? {
                (Event::SequenceEnd | Event::MappingEnd, _) => return Ok(children),
                (event, position) => children.push(self.node(event, position, depth + 1)?),
            }
        }
    }
}

/// Turns keys and values into entries. Those merged with `<<` yield to the map's own.
fn pair_up(keys_and_values: Vec<Node>) -> Result<Vec<Entry>, Finding> {
    let (mut own, mut merged) = (Vec::new(), Vec::new());
    let mut nodes = keys_and_values.into_iter();
    while let (Some(Node { value, position }), Some(node)) = (nodes.next(), nodes.next()) {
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

/// `!Sub x` is short for `{"Fn::Sub": x}`.
fn with_tag(node: Node, tag: &Tag) -> Node {
    let key = match tag.suffix.as_str() {
        _ if tag.handle != "!" => return node,
        "" => return node,
        name @ ("Ref" | "Condition") => name.to_owned(),
        name => format!("Fn::{name}"),
    };
    let position = node.position;
    Node::map(vec![Entry { key: key.into(), position, node }], position)
}

fn position_of(marker: &Marker) -> Position {
    Position { line: marker.line().max(1), column: marker.col() + 1 }
}

fn syntax(position: Position, message: &str) -> Finding {
    Finding::new(Rule::Syntax, position, message)
}
