use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::WrittenStep;
use cfn_boot_template::{Kind, Node};

pub const RULE: Definition = Definition {
    reason: "YAML 1.1 reads a leading zero as octal, and users report that the number then reaches the instance \
        in decimal: 000400 arrives as 256, which anyone can write to.",
    frame: Frame::Config,
    bad: "files: {/etc/key: {content: x, mode: 000400}}",
    good: Good::Text(r#"files: {/etc/key: {content: x, mode: "000400"}}"#),
    checks: &[ForEach::Step(check)],
};

fn check(step: &WrittenStep, lint: &mut Lint) {
    let mode = step.get("mode").filter(|mode| mode.kind() == Some(Kind::Stringified) && step.file.is_some());
    let Some(written) = mode.and_then(Node::text).filter(|text| text.starts_with('0')) else { return };
    let Some(delivered) = u32::from_str_radix(written, 8).ok().filter(|number| *number > 7) else { return };
    let effect = match u32::from_str_radix(&delivered.to_string(), 8) {
        Ok(misread) if misread & 0o002 != 0 => "which anyone can write to",
        Ok(_) => "which is another mode",
        Err(_) => "which is not a mode, and fails the boot",
    };
    let message = format!(
        "CloudFormation is reported to deliver an unquoted {written} as \"{delivered}\", {effect}; write \"{written}\""
    );
    lint.report(&step.place_of("mode"), message);
}
