//! Reported while the document is read, so a boot reports it too.

use super::{Definition, Example};

pub const RULE: Definition = Definition {
    reason: "A function has the wrong arguments, or names a parameter, condition or mapping that does not exist. \
        Under `Fn::Sub` every `${...}` belongs to CloudFormation, so a shell variable needs `${!NAME}` or \
        `$NAME`.",
    bad: Example::Script(
        "#!/bin/bash
echo ${HOSTNAME}",
    ),
    good: Example::Script(
        "#!/bin/bash
echo ${!HOSTNAME}",
    ),
    checks: &[],
};
