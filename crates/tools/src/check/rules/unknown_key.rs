//! Reported while the document is read, so a boot reports it too.

use super::{Definition, Example};

pub const RULE: Definition = Definition {
    reason: "cfn-init ignores a key that it does not know, and says nothing. The message gives the nearest valid \
        key, or the right level. It is an error where `cfn-boot run` may apply the metadata and [refuses it](metadata.md#mistakes): \
        for a safeguard that cannot act, or if no step is left.",
    bad: Example::Config("comands: {a: {command: date}}"),
    good: Example::Config("commands: {a: {command: date}}"),
    checks: &[],
};
