use std::collections::{BTreeMap, BTreeSet};

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, What, absolute, installed_by};
use cfn_boot_analysis::read::{CommandRun, WrittenStep, is_among};
use cfn_boot_template::Fact;
use cfn_boot_template::model::Action;
use cfn_boot_template::shell::{is_known, readable};

pub const RULE: Definition = Definition {
    reason: "A command runs if its `test` succeeds. A test that looks for the command's own result skips it on a \
        first boot, and a test for the absence of a file that `files` writes skips it always.",
    frame: Frame::Config,
    bad: "commands: {a: {command: mkdir /srv/app, test: test -d /srv/app}}",
    good: Good::Text("commands: {a: {command: mkdir /srv/app, test: test ! -d /srv/app}}"),
    checks: &[ForEach::Boot(check)],
};

/// A test that asks one question.
struct StepTest<'a> {
    step: &'a WrittenStep,
    question: CommandRun<'a>,
    /// Whether the command runs when the thing is there.
    needs_it: bool,
    path: Option<String>,
}

fn check(boot: &Boot, lint: &mut Lint) {
    // For each path, how many tests want it absent, and how many present.
    let mut counts = BTreeMap::<_, [usize; 2]>::new();
    for guard in boot.steps().filter_map(StepTest::of) {
        guard.path.into_iter().for_each(|path| counts.entry(path).or_default()[usize::from(guard.needs_it)] += 1);
    }
    let (mut written, mut named) = (BTreeSet::new(), BTreeSet::new());
    for event in &boot.events {
        if let Some(run) = event.run().filter(|run| !run.is_one_of("[ test")) {
            named.extend(made_by(run, None));
            if run.is_one_of("rm mv mount") {
                written.clear();
            }
        }
        let What::Step(step) = event.what else { continue };
        if matches!(*step.action, Action::Mount(_)) {
            written.clear();
        }
        if let Some(file) = step.file.as_ref().filter(|_| event.runs == Fact::Yes) {
            written.extend([file.path.as_str(), file.directory()]);
        }
        let Some(guard) = StepTest::of(step) else { continue };
        let is_there = guard.path.as_ref().is_some_and(|path| written.contains(path.as_str()));
        let is_odd = |path: &String| matches!(counts.get(path), Some([(2..), 1])) && !named.contains(path);
        let message = match (guard.needs_it, &guard.path) {
            // It would only make what is there.
            (false, Some(_)) if is_there && guard.only_makes_directories() => continue,
            (false, Some(path)) if is_there => {
                format!(
                    "files has already created {}, so this command never runs; test for something else",
                    readable(path)
                )
            }
            (true, _) if !is_there && guard.is_met_by_own_command() => {
                "this test passes only after the command has run, so it never runs; negate the test".to_owned()
            }
            (true, Some(path)) if !is_there && is_odd(path) => format!(
                "the other commands run while {} is missing, but this one is skipped then; negate the test",
                readable(path)
            ),
            _ => continue,
        };
        lint.report(&step.place_of("test"), message);
    }
}

impl<'a> StepTest<'a> {
    fn of(step: &'a WrittenStep) -> Option<Self> {
        let Action::Command(command) = &*step.action else { return None };
        let script = command.test.as_ref().and(step.scripts.get(usize::from(command.defaults.is_some())))?;
        let on_success = match &script.trace.invocations[..] {
            [_] => true,
            [_, then, otherwise] if then.program() == "exit" && otherwise.program() == "exit" => then.operand(0) == "0",
            _ => return None,
        };
        let question = CommandRun { script, index: 0 };
        let words: Vec<_> =
            question.arguments().iter().map(|word| word.text.as_str()).filter(|word| *word != "]").collect();
        let (is_negated, path) = match words[..] {
            _ if !is_among(question.program(), "[ test") => {
                (question.has(&["-v"]) && question.program() == "grep", None)
            }
            ["!", "-e" | "-f" | "-d" | "-L" | "-x", path] => (true, Some(path)),
            ["-e" | "-f" | "-d" | "-L" | "-x", path] => (false, Some(path)),
            _ => return None,
        };
        let path = path.map(|path| absolute(path, command.cwd.as_deref()));
        Some(Self { step, question, needs_it: on_success ^ is_negated ^ question.is_negated, path })
    }

    fn only_makes_directories(&self) -> bool {
        let makes_it = |run: CommandRun| run.program() == "mkdir" && made_by(run, None) == self.path.as_slice();
        self.step.scripts.last().is_some_and(|script| script.runs().all(makes_it))
    }

    fn is_met_by_own_command(&self) -> bool {
        let Some(script) = self.step.scripts.last() else { return false };
        let (question, directory) = (self.question, self.step.entry.node.get_text("cwd"));
        let names = |run: CommandRun, name: &str| run.operands().any(|word| word.text == name);
        let adds_account = |name: &str| {
            script.runs().any(|run| run.is_one_of("useradd adduser groupadd addgroup") && names(run, name))
        };
        let installs = |name: &str| {
            script
                .runs()
                .any(|run| !run.has(&["--upgrade", "-U"]) && installed_by(run).iter().any(|word| word.text == name))
        };
        let text = question.operand(0).trim_matches(['^', '$', ':', '[', ']']);
        match (&self.path, question.program()) {
            (Some(path), _) => {
                script.runs().any(|run| made_by(run, directory).contains(path))
                    && !script
                        .runs()
                        .any(|run| run.is_one_of("rm unlink") || run.operand(0) == path && run.is_one_of("mv cp"))
                    && !path.starts_with("/etc/")
            }
            (_, "id") => adds_account(text),
            (_, "getent") => adds_account(question.operand(1)),
            (_, "which" | "command" | "rpm" | "dpkg") => installs(text),
            (_, "gem" | "pip" | "pip3") => installs(question.operand(1)),
            (_, "grep") if is_among(question.operand(1), "/etc/passwd /etc/group") => adds_account(text),
            (_, "grep") if text.starts_with("amzn2extra-") => {
                script.runs().any(|run| run.program() == "amazon-linux-extras" && run.operand(0) != "disable")
            }
            (_, "grep") => script.runs().any(|run| {
                run.outputs.iter().any(|output| output.appends && output.path.text == question.operand(1))
                    && run.arguments().iter().any(|word| is_known(text) && text.len() > 3 && word.text.contains(text))
            }),
            _ => false,
        }
    }
}

/// The paths that a command plainly creates.
fn made_by(run: CommandRun, directory: Option<&str>) -> Vec<String> {
    let named = match run.program() {
        "mkdir" | "touch" => run.operands().collect(),
        "ln" | "mv" | "git" => run.operands().last().into_iter().collect(),
        "curl" | "wget" => run.value_of(&["-o", "-O"]).into_iter().collect(),
        _ => Vec::new(),
    };
    let written = run.invocation().outputs.iter().filter(|output| !output.appends).map(|output| &output.path);
    named.into_iter().chain(written).map(|word| absolute(&word.text, run.directory.as_deref().or(directory))).collect()
}
