//! The targets of a signal. Each function makes one attempt; the caller retries.

mod lifecycle_hook;
mod wait_handle;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use lifecycle_hook::{HEARTBEAT_INTERVAL, HookFacts, keep_alive};
pub use wait_handle::WaitHandle;

use crate::host::machine;
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::cloudformation::{self, Resource};
use cfn_boot_runtime::aws::imds::Need;
use cfn_boot_runtime::http::{Cause, Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SignalStatus {
    Success,
    Failure,
}

impl SignalStatus {
    pub fn of(exit_code: u8) -> Self {
        if exit_code == 0 { Self::Success } else { Self::Failure }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Success => "SUCCESS",
            Self::Failure => "FAILURE",
        }
    }
}

#[derive(Debug, Clone)]
pub struct SignalMessage {
    pub status: SignalStatus,
    /// The instance's id unless given.
    pub id: Option<String>,
    pub reason: String,
    pub data: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum SignalTarget {
    Stack(Resource),
    WaitHandle(WaitHandle),
    LifecycleHook(String),
}

cfn_boot_template::enum_with_all! {
    /// A run has at most one target of each kind.
    #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    #[serde(rename_all = "kebab-case")]
    pub enum TargetKind {
        Stack,
        WaitHandle,
        LifecycleHook,
    }
}

impl fmt::Display for TargetKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Stack => "the stack",
            Self::WaitHandle => "the wait handle",
            Self::LifecycleHook => "the lifecycle hook",
        })
    }
}

impl fmt::Display for SignalTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stack(resource) => resource.fmt(f),
            Self::WaitHandle(_) => TargetKind::WaitHandle.fmt(f),
            Self::LifecycleHook(name) => write!(f, "the lifecycle hook {name}"),
        }
    }
}

impl SignalTarget {
    pub async fn send(&self, aws: &Aws, message: &SignalMessage, facts: &HookFacts) -> Result<()> {
        let id = async || match &message.id {
            Some(id) => id.clone(),
            None => sender_name(aws).await,
        };
        match self {
            Self::Stack(resource) => cloudformation::signal(aws, resource, &id().await, message.status.word()).await,
            Self::WaitHandle(handle) => handle.send(aws, &id().await, message).await,
            Self::LifecycleHook(name) => lifecycle_hook::complete(aws, name, message.status, facts).await,
        }
    }

    /// Like `send`, but it also tries the instance's identity: the failure to report may be that the named credentials fail.
    pub async fn send_by_any_means(&self, aws: &Aws, message: &SignalMessage, facts: &HookFacts) -> Result<()> {
        let has_other_means = matches!(self, Self::Stack(_)) && aws.access.names_credentials();
        match self.send(aws, message, facts).await {
            Err(error) if has_other_means && is_about_credentials(&error) => {
                let sent = self.send(&aws.without_named_credentials(), message, facts).await;
                sent.map_err(|other| if is_about_credentials(&other) { error } else { other })
            }
            sent => sent,
        }
    }
}

fn is_about_credentials(error: &Error) -> bool {
    matches!(error.status, Some(401 | 403)) || (error.status.is_none() && error.cause == Cause::Final)
}

/// What an error from `SignalTarget::send` says of the target.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SignalRefusal {
    /// As when a group scales out long after its stack was made, or a retry repeats a signal that did arrive.
    NobodyWaiting,
    /// The resource is of a type that takes no signal, so the stack may be waiting on another one.
    WrongType,
    Other,
}

impl SignalRefusal {
    /// AWS gives one code for all of these. Its message may speak of the state of a resource that never waits, so the
    /// caller asks for the type before it believes `NobodyWaiting`.
    pub fn of(error: &Error) -> Self {
        let says = |words| error.message.contains(words);
        let is_over = says("cannot be signaled") || says("already exists") || says("No active Lifecycle Action");
        match error.code.as_str() {
            _ if error.cause != Cause::Final => Self::Other,
            "ValidationError" if says("is of type") && says("cannot be signaled") => Self::WrongType,
            "ValidationError" if is_over => Self::NobodyWaiting,
            "AccessDenied" if says("Request has expired") => Self::NobodyWaiting,
            _ => Self::Other,
        }
    }
}

/// The instance's id, or the host name where IMDS does not give one.
pub(crate) async fn sender_name(aws: &Aws) -> String {
    aws.imds.instance(Need::Optional).await.map_or_else(|_| machine::host_name(), |instance| instance.id.clone())
}

#[test]
fn the_manual_names_each_target() {
    let (formats, running) =
        (include_str!("../../../../docs/reference/formats.md"), include_str!("../../../../docs/reference/running.md"));
    for kind in TargetKind::ALL {
        let stored = serde_json::to_value(kind).unwrap();
        let name = stored.as_str().unwrap();
        assert!(formats.contains(&format!("`{name}`")), "add {name} to the targets in docs/reference/formats.md");
        assert!(running.contains(&format!("--{name}")), "describe --{name} in docs/reference/running.md");
    }
}
