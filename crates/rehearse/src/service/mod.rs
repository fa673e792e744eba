//! The stand-in for IMDS and AWS, on one loopback port. It checks no signature and no IAM permission, and it refuses
//! what it does not know. It runs outside the copy, where the stubs are.

mod imds;
mod stack_calls;
mod storage;
pub mod wire;

use std::fmt;
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::json;

pub use imds::Imds;

use super::stack::Stack;
use super::stubs::Stubs;
use crate::hosts::is_aws;
use crate::shared;
use cfn_boot_agent::signal::{Status, TargetKind};
use cfn_boot_template::model::Location;
use wire::{Request, Response};

/// The file of `Event`s, in the rehearsal's directory.
pub const EVENTS: &str = "service.jsonl";
/// Files there too, which say how far the stack has come. cfn-hup ignores a resource that is still in progress.
pub const CREATED: &str = "stack-is-created";
pub const UPDATED: &str = "stack-is-updated";
/// No client retries this status, or takes it for a lack of permissions.
const NOT_IN_A_REHEARSAL: u16 = 424;
/// These are answered for any host, since `--url` or a variable can name one.
const SIGNAL_CALLS: [&str; 3] = ["SignalResource", "DescribeAutoScalingInstances", "CompleteLifecycleAction"];

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Event {
    Signal(Signal),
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
pub struct Signal {
    pub kind: TargetKind,
    /// The name of the resource, handle or hook.
    pub name: String,
    /// The same, for people.
    pub target: String,
    pub id: String,
    pub is_success: bool,
    pub reason: String,
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} to {}", Status::of((!self.is_success).into()).word(), self.target)?;
        if self.reason.is_empty() { Ok(()) } else { write!(f, " ({})", self.reason) }
    }
}

pub struct Service<'a> {
    pub stack: Stack,
    /// The same after the update, if there is one.
    pub updated: Option<Stack>,
    pub imds: Imds,
    pub stubs: &'a Stubs,
    /// The rehearsal's directory.
    pub shared: PathBuf,
    pub signals: Mutex<Vec<Signal>>,
}

impl Service<'_> {
    /// Does not return while the listener works.
    pub fn serve(&self, listener: &TcpListener) {
        cfn_boot_runtime::threads::note_start();
        std::thread::scope(|scope| {
            for stream in listener.incoming().flatten() {
                _ = std::thread::Builder::new().spawn_scoped(scope, move || self.handle(&stream));
            }
        });
    }

    fn handle(&self, stream: &TcpStream) -> std::io::Result<()> {
        let request = Request::read(stream, stream)?;
        self.answer(&request).write(&request, stream)
    }

    fn answer(&self, request: &Request) -> Response {
        let is_for_aws = !request.is_diverted || request.url.host_str().is_some_and(is_aws);
        match (Imds::path_of(request), request.header("x-amz-target"), request.parameter("Action")) {
            (Some(path), ..) => self.imds.answer(request, path),
            (_, Some(target), _) if is_for_aws => self.json_call(request, target.rsplit('.').next().unwrap_or(target)),
            (.., Some(action)) if is_for_aws || SIGNAL_CALLS.contains(&&*action) => self.query_call(request, &action),
            _ => self.transfer(request),
        }
    }

    fn note(&self, event: &Event) {
        shared::append(&self.shared.join(EVENTS), event);
    }

    fn refuse(&self, request: &Request, call: &str) -> Response {
        self.note(&Event::Refused(format!("the AWS call {call}")));
        let message = format!("a rehearsal does not call AWS, and has no stand-in for {call}; pass --fake or --skip");
        error(request, NOT_IN_A_REHEARSAL, "NotInRehearsal", &message)
    }

    fn missing(&self, request: &Request, location: Location) -> Response {
        let message = format!("a rehearsal cannot fetch it; pass {}", super::stubs::flag_for(&location));
        self.note(&Event::Missing(location));
        error(request, NOT_IN_A_REHEARSAL, "NotInRehearsal", &message)
    }
}

/// In the form of the request's own protocol.
fn error(request: &Request, status: u16, code: &str, message: &str) -> Response {
    let xml = || format!("<Error><Code>{code}</Code><Message>{}</Message></Error>", escaped(message));
    let body = match (request.header("x-amz-target"), request.parameter("ContentType"), request.parameter("Action")) {
        (Some(_), ..) => json!({"__type": code, "message": message}).to_string(),
        (_, Some(_), _) => json!({"Error": {"Code": code, "Message": message}}).to_string(),
        (.., Some(_)) => format!("<ErrorResponse>{}</ErrorResponse>", xml()),
        _ => xml(),
    };
    Response::new(status, body)
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
