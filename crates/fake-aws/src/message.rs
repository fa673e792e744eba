//! An HTTP request and its response.

use std::io::{Cursor, Read};

use serde_json::Value;

/// A request that has been read to its end.
pub struct Incoming {
    pub method: http::Method,
    /// As sent, with its query.
    pub target: String,
    pub headers: http::HeaderMap,
    pub body: Vec<u8>,
}

/// A response, whose body is read while it is sent.
pub struct Outgoing {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub length: u64,
    pub body: Box<dyn Read>,
}

impl Incoming {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Decoded, and without the query.
    pub fn path(&self) -> String {
        let path = self.target.split('?').next().unwrap_or_default();
        percent_encoding::percent_decode_str(path).decode_utf8_lossy().into_owned()
    }

    /// From the query, or from a form in the body.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let query = self.target.split_once('?').unwrap_or_default().1.as_bytes();
        let form = if self.method == "POST" && !self.is_json_call() { &self.body[..] } else { &[] };
        let mut all = [query, form].into_iter().flat_map(url::form_urlencoded::parse);
        all.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }

    /// The name of the AWS call, in the JSON or the query protocol. Requests for IMDS and S3 have none.
    pub fn action(&self) -> Option<String> {
        let target = self.header("x-amz-target").and_then(|target| target.rsplit('.').next());
        target.map(str::to_owned).or_else(|| self.parameter("Action"))
    }

    pub fn is_json_call(&self) -> bool {
        self.headers.contains_key("x-amz-target")
    }

    /// Null if the body is not JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

impl Outgoing {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        let body = body.into();
        Self { status, headers: Vec::new(), length: body.len() as u64, body: Box::new(Cursor::new(body)) }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }
}
