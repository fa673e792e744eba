//! The characters that a parameter's value can have.
//!
//! An `AllowedPattern` is a Java expression, usually with look-aheads, which the regex crates refuse. Only the
//! characters that it can match matter here, not their order.

use std::iter::Peekable;
use std::str::Chars;

use cfn_boot_template::Node;

/// A longer pattern is not read, and counts as allowing nothing.
const LONGEST_PATTERN: usize = 2000;
const MAX_GROUP_DEPTH: usize = 20;

/// A set of ASCII characters, a bit for each.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Alphabet(u128);

impl Alphabet {
    /// What the type, `AllowedValues` and `AllowedPattern` allow together.
    pub fn of(declaration: &Node) -> Self {
        let mut allowed = match declaration.get_text("Type").unwrap_or("String") {
            "String" | "CommaDelimitedList" => u128::MAX,
            // The constraints are about the name that is looked up.
            "AWS::SSM::Parameter::Value<String>" => return Self(u128::MAX),
            _ => word() | bits("-.,"),
        };
        if let Some(values) = declaration.get("AllowedValues") {
            allowed &= values.children().filter_map(Node::text).fold(0, |all, value| all | bits(value));
        }
        match declaration.get_text("AllowedPattern") {
            Some(pattern) if pattern.len() > LONGEST_PATTERN => Self(0),
            Some(pattern) => Self(allowed & PatternReader(pattern.chars().peekable()).group(0).matched),
            None => Self(allowed),
        }
    }

    pub fn allows(self, character: char) -> bool {
        self.0 & bit(character) != 0
    }
}

fn bit(character: char) -> u128 {
    1u128.checked_shl(character.into()).unwrap_or(0)
}

fn bits(text: &str) -> u128 {
    text.chars().fold(0, |all, character| all | bit(character))
}

fn range(first: char, last: char) -> u128 {
    (first..=last.min('\x7f')).fold(0, |all, character| all | bit(character))
}

fn word() -> u128 {
    range('a', 'z') | range('A', 'Z') | range('0', '9') | bit('_')
}

#[derive(Default)]
struct PatternGroup {
    matched: u128,
    /// What it matches other than with a dot.
    named: u128,
    ends_with_anchor: bool,
}

struct PatternReader<'a>(Peekable<Chars<'a>>);

impl PatternReader<'_> {
    /// Reads up to a closing parenthesis, or to the end.
    fn group(&mut self, depth: usize) -> PatternGroup {
        let (mut group, mut limit) = (PatternGroup::default(), u128::MAX);
        while let Some(next) = self.0.next().filter(|next| *next != ')') {
            group.ends_with_anchor = next == '$';
            match next {
                '(' if depth < MAX_GROUP_DEPTH => {
                    let kind = self.0.next_if_eq(&'?').and_then(|_| self.0.next());
                    let inner = self.group(depth + 1);
                    match kind {
                        Some('!') => limit &= !inner.named,
                        Some('=') if inner.ends_with_anchor => limit &= inner.matched,
                        Some('=') => {}
                        _ => (group.matched, group.named) = (group.matched | inner.matched, group.named | inner.named),
                    }
                }
                '.' => group.matched = u128::MAX,
                '[' => group.named |= self.class(),
                '\\' => group.named |= self.escape(),
                '{' => while self.0.next().is_some_and(|next| next != '}') {},
                '^' | '$' | '*' | '+' | '?' | '|' => {}
                _ => group.named |= bit(next),
            }
        }
        PatternGroup { matched: (group.matched | group.named) & limit, ..group }
    }

    fn class(&mut self) -> u128 {
        let is_negated = self.0.next_if_eq(&'^').is_some();
        let (mut all, mut previous) = (0, 0u128);
        while let Some(next) = self.0.next().filter(|next| *next != ']' || all == 0) {
            let is_range = next == '-' && previous.is_power_of_two() && self.0.peek() != Some(&']');
            let member = match if is_range { self.0.next() } else { Some(next) } {
                Some('\\') => self.escape(),
                other => other.map_or(0, bit),
            };
            all |= member | if is_range { member.saturating_sub(previous) } else { 0 };
            previous = if is_range { 0 } else { member };
        }
        if is_negated { !all } else { all }
    }

    /// What follows a backslash.
    fn escape(&mut self) -> u128 {
        let Some(next) = self.0.next() else { return 0 };
        let class = match next.to_ascii_lowercase() {
            'd' => range('0', '9'),
            'w' => word(),
            's' => bits(" \t\r\n"),
            'p' => match self.0.by_ref().take_while(|next| *next != '}').collect::<String>().trim_start_matches('{') {
                "ASCII" | "Print" => u128::MAX,
                "Graph" | "Punct" => range('!', '~'),
                _ => word(),
            },
            'x' | 'u' => {
                let digits: String = self.0.by_ref().take(if next == 'x' { 2 } else { 4 }).collect();
                return u32::from_str_radix(&digits, 16).ok().and_then(char::from_u32).map_or(0, bit);
            }
            _ => return bit(next),
        };
        if next.is_uppercase() { !class } else { class }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_allows_what_it_can_match() {
        for (pattern, expected) in [
            ("[A-Za-z0-9]+", ""),
            (r"^\w{8,41}$", ""),
            (".+", "$&' /"),
            (r"^\S+$", "$&'/"),
            (r"^[^ \\']+$", "$&/"),
            ("([a-z_#$]{3,20})", "$"),
            (r"[\x21-\x26]*", "$&"),
            ("[a-z/-]*", "/"),
            (r"^(?=.*[$&])(?=.*\d)[a-z\d&]{8,}$", "&"),
            ("^(?!.*[$' ]).{8,}$", "&/"),
            ("(?=^[a-z/]+$).*", "/"),
            (r"^$|(?:\$[a-z]+)", "$"),
            ("(((([", ""),
        ] {
            let alphabet = Alphabet(PatternReader(pattern.chars().peekable()).group(0).matched);
            assert_eq!("$&' /".chars().filter(|c| alphabet.allows(*c)).collect::<String>(), expected, "{pattern}");
        }
    }
}
