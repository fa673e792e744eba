//! The rules that have no function here. They are reported while a document is read, so a boot reports them too.

use super::{Definition, Frame, Good};

const USES_STAGE: &str = "Parameters:
  Stage: {Type: String, AllowedValues: [dev, prod]}
Resources:
  Server:
    Metadata:
      AWS::CloudFormation::Init:
        config: {files: {/etc/stage: {content: !Ref Stage}}}";

pub const CONFIG_SET: Definition = Definition {
    reason: "cfn-init checks all config sets before it runs any step.",
    frame: Frame::Init,
    bad: "configSets: {default: [instal]}
install: {}",
    good: Good::Replace("[instal]}", "[install]}"),
    checks: &[],
};

pub const DUPLICATE_KEY: Definition = Definition {
    reason: "Only the last value of a key is used, so the first entry never runs.",
    frame: Frame::Config,
    bad: "commands:
  install: {command: make}
  install: {command: make install}",
    good: Good::Text(
        "commands:
  01_build: {command: make}
  02_install: {command: make install}",
    ),
    checks: &[],
};

pub const FUNCTION: Definition = Definition {
    reason: "A function has the wrong arguments, or names a parameter, condition or mapping that does not exist. \
        Under `Fn::Sub` every `${...}` belongs to CloudFormation, so a shell variable needs `${!NAME}` or \
        `$NAME`.",
    frame: Frame::Script,
    bad: "#!/bin/bash
echo ${HOSTNAME}",
    good: Good::Replace("${HOSTNAME}", "${!HOSTNAME}"),
    checks: &[],
};

pub const INVALID: Definition = Definition {
    reason: "The entry cannot be applied: a relative path, a mode that is not octal, a command with nothing to \
        run.",
    frame: Frame::Config,
    bad: "files: {etc/motd: {content: hello}}",
    good: Good::Text("files: {/etc/motd: {content: hello}}"),
    checks: &[],
};

pub const PARAMETER: Definition = Definition {
    reason: "A value given with `-p` names nothing in any of the templates, or is not among the parameter's \
        `AllowedValues`.",
    frame: Frame::WithValue("Stage", "test", &Frame::Template),
    bad: USES_STAGE,
    good: Good::SameIn(Frame::WithValue("Stage", "dev", &Frame::Template)),
    checks: &[],
};

pub const SYNTAX: Definition = Definition {
    reason: "Nothing else can be checked until the file parses. The message says so if the cause is a pasted Markdown \
        fence, a `//` comment or a no-break space.",
    frame: Frame::Config,
    bad: "commands: {a: {command: echo a: b}",
    good: Good::Text(r#"commands: {a: {command: "echo a: b"}}"#),
    checks: &[],
};

pub const UNDECIDED_CONDITION: Definition = Definition {
    reason: "cfn-boot uses the first branch, unless that contradicts another condition. The finding is a note in \
        `check` and a warning in `plan`. `run` and `rehearse` refuse it.",
    frame: Frame::Template,
    bad: r#"Parameters:
  Stage: {Type: String}
Conditions:
  IsProd: !Equals [!Ref Stage, prod]
Resources:
  Server:
    Metadata:
      AWS::CloudFormation::Init:
        config: {files: {/etc/workers: {content: !If [IsProd, "8", "1"]}}}"#,
    good: Good::SameIn(Frame::WithValue("Stage", "dev", &Frame::Template)),
    checks: &[],
};

pub const UNKNOWN_KEY: Definition = Definition {
    reason: "cfn-init silently ignores a key that it does not know. The message gives the nearest valid key, or the \
        right level. The finding is an error if `cfn-boot run` may apply the metadata and would refuse it. `run` \
        refuses a misspelled or misplaced safeguard, such as `sha256`, and metadata with no step left.",
    frame: Frame::Config,
    bad: "comands: {a: {command: date}}",
    good: Good::Text("commands: {a: {command: date}}"),
    checks: &[],
};

pub const UNKNOWN_VALUE: Definition = Definition {
    reason: "`plan` shows the value as `<unknown:NAME>`, and `run` and `rehearse` refuse it. Pass it with `-p`. \
        `check` does not show this note.",
    frame: Frame::Template,
    bad: USES_STAGE,
    good: Good::SameIn(Frame::WithValue("Stage", "dev", &Frame::Template)),
    checks: &[],
};

pub const WINDOWS: Definition = Definition {
    reason: "For a Windows instance, cfn-boot checks only the structure of the metadata and the calls of cfn-init and \
        the other tools. The finding is a note in `check` and a warning in `plan`. `run` and `rehearse` refuse it.",
    frame: Frame::Config,
    bad: r"files: {'C:\app.conf': {content: x}}",
    good: Good::Text("files: {/etc/app.conf: {content: x}}"),
    checks: &[],
};
