//! Reported while the document is read, so a boot reports it too.

use super::{Definition, Example};

pub const RULE: Definition = Definition {
    reason: "Of a Windows instance, only the structure of the metadata and the calls of the tools are checked. It \
        is a note in `check` and a warning in `plan`; `run` and `rehearse` refuse it.",
    bad: Example::Config(r"files: {'C:\app.conf': {content: x}}"),
    good: Example::Config("files: {/etc/app.conf: {content: x}}"),
    checks: &[],
};
