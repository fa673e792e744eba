//! The time for signatures. AWS refuses one that is minutes off, and a clock is often wrong early in a boot.

use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use aws_smithy_types::date_time::{DateTime, Format};

use crate::http::Error;
use crate::{log, threads};

/// The most that a clock may be off. AWS allows five minutes at least.
pub const GREATEST_SKEW: Duration = Duration::from_mins(4);
const ABOUT_TIME: [&str; 3] = ["RequestExpired", "RequestInTheFuture", "RequestTimeTooSkewed"];
/// These also stand for a wrong key, so their message decides.
const ABOUT_SIGNATURE: [&str; 2] = ["InvalidSignatureException", "SignatureDoesNotMatch"];

/// AWS's time, and when it was read. Unlike an offset, this stays right when a time service corrects the clock.
#[derive(Default)]
pub struct Clock(Mutex<Option<(SystemTime, Instant)>>);

impl Clock {
    /// The machine's own time, unless AWS has corrected it.
    pub fn now(&self) -> SystemTime {
        threads::lock(&self.0).map_or_else(SystemTime::now, |(time, read)| time + read.elapsed())
    }

    /// If AWS refused a call for its time, takes the time from the answer's `Date` header and asks for another try.
    pub fn correct(&self, error: Error, date: Option<&str>) -> Error {
        let server_time = date.and_then(parse_date);
        let is_off = server_time.is_some_and(|time| distance(time, self.now()) > GREATEST_SKEW);
        if !is_about_time(&error, is_off) {
            return error;
        }
        if let Some(time) = server_time.filter(|_| is_off) {
            *threads::lock(&self.0) = Some((time, Instant::now()));
            let skew = log::format_duration(distance(time, SystemTime::now()));
            log::warn(format!("this machine's clock differs from AWS's by {skew}; calls are signed with AWS's time"));
        }
        error.transient()
    }
}

/// Whether AWS refused a call for its time. Its words count too, since a parallel call may have corrected the clock.
fn is_about_time(error: &Error, is_off: bool) -> bool {
    let names_time = ["Signature expired", "Signature not yet current"].iter().any(|text| error.message.contains(text));
    ABOUT_TIME.contains(&&*error.code) || names_time || (is_off && ABOUT_SIGNATURE.contains(&&*error.code))
}

pub fn parse_date(header: &str) -> Option<SystemTime> {
    let time = SystemTime::try_from(DateTime::from_str(header, Format::HttpDate).ok()?).ok()?;
    // The signer panics on a time before 1970.
    (time >= SystemTime::UNIX_EPOCH).then_some(time)
}

/// In whole seconds, as a `Date` header has no more.
pub fn distance(a: SystemTime, b: SystemTime) -> Duration {
    Duration::from_secs(a.duration_since(b).unwrap_or_else(|earlier| earlier.duration()).as_secs())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_key_is_not_taken_for_a_wrong_clock() {
        for (code, message, is_off, expected) in [
            ("RequestTimeTooSkewed", "", false, true),
            ("InvalidSignatureException", "Signature not yet current: ...", false, true),
            ("SignatureDoesNotMatch", "Check your key", true, true),
            ("SignatureDoesNotMatch", "Check your key", false, false),
            ("AccessDenied", "", true, false),
        ] {
            let error = Error { code: code.to_owned(), ..Error::permanent(message) };
            assert_eq!(is_about_time(&error, is_off), expected, "{code} {message}");
        }
    }
}
