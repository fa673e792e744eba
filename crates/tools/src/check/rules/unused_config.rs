use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{Metadata, Place};
use cfn_boot_template::plan::{ADVICE_WITHOUT_SETS, DEFAULT_CONFIG, SETS_KEY, runs_no_config, stray_in_init};
use cfn_boot_template::{KeyPath, Node, Rule, Severity};

pub const RULE: Definition = Definition {
    reason: "A config runs only if a config set lists it. Without `configSets`, only the config named `config` runs. \
        If no step is left to run, `cfn-boot run` refuses the metadata, and the finding is an error. In metadata with \
        config sets it is usually a note. It is a warning there if the config has steps and a set lists a similar \
        name.",
    frame: Frame::Init,
    bad: "configSets: {default: [install]}
install: {}
configure: {}",
    good: Good::Replace("[install]}", "[install, configure]}"),
    checks: &[ForEach::Metadata(check)],
};

fn check(metadata: &Metadata, lint: &mut Lint) {
    // What is written still has both branches of each condition, and either may be the one that is used.
    let Some((init, written)) = metadata.init().zip(metadata.written_init()) else { return };
    let sets: Vec<_> =
        [init.get(SETS_KEY), written.get(SETS_KEY)].into_iter().flatten().filter(|sets| !sets.is_empty()).collect();
    let is_computed = |node: &Node| {
        node.is_unknown()
            || node.get("Fn::Sub").is_some()
            || node.get_text("Ref").is_some_and(|name| name != "AWS::NoValue")
    };
    // If none runs, that was reported while the metadata was read.
    if runs_no_config(init) || metadata.has_hidden_configs() || sets.iter().any(|sets| sets.any(&is_computed)) {
        return;
    }
    let mut used: BTreeSet<_> = sets.iter().flat_map(|sets| sets.scalars()).filter_map(Node::text).collect();
    used.extend([SETS_KEY].into_iter().chain(sets.is_empty().then_some(DEFAULT_CONFIG)));
    // A misspelled name in a set has its own finding, which suggests the config.
    let configs = init.by_key();
    let missing = used.iter().filter(|name| !configs.contains_key(**name));
    let meant: Vec<_> = missing.filter_map(|name| lint.nearest(name, configs.keys().copied())).collect();
    if metadata.findings().any(|finding| finding.rule == Rule::ConfigSet) {
        used.extend(meant);
    }
    let advice = if sets.is_empty() { ADVICE_WITHOUT_SETS } else { "add it to one, or remove it" };
    let unused = init.entries().iter().filter(|config| !used.contains(&*config.key) && config.node.is_map());
    for config in unused.filter(|config| stray_in_init(init, config).is_none()) {
        // Beside config sets, it is most often left over, or kept for a run by hand.
        let is_near_miss = !config.node.is_empty() && lint.nearest(&config.key, used.iter().copied()).is_some();
        let severity = if sets.is_empty() || is_near_miss { Severity::Warning } else { Severity::Note };
        lint.report_as(
            severity,
            &Place::of_key(config, KeyPath::default()),
            format!("no config set runs {}; {advice}", config.key),
        );
    }
}
