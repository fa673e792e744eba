//! The command after `--` in a template's `cfn-boot run` line, which is the last step of its boot.

use cfn_boot_runtime::flags::Tool;
use cfn_boot_runtime::origin::Text;
use cfn_boot_template::Document;

#[derive(Debug, Clone, PartialEq)]
pub enum TrailingCommand {
    Words(Vec<String>),
    /// It has values, globs or input that are known only when the script runs.
    NeedsShell,
}

/// `None` if user data does not run `resource` with a command. The arguments are as for [`Text::calls`].
pub fn trailing_command(text: &Text, template: &Document, resource: Option<&str>) -> Option<TrailingCommand> {
    let call = text.calls(template, resource).into_iter().flatten().find(|call| call.tool == Tool::Run)?;
    let words: Option<Vec<_>> = call
        .command?
        .iter()
        .map(|word| word.known().filter(|text| word.has_quotes || !text.contains(['*', '?', '~'])).map(str::to_owned))
        .collect();
    match words {
        Some(words) if words.is_empty() => None,
        Some(words) if !call.has_input => Some(TrailingCommand::Words(words)),
        _ => Some(TrailingCommand::NeedsShell),
    }
}

#[test]
fn a_command_is_taken_only_if_no_shell_is_needed_to_know_it() {
    let command_in = |line: &str| {
        let user_data = format!("#!/bin/sh\n{line}\n");
        let text =
            Text::plain("t", format!("Resources: {{Server: {{Properties: {{UserData: !Base64 {user_data:?}}}}}}}"));
        trailing_command(&text, &Document::new(text.root().unwrap(), Default::default()).unwrap(), Some("Server"))
    };
    let words = |words: &[&str]| Some(TrailingCommand::Words(words.iter().map(|word| (*word).to_owned()).collect()));
    assert_eq!(command_in("cfn-boot run -r Server -- nginx -t 2>&1"), words(&["nginx", "-t"]));
    assert_eq!(command_in("cfn-boot run -- sh -c 'echo $HOME; false'"), words(&["sh", "-c", "echo $HOME; false"]));
    for line in ["cfn-boot run -- \"$app\"", "cfn-boot run -- ls /a/*", "cfn-boot run -- sh <<E\nfalse\nE"] {
        assert_eq!(command_in(line), Some(TrailingCommand::NeedsShell), "{line}");
    }
    assert_eq!(command_in("cfn-boot run -r Other -- false"), None);
    assert_eq!(command_in("cfn-boot run --stack web"), None);
}
