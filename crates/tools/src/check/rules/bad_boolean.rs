use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::read::{Step, is_among};
use cfn_boot_template::model::Section;

pub const RULE: Definition = Definition {
    reason: "cfn-init reads every word that it does not know as false, so `ensureRunning: ture` stops the \
        service.",
    bad: Example::Config("services: {systemd: {nginx: {ensureRunning: ture}}}"),
    good: Example::Config("services: {systemd: {nginx: {ensureRunning: true}}}"),
    checks: &[Check::Step(check)],
};

fn check(step: &Step, lint: &mut Lint) {
    let keys = match step.action.section() {
        Section::Services => &["enabled", "ensureRunning"][..],
        Section::Commands => &["ignoreErrors"],
        _ => return,
    };
    for (key, value) in keys.iter().filter_map(|key| Some((key, step.entry.node.get(key)?))) {
        let text = value.text().unwrap_or_default().trim().to_lowercase();
        if !value.is_unknown() && !value.is_true() && !value.is_empty() && !is_among(&text, "false no n 0 off") {
            lint.report(
                &step.place_of(key),
                format!("{key} reads {:?} as false; write true or false", value.text().unwrap_or(value.shape())),
            );
        }
    }
}
