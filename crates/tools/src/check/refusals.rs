//! Turns into errors the warnings that `cfn-boot run` refuses, where that may be what applies the metadata.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use cfn_boot_analysis::calls::Callers;
use cfn_boot_template::plan::{self, Built, DEFAULT_SET, SETS_KEY};
use cfn_boot_template::{Finding, INIT_KEY, Node, Resolved};

/// Each is planned anew.
const MOST_RUNS: usize = 8;

/// `built` has every config of the resource, and only those that a run chooses count.
pub fn apply(
    built: &mut Built,
    resolved: &Resolved,
    resource: Option<&str>,
    callers: &LazyCell<Callers, impl FnOnce() -> Callers>,
) {
    if !built.may_be_refused() {
        return;
    }
    let names = resolved.metadata.at(&[INIT_KEY, SETS_KEY]).map(Node::by_key).unwrap_or_default();
    let mut refused = BTreeSet::new();
    for chosen in callers.runs(resource).into_iter().take(MOST_RUNS) {
        // Without a default, the run chooses its sets in a way that is not known.
        let any_set = || names.keys().map(|&name| name.to_owned()).collect();
        let chosen = if chosen.is_empty() && !names.contains_key(DEFAULT_SET) { any_set() } else { chosen.to_vec() };
        let mut run = plan::build(resolved, &chosen);
        refused.extend(run.refused_by_run().map(|finding| (finding.position, finding.message.clone())));
    }
    let is_refused = |finding: &&mut Finding| refused.contains(&(finding.position, finding.message.clone()));
    built.findings.iter_mut().filter(is_refused).for_each(Finding::refuse);
}
