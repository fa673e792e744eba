//! Which stack and resource this instance belongs to.

use std::time::{Duration, Instant};

use crate::aws::cloudformation::{self, Resource};
use crate::aws::imds::Need;
use crate::aws::{Aws, autoscaling};
use crate::http::{Backoff, Cause, Error, Result, RetryLimit, retrying};

/// The resource that this instance is, or belongs to.
/// `lag` is how long to keep asking a stack that does not list the instance yet, or a role that is too new to work.
pub async fn discover(aws: &Aws, lag: Duration) -> Result<Resource> {
    const ADVICE: &str = "pass --stack and --resource, or set InstanceMetadataTags to enabled in the launch template, \
        or attach a role with cloudformation:DescribeStackResources";
    let deadline = Instant::now() + lag;
    let mut backoff = Backoff::new(RetryLimit::Endless);
    loop {
        match find(aws).await {
            Err(error) if may_be_lag(&error) && Instant::now() < deadline => {
                let pause = backoff.after("the search for this instance's stack", error.transient())?;
                tokio::time::sleep(pause.min(deadline.saturating_duration_since(Instant::now()))).await;
            }
            Err(error) => return Err(error.during("cannot tell which stack this instance is in").advise(ADVICE)),
            found => return found,
        }
    }
}

/// Whether AWS may give another answer once it has caught up with a stack that is being created.
pub fn may_be_lag(error: &Error) -> bool {
    let is_refused = error.status == Some(403) && error.code != "SignatureDoesNotMatch";
    error.cause == Cause::Final
        && (is_refused || (error.code == "ValidationError" && error.message.contains("does not exist")))
}

async fn find(aws: &Aws) -> Result<Resource> {
    const UNKNOWN_INSTANCE: [&str; 2] = ["ValidationError", cloudformation::NOT_LISTED];
    let tag =
        async |name| aws.imds.text(&format!("meta-data/tags/instance/aws:cloudformation:{name}"), Need::Optional).await;
    if let Some(stack) = tag("stack-name").await?
        && let Some(name) = tag("logical-id").await?
    {
        return Ok(Resource { stack, name });
    }
    let owner_of = async |id: &str| {
        retrying("CloudFormation", aws.retry_limit.clone(), || cloudformation::owner_of(aws, id)).await
    };
    let instance = &aws.imds.instance(Need::Essential).await?.id;
    let error = match owner_of(instance).await {
        Ok(resource) => return Ok(resource),
        Err(error) if error.cause == Cause::Final && UNKNOWN_INSTANCE.contains(&error.code.as_str()) => error,
        Err(error) => return Err(error),
    };
    // A group's instances are no resources of the stack, but the group is.
    match retrying("Auto Scaling", aws.retry_limit.clone(), || autoscaling::membership(aws)).await {
        Ok(Some(membership)) => owner_of(&membership.group).await,
        Ok(None) => Err(error),
        Err(other) => Err(other.during(format!("{error}, and its group is not known"))),
    }
}
