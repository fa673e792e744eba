//! Conditions, in three-valued logic: one that lacks a value is decided only if the value cannot matter.

use super::resolver::{FunctionResolver, Reading, Truth, flag_for};
use super::{Basis, Finding, Node, Rule};

const USAGE: &str = "a condition is Fn::Equals of two values, Fn::And, Fn::Or, Fn::Not or Condition";

impl FunctionResolver<'_> {
    /// Decides the condition of an `Fn::If`. An undecided one is reported, and is true unless the variant says otherwise.
    pub fn takes_first_branch(&mut self, condition: &Node) -> Result<bool, Finding> {
        // What the condition looked up is not part of the value, so it must not be reported as such.
        let (findings, missing) = (self.findings.len(), self.missing.len());
        let truth = self.named(condition);
        let about_condition = self.findings.split_off(findings);
        self.findings.extend(about_condition.into_iter().filter(Finding::is_error));
        self.missing.truncate(missing);
        let takes_other = self.reading == Reading::OtherBranches;
        match truth? {
            Truth::Known(truth) => Ok(truth != takes_other),
            Truth::Undecided(names) => {
                let flags: Vec<_> = names.iter().map(|name| flag_for(name)).collect();
                let advice = if flags.is_empty() {
                    "it is decided at deploy time".to_owned()
                } else {
                    format!("pass {}", flags.join(" "))
                };
                let name = condition.text().unwrap_or_default();
                let truth = self.scope.truths.by_name.get(name).copied().unwrap_or(true);
                let branch = if truth { "first" } else { "second" };
                let message = format!("condition {name} cannot be decided, and its {branch} branch is used; {advice}");
                self.report(Finding::new(Rule::UndecidedCondition, condition.position, message).based_on(Basis::Name));
                Ok(truth != takes_other)
            }
        }
    }

    pub fn named(&mut self, name: &Node) -> Result<Truth, Finding> {
        // Inside a loop, a function may compute the name.
        let computed = if name.is_map() { self.resolve(name)? } else { None };
        let name = computed.as_ref().unwrap_or(name);
        let conditions = &self.scope.conditions;
        let broken = |why: &str| {
            Finding::new(Rule::Function, name.position, format!("condition {} {why}", name.text().unwrap_or("?")))
        };
        let definition = name.text().and_then(|name| conditions.get(name));
        if definition.is_none() && (self.scope.may_be_added("") || conditions.keys().any(|key| key.starts_with("Fn::")))
        {
            return Ok(Truth::Undecided(Vec::new()));
        }
        let definition = definition.ok_or_else(|| broken("is not defined; add it under Conditions"))?;
        if let Some(truth) = self.scope.truths.by_name.get(&*definition.key).filter(|_| self.scope.truths.are_forced) {
            return Ok(Truth::Known(*truth));
        }
        if let Some(decided) = self.decided.get(&*definition.key) {
            return decided.clone().ok_or_else(|| broken("is broken or depends on itself"));
        }
        self.decided.insert(&definition.key, None);
        let truth = self.decide(&definition.node)?;
        self.decided.insert(&definition.key, Some(truth.clone()));
        Ok(truth)
    }

    pub fn decide(&mut self, node: &Node) -> Result<Truth, Finding> {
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
            _ => Err(Finding::new(Rule::Function, node.position, USAGE)),
        })
    }

    /// Decides `Fn::And`, for which one false operand is decisive, or `Fn::Or`, for which one true is.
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
        let texts =
            |side: &Node| side.one_or_many().iter().map(|item| item.delivered_text().map(str::to_owned)).collect();
        let [left, right]: [Option<Vec<_>>; 2] = sides.map(|side| side.as_ref().map(texts));
        Ok(Truth::Known(left == right))
    }
}

fn undecided(mut names: Vec<String>) -> Truth {
    names.sort();
    names.dedup();
    Truth::Undecided(names)
}
