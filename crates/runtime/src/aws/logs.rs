//! CloudWatch Logs.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Aws;
use super::endpoint::AwsService;
use super::history::Page;
use super::protocol::unreadable;
use crate::http::Result;

/// The limits of one PutLogEvents call. An event counts as its message and `EVENT_OVERHEAD`.
pub const BATCH_EVENTS: usize = 10_000;
pub const BATCH_BYTES: usize = 1 << 20;
pub const EVENT_OVERHEAD: usize = 26;
pub const MESSAGE_BYTES: usize = (256 << 10) - EVENT_OVERHEAD;
pub const BATCH_SPAN: std::time::Duration = std::time::Duration::from_hours(24);

pub const NOT_FOUND: &str = "ResourceNotFoundException";
pub const INVALID: &str = "InvalidParameterException";

#[derive(Debug, Serialize, Deserialize)]
pub struct Event {
    /// Milliseconds since 1970.
    pub timestamp: u64,
    /// Never empty.
    pub message: String,
}

pub struct Stream<'a> {
    pub group: &'a str,
    pub name: &'a str,
}

impl Stream<'_> {
    /// Creates the group too, but only if it is missing, since that takes another IAM permission.
    pub async fn create(&self, aws: &Aws) -> Result<()> {
        let create = async || unless_existing(self.call(aws, "Logs_20140328.CreateLogStream", json!({})).await);
        match create().await {
            Err(error) if error.code == NOT_FOUND => {
                let (region, input) = (aws.region().await?, json!({"logGroupName": self.group}));
                unless_existing(aws.call_json(AwsService::Logs, region, "Logs_20140328.CreateLogGroup", input).await)?;
                create().await
            }
            created => created,
        }
    }

    /// Returns whether all were accepted. The service drops those whose time is far from its own.
    pub async fn put(&self, aws: &Aws, events: &[Event]) -> Result<bool> {
        let output = self.call(aws, "Logs_20140328.PutLogEvents", json!({"logEvents": events})).await?;
        Ok(output["rejectedLogEventsInfo"].as_object().is_none_or(serde_json::Map::is_empty))
    }

    /// Reads from the end towards the start, newest first. A page can be empty and still have a next one.
    pub async fn read_back(&self, aws: &Aws, token: Option<String>) -> Result<Page<Event>> {
        let mut input = json!({"startFromHead": false});
        if let Some(token) = &token {
            input["nextToken"] = token.as_str().into();
        }
        let output = self.call(aws, "Logs_20140328.GetLogEvents", input).await?;
        let mut items = Vec::<Event>::deserialize(&output["events"]).map_err(|_| unreadable(AwsService::Logs))?;
        items.reverse();
        let next = output["nextBackwardToken"].as_str().map(str::to_owned).filter(|next| Some(next) != token.as_ref());
        Ok(Page { items, next })
    }

    async fn call(&self, aws: &Aws, target: &'static str, mut input: Value) -> Result<Value> {
        input["logGroupName"] = self.group.into();
        input["logStreamName"] = self.name.into();
        aws.call_json(AwsService::Logs, aws.region().await?, target, input).await
    }
}

/// Takes a group or a stream that exists as created. A whole fleet may try to create the group at once.
fn unless_existing(result: Result<Value>) -> Result<()> {
    match result {
        Err(error) if error.code == "OperationAbortedException" => Err(error.transient()),
        Err(error) if error.code != "ResourceAlreadyExistsException" => Err(error),
        _ => Ok(()),
    }
}

pub fn is_group_name(name: &str) -> bool {
    (1..=512).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/#".contains(&byte))
}
