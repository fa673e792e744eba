//! Reported while the document is read, so a boot reports it too.

use super::{Definition, Example};

pub const RULE: Definition = Definition {
    reason: "cfn-init checks all config sets before it runs any step.",
    bad: Example::Init(
        "configSets: {default: [instal]}
install: {}",
    ),
    good: Example::Init(
        "configSets: {default: [install]}
install: {}",
    ),
    checks: &[],
};
