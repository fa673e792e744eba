//! A template's conditions as formulas over comparisons, and the search for values that give one a wanted truth.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::resolver::{FunctionResolver, Reading, Truth};
use crate::scope::Scope;
use crate::{JsonStyle, MAX_DEPTH, Node, parameters};

/// For all searches in a template together. Conditions that name each other can double the work at each level.
const MAX_WORK: usize = 100_000;
/// A parameter with more `AllowedValues` is treated as free text.
const MOST_CHOICES: usize = 32;

pub enum Formula {
    Fixed(bool),
    Not(Rc<Self>),
    /// `Fn::And`, which one false operand settles, or `Fn::Or`, which one true operand does.
    SettledBy(bool, Vec<Rc<Self>>),
    Equals(Equality),
}

pub struct Equality {
    /// A parameter's name, or else the JSON of the function that is compared.
    subject: String,
    /// The values of the subject for which it holds.
    matches: Vec<String>,
    /// All that the subject can be, if there is a list.
    choices: Option<Vec<String>>,
    /// With the values that were passed, and the defaults.
    given: Option<bool>,
}

/// What a subject may still be.
#[derive(Clone)]
pub enum Candidates {
    OneOf(Vec<String>),
    NoneOf(Vec<String>),
}

/// By subject.
pub type Assumptions = BTreeMap<String, Candidates>;

pub struct Solver {
    scope: Scope,
    /// `None` for a condition that is broken, or is being read.
    formulas: BTreeMap<String, Option<Rc<Formula>>>,
    /// The names that each subject refers to.
    pub names: BTreeMap<String, BTreeSet<String>>,
    /// Whether a comparison that nothing is assumed about has to keep its given truth.
    pub keeps_given: bool,
    work_left: usize,
}

impl Solver {
    pub fn new(scope: &Scope) -> Self {
        let (formulas, names) = Default::default();
        Self { scope: scope.clone(), formulas, names, keeps_given: false, work_left: MAX_WORK }
    }

    pub fn is_exhausted(&self) -> bool {
        self.work_left == 0
    }

    /// Adds what gives all these conditions their truths. If nothing does, it changes nothing.
    pub fn assume(&mut self, wanted: &[(&str, bool)], assumptions: &mut Assumptions) -> bool {
        let operand = |(name, truth): &(&str, bool)| {
            let formula = self.named(name, 0)?;
            Some(if *truth { formula } else { Rc::new(Formula::Not(formula)) })
        };
        let Some(operands) = wanted.iter().map(operand).collect() else { return false };
        self.attempt(&Formula::SettledBy(false, operands), true, assumptions, 0)
    }

    fn spend(&mut self, work: usize, depth: usize) -> bool {
        self.work_left = self.work_left.saturating_sub(work);
        !self.is_exhausted() && depth < MAX_DEPTH
    }

    fn attempt(&mut self, formula: &Formula, wanted: bool, assumptions: &mut Assumptions, depth: usize) -> bool {
        let Some(mut changed) = self.spend(assumptions.len() / 8, depth).then(|| assumptions.clone()) else {
            return false;
        };
        self.require(formula, wanted, &mut changed, depth).then(|| *assumptions = changed).is_some()
    }

    fn require(&mut self, formula: &Formula, wanted: bool, assumptions: &mut Assumptions, depth: usize) -> bool {
        self.spend(1, depth)
            && match formula {
                Formula::Fixed(truth) => *truth == wanted,
                Formula::Not(inner) => self.require(inner, !wanted, assumptions, depth + 1),
                Formula::SettledBy(decisive, operands) if *decisive == wanted => {
                    operands.iter().any(|each| self.attempt(each, wanted, assumptions, depth + 1))
                }
                Formula::SettledBy(_, operands) => {
                    operands.iter().all(|each| self.require(each, wanted, assumptions, depth + 1))
                }
                Formula::Equals(comparison) => match comparison.given {
                    Some(given) if self.keeps_given && !assumptions.contains_key(&comparison.subject) => {
                        given == wanted
                    }
                    _ => comparison.narrow(wanted, assumptions),
                },
            }
    }

    fn named(&mut self, name: &str, depth: usize) -> Option<Rc<Formula>> {
        if let Some(known) = self.formulas.get(name) {
            return known.clone();
        }
        self.formulas.insert(name.to_owned(), None);
        let formula = self.read(&self.scope.conditions.get(name)?.node.clone(), depth + 1);
        self.formulas.insert(name.to_owned(), formula.clone());
        formula
    }

    fn read(&mut self, node: &Node, depth: usize) -> Option<Rc<Formula>> {
        self.spend(1, depth).then_some(())?;
        let formula = match node.entries().first().map(|call| (&*call.key, call.node.one_or_many())) {
            Some(("Condition", [name])) => return self.named(name.text()?, depth),
            Some(("Fn::Not", [inner])) => Formula::Not(self.read(inner, depth + 1)?),
            Some((function @ ("Fn::And" | "Fn::Or"), operands)) => {
                let operands = operands.iter().map(|each| self.read(each, depth + 1)).collect::<Option<_>>()?;
                Formula::SettledBy(function == "Fn::Or", operands)
            }
            _ => self.comparison(node),
        };
        Some(Rc::new(formula))
    }

    fn comparison(&mut self, node: &Node) -> Formula {
        let (given, mut names) = (self.truth_of(node), BTreeSet::new());
        add_names(node, &mut names);
        if let Some(truth) = given.filter(|_| names.is_empty()) {
            return Formula::Fixed(truth);
        }
        let (subject, matches, choices) = match self.by_choice(node, &names) {
            Some((name, matches, choices)) => (name, matches, Some(choices)),
            None => {
                let (compared, literal) = match node.get("Fn::Equals").and_then(Node::items) {
                    Some([one, other]) if other.text().is_some() => (one, other.delivered_text()),
                    Some([one, other]) if one.text().is_some() => (other, one.delivered_text()),
                    _ => (node, None),
                };
                let subject =
                    compared.get_text("Ref").map_or_else(|| compared.to_json(JsonStyle::Compact), str::to_owned);
                (subject, vec![literal.unwrap_or_default().to_owned()], None)
            }
        };
        self.names.insert(subject.clone(), names);
        Formula::Equals(Equality { subject, matches, choices, given })
    }

    /// For a comparison that one parameter with `AllowedValues` decides: its name, the values that match, and all.
    fn by_choice(&mut self, node: &Node, names: &BTreeSet<String>) -> Option<(String, Vec<String>, Vec<String>)> {
        let name = names.first().filter(|_| names.len() == 1)?;
        let mut choices = parameters::choices_of(&self.scope.parameters.get(name.as_str())?.node)?;
        (choices.len() <= MOST_CHOICES).then_some(())?;
        // The first one that fits is taken, so the given value goes first.
        let given = self.scope.value_of(name);
        choices.sort_by_key(|choice| Some(choice) != given.as_ref());
        let passed = self.scope.inputs.remove(name);
        let truth = |choice: &String| {
            self.scope.inputs.insert(name.clone(), choice.clone());
            self.truth_of(node)
        };
        let truths: Option<Vec<_>> = choices.iter().map(truth).collect();
        self.scope.inputs.remove(name);
        self.scope.inputs.extend(passed.map(|value| (name.clone(), value)));
        let matches = choices.iter().zip(truths?).filter(|(_, truth)| *truth).map(|(choice, _)| choice.clone());
        Some((name.clone(), matches.collect(), choices))
    }

    fn truth_of(&mut self, node: &Node) -> Option<bool> {
        self.spend(1, 0).then_some(())?;
        let mut resolver = FunctionResolver::new(&self.scope, Reading::Plain);
        let (truth, spent) = (resolver.decide(node), resolver.spent);
        self.spend(spent.nodes + spent.bytes / 64, 0);
        if let Ok(Truth::Known(truth)) = truth { Some(truth) } else { None }
    }
}

impl Equality {
    /// Keeps the values of the subject that give it this truth. Whether any is left.
    fn narrow(&self, wanted: bool, assumptions: &mut Assumptions) -> bool {
        let all = || self.choices.clone().map_or(Candidates::NoneOf(Vec::new()), Candidates::OneOf);
        let candidates = assumptions.entry(self.subject.clone()).or_insert_with(all);
        match candidates {
            Candidates::OneOf(values) => values.retain(|value| self.matches.contains(value) == wanted),
            Candidates::NoneOf(values) if wanted => {
                *candidates =
                    Candidates::OneOf(self.matches.iter().filter(|it| !values.contains(it)).cloned().collect())
            }
            Candidates::NoneOf(values) => {
                let new: Vec<_> = self.matches.iter().filter(|it| !values.contains(it)).cloned().collect();
                values.extend(new)
            }
        }
        !matches!(candidates, Candidates::OneOf(values) if values.is_empty())
    }
}

fn add_names(node: &Node, names: &mut BTreeSet<String>) {
    let text = node.get("Fn::Sub").and_then(|call| call.one_or_many().first()?.text()).unwrap_or_default();
    let in_text = text.split("${").skip(1).filter_map(|rest| rest.split('}').next());
    names.extend(node.get_text("Ref").into_iter().chain(in_text).map(str::to_owned));
    node.children().for_each(|child| add_names(child, names));
}
