use super::{Definition, Frame, Good};

/// Its findings come from `check::shellcheck`.
pub const RULE: Definition = Definition {
    reason: "If `shellcheck` is on PATH, cfn-boot runs it on the scripts. It keeps only the findings that can break a \
        boot, and drops those on a line that another rule reports. A comment such as `# shellcheck disable=SC2077` \
        works as usual. If ShellCheck is missing, fails or takes too long, a note says so. With `--ignore shellcheck` \
        it is not run.",
    frame: Frame::Script,
    bad: r#"#!/bin/bash
if [ "$(uname -m)"=aarch64 ]; then touch /etc/arm; fi"#,
    good: Good::Replace("=aarch64", " = aarch64"),
    checks: &[],
};
