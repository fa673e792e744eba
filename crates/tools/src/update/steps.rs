//! What the steps of the new version do on an instance that the old version configured.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::values::{Comparison, Difference, Side};
use crate::predict::assets::asset_hash;
use crate::predict::{self, Change, ConfiguredMachine, Line, Prediction, Secrecy};
use cfn_boot_template::model::{Action, Content, Download, File, Section, ServiceManager};
use cfn_boot_template::plan::{Label, Plan, Step};
use cfn_boot_template::{INIT_KEY, Node};

type StepKey<'a> = (&'a str, Section, &'a str);

fn key(label: &Label) -> StepKey<'_> {
    (&label.config, label.section, &label.name)
}

pub struct OldSteps<'a> {
    comparison: &'a Comparison<'a>,
    /// Of the old version and the new, as written.
    metadata: [Option<&'a Node>; 2],
    /// The steps show only the first branch of some condition.
    is_undecided: bool,
    machine: ConfiguredMachine<'a>,
    by_label: BTreeMap<StepKey<'a>, &'a Step>,
    by_name: BTreeMap<(Section, &'a str), &'a Step>,
}

pub struct Compared {
    pub plan: Plan,
    pub predictions: Vec<Prediction>,
    /// The steps that differ from the old version, or may, as opposed to those that only run again.
    pub changed: Vec<Label>,
}

impl<'a> OldSteps<'a> {
    /// The instances have run `applied`. `known` has those steps, and any others of the old version to compare with.
    pub fn new(
        comparison: &'a Comparison,
        metadata: [Option<&'a Node>; 2],
        applied: &'a Plan,
        known: &'a Plan,
    ) -> Self {
        let mut versions = [comparison.old, comparison.new].into_iter().zip(metadata);
        Self {
            comparison,
            metadata,
            is_undecided: versions.any(|(document, node)| Side::new(document, (node, &[INIT_KEY])).is_undecided),
            machine: ConfiguredMachine::after(applied),
            by_label: known.steps.iter().map(|step| (key(&step.label), step)).collect(),
            by_name: known.steps.iter().map(|step| ((step.label.section, &*step.label.name), step)).collect(),
        }
    }

    pub fn compare(&self, mut plan: Plan, secrecy: &Secrecy) -> Compared {
        // The turns of a config that is listed more than once go on sharing its actions.
        let mut settled = BTreeMap::new();
        let settle = |step: &mut Step| {
            let (edit, first) =
                settled.entry(Arc::as_ptr(&step.action)).or_insert_with(|| (self.settle(step), step.clone()));
            (step.action, step.has_unknowns) = (first.action.clone(), first.has_unknowns);
            (edit.clone(), step.turn != first.turn)
        };
        let edits: Vec<_> = plan.steps.iter_mut().map(settle).collect();
        let mut predictions = predict::predict(&plan, &self.machine, &|_| None, secrecy);
        let mut changed = Vec::new();
        for ((step, prediction), (edit, is_repeat)) in plan.steps.iter().zip(&mut predictions).zip(edits) {
            let is_changed = match step.label.section {
                // These may have moved between configs, and the machine knows whether it has them.
                Section::Packages | Section::Groups | Section::Users | Section::Mounts
                    if prediction.change == Change::None =>
                {
                    false
                }
                _ => edit.as_ref().is_none_or(|(_, difference)| !difference.is_none()),
            };
            changed.extend(is_changed.then(|| step.label.clone()));
            explain(step, prediction, edit, secrecy);
            if is_repeat {
                prediction.shorten_repeat();
            }
        }
        Compared { plan, predictions, changed }
    }

    /// The same entry in the old version. Only a command's name says nothing about what it does.
    fn counterpart(&self, step: &Step) -> Option<&'a Step> {
        let moved = || {
            let old = self.by_name.get(&(step.label.section, &*step.label.name))?;
            (step.label.section != Section::Commands || old.action == step.action).then_some(old)
        };
        self.by_label.get(&key(&step.label)).or_else(moved).copied()
    }

    /// Finds how a step differs from its counterpart. Where that is known, its placeholders become plain text, so that
    /// a file which names the stack in both versions is unchanged.
    fn settle(&self, step: &mut Step) -> Option<(&'a Step, Difference)> {
        let edit = self.counterpart(step).map(|old| {
            let is_incomplete = |step: &Step| step.has_unknowns || matches!(*step.action, Action::Unrunnable(..));
            let as_written =
                || self.comparison.between((self.metadata[0], &keys_of(old)), (self.metadata[1], &keys_of(step)));
            let difference = if is_incomplete(old) || is_incomplete(step) {
                as_written()
            } else if old.action != step.action {
                Difference::Certain
            } else if self.is_undecided
                && let possible @ Difference::Possible(_) = as_written()
            {
                possible
            } else {
                Difference::None
            };
            (old, difference)
        });
        step.has_unknowns = match &edit {
            Some((_, Difference::Possible(_))) => true,
            // What differs is behind a placeholder.
            Some((old, Difference::Certain)) => old.action == step.action,
            _ => false,
        };
        if let Action::File(file @ File { content: Content::Unresolved(text), .. }) = &*step.action
            && !step.has_unknowns
        {
            let content = Content::Inline(text.clone().into_bytes());
            step.action = Arc::new(Action::File(File { content, ..file.clone() }));
        }
        edit
    }
}

/// From the metadata to a step's entry.
fn keys_of(step: &Step) -> Vec<&str> {
    let manager = match &*step.action {
        Action::Service(service) if service.manager == ServiceManager::Systemd => Some("systemd"),
        Action::Service(_) => Some("sysvinit"),
        _ => None,
    };
    // Without its manager, a service is compared with the whole section.
    let name = (manager.is_some() || step.label.section != Section::Services).then_some(&*step.label.name);
    [INIT_KEY, &step.label.config, step.label.section.key()].into_iter().chain(manager).chain(name).collect()
}

/// Adds what only the old version can tell.
fn explain(step: &Step, prediction: &mut Prediction, edit: Option<(&Step, Difference)>, secrecy: &Secrecy) {
    let fact = |text: &str| vec![Line::Fact(format!("({text})"))];
    let Some((old, difference)) = edit else {
        if prediction.change == Change::Run {
            prediction.lines.extend(fact("new"));
        }
        return;
    };
    if matches!(*step.action, Action::Source(_)) && prediction.change == Change::Create {
        prediction.change = if difference.is_none() { Change::Run } else { Change::Update };
    }
    let address = |step: &Step| step.action.download().map(|download| download.location.to_string());
    let lines = match (&difference, prediction.change, &*old.action, &*step.action) {
        (Difference::Possible(why), ..) => fact(&format!("may have changed: {why}")),
        (_, Change::None, ..) => Vec::new(),
        (Difference::Certain, _, Action::Command(old), Action::Command(new)) => {
            let [old, new] = [old, new].map(|command| predict::describe_command(command).join("\n") + "\n");
            let mut lines = predict::difference(old.as_bytes(), new.as_bytes(), false, secrecy);
            lines.retain(|line| !matches!(line, Line::Diff(text) if !text.starts_with(['+', '-'])));
            fact("changed, and runs again").into_iter().chain(lines).collect()
        }
        (Difference::Certain, ..) if address(old).is_some() && address(old) != address(step) => {
            fact(&format!("was {}", address(old).unwrap_or_default()))
        }
        (Difference::Certain, Change::Run | Change::Unknown, ..) => fact("changed"),
        (Difference::Certain, ..) => Vec::new(),
        (_, Change::Run, ..) => fact("runs again"),
        (_, Change::Unknown, _, Action::File(_)) => fact("the entry is unchanged, but what it fetches may not be"),
        _ => Vec::new(),
    };
    prediction.lines.extend(lines);
}

/// CDK names an asset after a hash of its content, so that the name can be compared like a `sha256`.
pub fn identify_assets(plan: &mut Plan) {
    for step in &mut plan.steps {
        if let Action::File(file @ File { content: Content::Download { from, context: None }, .. }) = &*step.action
            && let Some(hash) = asset_hash(&from.location).filter(|_| from.sha256.is_none())
        {
            let content = Content::Download { from: Download { sha256: Some(hash), ..from.clone() }, context: None };
            step.action = Arc::new(Action::File(File { content, ..file.clone() }));
        }
    }
}

/// The entries of `old` that `new` lacks. A package is listed by itself, as `MANAGER NAME`.
pub fn dropped(old: &Plan, new: &Plan) -> Vec<Label> {
    let mut seen: BTreeSet<_> = new.distinct_steps().flat_map(entries_of).map(|(identity, _)| identity).collect();
    // A command that has only moved, or has only a new name, is not dropped.
    let commands: BTreeSet<_> = new.distinct_steps().filter_map(script_of).collect();
    let steps = old.distinct_steps().filter(|step| script_of(step).is_none_or(|script| !commands.contains(&script)));
    steps.flat_map(entries_of).filter_map(|(identity, label)| seen.insert(identity).then_some(label)).collect()
}

fn script_of(step: &Step) -> Option<String> {
    if let Action::Command(command) = &*step.action { Some(command.program.as_ref()?.script()) } else { None }
}

/// Each with a text that is equal for the same thing on a machine.
fn entries_of(step: &Step) -> Vec<(String, Label)> {
    let label = &step.label;
    match &*step.action {
        Action::Packages(packages) => (packages.wanted.keys())
            .map(|name| {
                let label = Label { name: format!("{} {name}", label.name).into(), ..label.clone() };
                (format!("{:?} {name}", packages.manager), label)
            })
            .collect(),
        Action::Mount(mount) => vec![(format!("mounts {}", mount.directory.display()), label.clone())],
        _ if label.section == Section::Commands => vec![(label.to_string(), label.clone())],
        _ => vec![(format!("{} {}", label.section.key(), label.name), label.clone())],
    }
}

/// Whether the steps that both plans have come in another order.
pub fn is_reordered(old: &Plan, new: &Plan) -> bool {
    fn shared<'a>(plan: &'a Plan, other: &'a Plan) -> impl Iterator<Item = StepKey<'a>> {
        let others: BTreeSet<_> = other.steps.iter().map(|step| key(&step.label)).collect();
        plan.steps.iter().map(|step| key(&step.label)).filter(move |key| others.contains(key))
    }
    !shared(old, new).eq(shared(new, old))
}

/// Those of `labels` that are in a config which `plan` does not run.
pub fn outside(labels: &[Label], plan: &Plan) -> Vec<Label> {
    let mut seen: BTreeSet<_> = plan.steps.iter().map(|step| key(&step.label)).collect();
    labels.iter().filter(|label| seen.insert(key(label))).cloned().collect()
}
