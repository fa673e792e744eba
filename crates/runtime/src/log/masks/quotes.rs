//! Reads a quoted value, as shells, JSON and YAML print it.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quote {
    Single,
    Double,
    /// Bash's `$'...'`.
    Dollar,
    /// `\"...\"`, in JSON that is itself in a string.
    Escaped,
    /// `'\''...'\''`, as bash traces single quotes inside a word.
    Nested,
}

pub struct Quoted {
    pub value: String,
    /// As it is written, without the quotes.
    pub length: usize,
    pub is_closed: bool,
}

impl Quote {
    /// The quote that `text` starts with.
    pub fn opening(text: &str) -> Option<Self> {
        let in_order = [Self::Nested, Self::Single, Self::Double, Self::Dollar, Self::Escaped];
        in_order.into_iter().find(|quote| text.starts_with(quote.start()))
    }

    /// The quote that `text` ends with.
    pub fn before(text: &str) -> Option<Self> {
        let longest_first = [Self::Nested, Self::Dollar, Self::Escaped, Self::Single, Self::Double];
        longest_first.into_iter().find(|quote| text.ends_with(quote.start()))
    }

    pub fn start(self) -> &'static str {
        if self == Self::Dollar { "$'" } else { self.end() }
    }

    pub fn end(self) -> &'static str {
        match self {
            Self::Single | Self::Dollar => "'",
            Self::Nested => r"'\''",
            Self::Double => "\"",
            Self::Escaped => "\\\"",
        }
    }

    /// `text` starts inside the quotes.
    pub fn read(self, text: &str) -> Quoted {
        const INNER_QUOTES: [&str; 3] = [r"'\''", r#"'"'"'"#, "''"];
        let (mut value, mut rest) = (Vec::new(), text);
        while let Some(next) = rest.chars().next() {
            let inner = || INNER_QUOTES.iter().find_map(|inner| rest.strip_prefix(inner));
            if let Some(after) = (self == Self::Single && next == '\'').then(inner).flatten() {
                value.push(b'\'');
                rest = after;
            } else if rest.starts_with(self.end()) {
                break;
            } else if next == '\\' && !matches!(self, Self::Single | Self::Nested) {
                rest = unescape(&rest[1..], &mut value);
            } else {
                rest = copy_character(rest, &mut value);
            }
        }
        let value = String::from_utf8_lossy(&value).into_owned();
        Quoted { value, length: text.len() - rest.len(), is_closed: !rest.is_empty() }
    }
}

/// `text` follows a backslash. Returns what follows the escape.
fn unescape<'a>(text: &'a str, value: &mut Vec<u8>) -> &'a str {
    let unit = text.strip_prefix('u').and_then(|digits| u32::from_str_radix(digits.get(..4)?, 16).ok());
    if let Some(character) = unit.and_then(char::from_u32) {
        value.extend(character.to_string().bytes());
        return &text[5..];
    }
    let (byte, length) = match (text.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok()), text.as_bytes()) {
        (Some(byte), _) => (byte, 3),
        (_, [b'n', ..]) => (b'\n', 1),
        (_, [b'r', ..]) => (b'\r', 1),
        (_, [b't', ..]) => (b'\t', 1),
        _ => return copy_character(text, value),
    };
    value.push(byte);
    &text[length..]
}

fn copy_character<'a>(text: &'a str, value: &mut Vec<u8>) -> &'a str {
    let (character, rest) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
    value.extend_from_slice(character.as_bytes());
    rest
}
