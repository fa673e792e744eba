//! The answer to whether a machine has drifted, as notes, as JSON and as an exit code.

use serde_json::{Value, json};

use cfn_boot_runtime::log;
use cfn_boot_template::plan::Plan;
use cfn_boot_template::plan::history::History;
use cfn_boot_tools::predict::{self, Drift, Machine, Prediction};

const MOST_LISTED_STEPS: usize = 10;

pub struct DriftReport<'a> {
    plan: &'a Plan,
    steps: Vec<Drift>,
    /// Drift that belongs to no step, as sentences.
    reasons: Vec<String>,
    why_no_record: Option<String>,
}

impl<'a> DriftReport<'a> {
    pub fn new(plan: &'a Plan, predictions: &mut [Prediction], machine: &dyn Machine, history: History) -> Self {
        let steps = predict::find_drift(plan, predictions, machine, &history);
        let (mut reasons, pending) = (history.failures, machine.pending_restarts());
        reasons.extend(plan.restarts_outside(&pending).map(|(name, pending)| {
            let causes = pending.describe_causes();
            format!("an earlier run changed {causes} and has not restarted {name}, which is not in this plan")
        }));
        Self { plan, steps, reasons, why_no_record: history.why_no_record }
    }

    pub fn has_drift(&self) -> bool {
        !self.reasons.is_empty() || self.steps.contains(&Drift::Found)
    }

    /// `plan` has the steps already.
    pub fn add_to_json(&self, plan: &mut Value) {
        for (step, drift) in plan["steps"].as_array_mut().into_iter().flatten().zip(&self.steps) {
            step["drift"] = json!((*drift != Drift::NotCompared).then_some(*drift == Drift::Found));
        }
        plan["drift"] = json!({
            "found": self.has_drift(),
            "reasons": self.reasons,
            "not_compared": self.count(Drift::NotCompared),
            "no_record": self.why_no_record,
        });
    }

    /// What every plan says.
    pub fn say_reasons(&self) {
        self.reasons.iter().for_each(|reason| log::say(format!("note: {reason}")));
    }

    /// What the exit code rests on.
    pub fn say_verdict(&self) {
        self.list(Drift::Found, "drift");
        self.list(Drift::NotCompared, "not compared");
        let not_compared = self.count(Drift::NotCompared);
        if not_compared > 0 {
            let start = if self.has_drift() { "" } else { "no drift was found, but " };
            let why = self.why_no_record.as_ref().map(|why| format!("; {why}")).unwrap_or_default();
            log::say(format!("note: {start}{} could not be compared{why}", log::counted(not_compared, "step")));
        }
        let downloads = self.plan.steps.iter().zip(&self.steps).filter(|(_, drift)| **drift == Drift::None);
        let unpinned = downloads
            .filter_map(|(step, _)| step.action.download())
            .filter(|download| download.sha256.is_none() && !download.location.is_secret())
            .count();
        if unpinned > 0 && !self.has_drift() {
            let downloads = log::counted(unpinned, "download");
            log::say(format!("note: for {downloads} without a sha256, new content at the same URL is not detected"));
        }
    }

    fn count(&self, wanted: Drift) -> usize {
        self.steps.iter().filter(|drift| **drift == wanted).count()
    }

    fn list(&self, wanted: Drift, title: &str) {
        let steps = self.plan.steps.iter().zip(&self.steps).filter(|(_, drift)| **drift == wanted);
        steps.take(MOST_LISTED_STEPS).for_each(|(step, _)| log::say(format!("{title}: {}", step.label)));
        if let Some(more @ 1..) = self.count(wanted).checked_sub(MOST_LISTED_STEPS) {
            log::say(format!("{title}: {}", log::counted(more, "more step")));
        }
    }
}
