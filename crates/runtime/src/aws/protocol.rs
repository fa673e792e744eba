//! The two protocols of AWS's APIs, and the errors that they share.

use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Method, Request};
use serde_json::Value;

use super::endpoint::AwsService;
use super::signing::signed;
use super::xml::{Element, read_xml, xml_text};
use super::{Aws, Principal, RoleWait};
use crate::http::{Cause, Error, Reply, Result};

const THROTTLED: &str =
    "Throttling ThrottlingException ThrottledException RequestLimitExceeded TooManyRequestsException SlowDown";
/// The codes that are worth another try. The first three are given for new keys, until every server knows them.
const TRANSIENT: &str =
    "InvalidAccessKeyId InvalidClientTokenId UnrecognizedClientException RequestTimeout ResourceContention";

/// A service that speaks the query protocol, and so answers in XML.
#[derive(Clone, Copy)]
pub struct QueryApi {
    pub service: AwsService,
    pub version: &'static str,
}

impl QueryApi {
    pub async fn call(self, aws: &Aws, action: &str, parameters: &[(&str, &str)]) -> Result<String> {
        let region = aws.region().await?;
        let form = query_string([("Action", action), ("Version", self.version)].iter().chain(parameters));
        let request = post(self.service, region, "application/x-www-form-urlencoded; charset=utf-8", form).await?;
        Ok(aws.send_signed(request, self.service, region, action).await?.text())
    }

    /// The same, with what `read` makes of the result.
    pub async fn read<T>(
        self,
        aws: &Aws,
        action: &str,
        parameters: &[(&str, &str)],
        read: impl FnOnce(Element) -> T,
    ) -> Result<T> {
        let xml = self.call(aws, action, parameters).await?;
        read_xml(&xml, |root| root.result_of(action).map(read)).ok_or_else(|| unreadable(self.service))
    }
}

impl Aws {
    /// A call in the JSON 1.1 protocol. `target` is `Prefix.Action`.
    pub(super) async fn call_json(
        &self,
        service: AwsService,
        region: &str,
        target: &'static str,
        input: Value,
    ) -> Result<Value> {
        let mut request = post(service, region, "application/x-amz-json-1.1", input.to_string()).await?;
        request.headers_mut().insert("x-amz-target", HeaderValue::from_static(target));
        let reply = self.send_signed(request, service, region, target.rsplit('.').next().unwrap_or(target)).await?;
        // A call that returns nothing may have no body.
        let body = if reply.body.is_empty() { &b"{}"[..] } else { &reply.body };
        serde_json::from_slice(body).map_err(|_| unreadable(service))
    }

    /// The error in the answer to a signed request, which may correct the clock. `header` looks one up by name.
    pub(super) fn refusal<'a>(
        &self,
        status: u16,
        body: &[u8],
        header: impl Fn(&'static str) -> Option<&'a str>,
    ) -> Error {
        self.clock.correct(refusal(status, body).with_retry_after(&header), header("date"))
    }

    /// Adds the IAM permission to an error that says that access is denied.
    pub(super) fn naming_permission(&self, error: Error, permission: &str) -> Error {
        let is_denied = error.code.starts_with("AccessDenied")
            || error.code == "UnauthorizedOperation"
            || (error.code.is_empty() && error.status == Some(403));
        match self.caller {
            _ if !is_denied => error,
            Principal::Instance => error.advise(format!("allow {permission} in the instance's role")),
            Principal::Person { .. } => error.advise(format!("you need the IAM permission {permission}")),
        }
    }

    async fn send_signed(&self, request: Request, service: AwsService, region: &str, action: &str) -> Result<Reply> {
        let permission = format!("{}:{action}", service.name());
        let credentials = self.credentials(RoleWait::Briefly).await;
        let credentials = credentials.map_err(|error| error.advise(format!("it needs {permission}")))?;
        let reply = self.api.send(signed(request, service, region, credentials, &self.clock)?).await?;
        if reply.is_success() {
            return Ok(reply);
        }
        Err(self.naming_permission(self.refusal(reply.status, &reply.body, |name| reply.header(name)), &permission))
    }
}

async fn post(service: AwsService, region: &str, content_type: &'static str, body: String) -> Result<Request> {
    let mut request = Request::new(Method::POST, service.url(region).await?);
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    *request.body_mut() = Some(body.into());
    Ok(request)
}

pub fn query_string<'a>(parameters: impl Iterator<Item = &'a (&'a str, &'a str)>) -> String {
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish()
}

/// Reads an error in any of AWS's forms. Its text is `Code: Message`, word for word, since scripts grep it.
pub fn refusal(status: u16, body: &[u8]) -> Error {
    let text = String::from_utf8_lossy(body);
    let json: Value = serde_json::from_str(&text).unwrap_or_default();
    let field = |json_keys: &[&str], element| {
        let in_json = json_keys.iter().find_map(|pointer| json.pointer(pointer)?.as_str());
        in_json.map(str::to_owned).or_else(|| xml_text(&text, element))
    };
    let by_status = Error::of_status(status);
    let Some(code) = field(&["/Error/Code", "/__type"], "Code") else { return by_status };
    let code = code.rsplit('#').next().unwrap_or_default().to_owned();
    let message = field(&["/Error/Message", "/message", "/Message"], "Message");
    let cause = match code.as_str() {
        code if THROTTLED.split(' ').any(|listed| listed == code) => Cause::Throttled,
        code if TRANSIENT.split(' ').any(|listed| listed == code) => Cause::Transient,
        _ => by_status.cause,
    };
    let message = message.map_or_else(|| code.clone(), |message| format!("{code}: {message}"));
    Error { cause, message, code, ..by_status }
}

/// The error for a 200 that is not AWS's, as a captive proxy or a broken connection can give.
pub fn unreadable(service: AwsService) -> Error {
    Error::new(Cause::Transient, format!("the answer from {} cannot be read", service.name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_are_read_in_every_form() {
        let in_json = r#"{"Error": {"Code": "Throttling", "Message": "Rate exceeded"}}"#;
        let in_xml = "<Error><Code>InvalidAccessKeyId</Code><Message>a &amp; b</Message></Error>";
        for (status, body, cause, message) in [
            (400, in_json, Cause::Throttled, "Throttling: Rate exceeded"),
            (400, r#"{"__type": "com.amazon#ParameterNotFound"}"#, Cause::Final, "ParameterNotFound"),
            (403, in_xml, Cause::Transient, "InvalidAccessKeyId: a & b"),
            (400, "<Error><Code>Throttling</Code>\x1b</Error>", Cause::Throttled, "Throttling"),
            (502, "<html>oops", Cause::Transient, "HTTP 502 Bad Gateway"),
        ] {
            let error = refusal(status, body.as_bytes());
            assert_eq!((error.cause, error.message.as_str()), (cause, message));
        }
    }
}
