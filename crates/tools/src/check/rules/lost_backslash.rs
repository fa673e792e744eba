use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{CommandRun, ShellScript};
use cfn_boot_template::shell::{Remark, readable};

pub const RULE: Definition = Definition {
    reason: "A command continues on the next line only after a backslash that is the last character of its line. \
        Otherwise it runs without its other flags.",
    frame: Frame::Script,
    bad: "#!/bin/bash
curl -fsS https://example.com/app
  -o /srv/app",
    good: Good::Replace("https://example.com/app", r#"https://example.com/app \"#),
    checks: &[ForEach::Command(flag_as_command), ForEach::Script(space_after_it)],
};

fn flag_as_command(run: CommandRun, lint: &mut Lint) {
    let first = &run.words[0].text;
    if first.starts_with('-') && first.len() > 1 && !first.ends_with("--") {
        let message = format!("{} is run as a command; end the line before it with a backslash", readable(first));
        lint.report(&run.place(), message);
    }
    // In a folded or joined text the backslash is followed by a space, not by a line break.
    for word in run.arguments().iter().filter(|word| word.text.starts_with(" -") || word.text == " ") {
        if run.script.place.text().get(word.offset..).is_some_and(|written| {
            written.starts_with("\\ ") && !written[1..].trim_start_matches(' ').starts_with(['\n', '#'])
        }) {
            lint.report(&run.place_of(word), "this backslash is followed by a space, not a line break, so the space becomes an argument; use | in place of >, or remove the backslash");
        }
    }
}

fn space_after_it(script: &ShellScript, lint: &mut Lint) {
    for (offset, _) in script.trace.notes.remarks.iter().filter(|(_, remark)| *remark == Remark::SpaceAfterBackslash) {
        let message = "a space follows this backslash, so the command ends here; remove all that follows it";
        lint.report(&script.place.at(*offset), message);
    }
}
