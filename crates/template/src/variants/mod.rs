//! A few sets of parameter values that together reach both sides of each `Fn::If` in a boot.
//!
//! Each is a deployment that can happen, so one condition has one truth in the whole template, and a parameter that a
//! condition asks about has a value that fits. Each takes as many unseen branches as go together.

mod formula;

use std::collections::{BTreeMap, BTreeSet};

use self::formula::{Assumptions, Candidates, Solver};
use super::scope::Scope;
use super::{Document, Entry, Extent, Finding, Node, Position, parameters};

/// Besides the given one. Each is checked as a whole template, so a large template gets only one.
const MOST_OTHERS: usize = 5;
const LARGE: usize = 400_000;
const MOST_BRANCHES: usize = 2000;
const MOST_NAMED: usize = 3;

/// The truth of each condition.
#[derive(Clone, Default)]
pub struct Truths {
    pub by_name: BTreeMap<String, bool>,
    /// Whether they count even where the values decide otherwise.
    pub are_forced: bool,
    /// The conditions that are true in another variant.
    pub true_elsewhere: BTreeSet<String>,
}

pub struct Variants {
    /// With the values that were passed, and the defaults.
    pub given: Document,
    pub others: Vec<OtherVariant>,
    /// A branch that some values take, and that no variant reaches.
    pub left_over: Option<Position>,
}

pub struct OtherVariant {
    pub document: Document,
    /// Where each branch starts that it was made for, with its last node and its conditions.
    branches: Vec<(Position, Position, Vec<String>)>,
}

/// A side of an `Fn::If`, or a resource with a `Condition`.
struct Arm<'a> {
    node: &'a Node,
    conditions: Vec<(&'a str, bool)>,
}

impl Variants {
    pub fn of(document: &Document) -> Self {
        let mut arms = Vec::new();
        for resource in document.resources().iter().filter(|resource| takes_part_in_boot(resource)) {
            let mut conditions = Vec::from_iter(resource.node.get_text("Condition").map(|name| (name, true)));
            arms.extend((!conditions.is_empty()).then(|| Arm { node: &resource.node, conditions: conditions.clone() }));
            add_arms(&resource.node, &mut conditions, &mut arms);
        }
        if arms.is_empty() {
            return Self { given: document.with_scope(document.scope().clone()), others: Vec::new(), left_over: None };
        }
        let scope = document.scope();
        let mut solver = Solver::new(scope);
        // Where the values decide nothing, the conditions that are used first are true.
        let used = arms.iter().flat_map(|arm| &arm.conditions).map(|(name, _)| *name);
        let mut seen = BTreeSet::new();
        let names: Vec<_> =
            used.chain(scope.conditions.keys().map(|name| &**name)).filter(|name| seen.insert(*name)).collect();
        let mut given = settle(&mut solver, &names, &BTreeMap::new(), &mut Assumptions::new());
        arms.retain(|arm| !arm.is_taken(&given));
        let size = Extent::of(&document.root);
        let most = if size.bytes + 16 * size.nodes > LARGE { 1 } else { MOST_OTHERS };
        let (mut others, mut left_over) = (Vec::new(), None);
        loop {
            let mut assumptions = Assumptions::new();
            solver.keeps_given = false;
            let taken: Vec<_> = arms.iter().filter(|arm| solver.assume(&arm.conditions, &mut assumptions)).collect();
            let Some(first) = taken.first() else { break };
            let changed = assumptions.keys().cloned().collect::<Vec<_>>();
            let mut wanted = given.by_name.clone();
            wanted
                .extend(taken.iter().flat_map(|arm| &arm.conditions).map(|(name, truth)| ((*name).to_owned(), *truth)));
            let truths = Truths { are_forced: true, ..settle(&mut solver, &names, &wanted, &mut assumptions) };
            if others.len() == most || solver.is_exhausted() {
                left_over = Some(first.node.position);
                break;
            }
            let branches = taken.iter().map(|arm| arm.describe(&given)).collect();
            arms.retain(|arm| !arm.is_taken(&truths));
            given
                .true_elsewhere
                .extend(truths.by_name.iter().filter(|(_, truth)| **truth).map(|(name, _)| name.clone()));
            let mut scope = Scope { truths, ..scope.clone() };
            for subject in &changed {
                set_value(&mut scope, subject, &assumptions[subject], &solver.names[subject]);
            }
            others.push(OtherVariant { document: document.with_scope(without_loose_defaults(scope)), branches });
        }
        let left_over = left_over.or(arms.first().filter(|_| solver.is_exhausted()).map(|arm| arm.node.position));
        Self { given: document.with_scope(Scope { truths: given, ..scope.clone() }), others, left_over }
    }
}

impl OtherVariant {
    /// The conditions that lead to a finding that is not placed yet, such as `Tls is true`.
    pub fn conditions_of(&self, finding: &Finding) -> String {
        let written = finding.inside.as_ref().map_or(finding.position, |inside| inside.0.origin(inside.1).0.position);
        let around = self.branches.iter().rfind(|(first, last, _)| (*first..=*last).contains(&written));
        let all = self.branches.iter().flat_map(|(.., conditions)| conditions);
        let named: BTreeSet<_> = around.map_or_else(|| all.collect(), |(.., conditions)| conditions.iter().collect());
        if named.is_empty() || named.len() > MOST_NAMED {
            return "the conditions have other values".to_owned();
        }
        named.into_iter().map(String::as_str).collect::<Vec<_>>().join(" and ")
    }
}

impl Arm<'_> {
    fn is_taken(&self, truths: &Truths) -> bool {
        self.conditions.iter().all(|(name, truth)| truths.by_name.get(*name) == Some(truth))
    }

    fn describe(&self, given: &Truths) -> (Position, Position, Vec<String>) {
        let last = std::iter::successors(Some(self.node), |node| node.children().last()).last().unwrap_or(self.node);
        let changed = self.conditions.iter().filter(|(name, truth)| given.by_name.get(*name) != Some(truth));
        (self.node.position, last.position, changed.map(|(name, truth)| format!("{name} is {truth}")).collect())
    }
}

fn takes_part_in_boot(resource: &Entry) -> bool {
    let has_init = |metadata: &Node| metadata.find(super::INIT_KEY).is_some();
    ["CreationPolicy", "UpdatePolicy"].iter().any(|key| resource.node.get(key).is_some())
        || resource.node.get("Metadata").is_some_and(has_init)
        || resource.node.get("Properties").is_some_and(|properties| properties.find("UserData").is_some())
        || resource.node.get_text("Type") == Some("AWS::CloudFormation::WaitCondition")
}

fn add_arms<'a>(node: &'a Node, conditions: &mut Vec<(&'a str, bool)>, arms: &mut Vec<Arm<'a>>) {
    let Some([condition, first, second]) = node.get("Fn::If").and_then(Node::items) else {
        return node.children().for_each(|child| add_arms(child, conditions, arms));
    };
    for (truth, node) in [(true, first), (false, second)] {
        if let Some(name) = condition.text().filter(|_| arms.len() < MOST_BRANCHES) {
            conditions.push((name, truth));
            arms.push(Arm { node, conditions: conditions.clone() });
            add_arms(node, conditions, arms);
            conditions.pop();
        }
    }
}

/// Gives each condition a truth that fits the assumptions and the given values: the wanted one if it can, or else true.
fn settle(
    solver: &mut Solver,
    names: &[&str],
    wanted: &BTreeMap<String, bool>,
    assumptions: &mut Assumptions,
) -> Truths {
    solver.keeps_given = true;
    let decide = |name: &&str| {
        let first = wanted.get(*name).copied().unwrap_or(true);
        let truth = [first, !first].into_iter().find(|truth| solver.assume(&[(name, *truth)], assumptions))?;
        Some(((*name).to_owned(), truth))
    };
    Truths { by_name: names.iter().filter_map(decide).collect(), ..Truths::default() }
}

/// A parameter gets the value that was assumed. If there is no such single value, it is not known any more.
fn set_value(scope: &mut Scope, subject: &str, candidates: &Candidates, names: &BTreeSet<String>) {
    let is_plain = scope.parameters.get(subject).is_some_and(|entry| !parameters::is_looked_up(&entry.node));
    match candidates {
        Candidates::OneOf(values) if is_plain && !values[0].is_empty() => {
            scope.inputs.insert(subject.to_owned(), values[0].clone());
        }
        _ => names.iter().for_each(|name| scope.forget(name)),
    }
}

/// Whoever changes one parameter also fills in the empty ones that go with it, and adjusts the numbers.
fn without_loose_defaults(mut scope: Scope) -> Scope {
    let is_loose = |parameter: &&Entry| {
        let is_number =
            parameter.node.get_text("Type") == Some("Number") && !scope.inputs.contains_key(&*parameter.key);
        is_number || scope.value_of(&parameter.key).is_some_and(|value| value.is_empty())
    };
    let loose: Vec<_> = scope.parameters.values().filter(is_loose).map(|parameter| parameter.key.clone()).collect();
    loose.iter().for_each(|name| scope.forget(name));
    scope
}
