//! Reported while the document is read, so a boot reports it too.

use super::{Definition, Example};

pub const RULE: Definition = Definition {
    reason: "Only the last value of a key is used, so the first entry never runs.",
    bad: Example::Config(
        "commands:
  install: {command: make}
  install: {command: make install}",
    ),
    good: Example::Config(
        "commands:
  01_build: {command: make}
  02_install: {command: make install}",
    ),
    checks: &[],
};
