use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::ShellScript;
use cfn_boot_template::shell::Remark;

pub const RULE: Definition = Definition {
    reason: "Web pages and word processors replace quotes, dashes and spaces with look-alikes. The shell reads those \
        as ordinary letters.",
    frame: Frame::Script,
    bad: "#!/bin/bash
dnf install –y nginx",
    good: Good::Replace("–y", "-y"),
    checks: &[ForEach::Script(check)],
};

fn check(script: &ShellScript, lint: &mut Lint) {
    let echoes = script.runs().filter(|run| run.program() == "echo" && run.outputs.is_empty());
    let printed: BTreeSet<_> = echoes.flat_map(|run| run.invocation().arguments()).map(|word| word.offset).collect();
    let first = script.trace.notes.remarks.iter().find_map(|(offset, remark)| match remark {
        Remark::Pasted(character) if !printed.contains(offset) => Some((*offset, *character)),
        _ => None,
    });
    if let Some((offset, character)) = first {
        let message = format!(
            "the shell does not understand {character:?} (U+{:04X}); type the plain ASCII character",
            u32::from(character)
        );
        lint.report(&script.place.at(offset), message);
    }
}
