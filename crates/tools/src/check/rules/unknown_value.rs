//! Reported while the document is read, so a boot reports it too.

use super::{Definition, Example};

pub const RULE: Definition = Definition {
    reason: "`plan` shows the value as `<unknown:NAME>`, and `run` and `rehearse` refuse it. Pass it with `-p`. \
        `check` does not show this note.",
    bad: Example::Template(
        "Parameters:
  Stage: {Type: String, AllowedValues: [dev, prod]}
Resources:
  Server:
    Metadata:
      AWS::CloudFormation::Init:
        config: {files: {/etc/stage: {content: !Ref Stage}}}",
    ),
    good: Example::WithValue(
        "Stage",
        "dev",
        &Example::Template(
            "Parameters:
  Stage: {Type: String, AllowedValues: [dev, prod]}
Resources:
  Server:
    Metadata:
      AWS::CloudFormation::Init:
        config: {files: {/etc/stage: {content: !Ref Stage}}}",
        ),
    ),
    checks: &[],
};
