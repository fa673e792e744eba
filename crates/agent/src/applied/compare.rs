//! What the record says of each step of a plan.

use std::collections::{HashMap, HashSet};

use super::file_state::path_of;
use super::record::{AppliedRecord, AppliedStep};
use super::store;
use crate::host::machine::MachineId;
use cfn_boot_runtime::{Failure, Layout, Result};
use cfn_boot_template::model::Section;
use cfn_boot_template::plan::history::{History, Recorded};
use cfn_boot_template::plan::{Plan, Step};

/// Compares each step with the record. An error says why there is no record to compare with.
pub fn compare(plan: &Plan, origin: &str, layout: &Layout, machine: &MachineId) -> Result<History> {
    let record = store::read(layout, machine)?.require_whole()?;
    let record = record.ok_or_else(|| Failure::new("this machine has no record of what was applied"))?;
    let definitions: Vec<_> = plan.steps.iter().map(|step| record.salt.definition(&step.action)).collect();
    let mut comparison = RecordComparison { record: &record, origin, by_name: HashMap::new(), planned: HashSet::new() };
    comparison.planned.extend(definitions.iter().flatten().map(String::as_str));
    for step in &record.steps {
        comparison.by_name.entry((step.label.section, &step.label.name)).or_default().push(step);
    }
    let judge = |(step, definition): (_, &Option<String>)| {
        definition.as_ref().map_or(Recorded::Unknown, |definition| comparison.step(step, definition))
    };
    let unfinished = record.unfinished.get(origin).into_iter().flatten();
    let failures = unfinished
        .filter(|config| plan.steps.iter().any(|step| step.label.config == **config))
        .map(|config| format!("the last run of config {config:?} failed, or is unfinished"));
    let steps = plan.steps.iter().zip(&definitions).map(judge).collect();
    Ok(History { steps, why_no_record: None, failures: failures.collect() })
}

struct RecordComparison<'a> {
    record: &'a AppliedRecord,
    origin: &'a str,
    /// Oldest first.
    by_name: HashMap<(Section, &'a str), Vec<&'a AppliedStep>>,
    /// The definitions of the plan's steps.
    planned: HashSet<&'a str>,
}

impl RecordComparison<'_> {
    /// What the record says of a step, whatever config it was applied in, so that renaming a config is no drift.
    fn step(&self, step: &Step, definition: &str) -> Recorded {
        let named = self.by_name.get(&(step.label.section, &*step.label.name)).map_or(&[][..], Vec::as_slice);
        let in_same_config = named.iter().rfind(|applied| applied.label.config == step.label.config);
        if step.has_unknowns {
            return match in_same_config.map(|applied| compare_files(applied)) {
                Some(altered @ Recorded::Altered(_)) => altered,
                _ => Recorded::Unknown,
            };
        }
        let Some(index) = named.iter().rposition(|applied| applied.definition == definition) else {
            let has_begun_set = self.record.sets.get(self.origin).is_some_and(|sets| sets.contains(&*step.set));
            return match in_same_config {
                Some(_) => Recorded::OtherVersion,
                None if self.record.complete || has_begun_set => Recorded::NotApplied,
                None => Recorded::Unknown,
            };
        };
        let overwrites =
            |later: &&AppliedStep| !self.planned.contains(&*later.definition) && shares_a_file(later, named[index]);
        if named[index + 1..].iter().any(overwrites) { Recorded::OtherVersion } else { compare_files(named[index]) }
    }
}

fn shares_a_file(one: &AppliedStep, other: &AppliedStep) -> bool {
    one.files.iter().any(|(key, state)| !state.is_directory() && other.files.contains_key(key))
}

fn compare_files(step: &AppliedStep) -> Recorded {
    let (mut differences, mut is_unknown) =
        (Vec::new(), step.files.is_empty() && step.label.section == Section::Sources);
    for (key, state) in &step.files {
        let path = path_of(key);
        match state.difference(&path, step.label.section) {
            Ok(difference) => differences.extend(difference.map(|words| format!("{} {words}", path.display()))),
            Err(_) => is_unknown = true,
        }
    }
    match () {
        () if !differences.is_empty() => Recorded::Altered(differences),
        () if is_unknown => Recorded::Unknown,
        () => Recorded::Intact { rewritten: step.files.values().any(|state| state.rewritten) },
    }
}
