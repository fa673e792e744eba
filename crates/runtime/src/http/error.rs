//! A failed request, sorted by whether another try could help.

use std::error::Error as StdError;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::time::{Duration, Instant, SystemTime};

use aws_smithy_types::date_time::{DateTime, Format};
use rustls::CertificateError;
use url::Url;

use crate::Failure;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// No answer came.
    Unreachable,
    Throttled,
    /// An answer that may be different next time.
    Transient,
    Final,
}

/// What stopped a request, where that changes how long to wait or what to advise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// Connecting timed out, or the kernel has no route.
    NoRoute,
    /// The server sent nothing for too long.
    Silence,
    /// IMDS has no credentials for the role yet. A boot waits for them even if the cause is `Final`.
    NoRoleYet,
    NoImds,
    Certificate,
    /// The certificate has expired or is not valid yet, which a wrong clock also causes.
    CertificateDate,
    /// HTTP 407.
    ProxyLogin,
    /// What had arrived could not be written to the local disk.
    Disk(ErrorKind),
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub cause: Cause,
    pub obstacle: Option<Obstacle>,
    pub status: Option<u16>,
    /// AWS's name for the error, or empty.
    pub code: String,
    pub message: String,
    /// The scheme, host and port that gave no answer.
    pub unreached: Option<String>,
    /// When the server wants to be asked again.
    pub retry_at: Option<Instant>,
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(cause: Cause, message: impl Display) -> Self {
        let (code, message) = (String::new(), message.to_string());
        Self { cause, obstacle: None, status: None, code, message, unreached: None, retry_at: None }
    }

    /// One that no retry can fix.
    pub fn permanent(message: impl Display) -> Self {
        Self::new(Cause::Final, message)
    }

    pub fn of_status(status: u16) -> Self {
        let cause = match status {
            429 | 503 => Cause::Throttled,
            408 | 500.. => Cause::Transient,
            _ => Cause::Final,
        };
        let reason = ::http::StatusCode::from_u16(status).ok().and_then(|status| status.canonical_reason());
        let message = format!("HTTP {status} {}", reason.unwrap_or_default());
        Self { status: Some(status), ..Self::new(cause, message.trim_end()) }
    }

    /// Takes the answer's `Retry-After`. `header` looks one up by its name.
    pub fn with_retry_after<'a>(self, header: impl Fn(&'static str) -> Option<&'a str>) -> Self {
        let wait = header("retry-after").and_then(|value| parse_retry_after(value.trim(), header("date")));
        // GitHub's rate limit answers so.
        let is_limit = self.status == Some(403) && self.code.is_empty() && wait.is_some();
        let cause = if is_limit { Cause::Throttled } else { self.cause };
        Self { cause, retry_at: wait.and_then(|wait| Instant::now().checked_add(wait)), ..self }
    }

    pub fn advise(self, advice: impl Display) -> Self {
        Self { message: format!("{}; {advice}", self.message.trim_end_matches('.')), ..self }
    }

    pub fn during(self, what: impl Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }

    /// The same error, as one that is worth another try.
    pub fn transient(self) -> Self {
        Self { cause: Cause::Transient, ..self }
    }

    pub fn with_obstacle(self, obstacle: Obstacle) -> Self {
        Self { obstacle: Some(obstacle), ..self }
    }

    /// The kind of the error, if it is the local disk's.
    pub fn disk_error(&self) -> Option<ErrorKind> {
        if let Some(Obstacle::Disk(kind)) = self.obstacle { Some(kind) } else { None }
    }

    pub(super) fn of_proxy_login(proxy: &Url) -> Self {
        let advice = if has_login(proxy) {
            "check the user name and password in its address"
        } else {
            "put USER:PASSWORD@ before the host in its address"
        };
        let refusal = Self::of_status(407).with_obstacle(Obstacle::ProxyLogin);
        refusal.during(format!("{} refused the request", proxy_name(proxy))).advise(advice)
    }

    /// Names the host and never the URL, which may be signed.
    pub(super) fn of_transport(error: reqwest::Error, url: &Url, proxy: Option<&Url>) -> Self {
        let error = error.without_url();
        let root = root_cause(&error);
        let mut host = url.host_str().unwrap_or("the server").to_owned();
        if let Some(proxy) = proxy {
            // hyper does not export the type of these errors. The tests of proxies notice if the words change.
            match root.as_str() {
                "tunnel error: proxy authorization required" => return Self::of_proxy_login(proxy),
                "tunnel error: unsuccessful" => {
                    let message = format!("{} did not open a tunnel to {host}", proxy_name(proxy));
                    return Self::unreachable(url, None, message).advise("check that it allows this host and port");
                }
                _ => host = format!("{host} through {}", proxy_name(proxy)),
            }
        }
        let (obstacle, message) = match (error.is_connect(), error.is_timeout()) {
            _ if error.is_builder() => return Self::permanent(format!("cannot make the request: {root}")),
            (true, true) => (Some(Obstacle::NoRoute), format!("connecting to {host} timed out")),
            (true, false) => (obstacle_in(&error), format!("cannot connect to {host}: {root}")),
            (false, true) => (Some(Obstacle::Silence), format!("reading from {host} timed out")),
            (false, false) => (None, format!("the connection to {host} broke: {root}")),
        };
        Self::unreachable(url, obstacle, message)
    }

    pub(super) fn of_silence(url: &Url) -> Self {
        let message = format!("reading from {} timed out", url.host_str().unwrap_or("the server"));
        Self::unreachable(url, Some(Obstacle::Silence), message)
    }

    fn unreachable(url: &Url, obstacle: Option<Obstacle>, message: String) -> Self {
        Self { obstacle, unreached: Some(url.origin().ascii_serialization()), ..Self::new(Cause::Unreachable, message) }
    }
}

/// Seconds, or a date. That counts from the answer's own `Date`, since this machine's clock may be wrong.
fn parse_retry_after(value: &str, date: Option<&str>) -> Option<Duration> {
    let parse_date = |text: &str| SystemTime::try_from(DateTime::from_str(text, Format::HttpDate).ok()?).ok();
    if let Ok(seconds) = value.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let now = date.and_then(parse_date).unwrap_or_else(SystemTime::now);
    Some(parse_date(value)?.duration_since(now).unwrap_or_default())
}

/// Without its password.
fn proxy_name(proxy: &Url) -> String {
    let port = proxy.port_or_known_default().map(|port| format!(":{port}")).unwrap_or_default();
    format!("the proxy {}{port}", proxy.host_str().unwrap_or_default())
}

pub(super) fn has_login(proxy: &Url) -> bool {
    !proxy.username().is_empty() || proxy.password().is_some()
}

fn obstacle_in(error: &(dyn StdError + 'static)) -> Option<Obstacle> {
    use CertificateError::{Expired, ExpiredContext, NotValidYet, NotValidYetContext};
    if let Some(rustls::Error::InvalidCertificate(why)) = error.downcast_ref() {
        let is_date = matches!(why, Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. });
        return Some(if is_date { Obstacle::CertificateDate } else { Obstacle::Certificate });
    }
    match error.downcast_ref::<io::Error>() {
        Some(io) if matches!(io.kind(), ErrorKind::NetworkUnreachable | ErrorKind::HostUnreachable) => {
            Some(Obstacle::NoRoute)
        }
        // `source` would skip the error that this one wraps.
        Some(io) => obstacle_in(io.get_ref()?),
        None => obstacle_in(error.source()?),
    }
}

pub fn root_cause(error: &dyn StdError) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().map(ToString::to_string).unwrap_or_default()
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { unreached: error.unreached, ..Self::new(error.message) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_by_the_servers_clock() {
        for (value, seconds) in [
            ("120", Some(120)),
            ("Thu, 01 Jan 2026 00:01:30 GMT", Some(90)),
            ("Wed, 31 Dec 2025 00:00:00 GMT", Some(0)),
            ("-1", None),
            ("1e99", None),
            ("soon", None),
        ] {
            let wait = parse_retry_after(value, Some("Thu, 01 Jan 2026 00:00:00 GMT"));
            assert_eq!(wait, seconds.map(Duration::from_secs), "{value}");
        }
    }

    #[test]
    fn an_obstacle_is_found_inside_wrapped_errors() {
        let tls = |why| io::Error::other(io::Error::other(rustls::Error::InvalidCertificate(why)));
        for (error, obstacle) in [
            (tls(CertificateError::UnknownIssuer), Some(Obstacle::Certificate)),
            (tls(CertificateError::NotValidYet), Some(Obstacle::CertificateDate)),
            (io::Error::other(io::Error::from(ErrorKind::NetworkUnreachable)), Some(Obstacle::NoRoute)),
            (ErrorKind::ConnectionRefused.into(), None),
        ] {
            assert_eq!(obstacle_in(&error), obstacle, "{error}");
        }
    }
}
