//! The download of an object from S3.

use std::io::{Read, Seek, SeekFrom};

use crate::{ApiError, Incoming, Outgoing};

/// Answers a GET or a HEAD with the object, or with the range of it that is asked for.
pub fn get(request: &Incoming, mut content: impl Read + Seek + 'static, size: u64, etag: Option<&str>) -> Outgoing {
    let error = |status, code| ApiError::new(status, code, "").answer(request);
    if request.header("if-match").is_some_and(|wanted| Some(wanted) != etag) {
        return error(412, "PreconditionFailed");
    }
    let (mut response, start, length) = match range_of(request) {
        None => (Outgoing::new(200, ""), 0, size),
        Some((start, last)) if start >= size || last < start => return error(416, "InvalidRange"),
        Some((start, last)) => {
            let last = last.min(size - 1);
            let range = format!("bytes {start}-{last}/{size}");
            (Outgoing::new(206, "").with("Content-Range", range), start, last + 1 - start)
        }
    };
    if content.seek(SeekFrom::Start(start)).is_err() {
        return error(500, "InternalError");
    }
    response.headers.extend(etag.map(|etag| ("ETag", etag.to_owned())));
    // AWS's CLI needs a time.
    Outgoing { length, body: Box::new(content.take(length)), ..response }
        .with("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")
}

/// The first byte and the last, which may be past the end.
pub fn range_of(request: &Incoming) -> Option<(u64, u64)> {
    let (start, last) = request.header("range")?.strip_prefix("bytes=")?.split_once('-')?;
    Some((start.parse().ok()?, last.parse().unwrap_or(u64::MAX)))
}
