//! What a rule reports to.

use super::rules::{Check, definition};
use cfn_boot_analysis::read::{Contents, Place, Stack};
use cfn_boot_template::{Basis, Entry, Finding, Rule, Severity, construct_path, nearest};

pub struct Lint<'a> {
    pub stack: &'a Stack<'a>,
    pub findings: Vec<Finding>,
    checks: std::rc::Rc<[(Rule, Check)]>,
    rule: Rule,
    /// Each suggestion compares a name with many others, so a file with thousands of mistakes gets only some.
    suggestions_left: usize,
}

impl<'a> Lint<'a> {
    pub fn new(stack: &'a Stack<'a>) -> Self {
        let checks = Rule::ALL.iter().flat_map(|rule| definition(*rule).checks.iter().map(|check| (*rule, *check)));
        Self { stack, findings: Vec::new(), checks: checks.collect(), rule: Rule::Invalid, suggestions_left: 50_000 }
    }

    pub fn report(&mut self, place: &Place, message: impl Into<String>) {
        self.findings.push(place.finding(self.rule, message.into()));
    }

    /// Below the rule's own severity, for a case that is less sure.
    pub fn report_as(&mut self, severity: Severity, place: &Place, message: impl Into<String>) {
        self.findings
            .push(Finding { severity: severity.min(self.rule.severity()), ..place.finding(self.rule, message.into()) });
    }

    /// Turns the errors from this index on into warnings.
    pub fn downgrade_errors(&mut self, first: usize) {
        self.findings[first..].iter_mut().for_each(|finding| *finding = finding.as_warning());
    }

    pub fn nearest<'n>(&mut self, word: &str, candidates: impl IntoIterator<Item = &'n str>) -> Option<&'n str> {
        let left = &mut self.suggestions_left;
        nearest(word, candidates.into_iter().take_while(|_| left.checked_sub(1).map(|less| *left = less).is_some()))
    }

    pub fn extend<'f>(&mut self, findings: impl Iterator<Item = &'f Finding>) {
        self.findings.extend(findings.cloned());
    }

    pub fn each(&mut self, mut run: impl FnMut(Check, &mut Self)) {
        for (rule, check) in self.checks.clone().iter() {
            self.rule = *rule;
            run(*check, self);
        }
    }

    pub fn contents(&mut self, contents: &Contents) {
        self.each(|check, lint| match check {
            Check::Script(check) => {
                contents.scripts.iter().filter(|script| script.is_shell()).for_each(|script| check(script, lint))
            }
            Check::Call(check) => {
                contents.scripts.iter().flat_map(|script| script.calls()).for_each(|run| check(run, lint))
            }
            Check::Command(check) => contents
                .scripts
                .iter()
                .filter(|script| script.is_shell())
                .flat_map(|script| script.runs())
                .for_each(|run| check(run, lint)),
            Check::File(check) => contents.files.iter().for_each(|file| check(file, lint)),
            _ => {}
        });
    }

    /// A resource whose condition is false is not created, so nothing in it is an error.
    pub fn about(&mut self, resource: Option<&Entry>, run: impl FnOnce(&mut Self)) {
        let first = self.findings.len();
        run(self);
        let Some(resource) = resource.filter(|_| self.findings.len() > first) else { return };
        let mut found = self.findings.split_off(first);
        if self.stack.document.is_left_out(resource) {
            found = found.iter().filter(|finding| finding.basis != Basis::Values).map(Finding::as_warning).collect();
        }
        if let Some(path) = construct_path(resource) {
            found
                .iter_mut()
                .filter(|finding| finding.basis != Basis::Name)
                .for_each(|finding| finding.message += &format!(" (construct {path})"));
        }
        self.findings.append(&mut found);
    }
}
