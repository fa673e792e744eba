//! Reported while the document is read, so a boot reports it too.

use super::{Definition, Example};

pub const RULE: Definition = Definition {
    reason: "The first branch is used. It is a note in `check` and a warning in `plan`; `run` and `rehearse` \
        refuse it.",
    bad: Example::Template(
        r#"Parameters:
  Stage: {Type: String}
Conditions:
  IsProd: !Equals [!Ref Stage, prod]
Resources:
  Server:
    Metadata:
      AWS::CloudFormation::Init:
        config: {files: {/etc/workers: {content: !If [IsProd, "8", "1"]}}}"#,
    ),
    good: Example::WithValue(
        "Stage",
        "dev",
        &Example::Template(
            r#"Parameters:
  Stage: {Type: String}
Conditions:
  IsProd: !Equals [!Ref Stage, prod]
Resources:
  Server:
    Metadata:
      AWS::CloudFormation::Init:
        config: {files: {/etc/workers: {content: !If [IsProd, "8", "1"]}}}"#,
        ),
    ),
    checks: &[],
};
