use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{WrittenStep, is_among};
use cfn_boot_template::model::Section;

pub const RULE: Definition = Definition {
    reason: "cfn-init reads every word that it does not know as false, so `ensureRunning: ture` stops the \
        service.",
    frame: Frame::Config,
    bad: "services: {systemd: {nginx: {ensureRunning: ture}}}",
    good: Good::Text("services: {systemd: {nginx: {ensureRunning: true}}}"),
    checks: &[ForEach::Step(check)],
};

fn check(step: &WrittenStep, lint: &mut Lint) {
    let keys = match step.action.section() {
        Section::Services => &["enabled", "ensureRunning"][..],
        Section::Commands => &["ignoreErrors"],
        _ => return,
    };
    for (key, value) in keys.iter().filter_map(|key| Some((key, step.get(key)?))) {
        let text = value.text().unwrap_or_default().trim().to_lowercase();
        if !value.is_unknown() && !value.is_true() && !value.is_empty() && !is_among(&text, "false no n 0 off") {
            let message =
                format!("{key} reads {:?} as false; write true or false", value.text().unwrap_or(value.shape()));
            lint.report(&step.place_of(key), message);
        }
    }
}
