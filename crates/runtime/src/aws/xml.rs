//! An answer in XML as a tree, for the calls that return lists.

use xmlparser::{ElementEnd, Token, Tokenizer};

/// Far more than any answer has. Dropping a tree takes stack for each level.
const GREATEST_DEPTH: usize = 32;

#[derive(Debug, Default)]
pub struct Element {
    name: String,
    text: String,
    children: Vec<Element>,
}

impl Element {
    /// The root element. `None` if the text is cut off, or is not XML.
    pub fn parse(xml: &str) -> Option<Self> {
        let mut open: Vec<Self> = Vec::new();
        for token in Tokenizer::from(xml) {
            match token.ok()? {
                Token::ElementStart { .. } if open.len() == GREATEST_DEPTH => return None,
                Token::ElementStart { local, .. } => open.push(Self { name: local.to_string(), ..Self::default() }),
                Token::Text { text } => open.last_mut()?.text += &unescape(&text),
                Token::Cdata { text, .. } => open.last_mut()?.text += &text,
                Token::ElementEnd { end: ElementEnd::Close(..) | ElementEnd::Empty, .. } => {
                    let closed = open.pop()?;
                    let Some(parent) = open.last_mut() else { return Some(closed) };
                    parent.children.push(closed);
                }
                _ => {}
            }
        }
        None
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    pub fn children(&self, name: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.name == name)
    }

    /// The items of the list with this name.
    pub fn members(&self, list: &str) -> impl Iterator<Item = &Self> {
        self.children(list).flat_map(|list| &list.children)
    }

    /// Empty if there is no such child.
    pub fn text_of(&self, child: &str) -> String {
        self.child(child).map(|child| child.text.clone()).unwrap_or_default()
    }

    pub fn time_of(&self, child: &str) -> jiff::Timestamp {
        self.text_of(child).parse().unwrap_or(jiff::Timestamp::UNIX_EPOCH)
    }

    /// What a call in the query protocol returned, without its wrapper.
    pub fn into_result(mut self) -> Self {
        match self.children.iter().position(|child| child.name.ends_with("Result")) {
            Some(index) => self.children.swap_remove(index),
            None => self,
        }
    }
}

pub fn unescape(text: &str) -> String {
    let mut pieces = text.split('&');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |mut plain, piece| {
        let (character, rest) =
            piece.split_once(';').and_then(|(name, rest)| Some((entity(name)?, rest))).unwrap_or(('&', piece));
        plain.push(character);
        plain + rest
    })
}

fn entity(name: &str) -> Option<char> {
    match name {
        "lt" => Some('<'),
        "gt" => Some('>'),
        "amp" => Some('&'),
        "quot" => Some('"'),
        "apos" => Some('\''),
        _ => char::from_u32(match name.strip_prefix("#x") {
            Some(digits) => u32::from_str_radix(digits, 16).ok()?,
            None => name.strip_prefix('#')?.parse().ok()?,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_and_entities_are_read_and_a_cut_answer_is_refused() {
        let xml = "<?xml version='1.0'?>\n<R xmlns='x'><AResult><L><member><T>a&#xA;&amp;lt;&#39;</T></member><member/></L></AResult></R>";
        let result = Element::parse(xml).unwrap().into_result();
        assert_eq!(result.members("L").map(|member| member.text_of("T")).collect::<Vec<_>>(), ["a\n&lt;'", ""]);
        assert!(Element::parse(&xml[..xml.len() - 4]).is_none());
    }
}
