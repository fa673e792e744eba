//! CloudFormation, as the instance itself or with credentials.

use aws_sdk_cloudformation::config::retry::RetryConfig;
use aws_sdk_cloudformation::config::{BehaviorVersion, IdentityCache, Region, StalledStreamProtectionConfig};
use aws_sdk_cloudformation::error::SdkError;
use aws_sdk_cloudformation::{Client, Config};
use aws_smithy_async::time::StaticTimeSource;
use aws_smithy_runtime_api::client::orchestrator::HttpResponse;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderValue};
use reqwest::{Method, Request};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::endpoint::{AwsService, variable};
use super::imds::Need;
use super::protocol::{QueryApi, query_string, refusal, unreadable};
use super::{Aws, RoleWait, connector};
use crate::http::{Error, Result, parse_url, root_cause};

pub(super) const API: QueryApi = QueryApi { service: AwsService::CloudFormation, version: "2010-05-15" };
/// The code of the error from `owner_of` when the stack's list lacks the resource.
pub const NOT_LISTED: &str = "ResourceNotListed";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    /// A name or an ARN.
    pub stack: String,
    pub name: String,
}

#[derive(Debug, Clone, Default)]
pub struct Detail {
    /// JSON text.
    pub metadata: Option<String>,
    pub status: String,
    /// Such as `AWS::EC2::Instance`.
    pub resource_type: Option<String>,
    pub physical_id: Option<String>,
    /// Seconds since 1970.
    pub last_updated: Option<f64>,
}

impl Detail {
    /// Whether its type cannot have a `CreationPolicy`, and so waits for no signal.
    pub fn takes_no_signal(&self) -> bool {
        const WAITING: [&str; 4] = [
            "AWS::AppStream::Fleet",
            "AWS::AutoScaling::AutoScalingGroup",
            "AWS::CloudFormation::WaitCondition",
            "AWS::EC2::Instance",
        ];
        self.resource_type.as_deref().is_some_and(|name| !WAITING.contains(&name))
    }
}

impl std::fmt::Display for Resource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let stack = if self.stack.starts_with("arn:") { self.stack.split('/').nth(1) } else { None };
        write!(f, "{}/{}", stack.unwrap_or(&self.stack), self.name)
    }
}

pub async fn describe(aws: &Aws, resource: &Resource) -> Result<Detail> {
    const ACTION: &str = "DescribeStackResource";
    let client = match as_instance(aws, resource, ACTION, &[]).await? {
        Attempt::Answered(reply) => {
            let detail =
                reply.pointer("/DescribeStackResourceResponse/DescribeStackResourceResult/StackResourceDetail");
            let detail = detail.ok_or_else(|| unreadable(AwsService::CloudFormation))?;
            let text = |key| detail[key].as_str().map(str::to_owned);
            return Ok(Detail {
                metadata: text("Metadata"),
                status: text("ResourceStatus").unwrap_or_default(),
                resource_type: text("ResourceType"),
                physical_id: text("PhysicalResourceId"),
                last_updated: detail["LastUpdatedTimestamp"].as_f64(),
            });
        }
        Attempt::UseCredentials(client) => client,
    };
    let call = client.describe_stack_resource().stack_name(&resource.stack).logical_resource_id(&resource.name);
    let output = call.send().await.map_err(|error| from_sdk(aws, &error, ACTION))?;
    let detail = output.stack_resource_detail.ok_or_else(|| unreadable(AwsService::CloudFormation))?;
    Ok(Detail {
        metadata: detail.metadata,
        status: detail.resource_status.map(|status| status.to_string()).unwrap_or_default(),
        resource_type: detail.resource_type,
        physical_id: detail.physical_resource_id,
        last_updated: detail.last_updated_timestamp.map(|time| time.as_secs_f64()),
    })
}

/// `status` is SUCCESS or FAILURE.
pub async fn signal(aws: &Aws, resource: &Resource, id: &str, status: &str) -> Result<()> {
    const ACTION: &str = "SignalResource";
    let client = match as_instance(aws, resource, ACTION, &[("UniqueId", id), ("Status", status)]).await? {
        Attempt::Answered(_) => return Ok(()),
        Attempt::UseCredentials(client) => client,
    };
    let call = client.signal_resource().stack_name(&resource.stack).logical_resource_id(&resource.name);
    call.unique_id(id).status(status.into()).send().await.map(drop).map_err(|error| from_sdk(aws, &error, ACTION))
}

/// The resource that this instance or Auto Scaling group is.
pub async fn owner_of(aws: &Aws, physical_id: &str) -> Result<Resource> {
    let client = sdk(aws, "", RoleWait::Briefly).await?;
    let output = client.describe_stack_resources().physical_resource_id(physical_id).send().await;
    let resources =
        output.map_err(|error| from_sdk(aws, &error, "DescribeStackResources"))?.stack_resources.unwrap_or_default();
    let own = resources.into_iter().find(|resource| resource.physical_resource_id() == Some(physical_id));
    own.and_then(|own| Some(Resource { stack: own.stack_name?, name: own.logical_resource_id? })).ok_or_else(|| Error {
        code: NOT_LISTED.to_owned(),
        ..Error::permanent(format!("{physical_id} is not among the first 100 resources of its stack"))
    })
}

pub async fn endpoint(aws: &Aws, stack: &str) -> Result<Url> {
    match &aws.access.url {
        Some(url) => parse_url(url).map_err(|error| error.during("--url")),
        None => AwsService::CloudFormation.url(&region(aws, stack).await?).await,
    }
}

async fn region(aws: &Aws, stack: &str) -> Result<String> {
    aws.region_of(if aws.access.region.is_some() { "" } else { stack }).await
}

enum Attempt {
    Answered(Value),
    UseCredentials(Client),
}

/// Tries the call with the instance's identity, unless credentials are named. Most templates grant no IAM permissions.
async fn as_instance(aws: &Aws, resource: &Resource, action: &str, parameters: &[(&str, &str)]) -> Result<Attempt> {
    if aws.access.names_credentials() {
        return sdk(aws, &resource.stack, RoleWait::Briefly).await.map(Attempt::UseCredentials);
    }
    let has_other_way =
        ["AWS_ACCESS_KEY_ID", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE"].iter().any(|name| variable(name).is_some());
    let identity_error = match aws.imds.authorization(if has_other_way { Need::Optional } else { Need::Essential }).await {
        Ok(authorization) => match send_as_instance(aws, authorization, resource, action, parameters).await {
            Err(error) if matches!(error.status, Some(401 | 403)) || error.code.starts_with("AccessDenied") => {
                error.advise(format!("an instance's identity works for its own stack only; otherwise allow cloudformation:{action} in its role"))
            }
            answer => return answer.map(Attempt::Answered),
        },
        Err(error) => error.advise("off EC2, set AWS credentials or pass --access-key"),
    };
    sdk(aws, &resource.stack, RoleWait::No).await.map(Attempt::UseCredentials).map_err(|_| identity_error)
}

/// Sends exactly what AWS's own tools send, since AWS does not document this form.
async fn send_as_instance(
    aws: &Aws,
    authorization: &str,
    resource: &Resource,
    action: &str,
    parameters: &[(&str, &str)],
) -> Result<Value> {
    let mut url = endpoint(aws, &resource.stack).await?;
    let named = [("Action", action), ("StackName", &resource.stack), ("LogicalResourceId", &resource.name)];
    let protocol = [("Version", API.version), ("ContentType", "JSON")];
    url.set_query(Some(&query_string(named.iter().chain(parameters).chain(&protocol))));
    let mut request = Request::new(Method::GET, url);
    request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
    request.headers_mut().insert(AUTHORIZATION, HeaderValue::from_str(authorization).map_err(Error::permanent)?);
    let reply = aws.api.send(request).await?;
    match serde_json::from_slice(&reply.body) {
        _ if !reply.is_success() => Err(refusal(reply.status, &reply.body).with_retry_after(|name| reply.header(name))),
        Ok(json) => Ok(json),
        // The answer to a signal has no content, so it only has to be from CloudFormation.
        Err(_) if reply.body.is_empty() || reply.text().contains(&format!("{action}Response")) => Ok(Value::Null),
        Err(_) => Err(unreadable(AwsService::CloudFormation)),
    }
}

/// A client for one call, which is signed with the time of now.
async fn sdk(aws: &Aws, stack: &str, wait: RoleWait) -> Result<Client> {
    let config = Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .credentials_provider(aws.credentials(wait).await?)
        .region(Region::new(region(aws, stack).await?))
        .endpoint_url(endpoint(aws, stack).await?.as_str().trim_end_matches('/'))
        .http_client(connector::over(aws))
        .time_source(StaticTimeSource::new(aws.clock.now()))
        .identity_cache(IdentityCache::no_cache())
        .retry_config(RetryConfig::disabled())
        .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
    Ok(Client::from_conf(config.build()))
}

fn from_sdk<E: std::error::Error + 'static>(aws: &Aws, error: &SdkError<E, HttpResponse>, action: &str) -> Error {
    match error.raw_response() {
        Some(response) if response.status().is_success() => unreadable(AwsService::CloudFormation),
        Some(response) => {
            let (status, body) = (response.status().as_u16(), response.body().bytes().unwrap_or_default());
            let error = aws.refusal(status, body, |name| response.headers().get(name));
            aws.naming_permission(error, &format!("cloudformation:{action}"))
        }
        None => connector::original(error).unwrap_or_else(|| Error::permanent(root_cause(error))),
    }
}
