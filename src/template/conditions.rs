//! Conditions, in three-valued logic: one that lacks a value is decided only if the value cannot matter.

use super::resolver::{Resolver, flag_for};
use super::{Finding, Node, Rule};

#[derive(Debug, Clone)]
pub enum Truth {
    Known(bool),
    /// With the names whose values would decide it.
    Undecided(Vec<String>),
}

impl Resolver<'_> {
    /// Decides the condition of an `Fn::If`. An undecided one counts as true, and says so.
    pub fn takes_first_branch(&mut self, condition: &Node) -> Result<bool, Finding> {
        // What the condition looked up is no part of the value, so it must not be reported as such.
        let (findings, missing) = (self.findings.len(), self.missing.len());
        let truth = self.named(condition);
        let about_condition = self.findings.split_off(findings);
        self.findings.extend(about_condition.into_iter().filter(Finding::is_error));
        self.missing.truncate(missing);
        match truth? {
            Truth::Known(truth) => Ok(truth),
            Truth::Undecided(names) => {
                let flags: Vec<_> = names.iter().map(|name| flag_for(name)).collect();
                let advice = if flags.is_empty() {
                    "only a deployment can decide it".to_owned()
                } else {
                    format!("pass {}", flags.join(" "))
                };
                let name = condition.text().unwrap_or_default();
                let message = format!("condition {name} cannot be decided, and its first branch stands in; {advice}");
                self.report(Finding::new(Rule::UndecidedCondition, condition.position, message));
                Ok(true)
            }
        }
    }

    fn named(&mut self, name: &Node) -> Result<Truth, Finding> {
        let broken = |why: &str| {
            Finding::new(Rule::Function, name.position, format!("condition {} {why}", name.text().unwrap_or("?")))
        };
        let definition = name.text().and_then(|name| self.conditions.get(name).copied());
        let definition = definition.ok_or_else(|| broken("is not defined; add it under Conditions"))?;
        if let Some(decided) = self.decided.get(&*definition.key) {
            return decided.clone().ok_or_else(|| broken("is broken or depends on itself"));
        }
        self.decided.insert(&definition.key, None);
        let truth = self.decide(&definition.node)?;
        self.decided.insert(&definition.key, Some(truth.clone()));
        Ok(truth)
    }

    fn decide(&mut self, node: &Node) -> Result<Truth, Finding> {
        let call = node.entries().first().map(|call| (&*call.key, call.node.one_or_many()));
        self.nested(node.position, |resolver| match call {
            Some(("Condition", [name])) => resolver.named(name),
            Some(("Fn::Not", [inner])) => Ok(match resolver.decide(inner)? {
                Truth::Known(truth) => Truth::Known(!truth),
                undecided => undecided,
            }),
            Some(("Fn::And", operands)) => resolver.settled_by(false, operands),
            Some(("Fn::Or", operands)) => resolver.settled_by(true, operands),
            Some(("Fn::Equals", [left, right])) => resolver.equal(left, right),
            Some(("Fn::If", [condition, first, second])) => match resolver.named(condition)? {
                Truth::Known(truth) => resolver.decide(if truth { first } else { second }),
                undecided => Ok(undecided),
            },
            None if node.text().is_some() => Ok(Truth::Known(node.is_true())),
            _ => Err(Finding::new(
                Rule::Function,
                node.position,
                "a condition is Fn::Equals of two values, Fn::And, Fn::Or, Fn::Not or Condition",
            )),
        })
    }

    /// `Fn::And` is settled by one false operand, `Fn::Or` by one true.
    fn settled_by(&mut self, decisive: bool, operands: &[Node]) -> Result<Truth, Finding> {
        let mut needed: Option<Vec<String>> = None;
        for operand in operands {
            match self.decide(operand)? {
                Truth::Known(truth) if truth == decisive => return Ok(Truth::Known(decisive)),
                Truth::Known(_) => {}
                Truth::Undecided(names) => needed.get_or_insert_default().extend(names),
            }
        }
        Ok(needed.map_or(Truth::Known(!decisive), undecided))
    }

    fn equal(&mut self, left: &Node, right: &Node) -> Result<Truth, Finding> {
        let already_missing = self.missing.len();
        let sides = [self.resolve(left)?, self.resolve(right)?];
        if sides.iter().flatten().any(|side| side.any(&Node::is_unknown)) {
            return Ok(undecided(self.missing.split_off(already_missing)));
        }
        let [left, right] =
            sides.map(|side| side.map(|side| side.one_or_many().iter().map(comparable).collect::<Vec<_>>()));
        Ok(Truth::Known(left == right))
    }
}

/// An unquoted `True` reaches CloudFormation as a boolean, which it compares as "true".
fn comparable(node: &Node) -> Option<String> {
    let text = node.text()?;
    Some(if node.kind() == Some(super::Kind::Text) { text.to_owned() } else { text.to_lowercase() })
}

fn undecided(mut names: Vec<String>) -> Truth {
    names.sort();
    names.dedup();
    Truth::Undecided(names)
}
