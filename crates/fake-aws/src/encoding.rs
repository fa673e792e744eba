//! Results and errors, in the protocol of the request: JSON, query (as XML or as JSON), or S3's.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::{Incoming, Outgoing};

pub type ApiResult<T> = Result<T, ApiError>;

/// An error as AWS reports it.
pub struct ApiError {
    pub status: u16,
    pub code: String,
    pub message: String,
}

impl ApiError {
    pub fn new(status: u16, code: &str, message: impl Into<String>) -> Self {
        Self { status, code: code.to_owned(), message: message.into() }
    }

    pub fn validation(message: impl Into<String>) -> Self {
        Self::new(400, "ValidationError", message)
    }

    pub fn answer(&self, request: &Incoming) -> Outgoing {
        let error = json!({"Error": {"Code": self.code, "Message": self.message}});
        let body = match request.action() {
            _ if request.is_json_call() => json!({"__type": self.code, "message": self.message}),
            Some(_) if !wants_json(request) => json!({"ErrorResponse": error}),
            _ => error,
        };
        encode(request, self.status, &body)
    }
}

/// The response to the call `action`.
pub fn respond(request: &Incoming, action: &str, result: ApiResult<Value>) -> Outgoing {
    match result {
        Ok(output) if request.is_json_call() => encode(request, 200, &output),
        Ok(output) => encode(request, 200, &json!({format!("{action}Response"): {format!("{action}Result"): output}})),
        Err(error) => error.answer(request),
    }
}

pub fn encode(request: &Incoming, status: u16, body: &Value) -> Outgoing {
    if request.is_json_call() {
        Outgoing::new(status, body.to_string()).with("Content-Type", "application/x-amz-json-1.1")
    } else {
        Outgoing::new(status, if wants_json(request) { body.to_string() } else { xml(body) })
    }
}

/// `seconds` count from 1970.
pub fn timestamp(request: &Incoming, seconds: u64) -> Value {
    let text = humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(seconds));
    if wants_json(request) { json!(seconds as f64) } else { json!(text.to_string()) }
}

/// A call in the query protocol can ask for JSON, as those of AWS's cfn-init do.
fn wants_json(request: &Incoming) -> bool {
    request.parameter("ContentType").is_some_and(|kind| kind == "JSON")
}

fn xml(value: &Value) -> String {
    match value {
        Value::Object(fields) => {
            let present = fields.iter().filter(|(_, field)| !field.is_null());
            present.map(|(name, field)| format!("<{name}>{}</{name}>", xml(field))).collect()
        }
        Value::Array(items) => items.iter().map(|item| format!("<member>{}</member>", xml(item))).collect(),
        Value::String(text) => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        other => other.to_string(),
    }
}
