//! The calls that read what has happened: to CloudFormation, Auto Scaling, EC2 and CloudWatch Logs.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::encoding::{encode, respond};
use crate::{ApiResult, Incoming, Outgoing};

const PAGE: usize = 20;

/// The past of an account. Each `Value` has the fields that AWS gives it, and the newest comes first.
pub trait AccountHistory {
    fn stack_events(&self, stack: &str) -> ApiResult<Vec<Value>>;
    fn deleted_stacks(&self) -> Vec<Value>;
    fn activities(&self, group: &str) -> Vec<Value>;
    /// The ids of its instances, if the group exists.
    fn members(&self, group: &str) -> Option<Vec<String>>;
    fn console(&self, instance: &str, wants_latest: bool) -> ApiResult<String>;
    /// Its messages, oldest first.
    fn log(&self, group: &str, stream: &str) -> ApiResult<Vec<String>>;
}

/// `None` for a call that belongs elsewhere.
pub fn answer(history: &impl AccountHistory, request: &Incoming, action: &str) -> Option<Outgoing> {
    let get = |name| request.parameter(name).unwrap_or_default();
    let page = |key: &str, items: Vec<Value>| {
        let start = items.len().min(get("NextToken").parse().unwrap_or(0));
        let end = items.len().min(start + PAGE);
        json!({key: items[start..end], "NextToken": (end < items.len()).then(|| end.to_string())})
    };
    let result = match action {
        "DescribeStackEvents" => history.stack_events(&get("StackName")).map(|events| page("StackEvents", events)),
        "ListStacks" => Ok(page("StackSummaries", history.deleted_stacks())),
        "DescribeScalingActivities" => Ok(page("Activities", history.activities(&get("AutoScalingGroupName")))),
        "DescribeAutoScalingGroups" => {
            let instances = |ids: Vec<String>| Vec::from_iter(ids.iter().map(|id| json!({"InstanceId": id})));
            let group = history.members(&get("AutoScalingGroupNames.member.1"));
            Ok(json!({"AutoScalingGroups": Vec::from_iter(group.map(|ids| json!({"Instances": instances(ids)})))}))
        }
        "GetLogEvents" => log_page(history, &request.json()),
        "GetConsoleOutput" => match history.console(&get("InstanceId"), get("Latest") == "true") {
            // EC2 has no element for the result.
            Ok(text) => {
                let output = json!({"GetConsoleOutputResponse": {"output": BASE64_STANDARD.encode(text)}});
                return Some(encode(request, 200, &output));
            }
            Err(error) => Err(error),
        },
        _ => return None,
    };
    Some(respond(request, action, result))
}

/// Pages go from the end of a stream towards its start.
fn log_page(history: &impl AccountHistory, input: &Value) -> ApiResult<Value> {
    let get = |name: &str| input[name].as_str().unwrap_or_default();
    let messages = history.log(get("logGroupName"), get("logStreamName"))?;
    let end = messages.len().min(get("nextToken").parse().unwrap_or(usize::MAX));
    let start = end.saturating_sub(PAGE);
    let events = messages[start..end].iter().map(|message| json!({"timestamp": 1, "message": message}));
    Ok(json!({"events": Vec::from_iter(events), "nextBackwardToken": start.to_string()}))
}
