//! The command after `--` in a template's `cfn-boot run` line, which is the last step of its boot.

use cfn_boot_template::script::{Call, Tool};
use cfn_boot_template::{Document, UserData};

#[derive(Debug, Clone, PartialEq)]
pub enum TrailingCommand {
    Words(Vec<String>),
    /// It has values, globs or input that are known only when the script runs.
    NeedsShell,
}

/// `None` if user data does not run `resource` with a command. `resource` is `None` for a document in user data.
pub fn trailing_command(template: &Document, resource: Option<&str>) -> Option<TrailingCommand> {
    let mut scripts = template.user_data();
    let is_own = |user_data: &UserData| resource.is_none_or(|resource| &*user_data.owner.key == resource);
    scripts.sort_by_key(|user_data| !is_own(user_data));
    let call = scripts.iter().filter(|user_data| user_data.script.text.contains("cfn-boot")).find_map(|user_data| {
        let is_for_it =
            |call: &Call| call.resource().zip(resource).map_or(is_own(user_data), |(named, own)| named == own);
        user_data.script.calls().into_iter().find(|call| call.tool == Tool::Run && is_for_it(call))
    })?;
    let arguments = call.arguments.iter().skip_while(|word| word.text != "--").skip(1);
    let words: Option<Vec<_>> = arguments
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
        let user_data = serde_json::json!({"Fn::Base64": format!("#!/bin/sh\n{line}\n")});
        let template = serde_json::json!({"Resources": {"Server": {"Properties": {"UserData": user_data}}}});
        let root = cfn_boot_template::parse_text(&template.to_string()).unwrap();
        trailing_command(&Document::new(root, Default::default()).unwrap(), Some("Server"))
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
