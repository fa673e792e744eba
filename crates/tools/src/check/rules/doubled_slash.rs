use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{Place, WrittenStep};
use cfn_boot_template::{Basis, Rule};

pub const RULE: Definition = Definition {
    reason: "S3 keeps every slash of a key, so `app//setup.sh` is not the object `app/setup.sh`.",
    frame: Frame::WithParameter("Prefix: {Type: String, Default: app/}"),
    bad: "#!/bin/bash
curl -fO https://releases.s3.amazonaws.com/${Prefix}/setup.sh",
    good: Good::Replace("${Prefix}/", "${Prefix}"),
    checks: &[ForEach::Script(|script, lint| check(&script.place, lint)), ForEach::Step(step)],
};

/// How far back the start of an address is looked for.
const LONGEST_ADDRESS: usize = 300;

fn step(step: &WrittenStep, lint: &mut Lint) {
    check(&step.place.with(step.get("source").unwrap_or(&step.entry.node)), lint);
}

fn check(place: &Place, lint: &mut Lint) {
    let text = place.text();
    for inserted in place.node.known_insertions().iter().filter(|each| !each.span.is_empty()) {
        let Some((before, after)) = text.split_at_checked(inserted.span.end) else { continue };
        let nearby = &before[before.ceil_char_boundary(before.len().saturating_sub(LONGEST_ADDRESS))..];
        let word = nearby.rsplit(char::is_whitespace).next().unwrap_or_default();
        let is_in_s3 = word.contains("s3://") || (word.contains("https://") && word.contains(".amazonaws.com"));
        if is_in_s3 && before.ends_with('/') && !before.ends_with(":/") && after.starts_with('/') {
            let message = format!(
                "the value of {} ends with a slash and another follows, so S3 looks for a key with //; remove one",
                inserted.name
            );
            let finding = place.at(inserted.span.start).finding(Rule::DoubledSlash, message);
            lint.findings.push(finding.based_on(Basis::Name));
        }
    }
}
