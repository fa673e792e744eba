//! As much HTTP/1.1 as the stand-in needs: one request on each connection, from a client on this machine.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use url::Url;

use crate::shared::DIVERTED;

const LONGEST_HEAD: u64 = 256 << 10;
/// A longer body is an upload, which is read and discarded.
const LONGEST_BODY: u64 = 1 << 20;

pub struct Request {
    pub method: String,
    /// For a diverted request, the URL that it was meant for.
    pub url: Url,
    pub is_diverted: bool,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn read(input: impl Read, mut output: impl Write) -> io::Result<Self> {
        let mut reader = BufReader::new(input);
        let lines = reader.by_ref().take(LONGEST_HEAD).lines();
        let head: Vec<_> = lines.map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let Some([method, target, _]) =
            head.first().and_then(|line| <[_; 3]>::try_from(line.split(' ').collect::<Vec<_>>()).ok())
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let fields = head.iter().skip(1).filter_map(|line| line.split_once(':'));
        let headers: HashMap<_, _> =
            fields.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
        if headers.contains_key("expect") {
            output.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        let mut rest = reader.take(headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0));
        let mut body = Vec::new();
        rest.by_ref().take(LONGEST_BODY).read_to_end(&mut body)?;
        io::copy(&mut rest, &mut io::sink())?;
        let original = target.strip_prefix(DIVERTED).map(|rest| rest.replacen('/', "://", 1));
        let is_diverted = original.is_some();
        let url = original.unwrap_or_else(|| format!("http://localhost{target}")).parse().map_err(io::Error::other)?;
        Ok(Self { method: method.to_owned(), url, is_diverted, headers, body })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// From the query, or from a form in the body.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let form = if self.method == "POST" { &self.body[..] } else { &[] };
        let mut all = self.url.query_pairs().chain(url::form_urlencoded::parse(form));
        all.find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
    }
}

impl Response {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.headers.push((name, value.to_string()));
        self
    }

    pub fn write(&self, request: &Request, mut stream: &TcpStream) -> io::Result<()> {
        let reason = http::StatusCode::from_u16(self.status).ok().and_then(|status| status.canonical_reason());
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (status, reason, length) = (self.status, reason.unwrap_or_default(), self.body.len());
        let head =
            format!("HTTP/1.1 {status} {reason}\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n");
        stream.set_nodelay(true)?;
        stream.write_all(head.as_bytes())?;
        if request.method == "HEAD" { Ok(()) } else { stream.write_all(&self.body) }
    }
}
