//! Reported while the document is read, so a boot reports it too.

use super::{Definition, Example};

pub const RULE: Definition = Definition {
    reason: "The entry cannot be applied: a relative path, a mode that is not octal, a command with nothing to \
        run.",
    bad: Example::Config("files: {etc/motd: {content: hello}}"),
    good: Example::Config("files: {/etc/motd: {content: hello}}"),
    checks: &[],
};
