//! Mustache as cfn-init renders it. The crates for it panic on some values, read partials from disk, or mishandle CRLF.

use crate::{Extent, Finding, JsonStyle, Kind, MAX_DEPTH, Node, Position, Rule};

enum MustachePart<'a> {
    Text(&'a str),
    Escaped(&'a str),
    Raw(&'a str),
    Section(&'a str, Vec<MustachePart<'a>>),
    Inverted(&'a str, Vec<MustachePart<'a>>),
}

/// Renders a download, which has the whole limit to itself.
pub fn render(template: &str, context: &Node) -> Result<String, String> {
    render_within(template, context, &mut Extent::default()).map_err(|finding| match finding.rule {
        Rule::Limit => format!("as a Mustache template, {finding}"),
        _ => finding.message,
    })
}

/// Renders a part of a document. `spent` is what that has expanded to so far. A finding has no position of its own.
pub fn render_within(template: &str, context: &Node, spent: &mut Extent) -> Result<String, Finding> {
    let parts = MustacheParser { source: template, offset: 0, open: "{{", close: "}}", spent }.parts(None, 0)?;
    let mut renderer = Renderer { out: String::new(), stack: vec![context.clone()], spent };
    renderer.parts(&parts)?;
    Ok(renderer.out)
}

/// What a dotted name stands for, outside any section.
pub fn value_of(name: &str, context: &Node) -> Option<Node> {
    name.split('.').try_fold(context.clone(), |node, key| child(&node, key))
}

/// The value under a key. As in Python, a number picks an item or a character, and a negative one counts from the end.
fn child(node: &Node, key: &str) -> Option<Node> {
    fn nth<T>(mut items: impl DoubleEndedIterator<Item = T>, index: isize) -> Option<T> {
        if index < 0 { items.nth_back(index.unsigned_abs() - 1) } else { items.nth(index.unsigned_abs()) }
    }
    if node.is_map() {
        return node.get(key).cloned();
    }
    let index = key.parse().ok()?;
    match node.kind() {
        None => nth(node.items()?.iter(), index).cloned(),
        Some(Kind::Unknown) => Some(node.clone()),
        Some(Kind::Text | Kind::Stringified) => {
            nth(node.text()?.chars(), index).map(|c| Node::scalar(c.to_string(), Kind::Text, node.position))
        }
        Some(Kind::Number | Kind::Boolean | Kind::Null) => None,
    }
}

fn invalid(message: impl Into<String>) -> Finding {
    Finding::new(Rule::Invalid, Position::START, message)
}

fn spend(spent: &mut Extent, bytes: usize) -> Result<(), Finding> {
    spent.grow(Extent::of_text(bytes), Position::START)
}

pub fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

struct MustacheParser<'a, 's> {
    source: &'a str,
    offset: usize,
    open: &'a str,
    close: &'a str,
    spent: &'s mut Extent,
}

impl<'a> MustacheParser<'a, '_> {
    fn parts(&mut self, section: Option<&str>, depth: usize) -> Result<Vec<MustachePart<'a>>, Finding> {
        if depth > MAX_DEPTH {
            let message = format!("Mustache sections exceed the limit of {MAX_DEPTH} levels");
            return Err(Finding::new(Rule::Limit, Position::START, message));
        }
        let mut parts = Vec::new();
        while let Some((text, sigil, name)) = self.next_tag() {
            spend(self.spent, 2 * size_of::<MustachePart>())?;
            parts.push(MustachePart::Text(text));
            match sigil {
                Some('#') => parts.push(MustachePart::Section(name, self.parts(Some(name), depth + 1)?)),
                Some('^') => parts.push(MustachePart::Inverted(name, self.parts(Some(name), depth + 1)?)),
                Some('/') if section == Some(name) => return Ok(parts),
                Some('/') => {
                    return Err(invalid(format!("Mustache closes the section {name:?}, which is not the open one")));
                }
                Some('=') => match name.split_whitespace().collect::<Vec<_>>()[..] {
                    [open, close] => (self.open, self.close) = (open, close),
                    _ => return Err(invalid("Mustache needs two delimiters between {{= and =}}")),
                },
                Some('{' | '&') => parts.push(MustachePart::Raw(name)),
                Some(_) => {}
                None if self.is_after_empty_tag() => {
                    parts.extend([MustachePart::Text(self.open), MustachePart::Text(self.close)])
                }
                None => parts.push(MustachePart::Escaped(name)),
            }
        }
        parts.push(MustachePart::Text(&self.source[self.offset..]));
        section.map_or(Ok(parts), |name| {
            Err(invalid(format!("the Mustache section {name:?} is never closed; add {{{{/{name}}}}}")))
        })
    }

    /// Whether the last tag was `{{}}`, which is text, as in a Python format string.
    fn is_after_empty_tag(&self) -> bool {
        self.source[..self.offset].strip_suffix(self.close).is_some_and(|before| before.ends_with(self.open))
    }

    /// The text up to the next tag, the tag's sigil and its name.
    fn next_tag(&mut self) -> Option<(&'a str, Option<char>, &'a str)> {
        let (mut text, opened) = self.source[self.offset..].split_once(self.open)?;
        let opened = opened.trim_start();
        let sigil = opened.chars().next().filter(|first| "#^/=&{!>".contains(*first));
        let inside = &opened[usize::from(sigil.is_some())..];
        let closer = match sigil {
            Some('{') => format!("}}{}", self.close),
            Some('=') => format!("={}", self.close),
            _ => self.close.to_owned(),
        };
        let (name, mut rest) = inside.split_once(&closer).or_else(|| {
            // All the rest was searched in vain, and may be again for each tag.
            *self.spent = self.spent.plus(Extent::of_text(inside.len()));
            inside.split_once(self.close)
        })?;
        // A tag that prints nothing removes its whole line, if nothing else is on it.
        if sigil.is_some_and(|sigil| !"&{".contains(sigil)) {
            let (before, after) = (text.trim_end_matches([' ', '\t']), rest.trim_start_matches([' ', '\t']));
            let preceding = &self.source[..self.offset + before.len()];
            let next_line =
                after.strip_prefix("\r\n").or_else(|| after.strip_prefix('\n')).or(after.is_empty().then_some(after));
            if let Some(next_line) = next_line.filter(|_| preceding.is_empty() || preceding.ends_with('\n')) {
                (text, rest) = (before, next_line);
            }
        }
        self.offset = self.source.len() - rest.len();
        Some((text, sigil, name.trim()))
    }
}

struct Renderer<'s> {
    out: String,
    stack: Vec<Node>,
    /// The text and the work so far. Nested lists multiply work even where they print nothing.
    spent: &'s mut Extent,
}

impl Renderer<'_> {
    fn parts(&mut self, parts: &[MustachePart]) -> Result<(), Finding> {
        for part in parts {
            spend(self.spent, self.stack.len())?;
            match part {
                MustachePart::Text(text) => self.write(text)?,
                MustachePart::Escaped(name) => {
                    let text = self.printed(name);
                    text.split_inclusive(['&', '<', '>', '"']).try_for_each(|piece| self.write(&escape(piece)))?
                }
                MustachePart::Raw(name) => {
                    let text = self.printed(name);
                    self.write(&text)?
                }
                MustachePart::Inverted(name, body) if self.truthy(name).is_none() => self.parts(body)?,
                MustachePart::Inverted(..) => {}
                MustachePart::Section(name, body) => {
                    for item in self.truthy(name).iter().flat_map(Node::one_or_many) {
                        self.stack.push(item.clone());
                        self.parts(body)?;
                        self.stack.pop();
                    }
                }
            }
        }
        Ok(())
    }

    fn write(&mut self, text: &str) -> Result<(), Finding> {
        spend(self.spent, text.len()).map(|()| self.out.push_str(text))
    }

    fn lookup(&mut self, name: &str) -> Option<Node> {
        if name == "." {
            return self.stack.last().cloned();
        }
        let mut step = |node: &Node, key: &str| {
            let searched = node.entries().len() / 4 + node.text().map_or(0, str::len) / 16;
            *self.spent = self.spent.plus(Extent::of_text(key.len() + searched));
            child(node, key)
        };
        let mut keys = name.split('.');
        let first = keys.next()?;
        let found = self.stack.iter().rev().find_map(|scope| step(scope, first))?;
        keys.try_fold(found, |node, key| step(&node, key))
    }

    /// The value, if it counts as true. As in Python, any text but the empty one does, `"false"` too.
    fn truthy(&mut self, name: &str) -> Option<Node> {
        self.lookup(name).filter(|node| match node.kind() {
            Some(Kind::Boolean) => node.is_true(),
            Some(Kind::Number) => node.text().and_then(|text| text.parse().ok()) != Some(0.0),
            _ => !node.is_empty(),
        })
    }

    fn printed(&mut self, name: &str) -> String {
        let value = self.lookup(name).filter(|node| node.kind() != Some(Kind::Null));
        value.map(|node| node.to_bare(JsonStyle::Python)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(template: &str) -> Result<String, String> {
        let context = "{a: '<&>\"''', no: 'false', off: false, list: [{n: 1}, {n: 2}], deep: {er: x}, words: [p, q], ports: {0: a}}";
        render(template, &crate::parse(context.as_bytes()).unwrap())
    }

    #[test]
    fn tags_render_as_the_specification_says() {
        for (template, expected) in [
            ("{{a}} {{{a}}} {{& a }}", "&lt;&amp;&gt;&quot;' <&>\"' <&>\"'"),
            ("[{{missing}}{{deep.missing}}{{! note }}{{> partial}}]", "[]"),
            ("{{#list}}{{n}}{{deep.er}},{{/list}}{{#words}}{{.}}{{/words}}", "1x,2x,pq"),
            ("{{#no}}text is true{{/no}}{{#off}}!{{/off}}{{^off}}.{{/off}}", "text is true."),
            ("a\r\n  {{#deep}}\r\n{{er}}\r\n {{/deep}} \r\nb", "a\r\nx\r\nb"),
            ("{{#deep}}{{/deep}}\n", "\n"),
            ("{{=<% %>=}}\n<% deep.er %> {{a}}", "x {{a}}"),
            ("{{}} stays, {{ }} does not", "{{}} stays,  does not"),
            ("{{words.0}}{{words.1}}{{words.-1}}{{words.-2}}{{list.1.n}}{{ports.0}}{{no.0}}", "pqqp2af"),
            ("[{{words.2}}{{words.-3}}{{words.x}}{{ports.1}}{{ports.-1}}{{off.0}}]", "[]"),
            ("{{#list.0}}{{n}}{{/list.0}}{{#words.2}}!{{/words.2}}{{^words.2}}.{{/words.2}}", "1."),
            ("an open {{ stays", "an open {{ stays"),
        ] {
            assert_eq!(rendered(template).as_deref(), Ok(expected), "{template:?}");
        }
    }

    #[test]
    fn broken_sections_are_errors() {
        assert!(rendered("{{#list}}x").unwrap_err().contains("never closed"));
        assert!(rendered("{{#list}}{{/deep}}").unwrap_err().contains("not the open one"));
        assert!(rendered(&("{{#list}}".repeat(60) + &"{{/list}}".repeat(60))).unwrap_err().contains("limit"));
    }
}
