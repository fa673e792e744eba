//! What a new run may take over from an earlier one that is not over.

use super::{Request, Run, StackSignal, StackTarget};
use crate::host::machine;
use crate::signal::TargetKind;

impl Request {
    /// A copy that does not signal these.
    pub fn without(&self, kinds: &[TargetKind]) -> Self {
        let mut request = self.clone();
        for kind in kinds {
            match kind {
                TargetKind::Stack => request.stack_signal = StackSignal::No,
                TargetKind::WaitHandle => request.other_targets.wait_handle = None,
                TargetKind::LifecycleHook => request.other_targets.lifecycle_hook = None,
            }
        }
        request
    }
}

impl Run {
    /// Its pending signals whose target the new request signals too.
    pub fn targets_shared_with(&self, new: &Request) -> Vec<TargetKind> {
        let Some(own) = self.request() else { return Vec::new() };
        let is_shared = |kind: &TargetKind| match (kind, &self.stack_target, StackTarget::of(new)) {
            // A stack may be written as its name or as its ARN.
            (TargetKind::Stack, StackTarget::Resource(ours), StackTarget::Resource(theirs)) => {
                ours.to_string() == theirs.to_string()
            }
            (TargetKind::Stack, _, theirs) => theirs != StackTarget::Nobody,
            (TargetKind::WaitHandle, ..) => own.other_targets.wait_handle == new.other_targets.wait_handle,
            (TargetKind::LifecycleHook, ..) => new.has_hook(),
        };
        self.undelivered().into_iter().filter(is_shared).collect()
    }

    /// Whether a reboot or a shutdown has interrupted it with steps left, which `resume` is about to perform.
    pub fn awaits_resume(&self) -> bool {
        let has_steps_left =
            self.planned.as_ref().is_none_or(|planned| self.starting_point().step < planned.steps.len());
        let is_suspended = self.suspension.is_some() || self.rebooting.is_some() || self.boot_id != machine::boot_id();
        self.is_pending() && self.outcome.is_none() && has_steps_left && is_suspended
    }

    /// Whether replacing it would leave someone waiting for ever, or drop steps that the new run does not repeat.
    pub fn must_end_before(&self, new: &Request) -> bool {
        let Some(own) = self.request().filter(|_| self.outcome.is_none()) else { return false };
        let (pending, shared) = (self.undelivered(), self.targets_shared_with(new));
        let is_repeat = (&own.origin, &own.selection.resource, &own.selection.config_sets)
            == (&new.origin, &new.selection.resource, &new.selection.config_sets);
        pending != shared || (self.awaits_resume() && !is_repeat)
    }
}
