//! Runs the rules, and collects what they report.

use super::rules::{ForEach, definition};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{CommandRun, Contents, Metadata, Place, ReadUserData, Stack};
use cfn_boot_template::{Basis, Entry, Finding, Rule, Severity, construct_path, nearest};

pub struct Lint<'a> {
    pub stack: &'a Stack<'a>,
    pub findings: Vec<Finding>,
    /// The rule that is running.
    rule: Rule,
    /// Each suggestion compares a name with many others, so a file with thousands of mistakes gets only some.
    suggestions_left: usize,
}

/// What the rules are shown.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Template,
    Resource(&'a Entry),
    Metadata(&'a Metadata<'a>),
    UserData(&'a ReadUserData<'a>),
    Contents(&'a Contents<'a>),
    Boot(&'a Boot<'a>),
}

/// Runs every rule.
pub fn lint(stack: &Stack, user_data: &[ReadUserData], resources: &[&Entry]) -> Vec<Finding> {
    let mut lint = Lint { stack, findings: Vec::new(), rule: Rule::Invalid, suggestions_left: 50_000 };
    lint.check(Subject::Template);
    for resource in resources {
        lint.about(Some(resource), |lint| lint.check(Subject::Resource(resource)));
    }
    for metadata in &stack.metadata {
        lint.about(metadata.resource, |lint| {
            lint.findings.extend(metadata.findings().cloned());
            lint.check(Subject::Contents(&metadata.contents()));
            lint.check(Subject::Metadata(metadata));
        });
    }
    // These two are about the values of metadata.
    let applies = |finding: &&Finding| !matches!(finding.rule, Rule::SecretInMetadata | Rule::UnknownValue);
    for each in user_data {
        lint.about(Some(each.owner), |lint| {
            lint.findings.extend(each.found.findings.iter().filter(applies).cloned());
            lint.check(Subject::Contents(&each.contents()));
            lint.check(Subject::UserData(each));
        });
    }
    Boot::each(stack, user_data, |boot| lint.about(boot.owner, |lint| lint.check(Subject::Boot(boot))));
    lint.findings
}

impl Lint<'_> {
    /// Reports the problem of a command, if it has one.
    pub fn report_command(&mut self, run: CommandRun, problem: Option<String>) {
        if let Some(message) = problem {
            self.report(&run.place(), message);
        }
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

    fn check(&mut self, subject: Subject) {
        for rule in Rule::ALL {
            self.rule = *rule;
            definition(*rule).checks.iter().for_each(|check| self.call(*check, subject));
        }
    }

    fn call(&mut self, check: ForEach, subject: Subject) {
        match (check, subject) {
            (ForEach::Template(check), Subject::Template) => check(self),
            (ForEach::Resource(check), Subject::Resource(resource)) => check(resource, self),
            (ForEach::Metadata(check), Subject::Metadata(metadata)) => check(metadata, self),
            (ForEach::Step(check), Subject::Metadata(metadata)) => metadata.steps().for_each(|step| check(step, self)),
            (ForEach::UserData(check), Subject::UserData(user_data)) => check(user_data, self),
            (ForEach::File(check), Subject::Contents(all)) => all.files.iter().for_each(|file| check(file, self)),
            (ForEach::Script(check), Subject::Contents(all)) => all.shell_scripts().for_each(|each| check(each, self)),
            (ForEach::Command(check), Subject::Contents(all)) => {
                all.shell_scripts().flat_map(|script| script.runs()).for_each(|run| check(run, self))
            }
            (ForEach::Call(check), Subject::Contents(all)) => all.calls().for_each(|run| check(run, self)),
            (ForEach::Boot(check), Subject::Boot(boot)) => check(boot, self),
            _ => {}
        }
    }

    /// Adapts the findings of `run` to their resource. One whose condition is false is not created, so nothing in it is
    /// an error.
    fn about(&mut self, resource: Option<&Entry>, run: impl FnOnce(&mut Self)) {
        let first = self.findings.len();
        run(self);
        let Some(resource) = resource.filter(|_| self.findings.len() > first) else { return };
        let mut found = self.findings.split_off(first);
        if self.stack.document.is_left_out(resource) {
            found = found.iter().filter(|finding| finding.basis != Basis::Values).map(Finding::as_warning).collect();
        }
        if let Some(path) = construct_path(resource) {
            for finding in found.iter_mut().filter(|finding| finding.basis != Basis::Name) {
                finding.message += &format!(" (construct {path})");
            }
        }
        self.findings.append(&mut found);
    }
}
