//! What a rehearsal showed, and what it did not.

mod advice;
mod cause;
mod files;
mod gaps;

use std::path::PathBuf;

use serde_json::{Value, json};

pub use cause::{has_signalled, of_boot as failure_of_boot};

use super::Rehearsal;
use super::machine::changes::PathChange;
use super::observed::Observed;
use super::stack::INSTANCE_ID;
use cfn_boot_agent::journal::{
    Delivery, FORMAT, Header, Outcome, Planned, Receipt, Record, Run, RunStatus, StepResult,
};
use cfn_boot_agent::signal::SignalStatus;
use cfn_boot_runtime::{Failure, exit, log};
use gaps::{Gaps, without_repeats};

pub struct RehearsalVerdict<'a> {
    rehearsal: &'a Rehearsal,
    boot: Stage,
    /// `None` without `--from`, and if the boot has failed.
    update: Option<Stage>,
    gaps: Gaps,
    /// The flags for what could not be fetched.
    stubs_needed: Vec<String>,
    warnings: Vec<String>,
    changes: Vec<(PathBuf, PathChange)>,
    test_exit_code: Option<u8>,
}

/// The boot, or the update.
struct Stage {
    observed: Observed,
    failure: Option<Failure>,
}

impl<'a> RehearsalVerdict<'a> {
    pub fn of(
        rehearsal: &'a Rehearsal,
        boot: Observed,
        update: Option<Observed>,
        changes: Vec<(PathBuf, PathChange)>,
    ) -> Self {
        let stage = |failure: Option<Failure>, observed, name: Option<String>| {
            let named = failure.map(|failure| name.into_iter().fold(failure, Failure::during));
            Stage { observed, failure: named.map(log::masked_failure) }
        };
        let planned = rehearsal.update.as_ref();
        let of_boot = planned.map(|it| format!("the first boot, from {}", it.old_name));
        let of_update = planned.map(|it| format!("the update to {}", it.new_name));
        let boot = stage(cause::of_boot(rehearsal, &boot), boot, of_boot);
        let update = update.map(|observed| stage(cause::of_update(rehearsal, &observed), observed, of_update));
        let last = update.as_ref().unwrap_or(&boot);
        let scenario = planned.filter(|_| update.is_some()).map_or(&rehearsal.scenario, |it| &it.scenario);
        let stages: Vec<_> = [&boot].into_iter().chain(&update).map(|stage| &stage.observed).collect();
        let mut warnings = advice::warnings(rehearsal, &stages, last.failure.is_none());
        if update.as_ref().is_some_and(|it| it.failure.is_none() && it.observed.has_run(super::update::CFN_INIT))
            && planned.is_some_and(|it| it.changes_metadata_of(&rehearsal.scenario))
        {
            warnings.push("no hook of cfn-hup ran for this change, so the rehearsal ran cfn-init itself".to_owned());
        }
        Self {
            gaps: Gaps::of(rehearsal, &boot.observed, update.as_ref().map(|update| &update.observed)),
            stubs_needed: without_repeats(advice::stubs_needed(rehearsal, scenario, &last.observed)),
            warnings: without_repeats(warnings),
            test_exit_code: None,
            rehearsal,
            boot,
            update,
            changes,
        }
    }

    fn last(&self) -> &Stage {
        self.update.as_ref().unwrap_or(&self.boot)
    }

    /// The name of the last stage.
    fn stage_name(&self) -> &'static str {
        if self.update.is_some() { "update" } else { "boot" }
    }

    pub fn exit_code(&self) -> u8 {
        let code = self.test_exit_code.unwrap_or_else(|| self.last().exit_code());
        let is_refused = self.rehearsal.options.is_strict && !self.warnings.is_empty();
        if code == 0 && is_refused { exit::FAILURE } else { code }
    }

    pub fn has_succeeded(&self) -> bool {
        self.last().failure.is_none()
    }

    /// `None` if the test could not be run.
    pub fn take_test(&mut self, exit_code: Option<u8>) {
        let stage = self.stage_name();
        let result = exit_code
            .map_or(format!("was not run, as the {stage} did not finish"), |code| format!("exited with {code}"));
        log::print(format!("The test {result}.\n"));
        self.test_exit_code = exit_code.or(self.last().failure.is_none().then_some(exit::FAILURE));
    }

    pub fn show(&self) {
        let (gaps, failure) = (&self.gaps, &self.last().failure);
        let not_performed =
            gaps.steps.iter().filter(|_| self.rehearsal.is_full()).chain(&gaps.others).cloned().collect();
        let invented = gaps.invented.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let sections = [
            ("Not performed", &not_performed),
            ("Faked", &gaps.faked),
            ("Stubs", &gaps.stubs),
            ("Invented values, which -p overrides", &invented),
        ];
        for (title, lines) in sections.into_iter().filter(|(_, lines)| !lines.is_empty()) {
            log::print(format!("\n{title}:\n{}", indented(lines)));
        }
        let installed = &self.last().observed.installed;
        let files = match (&self.rehearsal.update, &self.update) {
            (None, _) => files::describe(&self.changes, installed, "").join("\n") + "\n\n",
            (_, Some(_)) => files::describe(&self.changes, installed, " in the update").join("\n") + "\n\n",
            (Some(_), None) => String::new(),
        };
        log::print(log::fit_to_show(&format!("\n{files}")));
        self.warnings.iter().for_each(log::warn);
        failure.iter().for_each(log::error);
        if failure.is_some() && !self.stubs_needed.is_empty() {
            let flags = indented(&self.stubs_needed);
            log::say(format!("To rehearse without downloading these, give each a local file:\n{}", flags.trim_end()));
        }
        let closing = if self.rehearsal.scenario.stack.has_template || self.boot.observed.signals().next().is_some() {
            "Nothing was sent to CloudFormation, and this machine is unchanged."
        } else {
            "This machine is unchanged."
        };
        log::print(log::fit_to_show(&format!("{} {closing}\n", self.sentence())));
    }

    fn sentence(&self) -> String {
        let code = self.last().exit_code();
        let result = match (&self.rehearsal.update, &self.update) {
            (None, _) => self.result_of_boot(),
            (Some(_), None) => format!("The first boot failed with exit code {code}, so the update was not tried"),
            (_, Some(_)) if code == 0 => "The first boot and the update ran without a failure".to_owned(),
            (_, Some(_)) => format!("After a first boot without a failure, the update failed with exit code {code}"),
        };
        let result = match self.warnings.len() {
            count @ 1.. if code == 0 => format!("{result}, with {}", log::counted(count, "warning")),
            _ => result,
        };
        match (self.gaps.summary(), code) {
            (Some(gaps), 0) => format!("{result}. This does not prove the real {}: {gaps}.", self.stage_name()),
            (Some(gaps), _) => format!("{result}. It differed from a real {}: {gaps}.", self.stage_name()),
            (None, _) => format!("{result}."),
        }
    }

    /// It says what the boot would do only if nothing was left out.
    fn result_of_boot(&self) -> String {
        let code = self.boot.exit_code();
        let signals: Vec<_> = self.boot.observed.signals().map(ToString::to_string).collect();
        match (self.rehearsal.is_full(), code) {
            (true, _) if signals.is_empty() && !cause::is_awaited(&self.rehearsal.scenario, &self.boot.observed) => {
                let end = match code {
                    0 => "ended without a failure".to_owned(),
                    _ => format!("failed with exit code {code}"),
                };
                format!("The rehearsed boot {end}; it sent no signal, and nothing is known to wait for one")
            }
            (true, _) if signals.is_empty() => "The rehearsed boot sent no signal".to_owned(),
            (true, 0) => format!("The rehearsed boot sent {}", signals.join(" and ")),
            (true, _) => format!("The rehearsed boot failed; it sent {}", signals.join(" and ")),
            (false, _) if self.gaps.summary().is_none() => {
                format!("The boot would signal {} and exit with {code}", SignalStatus::of(code).word())
            }
            (false, 0) => "No step that ran has failed".to_owned(),
            (false, _) => format!("The rehearsal ended in FAILURE, with exit code {code}"),
        }
    }

    /// The document of `status --json`, with the fields of a rehearsal.
    pub fn to_json(&self) -> String {
        let status = |stage: &Stage| {
            serde_json::to_value(RunStatus::of(&stage.as_run(self.rehearsal.is_full()))).unwrap_or_default()
        };
        let mut document = status(self.last());
        let files =
            self.changes.iter().map(|(path, change)| json!({"path": path.to_string_lossy(), "change": change.word()}));
        let gaps = &self.gaps;
        let added = json!({
            "verdict": self.sentence(),
            "stage": self.stage_name(),
            "first_boot": self.update.as_ref().map(|_| status(&self.boot)),
            "complete": gaps.summary().is_none(),
            "image": self.rehearsal.options.image,
            "files": files.collect::<Vec<_>>(),
            "not_performed": Vec::from_iter(gaps.steps.iter().chain(&gaps.others)),
            "faked": gaps.faked,
            "stubs": gaps.stubs,
            "invented": gaps.invented,
            "stubs_needed": self.stubs_needed,
            "warnings": self.warnings,
            "test_exit_code": self.test_exit_code,
        });
        if let (Value::Object(document), Value::Object(added)) = (&mut document, added) {
            document.extend(added);
        }
        mask(&mut document);
        format!("{document:#}\n")
    }
}

impl Stage {
    fn exit_code(&self) -> u8 {
        self.failure.as_ref().map_or(0, |failure| failure.exit_code)
    }

    fn as_run(&self, is_full: bool) -> Run {
        let observed = &self.observed;
        let mut run =
            Run::new(Header { format: FORMAT, at: observed.started, boot_id: None, hardware_id: None, request: None });
        run.take(Record::Identified { instance_id: INSTANCE_ID.to_owned() });
        let steps = observed.steps.iter().map(|step| step.label.clone()).collect();
        run.take(Record::Planned(Planned { steps, ..Planned::default() }));
        for (index, step) in observed.steps.iter().enumerate().filter(|(_, step)| step.result != StepResult::NotRun) {
            run.take(Record::StepFinished { step: index, result: step.result, seconds: step.seconds });
        }
        let step = observed.failed.as_ref().map(|(step, _)| *step);
        run.take(Record::Decided(Outcome { at: observed.finished, failure: self.failure.clone(), step }));
        for signal in observed.signals().filter(|_| is_full) {
            let delivery = Delivery { target: signal.kind, receipt: Receipt::Delivered, detail: signal.to_string() };
            run.take(Record::Delivery(delivery));
        }
        run
    }
}

fn indented(lines: &[String]) -> String {
    lines.iter().map(|line| format!("  {}\n", log::one_line(&log::masked(line)))).collect()
}

/// Masks every text. The words that a program reads stay as they are, even if a secret is one of them.
fn mask(value: &mut Value) {
    const FIXED: [&str; 8] = ["stage", "outcome", "result", "section", "change", "target", "receipt", "started"];
    match value {
        Value::String(text) => *text = log::masked(text),
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::Object(fields) => {
            fields.iter_mut().filter(|(key, _)| !FIXED.contains(&key.as_str())).for_each(|(_, value)| mask(value))
        }
        _ => {}
    }
}
