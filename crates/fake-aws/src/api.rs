//! The calls that a boot makes: to CloudFormation, Auto Scaling, Secrets Manager, Parameter Store and CloudWatch Logs.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::encoding::{respond, timestamp};
use crate::{ApiError, ApiResult, Incoming, Outgoing};

/// The limits of one PutLogEvents call. An event counts as its message and `EVENT_OVERHEAD`.
const MOST_EVENTS: usize = 10_000;
const MOST_BYTES: usize = 1 << 20;
const EVENT_OVERHEAD: usize = 26;

/// What an AWS account holds, as one instance sees it.
pub trait AwsAccount {
    fn resource(&self, stack: &str, name: &str) -> ApiResult<StackResource>;
    /// The resources of the stack that has one with this id.
    fn resources_beside(&self, physical_id: &str) -> ApiResult<Vec<StackResource>>;
    fn signal(&self, stack: &str, resource: &str, id: &str, status: &str) -> ApiResult<()>;
    fn membership(&self) -> GroupMembership;
    fn complete_hook(&self, group: &str, hook: &str, result: &str) -> ApiResult<()>;
    fn secret(&self, id: &str, stage: Option<&str>, version: Option<&str>) -> ApiResult<Vec<u8>>;
    fn parameter(&self, name: &str) -> ApiResult<Vec<u8>>;
    fn write_log(&self, group: &str, change: LogChange) -> ApiResult<()>;
    /// The error for any other call.
    fn unknown_call(&self, action: &str) -> ApiError;
}

pub struct StackResource {
    pub stack_name: String,
    pub stack_id: Option<String>,
    pub name: String,
    pub physical_id: String,
    pub kind: Option<String>,
    pub status: String,
    /// Seconds since 1970.
    pub updated: u64,
    /// JSON text.
    pub metadata: Option<String>,
}

/// The instance's place in its Auto Scaling group.
pub struct GroupMembership {
    pub instance_id: String,
    pub group: String,
    pub lifecycle_state: String,
    /// Whether the group has a warm pool that takes instances back.
    pub reuses_instances: bool,
}

pub enum LogChange<'a> {
    CreateGroup,
    CreateStream(&'a str),
    Append { stream: &'a str, messages: Vec<&'a str> },
}

/// Answers a request that has an `action`.
pub fn answer(account: &impl AwsAccount, request: &Incoming, action: &str) -> Outgoing {
    let call = if request.is_json_call() { json_call } else { query_call };
    respond(request, action, call(account, request, action))
}

fn query_call(account: &impl AwsAccount, request: &Incoming, action: &str) -> ApiResult<Value> {
    let get = |name| request.parameter(name).unwrap_or_default();
    let describe = |resource: StackResource| {
        let mut fields = json!({
            "StackName": resource.stack_name, "StackId": resource.stack_id, "LogicalResourceId": resource.name,
            "PhysicalResourceId": resource.physical_id, "ResourceType": resource.kind, "ResourceStatus": resource.status,
            "LastUpdatedTimestamp": timestamp(request, resource.updated), "Metadata": resource.metadata,
        });
        fields.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, field| !field.is_null()));
        fields
    };
    match action {
        "DescribeStackResource" => {
            let resource = account.resource(&get("StackName"), &get("LogicalResourceId"))?;
            Ok(json!({"StackResourceDetail": describe(resource)}))
        }
        "DescribeStackResources" => {
            let resources = account.resources_beside(&get("PhysicalResourceId"))?;
            Ok(json!({"StackResources": Vec::from_iter(resources.into_iter().map(describe))}))
        }
        "SignalResource" => {
            account.signal(&get("StackName"), &get("LogicalResourceId"), &get("UniqueId"), &get("Status")).map(empty)
        }
        "DescribeAutoScalingInstances" => {
            let GroupMembership { instance_id, group, lifecycle_state, .. } = account.membership();
            Ok(json!({"AutoScalingInstances": [
                {"InstanceId": instance_id, "AutoScalingGroupName": group, "LifecycleState": lifecycle_state}
            ]}))
        }
        "DescribeWarmPool" if account.membership().reuses_instances => {
            Ok(json!({"WarmPoolConfiguration": {"InstanceReusePolicy": {"ReuseOnScaleIn": true}}}))
        }
        "DescribeWarmPool" | "RecordLifecycleActionHeartbeat" => Ok(json!({})),
        "CompleteLifecycleAction" => account
            .complete_hook(&get("AutoScalingGroupName"), &get("LifecycleHookName"), &get("LifecycleActionResult"))
            .map(empty),
        _ => Err(account.unknown_call(action)),
    }
}

fn json_call(account: &impl AwsAccount, request: &Incoming, action: &str) -> ApiResult<Value> {
    let input = request.json();
    let get = |name: &str| input[name].as_str().unwrap_or_default();
    let parameter = |name: &str| {
        let value = account.parameter(name)?;
        Ok(json!({"Name": name, "Type": "String", "Version": 1, "Value": String::from_utf8_lossy(&value)}))
    };
    let write_log = |change| account.write_log(get("logGroupName"), change).map(empty);
    match action {
        "GetSecretValue" => {
            let id = get("SecretId");
            let value = account.secret(id, input["VersionStage"].as_str(), input["VersionId"].as_str())?;
            Ok(match str::from_utf8(&value) {
                Ok(text) => json!({"Name": id, "SecretString": text}),
                Err(_) => json!({"Name": id, "SecretBinary": BASE64_STANDARD.encode(value)}),
            })
        }
        "GetParameter" => Ok(json!({"Parameter": parameter(get("Name"))?})),
        "GetParameters" => {
            let names = input["Names"].as_array().into_iter().flatten().filter_map(Value::as_str);
            Ok(json!({"Parameters": names.map(parameter).collect::<ApiResult<Vec<_>>>()?, "InvalidParameters": []}))
        }
        "CreateLogGroup" => write_log(LogChange::CreateGroup),
        "CreateLogStream" => write_log(LogChange::CreateStream(get("logStreamName"))),
        "PutLogEvents" => {
            write_log(LogChange::Append { stream: get("logStreamName"), messages: messages(&input["logEvents"])? })
        }
        _ => Err(account.unknown_call(action)),
    }
}

/// The messages of a batch of log events, if CloudWatch Logs would take it.
fn messages(events: &Value) -> ApiResult<Vec<&str>> {
    let events = events.as_array().map_or(&[][..], Vec::as_slice);
    let messages: Vec<_> = events.iter().filter_map(|event| event["message"].as_str()).collect();
    let size: usize = messages.iter().map(|message| message.len() + EVENT_OVERHEAD).sum();
    if events.is_sorted_by_key(|event| event["timestamp"].as_u64()) && events.len() <= MOST_EVENTS && size <= MOST_BYTES
    {
        Ok(messages)
    } else {
        Err(ApiError::new(400, "InvalidParameterException", "the batch is too large, or out of order"))
    }
}

fn empty((): ()) -> Value {
    json!({})
}
