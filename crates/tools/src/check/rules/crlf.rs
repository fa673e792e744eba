use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{Place, ShellScript, WrittenFile};

pub const RULE: Definition = Definition {
    reason: "The kernel and the shell read a carriage return as part of the word before it, so `#!/bin/bash` is not \
        found. The rule looks for `\\r` inside a value. The line endings of the template file itself do not matter.",
    frame: Frame::Config,
    bad: r##"files: {/opt/go.sh: {content: "#!/bin/sh\r\ndate\r\n"}}"##,
    good: Good::Text(r##"files: {/opt/go.sh: {content: "#!/bin/sh\ndate\n"}}"##),
    checks: &[ForEach::Script(script), ForEach::File(other_script)],
};

fn script(script: &ShellScript, lint: &mut Lint) {
    check(&script.place, lint);
}

fn other_script(file: &WrittenFile, lint: &mut Lint) {
    let is_run = |content: &&Place| {
        file.script.is_none() && (content.text().starts_with("#!") || file.directory() == "/etc/cron.d")
    };
    file.content.iter().filter(is_run).for_each(|content| check(content, lint));
}

fn check(place: &Place, lint: &mut Lint) {
    if let Some(offset) = place.text().find("\r\n") {
        let message =
            "this line ends with a carriage return, which becomes part of its last word; end lines with \\n alone";
        lint.report(&place.at(offset.saturating_sub(1)), message);
    }
}
