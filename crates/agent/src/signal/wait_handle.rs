//! A wait condition handle: a signed S3 URL that takes a small JSON document.

use std::str::FromStr;

use reqwest::{Method, Request};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::SignalMessage;
use cfn_boot_runtime::aws::{Aws, s3};
use cfn_boot_runtime::flags::signal::handle_url;
use cfn_boot_runtime::http::{Result, parse_url};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WaitHandle(String);

impl FromStr for WaitHandle {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        handle_url(text).map(Self)
    }
}

impl WaitHandle {
    pub(super) async fn send(&self, aws: &Aws, id: &str, message: &SignalMessage) -> Result<()> {
        let body =
            json!({"Status": message.status.word(), "Reason": message.reason, "UniqueId": id, "Data": message.data});
        // The URL was signed for no content type.
        let mut request = Request::new(Method::PUT, parse_url(&self.0)?);
        *request.body_mut() = Some(body.to_string().into());
        let advice = "the URL may have expired, or the shell may have cut it short; quote it";
        match aws.api.send(request).await? {
            reply if reply.is_success() => Ok(()),
            reply if reply.status == 403 => Err(s3::error_of(aws, &reply).advise(advice)),
            reply => Err(s3::error_of(aws, &reply)),
        }
    }
}
