//! The values that a template allows for a parameter.

use regex_syntax::hir::{Class, Hir, HirKind};

use cfn_boot_template::Node;

/// The most that CloudFormation allows for a parameter.
const LONGEST: usize = 4096;

/// What a parameter's declaration demands of a value, or of each item of a list.
pub struct Constraints<'a> {
    pub values: Vec<&'a str>,
    pattern: Option<&'a str>,
    pub lengths: (usize, usize),
    /// `None` unless it is a number.
    range: Option<(f64, f64)>,
}

impl<'a> Constraints<'a> {
    pub fn of(declaration: &'a Node) -> Self {
        let kind = declaration.get_text("Type").unwrap_or_default();
        // For a value from Parameter Store, they are about its name.
        let rule = |key| declaration.get(key).filter(|_| !kind.starts_with("AWS::SSM::Parameter::Value"));
        let number = |key, default: f64| rule(key).and_then(|node| node.text()?.parse().ok()).unwrap_or(default);
        let length = |key, default| (number(key, default) as usize).min(LONGEST);
        let values = rule("AllowedValues").into_iter().flat_map(Node::children);
        Self {
            values: values.filter_map(Node::delivered_text).collect(),
            pattern: rule("AllowedPattern").and_then(Node::text),
            lengths: (length("MinLength", 0.0), length("MaxLength", f64::MAX)),
            range: kind.contains("Number").then(|| (number("MinValue", f64::MIN), number("MaxValue", f64::MAX))),
        }
    }

    /// Texts of several lengths that match the pattern.
    pub fn samples(&self) -> impl Iterator<Item = String> + use<> {
        let parse = |pattern| regex_syntax::ParserBuilder::new().unicode(false).utf8(false).build().parse(pattern).ok();
        let (pattern, least) = (self.pattern.and_then(parse), self.lengths.0);
        pattern.into_iter().flat_map(move |pattern| [1, 8, least, 0].map(|repeats| sample(&pattern, repeats)))
    }

    /// A pattern that only Java can read, as one with a lookahead, allows anything.
    pub fn allow(&self, value: &str) -> bool {
        let pattern = self.pattern.and_then(|pattern| regex_lite::Regex::new(&format!("^(?:{pattern})$")).ok());
        (self.values.is_empty() || self.values.contains(&value))
            && pattern.is_none_or(|pattern| pattern.is_match(value))
            && (self.lengths.0..=self.lengths.1).contains(&value.len())
            && self.range.is_none_or(|(least, most)| value.parse().is_ok_and(|it: f64| (least..=most).contains(&it)))
    }
}

/// A text that matches, with each repetition as near to `repeats` as it can be.
fn sample(pattern: &Hir, repeats: usize) -> String {
    let part = |part| sample(part, repeats);
    match pattern.kind() {
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into_owned(),
        HirKind::Class(class) => {
            let has = |byte: &u8| match class {
                Class::Bytes(class) => class.iter().any(|range| (range.start()..=range.end()).contains(byte)),
                Class::Unicode(class) => {
                    class.iter().any(|range| (range.start()..=range.end()).contains(&char::from(*byte)))
                }
            };
            b"a1A".iter().copied().chain(b' '..=b'~').find(has).map(char::from).into_iter().collect()
        }
        HirKind::Repetition(it) => {
            let (once, most) = (part(&it.sub), it.max.map_or(LONGEST, |most| most as usize));
            once.repeat(repeats.min(most).max(it.min as usize).min(LONGEST / once.len().max(1)))
        }
        HirKind::Capture(group) => part(&group.sub),
        HirKind::Concat(parts) => parts.iter().map(part).collect(),
        HirKind::Alternation(choices) => choices.iter().map(part).find(|text| !text.is_empty()).unwrap_or_default(),
        HirKind::Empty | HirKind::Look(_) => String::new(),
    }
}
