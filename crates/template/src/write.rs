//! Nodes back to text.

use std::fmt::Write;

use serde::ser::{Serialize, Serializer};

use super::{Kind, Node, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonStyle {
    /// As Python's `json.dump`: `", "`, `": "` and `\uXXXX`.
    Python,
    /// The same with `indent=4`.
    PythonIndented,
    /// No spaces, as `Fn::ToJsonString`.
    Compact,
    /// Compact, with numbers and booleans as written even where JSON forbids it. `parse` reads it back unchanged.
    Verbatim,
}

impl Node {
    pub fn to_json(&self, style: JsonStyle) -> String {
        let mut writer = JsonWriter { out: String::new(), style, level: 0 };
        writer.node(self);
        writer.out
    }

    /// Text as it is and anything else as JSON, which is how scripts receive a value.
    pub fn to_bare(&self, style: JsonStyle) -> String {
        self.text().map_or_else(|| self.to_json(style), str::to_owned)
    }
}

struct JsonWriter {
    out: String,
    style: JsonStyle,
    level: usize,
}

impl JsonWriter {
    fn node(&mut self, node: &Node) {
        let is_verbatim = self.style == JsonStyle::Verbatim;
        match &node.value {
            Value::Scalar(text, Kind::Null) if is_verbatim && !text.is_empty() => self.out.push_str(text),
            Value::Scalar(_, Kind::Null) => self.out.push_str("null"),
            Value::Scalar(text, Kind::Boolean | Kind::Number) if is_verbatim && Kind::of_plain(text) != Kind::Text => {
                self.out.push_str(text)
            }
            Value::Scalar(_, Kind::Boolean) => self.out.push_str(node.delivered_text().unwrap_or_default()),
            Value::Scalar(text, Kind::Number) if text.parse::<serde_json::Number>().is_ok() => self.out.push_str(text),
            Value::Scalar(text, _) => self.string(text),
            Value::List(items) => self.collection(['[', ']'], items, Self::node),
            Value::Map(entries) => self.collection(['{', '}'], entries, |writer, entry| {
                writer.string(&entry.key);
                writer.out.push_str(if writer.is_python() { ": " } else { ":" });
                writer.node(&entry.node);
            }),
        }
    }

    fn collection<T>(&mut self, [open, close]: [char; 2], members: &[T], write: impl Fn(&mut Self, &T)) {
        self.out.push(open);
        self.level += 1;
        for (index, member) in members.iter().enumerate() {
            if index > 0 {
                self.out.push_str(if self.style == JsonStyle::Python { ", " } else { "," });
            }
            self.break_line();
            write(self, member);
        }
        self.level -= 1;
        if !members.is_empty() {
            self.break_line();
        }
        self.out.push(close);
    }

    fn break_line(&mut self) {
        if self.style == JsonStyle::PythonIndented {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n("    ", self.level));
        }
    }

    fn string(&mut self, text: &str) {
        let quoted = serde_json::Value::from(text).to_string();
        if !self.is_python() || quoted.bytes().all(|byte| byte <= b'~') {
            return self.out.push_str(&quoted);
        }
        for unit in quoted.encode_utf16() {
            match u8::try_from(unit) {
                Ok(byte @ ..=b'~') => self.out.push(byte.into()),
                _ => _ = write!(self.out, "\\u{unit:04x}"),
            }
        }
    }

    fn is_python(&self) -> bool {
        matches!(self.style, JsonStyle::Python | JsonStyle::PythonIndented)
    }
}

/// For YAML output and typed files. A number that would be written differently stays text.
impl Serialize for Node {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Scalar(_, Kind::Null) => serializer.serialize_unit(),
            Value::Scalar(_, Kind::Boolean) => serializer.serialize_bool(self.is_true()),
            Value::Scalar(text, Kind::Number) => match text.parse::<serde_json::Number>() {
                Ok(number) if number.to_string() == **text => number.serialize(serializer),
                _ => serializer.serialize_str(text),
            },
            Value::Scalar(text, _) => serializer.serialize_str(text),
            Value::List(items) => serializer.collect_seq(items.iter()),
            Value::Map(entries) => serializer.collect_map(entries.iter().map(|entry| (&entry.key, &entry.node))),
        }
    }
}
