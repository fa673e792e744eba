//! JSON with positions. The YAML parser cannot be used, since it lacks surrogate pairs.

use super::limits::{Extent, check_depth};
use super::{Entry, Finding, Kind, Node, Position, Rule};

pub fn parse(text: &str) -> Result<Node, Finding> {
    let mut parser = JsonParser { rest: text, position: Position::START, extent: Extent::default() };
    let node = parser.value(1)?;
    parser.skip_space();
    if parser.rest.is_empty() { Ok(node) } else { Err(parser.expected("the end of the document")) }
}

struct JsonParser<'a> {
    rest: &'a str,
    position: Position,
    extent: Extent,
}

impl<'a> JsonParser<'a> {
    fn value(&mut self, depth: usize) -> Result<Node, Finding> {
        self.skip_space();
        let position = self.position;
        self.extent.grow(Extent::of_scalar(""), position)?;
        if self.eat('{') {
            check_depth(depth, position)?;
            Ok(Node::map(self.separated('}', |parser| parser.entry(depth))?, position))
        } else if self.eat('[') {
            check_depth(depth, position)?;
            Ok(Node::list(self.separated(']', |parser| parser.value(depth + 1))?, position))
        } else if self.rest.starts_with('"') {
            Ok(Node::scalar(self.string()?, Kind::Text, position))
        } else {
            self.word()
        }
    }

    fn separated<T>(&mut self, close: char, item: impl Fn(&mut Self) -> Result<T, Finding>) -> Result<Vec<T>, Finding> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(',') {
                return Err(self.expected(&format!("a comma or {close}")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn entry(&mut self, depth: usize) -> Result<Entry, Finding> {
        self.skip_space();
        let position = self.position;
        if !self.rest.starts_with('"') {
            return Err(self.expected("a key in double quotes"));
        }
        let key = self.string()?.into();
        if !self.eat(':') {
            return Err(self.expected("a colon"));
        }
        Ok(Entry { key, position, node: self.value(depth + 1)? })
    }

    fn string(&mut self) -> Result<String, Finding> {
        let start = self.position;
        let invalid = |why: &str| Finding::new(Rule::Syntax, start, format!("this string {why}"));
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        match strings.next() {
            Some(Ok(text)) => {
                self.advance(strings.byte_offset());
                Ok(text)
            }
            Some(Err(error)) if !error.is_eof() => {
                Err(invalid("has a bad escape or a raw line break; write \\\\ for a backslash and \\n for a new line"))
            }
            _ => Err(invalid("is never closed")),
        }
    }

    /// A number, a boolean or null. YAML's spellings (`True`, `0640`) count, so that a stored document keeps its text.
    fn word(&mut self) -> Result<Node, Finding> {
        let length = self.rest.find(|c: char| c.is_ascii_whitespace() || ",]}".contains(c)).unwrap_or(self.rest.len());
        let (position, kind) = (self.position, Kind::of_plain(&self.rest[..length]));
        if length == 0 || kind == Kind::Text {
            return Err(self.expected("a value"));
        }
        Ok(Node::scalar(self.advance(length), kind, position))
    }

    fn eat(&mut self, wanted: char) -> bool {
        self.skip_space();
        let found = self.rest.starts_with(wanted);
        if found {
            self.advance(1);
        }
        found
    }

    fn skip_space(&mut self) {
        self.advance(self.rest.len() - self.rest.trim_ascii_start().len());
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        for character in taken.chars() {
            match character {
                '\n' => self.position = Position { line: self.position.line + 1, column: 1 },
                _ => self.position.column += 1,
            }
        }
        taken
    }

    fn expected(&self, what: &str) -> Finding {
        let found = self.rest.chars().next().map_or("the end of the file".to_owned(), |c| format!("{c:?}"));
        Finding::new(Rule::Syntax, self.position, format!("expected {what}, but found {found}"))
    }
}
