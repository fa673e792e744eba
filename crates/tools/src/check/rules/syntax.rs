//! Reported while the document is read, so a boot reports it too.

use super::{Definition, Example};

pub const RULE: Definition = Definition {
    reason: "Nothing else can be checked until the file parses. A pasted Markdown fence, `//` comment or no-break \
        space is named.",
    bad: Example::Config("commands: {a: {command: echo a: b}"),
    good: Example::Config(r#"commands: {a: {command: "echo a: b"}}"#),
    checks: &[],
};
