//! Reported while the document is read, so a boot reports it too.

use super::{Definition, Example};

pub const RULE: Definition = Definition {
    reason: "A value given with `-p` names nothing in any of the templates, or is not among the parameter's \
        `AllowedValues`.",
    bad: Example::WithValue(
        "Stage",
        "test",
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
