//! Runs the rules, and collects what they report.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::causes::keep_only_causes;
use super::rules::{ForEach, definition};
use cfn_boot_analysis::boot::{Boot, SignalTally};
use cfn_boot_analysis::read::{CommandRun, Contents, Metadata, Place, ReadUserData, Stack};
use cfn_boot_template::{Basis, Entry, Fact, Finding, Position, Rule, Severity, construct_path, nearest};

pub struct Lint<'a> {
    pub stack: &'a Stack<'a>,
    pub findings: Vec<Finding>,
    /// Of the boots up to the one that is being checked.
    pub signals: SignalTally,
    /// What is sure to fail if it runs, and the commands and steps whose failure is sure to end a boot.
    failures: BTreeSet<(Rule, Spot)>,
    fatal: BTreeSet<Spot>,
    /// The path of each user data that cloud-init does not run at all.
    pub never_run: BTreeSet<Vec<Arc<str>>>,
    /// The rule that is running.
    rule: Rule,
    /// Each suggestion compares a name with many others, so a file with thousands of mistakes gets only some.
    suggestions_left: usize,
}

/// A node, and an offset in its text.
type Spot = (Position, Option<usize>);

/// What the rules are shown.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Template,
    Resource(&'a Entry),
    Metadata(&'a Metadata<'a>),
    UserData(&'a ReadUserData<'a>),
    Contents(&'a Contents<'a>),
    Boot(&'a Boot<'a>),
    Waiter(&'a Entry),
}

/// Runs every rule.
pub fn lint(stack: &Stack, user_data: &[ReadUserData], resources: &[&Entry]) -> Vec<Finding> {
    let (findings, signals, failures, fatal, never_run) = Default::default();
    let mut lint =
        Lint { stack, findings, signals, failures, fatal, never_run, rule: Rule::Invalid, suggestions_left: 50_000 };
    lint.check(Subject::Template);
    for resource in resources {
        lint.about(Some(resource), |lint| lint.check(Subject::Resource(resource)));
    }
    for metadata in &stack.metadata {
        lint.about(metadata.resource, |lint| {
            lint.findings.extend(found_while_reading(metadata));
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
    Boot::each(stack, user_data, |boot| {
        lint.signals.add(boot, stack);
        lint.about(boot.owner, |lint| lint.check(Subject::Boot(boot)));
        if !lint.failures.is_empty() && !boot.owner.is_some_and(|owner| stack.document.is_left_out(owner)) {
            lint.fatal.extend(
                boot.fatal_places(stack).iter().map(|place| spot_of(&place.finding(Rule::Invalid, String::new()))),
            );
        }
    });
    for resource in resources.iter().filter(|resource| stack.takes_signals(resource)) {
        lint.about(Some(resource), |lint| lint.check(Subject::Waiter(resource)));
    }
    for finding in &mut lint.findings {
        if lint.fatal.contains(&spot_of(finding)) && lint.failures.contains(&(finding.rule, spot_of(finding))) {
            finding.severity = finding.rule.highest_severity();
        }
    }
    keep_only_causes(&mut lint.findings);
    // Such a text may not even be the script that it looks like, so only what is sure is said about it.
    let is_moot = |finding: &Finding| finding.inside.is_some() && lint.never_run.contains(&finding.path.0);
    lint.findings.retain(|finding| finding.is_error() || finding.rule == Rule::Shebang || !is_moot(finding));
    lint.findings
}

/// `user: root` on a file is ignored too, but root owns the file all the same, so that is a note.
fn found_while_reading(metadata: &Metadata) -> Vec<Finding> {
    let files = metadata
        .steps()
        .filter(|step| step.file.is_some() && step.get("owner").is_none_or(|owner| owner.text() == Some("root")));
    let users = files.filter_map(|step| step.entry.node.entry("user"));
    let harmless: BTreeSet<_> =
        users.filter(|user| user.node.text() == Some("root")).map(|user| user.position).collect();
    let mut findings: Vec<_> = metadata.findings().cloned().collect();
    for finding in findings.iter_mut().filter(|finding| finding.rule == Rule::UnknownKey && !finding.is_error()) {
        if harmless.contains(&finding.position) {
            finding.severity = Severity::Note;
        }
    }
    findings
}

fn spot_of(finding: &Finding) -> Spot {
    (finding.position, finding.inside.as_ref().map(|inside| inside.1))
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

    /// For a command or a step that is sure to fail if it runs. That is an error where the boot ends on it.
    pub fn report_failure(&mut self, place: &Place, message: impl Into<String>) {
        let finding = place.finding(self.rule, message.into());
        self.failures.insert((self.rule, spot_of(&finding)));
        self.findings.push(finding);
    }

    /// The same, if what the rule assumes is known. Otherwise it is a warning.
    pub fn report_failure_if(&mut self, is_known: bool, place: &Place, message: impl Into<String>) {
        if is_known { self.report_failure(place, message) } else { self.report(place, message) }
    }

    /// An error if the deployment or the boot is sure to fail, and otherwise a warning.
    pub fn report_sure_if(&mut self, is_sure: bool, place: &Place, message: impl Into<String>) {
        self.report_as(if is_sure { Severity::Error } else { Severity::Warning }, place, message);
    }

    /// For a case that is more sure or less sure than the rule's usual one.
    pub fn report_as(&mut self, severity: Severity, place: &Place, message: impl Into<String>) {
        self.findings.push(Finding {
            severity: severity.min(self.rule.highest_severity()),
            ..place.finding(self.rule, message.into())
        });
    }

    /// For one of several places that show the same mistake.
    pub fn report_once(&mut self, topic: String, severity: Severity, place: &Place, message: impl Into<String>) {
        self.findings.push(Finding { severity, ..place.finding(self.rule, message.into()).on_topic(topic) });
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
                all.commands().for_each(|run| self.command(check, run))
            }
            (ForEach::Call(check), Subject::Contents(all)) => all.calls().for_each(|run| self.command(check, run)),
            (ForEach::Boot(check), Subject::Boot(boot)) => check(boot, self),
            (ForEach::Waiter(check), Subject::Waiter(resource)) => check(resource, self),
            _ => {}
        }
    }

    /// A mistake in a command that does not run is no error. It matters with other values of the parameters.
    fn command(&mut self, check: fn(CommandRun, &mut Lint), run: CommandRun) {
        let first = self.findings.len();
        check(run, self);
        if run.runs == Fact::No {
            self.downgrade_errors(first);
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
            if self.stack.document.is_checked_elsewhere(resource) {
                return;
            }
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
