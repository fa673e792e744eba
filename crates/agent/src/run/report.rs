//! `--report`: the run's status, and after a failure its log, uploaded to S3.

use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;

use super::remote_log::RemoteLog;
use crate::host::machine;
use crate::journal::{Request, Run, RunStatus, StackTarget};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::imds::{InstanceIdentity, Need};
use cfn_boot_runtime::aws::s3::{self, Upload};
use cfn_boot_runtime::evidence::report::Context;
use cfn_boot_runtime::http::{self, Error, RetryLimit};
use cfn_boot_runtime::log;

/// How long to wait for IMDS. After that, the report is uploaded without the instance's details.
const IMDS_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize)]
struct RunReport<'a> {
    #[serde(flatten)]
    status: RunStatus<'a>,
    #[serde(flatten)]
    context: Context,
}

/// Does nothing if no report was asked for. A failure is a warning. `timeout` is for all of it.
pub fn upload(aws: &Aws, run: &Run, remote_log: &RemoteLog, timeout: Duration) {
    let Some(request) = run.request() else { return };
    let Some((bucket, prefix)) = &request.report else { return };
    let deadline = Instant::now() + timeout;
    let instance = within(Instant::now() + IMDS_TIMEOUT, aws.imds.instance(Need::Optional)).ok();
    let id = run.instance_id.clone().or(instance.map(|instance| instance.id.clone()));
    let status = RunStatus::of(run);
    let stem = format!("{prefix}{}/{}", id.unwrap_or_else(machine::host_name), status.started.replace(':', ""));
    let log_key = (!run.has_succeeded()).then(|| log_key(&stem, run));
    let log = log_key.as_ref().map(|key| format!("s3://{bucket}/{key}"));
    let report = RunReport { status, context: Context { log, ..context(run, request, instance) } };

    let put = |what: &str, key: &str, content_type, text: &str| {
        let put =
            http::retrying(what, RetryLimit::Bounded, || s3::put(aws, bucket, key, Upload { content_type, text }));
        within(deadline, put)
            .inspect(|()| log::notice(format!("{what} is at s3://{bucket}/{key}")))
            .inspect_err(|error| log::warn(format!("cannot upload {what} to s3://{bucket}/{key}: {error}")))
            .is_ok()
    };
    let json = serde_json::to_string_pretty(&report).unwrap_or_default();
    if put("the report", &format!("{stem}.json"), "application/json", &json)
        && let Some(key) = log_key
    {
        put("the log", &key, "text/plain; charset=utf-8", &remote_log.text());
    }
}

fn within<T>(deadline: Instant, work: impl Future<Output = http::Result<T>>) -> http::Result<T> {
    http::block_on(async {
        tokio::time::timeout_at(deadline, work).await.unwrap_or_else(|_| Err(Error::permanent("it took too long")))
    })
}

/// The key of the log. A process has only the log of its own boot, which must not replace that of an earlier one.
fn log_key(stem: &str, run: &Run) -> String {
    match run.boot_id.as_ref().filter(|_| run.boot_id != run.header.boot_id) {
        Some(boot) => format!("{stem}.{}.log", boot.get(..8).unwrap_or(boot)),
        None => format!("{stem}.log"),
    }
}

fn context(run: &Run, request: &Request, instance: Option<&InstanceIdentity>) -> Context {
    let (stack, resource) = match &run.stack_target {
        StackTarget::Resource(resource) => (Some(resource.stack.clone()), Some(resource.name.clone())),
        _ => (request.stack.clone(), request.selection.resource.clone()),
    };
    let field = |name| instance?.field(name);
    Context {
        stack,
        resource,
        availability_zone: field("availabilityZone"),
        image_id: field("imageId"),
        instance_type: field("instanceType"),
        cfn_boot_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
        log: None,
    }
}
