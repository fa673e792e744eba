//! The rehearsal's state behind the stand-in for AWS. It checks no IAM permission, and it refuses what it does not
//! know. It runs outside the sandbox, where the stubs are.

mod account;
mod relay;
mod storage;

use std::convert::Infallible;
use std::fmt;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use url::{Host, Url};

pub use relay::Relay;

use super::stack::{FakeStack, INSTANCE_ID};
use super::stubs::Stubs;
use crate::hosts::{IMDS_NAME, is_aws};
use crate::network::SandboxNetwork;
use crate::network::resolver::NameServer;
use crate::network::tls::CertificateAuthority;
use crate::shared::{self, Note};
use cfn_boot_agent::signal::{SignalStatus, TargetKind};
use cfn_boot_fake_aws::imds::{self, Ec2Instance, HttpTokens, InstanceRole};
use cfn_boot_fake_aws::{ApiError, Incoming, Outgoing, api, server};
use cfn_boot_template::model::Location;

/// The file of `AwsEvent`s, in the rehearsal's directory.
pub const EVENTS: &str = "service.jsonl";
/// Files there too, which say how far the stack has come. cfn-hup ignores a resource that is still in progress.
pub const CREATED: &str = "stack-is-created";
pub const UPDATED: &str = "stack-is-updated";
/// The calls that are answered for any host, since `--url` or a variable can name one.
const SIGNAL_CALLS: [&str; 3] = ["SignalResource", "DescribeAutoScalingInstances", "CompleteLifecycleAction"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum AwsEvent {
    Signal(ReceivedSignal),
    /// A signal that CloudFormation would have refused too, and why.
    BadSignal(String),
    /// Something that counts here, and may not in a real stack.
    Doubt(String),
    Stubbed(Location),
    /// It has no stub.
    Missing(Location),
    /// A call that no stub can answer.
    Refused(String),
    Discarded(String),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ReceivedSignal {
    pub kind: TargetKind,
    /// The name of the resource, handle or hook.
    pub name: String,
    /// The same, for people.
    pub target: String,
    pub id: String,
    pub is_success: bool,
    pub reason: String,
}

impl ReceivedSignal {
    fn new(kind: TargetKind, name: &str, id: &str, is_success: bool) -> Self {
        let target = match kind {
            TargetKind::Stack => name.to_owned(),
            TargetKind::WaitHandle => format!("the wait handle {name}"),
            TargetKind::LifecycleHook => format!("the lifecycle hook {name}"),
        };
        Self { kind, name: name.to_owned(), target, id: id.to_owned(), is_success, reason: String::new() }
    }
}

impl fmt::Display for ReceivedSignal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", SignalStatus::of((!self.is_success).into()).word(), self.target)?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, " ({})", self.reason) }
    }
}

pub struct StandIn<'a> {
    pub stack: FakeStack,
    /// The same after the update, if there is one.
    pub updated: Option<FakeStack>,
    pub imds: Ec2Instance,
    pub stubs: &'a Stubs,
    /// `None` if the sandbox has no way out.
    pub relay: Option<Relay>,
    pub reads_aws: bool,
    /// The rehearsal's directory.
    pub shared: PathBuf,
    pub signals: Mutex<Vec<ReceivedSignal>>,
}

impl StandIn<'_> {
    /// Does not return, and starts threads: call it in a child process of its own.
    pub fn serve(&self, network: &SandboxNetwork, names: &NameServer, authority: &CertificateAuthority) {
        cfn_boot_runtime::threads::note_start();
        let note_offline = || shared::append(&self.shared.join(shared::NOTES), &Note::NeededNetwork);
        std::thread::scope(|scope| {
            scope.spawn(|| names.serve(&network.resolver, note_offline));
            for (scheme, listener) in &network.web {
                scope.spawn(move || self.serve_as_any_host(scheme, listener, authority));
            }
            server::serve(&network.endpoint, |request| self.answer(&request));
        });
    }

    /// For clients that do not know that they talk to a stand-in.
    fn serve_as_any_host(&self, scheme: &str, listener: &TcpListener, authority: &CertificateAuthority) {
        let answer = |mut request: Incoming| {
            if let Some(host) = request.header("host").filter(|host| *host != IMDS_NAME) {
                request.target = format!("{}{scheme}/{host}{}", shared::DIVERTED, request.target);
            }
            self.answer(&request)
        };
        if scheme == "http" {
            return server::serve(listener, answer);
        }
        server::accept(listener, async |stream| {
            if let Ok(stream) = authority.accept(stream).await {
                server::converse(stream, |request| Ok::<_, Infallible>(answer(request))).await;
            }
        });
    }

    fn answer(&self, request: &Incoming) -> Outgoing {
        // The URL that the request was meant for, if it was diverted here.
        let original = request.target.strip_prefix(shared::DIVERTED).map(|rest| rest.replacen('/', "://", 1));
        let Ok(original) = original.as_deref().map(Url::parse).transpose() else { return Outgoing::new(400, "") };
        let path = original.as_ref().map_or_else(|| request.path(), |url| url.path().to_owned());
        let host = original.as_ref().and_then(Url::host);
        let is_for_aws = original.as_ref().is_none_or(|url| url.host_str().is_some_and(is_aws));
        let answer = match (imds::path_in(&path), request.action()) {
            (Some(path), _) if !matches!(host, Some(Host::Domain(_))) => Ok(self.imds.answer(request, path)),
            (_, Some(action)) if is_for_aws || SIGNAL_CALLS.contains(&&*action) => {
                Ok(api::answer(self, request, &action))
            }
            _ => self.transfer(request, original.as_ref()),
        };
        answer.unwrap_or_else(|error| error.answer(request))
    }

    fn note(&self, event: &AwsEvent) {
        shared::append(&self.shared.join(EVENTS), event);
    }

    fn refuse(&self, call: &str) -> ApiError {
        self.note(&AwsEvent::Refused(format!("the AWS call {call}")));
        let message = format!("a rehearsal does not call AWS, and has no stand-in for {call}; pass --fake or --skip");
        not_in_rehearsal(message)
    }

    fn missing(&self, location: Location) -> ApiError {
        let (stub, is_in_aws) = (super::stubs::flag_for(&location), !matches!(location, Location::Web(_)));
        // The verdict ends with the whole flag, and a key with a hash in it would fill this line twice.
        let stub = if matches!(&location, Location::S3 { key, .. } if key.len() > 60) { "--stub" } else { &stub };
        let other = if is_in_aws && !self.reads_aws { ", or --read-aws if the metadata names it" } else { "" };
        let message = format!("a rehearsal cannot fetch it; pass {stub}{other}");
        self.note(&AwsEvent::Missing(location));
        not_in_rehearsal(message)
    }
}

/// The error for what a rehearsal cannot give. No client retries its status, or blames permissions for it.
fn not_in_rehearsal(message: String) -> ApiError {
    ApiError::new(424, "NotInRehearsal", message)
}

/// A small instance that has a role, and tags in its metadata.
pub fn instance(stack: &FakeStack, user_data: Option<Vec<u8>>) -> Ec2Instance {
    let (architecture, instance_type) =
        if cfg!(target_arch = "aarch64") { ("arm64", "t4g.micro") } else { ("x86_64", "t3.micro") };
    let tags = [("logical-id", &stack.own), ("stack-id", &stack.id), ("stack-name", &stack.name)];
    Ec2Instance {
        id: INSTANCE_ID.to_owned(),
        account: stack.account.clone(),
        region: stack.region.clone(),
        partition: cfn_boot_template::partition_of(&stack.region),
        image: "ami-0123456789abcdef0",
        architecture,
        instance_type,
        launch_time: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        role: Some(InstanceRole {
            name: "rehearsal",
            // The template's role has a name that is resolved at deploy time.
            has_any_name: true,
            access_key: "ASIAREHEARSAL0000000",
            secret_key: "not-a-real-secret-access-key",
            session_token: "not-a-real-session-token",
        }),
        tags: tags.map(|(key, value)| (format!("aws:cloudformation:{key}"), value.clone())).into(),
        target_lifecycle_state: Some("InService".to_owned()),
        user_data,
        tokens: if stack.requires_token { HttpTokens::Required } else { HttpTokens::Optional },
    }
}
