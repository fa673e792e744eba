//! Whether a script's FAILURE is sent when cfn-init fails.

use crate::template::script::{Call, Script, Tool, is_dynamic};

/// The call whose failure goes unreported, and why. Anything that the reader cannot follow gets the benefit of the doubt.
pub fn unreported_failure(script: &Script) -> Option<(&Call, &'static str)> {
    let lines = script.lines();
    let signals = || script.calls.iter().filter(|call| call.tool == Tool::Signal);
    let is_shell = script.text.lines().any(|line| line.trim_start().starts_with("#!") && line.contains("sh"));
    if !is_shell || signals().next().is_none() || script.calls.iter().any(|call| call.tool == Tool::Run) {
        return None;
    }
    script.calls.iter().filter(|call| call.tool == Tool::Init).find_map(|init| {
        let earlier = || {
            lines
                .iter()
                .filter(|(number, _)| *number < init.line)
                .map(|(_, line)| line.as_str())
                .chain([init.before.as_str()])
        };
        let is_trapped = earlier().any(|line| {
            line.contains("trap ")
                && line
                    .split_whitespace()
                    .any(|word| ["EXIT", "ERR", "0"].contains(&word.to_uppercase().trim_end_matches(';')))
        });
        let is_tested = init.after.contains("||")
            || init.before.split_whitespace().any(|word| ["if", "!", "until", "while", "elif"].contains(&word));
        let signal = signals().find(|signal| signal.line >= init.line)?;
        if is_trapped || is_tested || signal.after.contains("||") {
            return None;
        } else if init.after.trim_start().starts_with("&&") && signal.line == init.line {
            return Some((init, "cfn-signal runs only if cfn-init succeeds, so a failure leaves the stack waiting"));
        } else if exits_on_error(script, earlier()) && !init.after.contains(['|', '&']) {
            return Some((
                init,
                "with -e the shell exits when cfn-init fails, before cfn-signal, and leaves the stack waiting",
            ));
        }
        let next = lines
            .iter()
            .find(|(number, line)| *number > init.line && !line.trim().is_empty())
            .map_or("", |(_, line)| line);
        let is_read = [init.after.as_str(), next]
            .iter()
            .any(|text| text.contains("$?") || text.contains("${?}") || text.contains("PIPESTATUS"));
        let has_verdict = signal.flag("--success", 4, Some("-s")).is_some_and(is_dynamic);
        match signal.flag("--exit-code", 3, Some("-e")) {
            _ if is_read || has_verdict => None,
            // As CDK writes it when it is told to ignore failures.
            Some("0") if earlier().any(|line| line.trim() == "set +e") => None,
            None | Some("0") => Some((init, "cfn-signal sends SUCCESS whatever cfn-init's exit code was")),
            Some("$?") if signal.line > init.line && !is_health_check(&lines, init, signal) => Some((
                init,
                "the $? that cfn-signal sends is a later command's, so a failed cfn-init can be signalled as SUCCESS",
            )),
            Some(_) => None,
        }
    })
}

/// A loop or a test between the two may be the author's own verdict on the boot.
fn is_health_check(lines: &[(usize, String)], init: &Call, signal: &Call) -> bool {
    let between = lines.iter().filter(|(number, _)| (init.line + 1..signal.line).contains(number));
    between
        .flat_map(|(_, line)| line.split_whitespace())
        .any(|word| ["until", "while", "curl", "fi", ")", "}"].contains(&word))
}

fn exits_on_error<'a>(script: &'a Script, earlier: impl Iterator<Item = &'a str>) -> bool {
    let shebang = script.text.lines().filter(|line| line.trim_start().starts_with("#!")).take(1);
    let settings =
        earlier.flat_map(|line| line.split([';', '('])).filter(|command| command.trim_start().starts_with("set "));
    let mut is_on = false;
    for line in shebang.chain(settings) {
        let words: Vec<_> = line.split_whitespace().collect();
        for (index, word) in
            words.iter().enumerate().filter(|(_, word)| word.starts_with(['-', '+']) && !word.starts_with("--"))
        {
            if word.contains('e') || (word.ends_with('o') && words.get(index + 1) == Some(&"errexit")) {
                is_on = word.starts_with('-');
            }
        }
    }
    is_on
}
