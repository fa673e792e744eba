use std::collections::BTreeSet;

use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::read::Script;
use cfn_boot_template::shell::Remark;

pub const RULE: Definition = Definition {
    reason: "Web pages and word processors replace quotes, dashes and spaces with look-alikes, which the shell \
        takes for letters.",
    bad: Example::Script(
        "#!/bin/bash
dnf install –y nginx",
    ),
    good: Example::Script(
        "#!/bin/bash
dnf install -y nginx",
    ),
    checks: &[Check::Script(check)],
};

fn check(script: &Script, lint: &mut Lint) {
    let printed: BTreeSet<_> = script
        .runs()
        .filter(|run| run.program() == "echo" && run.outputs.is_empty())
        .flat_map(|run| &run.invocation().words[1..])
        .map(|word| word.offset)
        .collect();
    let mut pasted = script.trace.notes.remarks.iter().filter(|(offset, _)| !printed.contains(offset)).filter_map(
        |(offset, remark)| match remark {
            Remark::Pasted(character) => Some((*offset, *character)),
            _ => None,
        },
    );
    if let Some((offset, character)) = pasted.next() {
        let message = format!(
            "the shell does not understand {character:?} (U+{:04X}); type the plain ASCII character",
            u32::from(character)
        );
        lint.report(&script.place.at(offset), message);
    }
}
