use std::cmp::Reverse;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{Metadata, WrittenStep};
use cfn_boot_template::model::Action;
use cfn_boot_template::{Kind, Node, Severity};

pub const RULE: Definition = Definition {
    reason: "YAML 1.1 reads a number with a leading zero as octal. Users report that the number then reaches the \
        instance in decimal: 000400 arrives as 256, a mode that lets anyone write. The finding is a note if the \
        result is harmless: a valid mode that is not world-writable and takes no permission from the owner.",
    frame: Frame::Config,
    bad: "files: {/etc/key: {content: x, mode: 000400}}",
    good: Good::Text(r#"files: {/etc/key: {content: x, mode: "000400"}}"#),
    checks: &[ForEach::Metadata(check)],
};

/// Reports the first of the worst modes of a resource.
fn check(metadata: &Metadata, lint: &mut Lint) {
    let all: Vec<_> = metadata.steps().filter_map(|step| Some((step.place_of("mode"), problem(step)?))).collect();
    let worst = all.iter().min_by_key(|(place, (severity, _))| (Reverse(*severity), place.node.position));
    let Some((place, (severity, message))) = worst else { return };
    let others = if all.len() > 1 {
        format!(", and quote all {} such modes of this resource", all.len())
    } else {
        String::new()
    };
    let resource = metadata.resource.map(|resource| resource.key.to_string()).unwrap_or_default();
    lint.report_once(resource, *severity, place, format!("{message}{others}"));
}

fn problem(step: &WrittenStep) -> Option<(Severity, String)> {
    let has_mode = matches!(*step.action, Action::File(_) | Action::Mount(_));
    let mode = step.get("mode").filter(|mode| mode.kind() == Some(Kind::Stringified) && has_mode);
    let written = mode.and_then(Node::text).filter(|text| text.starts_with('0'))?;
    let delivered = u32::from_str_radix(written, 8).ok().filter(|number| *number > 7)?;
    // Root reads and writes any file, and runs one that anybody may run.
    let is_for_root = step.get("owner").and_then(Node::text).is_none_or(|owner| ["root", "0"].contains(&owner));
    let shuts_out = |misread: u32| {
        if is_for_root { delivered & 0o111 != 0 && misread & 0o111 == 0 } else { delivered & !misread & 0o700 != 0 }
    };
    let (severity, effect) = match u32::from_str_radix(&delivered.to_string(), 8) {
        Ok(misread) if misread & 0o002 != 0 => (Severity::Warning, "which anyone can write to"),
        Ok(misread) if shuts_out(misread) => (Severity::Warning, "which takes a permission from the owner"),
        Ok(_) => (Severity::Note, "which is another mode"),
        Err(_) => (Severity::Warning, "which is not a mode, and fails the boot"),
    };
    let message = format!(
        "CloudFormation is reported to deliver an unquoted {written} as \"{delivered}\", {effect}; write \"{written}\""
    );
    Some((severity, message))
}
