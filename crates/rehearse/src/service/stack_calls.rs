//! CloudFormation, Auto Scaling and wait condition handles: the metadata, and every kind of signal.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use super::wire::{Request, Response};
use super::{CREATED, Event, Service, Signal, UPDATED, error, escaped};
use crate::machine::SHUTDOWN_NOW;
use crate::stack::{INSTANCE_ID, Resource, Stack};
use cfn_boot_agent::signal::TargetKind;
use cfn_boot_runtime::threads::lock;

/// When every resource was created, in seconds since 1970.
const FIRST_TIMESTAMP: u64 = 1_735_689_600;

/// The result of a call, or the message of a ValidationError.
type Answer = Result<Value, String>;

impl Service<'_> {
    pub(super) fn query_call(&self, request: &Request, action: &str) -> Response {
        let parameter = |name| request.parameter(name).unwrap_or_default();
        let stack = &self.stack;
        let answer = match action {
            "DescribeStackResource" => self.describe(request),
            "DescribeStackResources" => Ok(json!({"StackResources": [self.summary(&stack.own)]})),
            "SignalResource" => {
                self.signal_resource(request).inspect_err(|why| self.note(&Event::BadSignal(why.clone())))
            }
            "DescribeAutoScalingInstances" => Ok(json!({"AutoScalingInstances": [
                {"InstanceId": INSTANCE_ID, "AutoScalingGroupName": stack.own, "LifecycleState": "Pending:Wait"}
            ]})),
            "RecordLifecycleActionHeartbeat" | "DescribeWarmPool" => Ok(json!({})),
            "CompleteLifecycleAction" => self.accept(Signal {
                kind: TargetKind::LifecycleHook,
                name: parameter("LifecycleHookName"),
                target: format!("the lifecycle hook {}", parameter("LifecycleHookName")),
                id: INSTANCE_ID.to_owned(),
                is_success: parameter("LifecycleActionResult") == "CONTINUE",
                reason: String::new(),
            }),
            _ => return self.refuse(request, action),
        };
        match answer.map(|result| json!({format!("{action}Response"): {format!("{action}Result"): result}})) {
            Ok(body) if request.parameter("ContentType").is_some() => Response::new(200, body.to_string()),
            Ok(body) => Response::new(200, xml(&body)),
            Err(message) => error(request, 400, "ValidationError", &message),
        }
    }

    /// `name` is the key of a PUT to the bucket of handles.
    pub(super) fn signal_handle(&self, request: &Request, name: &str) -> Response {
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let text = |key| body[key].as_str().unwrap_or_default().to_owned();
        let refusal = match request.header("content-type") {
            _ if request.parameter("Signature").or(request.parameter("X-Amz-Signature")).is_none() => {
                Some("the URL of the wait condition handle has lost its signature; quote it in the shell")
            }
            Some(kind) if !kind.is_empty() => Some("a wait condition handle takes no Content-Type"),
            _ => None,
        };
        if let Some(why) = refusal {
            self.note(&Event::BadSignal(why.to_owned()));
            return error(request, 403, "SignatureDoesNotMatch", why);
        }
        if text("UniqueId").is_empty() {
            self.note(&Event::Doubt(format!("the signal to the wait handle {name} has no UniqueId")));
        }
        // S3 takes any body, and CloudFormation ignores one that it cannot use.
        _ = self.accept(Signal {
            kind: TargetKind::WaitHandle,
            name: name.to_owned(),
            target: format!("the wait handle {name}"),
            id: text("UniqueId"),
            is_success: text("Status") == "SUCCESS",
            reason: text("Reason"),
        });
        Response::new(200, "")
    }

    fn describe(&self, request: &Request) -> Answer {
        let parameter = |name| request.parameter(name).unwrap_or_default();
        let (stack, name) = (&parameter("StackName"), &parameter("LogicalResourceId"));
        let resource = self.resource(stack, name)?;
        if !resource.problems.is_empty() {
            return Err(format!(
                "the rehearsal cannot resolve it: {}",
                Vec::from_iter(resource.problems.clone()).join("; ")
            ));
        }
        let mut detail = self.summary(name);
        if let Some(metadata) = &resource.metadata {
            detail["Metadata"] = metadata.as_str().into();
        }
        // A hook of cfn-hup can watch this.
        let is_changed = self.stack.resources.get(name).is_some_and(|old| old.metadata != resource.metadata);
        let seconds = FIRST_TIMESTAMP + u64::from(is_changed);
        detail["LastUpdatedTimestamp"] = match request.parameter("ContentType") {
            Some(_) => seconds.into(),
            None => humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(seconds)).to_string().into(),
        };
        Ok(json!({"StackResourceDetail": detail}))
    }

    fn summary(&self, name: &str) -> Value {
        json!({
            "StackName": self.stack.name, "StackId": self.stack.id, "LogicalResourceId": name,
            "PhysicalResourceId": if name == self.stack.own { INSTANCE_ID } else { name },
            "ResourceStatus": match [UPDATED, CREATED].map(|file| self.shared.join(file).exists()) {
                [true, _] => "UPDATE_COMPLETE",
                [_, true] => "CREATE_COMPLETE",
                _ => "CREATE_IN_PROGRESS",
            },
        })
    }

    fn current(&self) -> &Stack {
        self.updated.as_ref().filter(|_| self.shared.join(UPDATED).exists()).unwrap_or(&self.stack)
    }

    fn resource(&self, stack: &str, name: &str) -> Result<&Resource, String> {
        if !self.stack.is_called(stack) {
            return Err(format!("Stack '{stack}' does not exist"));
        }
        if self.stack.has_template && stack != self.stack.name && stack != self.stack.id {
            self.note(&Event::Doubt(format!(
                "the stack's name is written out as {stack}; if that is right, pass --stack {stack}, or else use AWS::StackName"
            )));
        }
        let current = self.current();
        let found = current.resources.get(if current.has_template { name } else { &current.own });
        found.ok_or_else(|| format!("Resource {name} does not exist for stack {stack}"))
    }

    fn signal_resource(&self, request: &Request) -> Answer {
        let parameter = |name| request.parameter(name).unwrap_or_default();
        let (stack, name) = (parameter("StackName"), parameter("LogicalResourceId"));
        let waiting = self.stack.waiting();
        let (resource, id) = (self.resource(&stack, &name)?, parameter("UniqueId"));
        if resource.has_instances && id != INSTANCE_ID {
            self.note(&Event::Doubt(format!(
                "the signal to {name} has the id {id}, where AWS asks for the instance id"
            )));
        }
        if !resource.waits && !waiting.is_empty() {
            return Err(format!("Resource {name} cannot be signaled; the stack waits for {}", waiting.join(" and ")));
        }
        self.accept(Signal {
            kind: TargetKind::Stack,
            target: format!("{}/{name}", stack.split('/').nth(1).unwrap_or(&stack)),
            name,
            id,
            is_success: parameter("Status") == "SUCCESS",
            reason: String::new(),
        })
    }

    /// Only the first signal with an id counts.
    fn accept(&self, signal: Signal) -> Answer {
        let mut signals = lock(&self.signals);
        let checked = match signal.kind {
            TargetKind::WaitHandle => self.stack.others_waiting.check_handle(&signal.name),
            TargetKind::LifecycleHook => self.stack.others_waiting.check_hook(&signal.name),
            TargetKind::Stack => Ok(()),
        };
        // No error is returned for these, since the sender would retry until its timeout.
        if let Err(why) = checked {
            self.note(&Event::BadSignal(why));
        } else if self.shared.join(SHUTDOWN_NOW).exists() {
            let why =
                format!("the signal to {} was sent during a shutdown, and may not get out in time", signal.target);
            self.note(&Event::BadSignal(why));
        } else if signals.iter().any(|old| (old.kind, &old.name, &old.id) == (signal.kind, &signal.name, &signal.id)) {
            return Err(format!("Signal with ID {} for resource {} already exists", signal.id, signal.name));
        } else {
            self.note(&Event::Signal(signal.clone()));
            signals.push(signal);
        }
        Ok(json!({}))
    }
}

/// The query protocol's form of a value.
fn xml(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| format!("<{name}>{}</{name}>", xml(value))).collect()
        }
        Value::Array(items) => items.iter().map(|item| format!("<member>{}</member>", xml(item))).collect(),
        other => escaped(other.as_str().unwrap_or_default()),
    }
}
