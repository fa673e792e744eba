use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::installed_by;
use cfn_boot_analysis::read::{CommandRun, Role, ShellScript};
use cfn_boot_template::shell::{Problem, Remark, readable};
use cfn_boot_template::{Severity, UNKNOWN_MARK};

pub const RULE: Definition = Definition {
    reason: "The shell stops at a syntax error, so nothing after it runs, not even the signal. A here-document with \
        no end swallows the rest of the script. With a single `&` between two commands, the second does not wait for \
        the first.",
    frame: Frame::Script,
    bad: "#!/bin/bash
if [ -d /srv ]; then
  date",
    good: Good::Replace("date", "date\nfi"),
    checks: &[ForEach::Script(check), ForEach::Script(single_ampersand)],
};

fn check(script: &ShellScript, lint: &mut Lint) {
    let text = script.place.text();
    // A value that is filled in at deploy time could be shell code, and a file, test or hook may fail without harm to the boot.
    let is_sure = !matches!(script.role, Role::File | Role::Test | Role::Hook)
        && script.runs().all(|run| !run.words[0].text.starts_with(UNKNOWN_MARK) || run.words[0].is_computed());
    let severity = if is_sure { Severity::Error } else { Severity::Warning };
    if let Some(Problem::Syntax { offset, message }) = &script.trace.notes.problem {
        let severity = if script.never_reads(*offset) { Severity::Warning } else { severity };
        let empty = script.place.node.known_insertions().iter().find(|value| value.span == (*offset..*offset));
        let by_value =
            empty.map(|value| format!("{} is empty, which leaves invalid shell here; put it in quotes", value.name));
        lint.report_as(severity, &script.place.at(*offset), by_value.as_ref().unwrap_or(message));
    }
    for (offset, remark) in &script.trace.notes.remarks {
        let message = match remark {
            Remark::UnendedHereDocument(end) if !text.contains('\r') => {
                format!(
                    "no line has {} alone, so the rest of the script becomes this here-document; that line can have no spaces around it",
                    readable(end)
                )
            }
            Remark::PaddedDelimiter => {
                "the line that should end this here-document has spaces around it, so commands become text; remove them"
                    .to_owned()
            }
            Remark::BadSubstitution => {
                "this ${...} holds no valid name, so the shell stops here with \"bad substitution\"".to_owned()
            }
            _ => continue,
        };
        lint.report_as(Severity::Warning, &script.place.at(*offset), message);
    }
}

/// An installation that goes to the background in the middle of a line, and that nothing waits for.
fn single_ampersand(script: &ShellScript, lint: &mut Lint) {
    let is_joined = |run: &CommandRun| {
        let Some(next) = run.later().next().filter(|next| !next.is_background && !next.hardly_fails()) else {
            return false;
        };
        let between = script.place.text().get(run.offset()..next.offset());
        let installs = !installed_by(*run).is_empty() || run.matches("install,ci,update,upgrade");
        installs && between.is_some_and(|between| !between.contains('\n'))
    };
    if let Some(run) = script.runs().filter(|run| run.is_background).find(is_joined)
        && !script.runs().any(|run| run.program() == "wait")
    {
        let message = "a single & puts this in the background, so the next commands do not wait for it; write &&";
        lint.report_as(Severity::Warning, &run.place(), message);
    }
}
