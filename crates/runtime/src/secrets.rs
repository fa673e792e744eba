//! What in a plan must never be shown.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::log;
use cfn_boot_template::UNKNOWN_MARK;
use cfn_boot_template::model::{Action, Content, File, S3Signer, Scheme, is_world_readable};
use cfn_boot_template::plan::Plan;

/// Masks passwords and keys, and the content of files that are not world-readable, in all later output.
pub fn hide_in_plan(plan: &Plan) {
    for block in &plan.authentication {
        match &block.scheme {
            Scheme::Basic { username, password, .. } => {
                log::hide(password);
                log::hide_private_text(&BASE64_STANDARD.encode(format!("{username}:{password}")));
            }
            Scheme::S3 { signer: S3Signer::Keys { secret, .. }, .. } => log::hide(secret),
            Scheme::S3 { .. } => {}
        }
    }
    for step in plan.distinct_steps() {
        match &*step.action {
            Action::File(File { content: Content::Inline(bytes), mode: Some(mode), .. }) => {
                if is_world_readable(*mode) { hide_assigned(bytes) } else { hide_content(bytes, *mode) }
            }
            Action::File(File { content: Content::Inline(bytes), mode: None, .. }) => hide_assigned(bytes),
            Action::File(File { content: Content::WithSecrets(template), mode: Some(mode), .. }) => {
                if let Content::Inline(bytes) = &template.content {
                    hide_template(bytes, *mode);
                }
            }
            Action::Command(command) => {
                let known = command.env.iter().filter(|(_, value)| !value.contains(UNKNOWN_MARK));
                known.for_each(|(name, value)| log::hide_variable(name, value));
                let programs = command.program.iter().chain(&command.test);
                programs.for_each(|program| hide_assigned(program.script().as_bytes()));
            }
            _ => {}
        }
    }
}

/// CloudFormation puts `NoEcho` values into any text, and nothing but the name before them tells.
fn hide_assigned(text: &[u8]) {
    let text = String::from_utf8_lossy(text);
    if text.contains(UNKNOWN_MARK) {
        text.lines().filter(|line| !line.contains(UNKNOWN_MARK)).for_each(log::hide_assigned);
    } else {
        log::hide_assigned(&text);
    }
}

/// Masks the text of a file with this mode, unless everyone can read it.
pub fn hide_content(content: &[u8], mode: u32) {
    if !is_world_readable(mode) {
        let hide = if mode & 0o111 == 0 { log::hide_private_text } else { log::hide_in_script };
        hide(&String::from_utf8_lossy(content));
    }
}

/// The same before its secrets are filled in. A line with a tag is left out: the secret in it is masked by itplan.
pub fn hide_template(content: &[u8], mode: u32) {
    let text = String::from_utf8_lossy(content);
    let lines: Vec<_> = text.lines().filter(|line| !line.contains("{{")).collect();
    hide_content(lines.join("\n").as_bytes(), mode);
}
