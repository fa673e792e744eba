//! A run as `status --json` and the report show it. Fields may be added, but are never removed or redefined.

use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::{Delivery, Receipt, Run, StepResult, now};
use crate::signal::SignalStatus;
use cfn_boot_runtime::Failure;
use cfn_boot_template::plan::Label;

const VERSION: u32 = 1;

#[derive(Serialize)]
pub struct RunStatus<'a> {
    version: u32,
    pub outcome: &'static str,
    pub exit_code: Option<u8>,
    instance_id: Option<&'a str>,
    pub started: String,
    pub seconds: f64,
    pub steps: Vec<StepStatus<'a>>,
    /// The step that has started and not finished.
    pub running: Option<&'a Label>,
    failure: Option<FailureStatus<'a>>,
    /// Set while a shutdown has interrupted the run.
    suspended: Option<FailureStatus<'a>>,
    pub signals: Vec<Delivery>,
}

#[derive(Serialize)]
pub struct StepStatus<'a> {
    #[serde(flatten)]
    pub label: &'a Label,
    pub seconds: f64,
    pub result: StepResult,
}

#[derive(Serialize)]
struct FailureStatus<'a> {
    step: Option<&'a Label>,
    message: &'a str,
    output: &'a [String],
}

impl<'a> RunStatus<'a> {
    pub fn of(run: &'a Run) -> Self {
        let outcome = run.outcome.as_ref();
        let steps = run.planned.iter().flat_map(|planned| &planned.steps).enumerate().map(|(index, label)| {
            let (result, seconds) = run.finished.get(&index).copied().unwrap_or((StepResult::NotRun, 0.0));
            StepStatus { label, seconds, result }
        });
        let untried = run.undelivered().into_iter().filter(|target| !run.deliveries.contains_key(target));
        let unsent = |target| Delivery { target, receipt: Receipt::Pending, detail: "not sent yet".to_owned() };
        let describe = |failure: &'a Failure, step: Option<usize>| FailureStatus {
            step: step.and_then(|step| run.label(step)),
            message: &failure.message,
            output: &failure.output,
        };
        let seconds = (outcome.map_or_else(now, |outcome| outcome.at) - run.header.at).max(0.0);
        let suspension = run.suspension.as_ref().filter(|_| outcome.is_none());
        Self {
            version: VERSION,
            outcome: outcome.map_or("RUNNING", |outcome| SignalStatus::of(outcome.exit_code()).word()),
            exit_code: run.exit_code(),
            instance_id: run.instance_id.as_deref(),
            started: timestamp(run.header.at),
            seconds: (seconds * 1000.0).round() / 1000.0,
            steps: steps.collect(),
            running: run.current.filter(|_| outcome.is_none()).and_then(|step| run.label(step)),
            failure: outcome.and_then(|outcome| Some(describe(outcome.failure.as_ref()?, outcome.step))),
            suspended: suspension.map(|failure| describe(failure, run.current)),
            signals: run.deliveries.values().cloned().chain(untried.map(unsent)).collect(),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default()
    }
}

/// A stored time in RFC 3339.
pub fn timestamp(at: f64) -> String {
    // The formatter does not accept a year after 9999.
    let time = SystemTime::UNIX_EPOCH + Duration::try_from_secs_f64(at.min(2e11)).unwrap_or_default();
    humantime::format_rfc3339_seconds(time).to_string()
}
