//! The account that a rehearsal pretends to be in: the stack's metadata, every kind of signal, and the stubbed secrets.

use super::{AwsEvent, CREATED, ReceivedSignal, StandIn, UPDATED};
use crate::machine::SHUTDOWN_NOW;
use crate::stack::{FakeResource, FakeStack, INSTANCE_ID};
use crate::waiting::{check_handle, check_hook};
use cfn_boot_agent::signal::TargetKind;
use cfn_boot_fake_aws::api::{AwsAccount, GroupMembership, LogChange, StackResource};
use cfn_boot_fake_aws::{ApiError, ApiResult, Incoming, Outgoing};
use cfn_boot_runtime::threads::lock;
use cfn_boot_template::model::{Location, SecretReference};

/// When every resource was created, in seconds since 1970.
const FIRST_TIMESTAMP: u64 = 1_735_689_600;

impl AwsAccount for StandIn<'_> {
    fn resource(&self, stack: &str, name: &str) -> ApiResult<StackResource> {
        let resource = self.find(stack, name)?;
        if !resource.problems.is_empty() {
            let problems = Vec::from_iter(resource.problems.clone()).join("; ");
            return Err(ApiError::validation(format!("the rehearsal cannot resolve it: {problems}")));
        }
        // A hook of cfn-hup can watch the time.
        let is_changed = self.stack.resources.get(name).is_some_and(|old| old.metadata != resource.metadata);
        let updated = FIRST_TIMESTAMP + u64::from(is_changed);
        Ok(StackResource { metadata: resource.metadata.clone(), updated, ..self.summary(name) })
    }

    fn resources_beside(&self, _physical_id: &str) -> ApiResult<Vec<StackResource>> {
        Ok(vec![self.summary(&self.stack.own)])
    }

    fn signal(&self, stack: &str, resource: &str, id: &str, status: &str) -> ApiResult<()> {
        let target = format!("{}/{resource}", stack.split('/').nth(1).unwrap_or(stack));
        let signal =
            ReceivedSignal { target, ..ReceivedSignal::new(TargetKind::Stack, resource, id, status == "SUCCESS") };
        let accepted = self.check_target(stack, resource, id).and_then(|()| self.accept(signal));
        accepted.inspect_err(|error| self.note(&AwsEvent::BadSignal(error.message.clone())))
    }

    fn membership(&self) -> GroupMembership {
        GroupMembership {
            instance_id: INSTANCE_ID.to_owned(),
            group: self.stack.own.clone(),
            lifecycle_state: "Pending:Wait".to_owned(),
            reuses_instances: false,
        }
    }

    fn complete_hook(&self, _group: &str, hook: &str, result: &str) -> ApiResult<()> {
        self.accept(ReceivedSignal::new(TargetKind::LifecycleHook, hook, INSTANCE_ID, result == "CONTINUE"))
    }

    fn secret(&self, id: &str, stage: Option<&str>, version: Option<&str>) -> ApiResult<Vec<u8>> {
        let found = self.stubs.secret(SecretReference { id, key: None, stage, version });
        let (stubs, value) = found.ok_or_else(|| self.missing(Location::Secret(id.to_owned())))?;
        stubs.into_iter().for_each(|stub| self.note_use(stub));
        Ok(value)
    }

    fn parameter(&self, name: &str) -> ApiResult<Vec<u8>> {
        let (stub, value) =
            self.stubs.parameter(name).ok_or_else(|| self.missing(Location::Parameter(name.to_owned())))?;
        self.note_use(stub);
        Ok(value.to_vec())
    }

    fn write_log(&self, group: &str, change: LogChange) -> ApiResult<()> {
        if let LogChange::CreateStream(_) = change {
            self.note(&AwsEvent::Discarded(format!("the upload to the log group {group}")));
        }
        Ok(())
    }

    fn unknown_call(&self, action: &str) -> ApiError {
        self.refuse(action)
    }
}

impl StandIn<'_> {
    /// `name` is the key of a PUT to the bucket of handles.
    pub(super) fn signal_handle(&self, request: &Incoming, name: &str) -> ApiResult<Outgoing> {
        let body = request.json();
        let text = |key| body[key].as_str().unwrap_or_default().to_owned();
        let refusal = match request.header("content-type") {
            _ if request.parameter("Signature").or(request.parameter("X-Amz-Signature")).is_none() => {
                Some("the URL of the wait handle has lost its signature; quote it in the shell")
            }
            Some(kind) if !kind.is_empty() => Some("a wait handle takes no Content-Type"),
            _ => None,
        };
        if let Some(why) = refusal {
            self.note(&AwsEvent::BadSignal(why.to_owned()));
            return Err(ApiError::new(403, "SignatureDoesNotMatch", why));
        }
        if text("UniqueId").is_empty() {
            self.note(&AwsEvent::Doubt(format!("the signal to the wait handle {name} has no UniqueId")));
        }
        let signal = ReceivedSignal::new(TargetKind::WaitHandle, name, &text("UniqueId"), text("Status") == "SUCCESS");
        // S3 takes any body, and CloudFormation ignores one that it cannot use.
        _ = self.accept(ReceivedSignal { reason: text("Reason"), ..signal });
        Ok(Outgoing::new(200, ""))
    }

    fn summary(&self, name: &str) -> StackResource {
        let status = match [UPDATED, CREATED].map(|file| self.shared.join(file).exists()) {
            [true, _] => "UPDATE_COMPLETE",
            [_, true] => "CREATE_COMPLETE",
            _ => "CREATE_IN_PROGRESS",
        };
        StackResource {
            stack_name: self.stack.name.clone(),
            stack_id: Some(self.stack.id.clone()),
            name: name.to_owned(),
            physical_id: if name == self.stack.own { INSTANCE_ID } else { name }.to_owned(),
            kind: None,
            status: status.to_owned(),
            updated: FIRST_TIMESTAMP,
            metadata: None,
        }
    }

    fn current(&self) -> &FakeStack {
        self.updated.as_ref().filter(|_| self.shared.join(UPDATED).exists()).unwrap_or(&self.stack)
    }

    fn find(&self, stack: &str, name: &str) -> ApiResult<&FakeResource> {
        if !self.stack.is_called(stack) {
            return Err(ApiError::validation(format!("Stack '{stack}' does not exist")));
        }
        if self.stack.has_template && stack != self.stack.name && stack != self.stack.id {
            self.note(&AwsEvent::Doubt(format!(
                "the stack's name is hard-coded as {stack}; if that is right, pass --stack {stack}, otherwise use AWS::StackName"
            )));
        }
        let current = self.current();
        let found = current.resources.get(if current.has_template { name } else { &current.own });
        found.ok_or_else(|| ApiError::validation(format!("Resource {name} does not exist for stack {stack}")))
    }

    fn check_target(&self, stack: &str, name: &str, id: &str) -> ApiResult<()> {
        let (resource, waiting) = (self.find(stack, name)?, self.stack.waiting().join(" and "));
        if resource.has_instances && id != INSTANCE_ID {
            let doubt = format!("the signal to {name} has the id {id}, where AWS asks for the instance id");
            self.note(&AwsEvent::Doubt(doubt));
        }
        if !self.stack.waiting().contains(&name) && !waiting.is_empty() {
            let message = format!("Resource {name} cannot be signaled; the stack waits for {waiting}");
            return Err(ApiError::validation(message));
        }
        Ok(())
    }

    /// Only the first signal with an id counts.
    fn accept(&self, signal: ReceivedSignal) -> ApiResult<()> {
        let mut signals = lock(&self.signals);
        let checked = match signal.kind {
            TargetKind::WaitHandle => check_handle(&self.stack.waiters, &signal.name),
            TargetKind::LifecycleHook => check_hook(&self.stack.waiters, &signal.name),
            TargetKind::Stack => Ok(()),
        };
        // No error is returned for these, since the sender would retry until its timeout.
        if let Err(why) = checked {
            self.note(&AwsEvent::BadSignal(why));
        } else if self.shared.join(SHUTDOWN_NOW).exists() {
            let why =
                format!("the signal to {} was sent during a shutdown, and may not get out in time", signal.target);
            self.note(&AwsEvent::BadSignal(why));
        } else if signals.iter().any(|old| (old.kind, &old.name, &old.id) == (signal.kind, &signal.name, &signal.id)) {
            let message = format!("Signal with ID {} for resource {} already exists", signal.id, signal.name);
            return Err(ApiError::validation(message));
        } else {
            self.note(&AwsEvent::Signal(signal.clone()));
            signals.push(signal);
        }
        Ok(())
    }
}
