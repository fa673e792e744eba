//! One signal, tried until it arrives or another try cannot help.

use std::sync::Arc;
use std::time::Instant;

use crate::journal::{Request, Run, StackSignal, StackTarget};
use crate::signal::{HookFacts, SignalMessage, SignalRefusal, SignalStatus, SignalTarget, TargetKind};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::cloudformation::{self, Resource};
use cfn_boot_runtime::aws::imds::{self, Need};
use cfn_boot_runtime::http::{self, Backoff, Cause, Error, RetryLimit};
use cfn_boot_runtime::log;
use cfn_boot_runtime::origin::{Finder, may_be_lag};

const LONGEST_REASON: usize = 512;

pub enum Sent {
    To(SignalTarget),
    /// With the reason.
    NobodyWaiting(String),
}

pub struct SignalAttempt<'a> {
    kind: TargetKind,
    aws: &'a Arc<Aws>,
    request: Request,
    stack_target: StackTarget,
    /// A resource that is known to be of a type that takes no signal.
    takes_no_signal: Option<&'a Resource>,
    message: SignalMessage,
    /// Until then, an answer that only says that AWS has not caught up is retried.
    lag_deadline: Instant,
}

impl<'a> SignalAttempt<'a> {
    pub fn new(kind: TargetKind, aws: &'a Arc<Aws>, run: &Run, takes_no_signal: Option<&'a Resource>) -> Option<Self> {
        let (request, stack_target) = (run.request()?.clone(), run.stack_target.clone());
        let lag_deadline = Instant::now() + request.lag_timeout();
        Some(Self { kind, aws, request, stack_target, takes_no_signal, message: message_of(run), lag_deadline })
    }

    /// The caller stops waiting at `--signal-timeout`, and `on_retry` tells it the latest error.
    pub async fn repeat(mut self, facts: &HookFacts, on_retry: impl Fn(Error)) -> http::Result<Sent> {
        let mut backoff = Backoff::new(RetryLimit::Endless);
        loop {
            let mut error = match self.once(facts, &on_retry).await {
                Ok(Some(sent)) => return Ok(sent),
                Ok(None) => continue,
                Err(error) => error,
            };
            if may_be_lag(&error) && Instant::now() < self.lag_deadline {
                error.cause = Cause::Transient;
            }
            on_retry(error.clone());
            tokio::time::sleep(backoff.after(&self.kind.to_string(), error)?).await;
        }
    }

    /// `None` if the signal now has another target.
    async fn once(&mut self, facts: &HookFacts, on_retry: &impl Fn(Error)) -> http::Result<Option<Sent>> {
        let target = match self.kind {
            TargetKind::Stack => self.resource().await?.map(SignalTarget::Stack),
            other => self.request.other_targets.get(other),
        };
        let Some(target) = target else { return Ok(Some(Sent::NobodyWaiting("there is no stack".to_owned()))) };
        if let SignalTarget::Stack(resource) = &target
            && self.takes_no_signal == Some(resource)
        {
            return self.turn_to_own_resource(resource, on_retry).await.map(|()| None);
        }
        let Err(error) = target.send_by_any_means(self.aws, &self.message, facts).await else {
            return Ok(Some(Sent::To(target)));
        };
        let refusal = SignalRefusal::of(&error);
        let mut why = error.message.clone();
        if let SignalTarget::Stack(resource) = &target
            && error.code == "ValidationError"
            && !may_be_lag(&error)
        {
            let has_wrong_type = refusal == SignalRefusal::WrongType
                || match cloudformation::describe(self.aws, resource).await {
                    Ok(detail) => detail.takes_no_signal(),
                    Err(other) if other.cause != Cause::Final => return Err(other),
                    Err(other) => {
                        why += &format!("; whether its type takes a signal was not checked: {other}");
                        false
                    }
                };
            if has_wrong_type {
                return self.turn_to_own_resource(resource, on_retry).await.map(|()| None);
            }
        }
        if refusal == SignalRefusal::NobodyWaiting { Ok(Some(Sent::NobodyWaiting(why))) } else { Err(error) }
    }

    async fn resource(&mut self) -> http::Result<Option<Resource>> {
        if self.stack_target == StackTarget::Unknown {
            let gives_up = self.message.id.is_none() && !imds::is_ec2() && Instant::now() >= self.lag_deadline;
            // Off EC2 there is no stack to find, however long we try.
            if gives_up {
                self.aws.imds.instance(Need::Optional).await.map_err(Error::permanent)?;
            }
            self.stack_target = StackTarget::resolve(&self.request, &self.finder(), None).await?;
        }
        Ok(match &self.stack_target {
            StackTarget::Resource(resource) => Some(resource.clone()),
            StackTarget::Nobody | StackTarget::Unknown => None,
        })
    }

    /// Makes the instance's own resource the target. A launch template holds the metadata, but it is the group that waits.
    async fn turn_to_own_resource(&mut self, refused: &Resource, on_retry: &impl Fn(Error)) -> http::Result<()> {
        let refusal = Error::permanent(format!("{refused} is of a type that cannot be signaled"))
            .advise("name the Auto Scaling group or the instance with --signal-resource");
        if self.request.stack_signal != StackSignal::Default {
            return Err(refusal);
        }
        // The search may wait for a role until the caller gives up.
        on_retry(refusal.clone());
        let own = match self.finder().own().await {
            Ok(own) if own != *refused => own,
            Ok(_) => return Err(refusal),
            Err(error) => return Err(Error { message: format!("{refusal} ({error})"), ..error }),
        };
        log::notice(format!("{refused} takes no signal, so it goes to this instance's own resource, {own}"));
        // From here on it counts as named, so that a second refusal is the last.
        self.request.stack_signal = StackSignal::To(own.name.clone());
        self.stack_target = StackTarget::Resource(own);
        Ok(())
    }

    fn finder(&self) -> Finder<'_> {
        Finder::new(self.aws, self.request.stack.as_deref(), &self.request.selection)
    }
}

/// What a run signals. The reason shows in the stack's events, so it never contains a step's output.
pub fn message_of(run: &Run) -> SignalMessage {
    let outcome = run.outcome.as_ref();
    let reason = match (run.failure(), outcome.and_then(|outcome| run.label(outcome.step?))) {
        (None, _) => "Configuration complete.".to_owned(),
        (Some(failure), Some(step)) => {
            format!("{} failed with exit code {}", step.to_string().replace('"', ""), failure.exit_code)
        }
        (Some(failure), None) => {
            let one_line = Vec::from_iter(failure.message.split_whitespace()).join(" ");
            let start: String = one_line.chars().take(LONGEST_REASON).collect();
            let cause = start.split(" | ").next().unwrap_or_default();
            format!("cfn-boot failed with exit code {}: {cause}", failure.exit_code)
        }
    };
    let status = SignalStatus::of(outcome.map_or(1, |outcome| outcome.exit_code()));
    SignalMessage { status, id: run.instance_id.clone(), reason, data: String::new() }
}
