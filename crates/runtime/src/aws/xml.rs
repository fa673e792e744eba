//! The lists and values in an answer in XML.

use roxmltree::{Document, Node};

const REPLACEMENT: &str = "\u{fffd}";

#[derive(Debug, Clone, Copy)]
pub struct Element<'a>(Node<'a, 'a>);

/// What `read` makes of the root element. `None` if the text is cut off, or is not XML.
pub fn read_xml<T>(xml: &str, read: impl FnOnce(Element) -> Option<T>) -> Option<T> {
    read(Element(Document::parse(&with_allowed_characters(xml)).ok()?.root_element()))
}

/// The text with a replacement for each character that XML 1.0 forbids, whether it is written out or as `&#x1b;`.
/// An answer can repeat text that users chose, such as a signal's reason, and the parser would refuse all of it.
fn with_allowed_characters(xml: &str) -> String {
    let is_allowed = |c: char| matches!(c, '\t' | '\n' | '\r' | ' '..='\u{fffd}' | '\u{10000}'..);
    let is_forbidden = |number: &str| {
        let code = number.strip_prefix('x').map_or_else(|| number.parse(), |hex| u32::from_str_radix(hex, 16));
        code.is_ok_and(|code| !char::from_u32(code).is_some_and(is_allowed))
    };
    let mut pieces = xml.split("&#");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once(';') {
            Some((number, rest)) if is_forbidden(number) => text.extend([REPLACEMENT, rest]),
            _ => text.extend(["&#", piece]),
        }
    }
    text.replace(|c| !is_allowed(c), REPLACEMENT)
}

/// The text of the first element with this name, at any depth.
pub fn xml_text(xml: &str, name: &str) -> Option<String> {
    read_xml(xml, |root| root.0.descendants().find(|node| node.has_tag_name(name))?.text().map(str::to_owned))
}

impl Element<'_> {
    pub fn children(self, name: &str) -> impl Iterator<Item = Self> {
        self.elements().filter(move |child| child.0.has_tag_name(name))
    }

    /// The items of the list with this name.
    pub fn members(self, list: &str) -> impl Iterator<Item = Self> {
        self.children(list).flat_map(Self::elements)
    }

    /// Empty if there is no such child.
    pub fn text_of(self, child: &str) -> String {
        self.children(child).next().and_then(|child| child.0.text()).unwrap_or_default().to_owned()
    }

    pub fn time_of(self, child: &str) -> jiff::Timestamp {
        self.text_of(child).parse().unwrap_or(jiff::Timestamp::UNIX_EPOCH)
    }

    /// What a call in the query protocol returned, without its wrapper. `None` if it is not the answer to `action`.
    pub fn result_of(self, action: &str) -> Option<Self> {
        let wrapped = self.elements().find(|child| child.0.tag_name().name().ends_with("Result"));
        self.0.tag_name().name().starts_with(action).then(|| wrapped.unwrap_or(self))
    }

    fn elements(self) -> impl Iterator<Item = Self> {
        self.0.children().filter(Node::is_element).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_entities_are_read_and_a_cut_answer_is_refused() {
        let xml = "<?xml version='1.0'?>\n<AR xmlns='x'><AResult><L> <member><T>a&#xA;&amp;lt;&#39;</T></member><member/></L></AResult></AR>";
        let texts_in = |result: Element| Vec::from_iter(result.members("L").map(|item| item.text_of("T")));
        let texts = |xml, action| read_xml(xml, |root| root.result_of(action).map(texts_in));
        assert_eq!(texts(xml, "A").unwrap(), ["a\n&lt;'", ""]);
        assert_eq!(xml_text(xml, "T").unwrap(), "a\n&lt;'");
        assert!(texts(&xml[..xml.len() - 5], "A").is_none() && texts(xml, "B").is_none());
    }

    #[test]
    fn a_forbidden_character_leaves_the_rest_readable() {
        for forbidden in ["\x1b", "\0", "\u{ffff}", "&#x1B;", "&#27;", "&#0;", "&#xd83d;"] {
            let text = xml_text(&format!("<a>b{forbidden}; &amp;#27;&#x1F600;</a>"), "a");
            assert_eq!(text.as_deref(), Some("b\u{fffd}; &#27;😀"), "{forbidden:?}");
        }
    }

    #[test]
    fn deep_nesting_takes_no_stack() {
        let xml = format!("{}<b>c</b>{}", "<a>".repeat(100_000), "</a>".repeat(100_000));
        assert_eq!(xml_text(&xml, "b").unwrap(), "c");
    }
}
