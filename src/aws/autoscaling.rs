//! Auto Scaling groups and their lifecycle hooks.

use super::Aws;
use super::endpoint::Service;
use super::imds::Need;
use super::protocol::xml_text;
use crate::http::Result;

const VERSION: &str = "2011-01-01";

pub struct Membership {
    pub instance: String,
    pub group: String,
    /// Such as `Pending:Wait`.
    pub state: String,
}

/// `None` if Auto Scaling does not know this instance.
pub async fn membership(aws: &Aws) -> Result<Option<Membership>> {
    let instance = aws.imds.instance(Need::Essential).await?.id.clone();
    let xml = aws
        .call_query(
            Service::AutoScaling,
            VERSION,
            "DescribeAutoScalingInstances",
            &[("InstanceIds.member.1", &instance)],
        )
        .await?;
    let state = xml_text(&xml, "LifecycleState").unwrap_or_default();
    Ok(xml_text(&xml, "AutoScalingGroupName").map(|group| Membership { instance, group, state }))
}

impl Membership {
    /// `result` is CONTINUE or ABANDON.
    pub async fn complete(&self, aws: &Aws, hook: &str, result: &str) -> Result<()> {
        self.call(aws, "CompleteLifecycleAction", &[("LifecycleHookName", hook), ("LifecycleActionResult", result)])
            .await
    }

    pub async fn heartbeat(&self, aws: &Aws, hook: &str) -> Result<()> {
        self.call(aws, "RecordLifecycleActionHeartbeat", &[("LifecycleHookName", hook)]).await
    }

    async fn call(&self, aws: &Aws, action: &str, parameters: &[(&str, &str)]) -> Result<()> {
        let own = [("AutoScalingGroupName", self.group.as_str()), ("InstanceId", self.instance.as_str())];
        aws.call_query(Service::AutoScaling, VERSION, action, &[&own, parameters].concat()).await.map(drop)
    }
}
