use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::WrittenStep;
use cfn_boot_template::Kind;

pub const RULE: Definition = Definition {
    reason: "CloudFormation turns every number and boolean in metadata into a string, so a program that reads the \
        file finds \"80\" where it expects 80.",
    frame: Frame::Config,
    bad: "files: {/etc/app.json: {content: {port: 80}}}",
    good: Good::Text(r#"files: {/etc/app.json: {content: '{"port": 80}'}}"#),
    checks: &[ForEach::Step(check)],
};

fn check(step: &WrittenStep, lint: &mut Lint) {
    let content = step.get("content").filter(|content| content.kind().is_none() && step.file.is_some());
    if let Some(first) = content
        .and_then(|content| content.scalars().into_iter().find(|scalar| scalar.kind() == Some(Kind::Stringified)))
    {
        let message = format!(
            "CloudFormation turns {0} into the string \"{0}\" in this file; write the content as JSON text",
            first.text().unwrap_or_default()
        );
        lint.report(&step.place.with(first), message);
    }
}
