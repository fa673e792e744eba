//! Reads any byte range of one version of a file, and resumes after a broken connection.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use reqwest::header::{ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_RANGE, ETAG, HeaderMap, HeaderValue, IF_MATCH, RANGE};

use super::open::{Destination, Opened};
use super::{Fetcher, Timing};
use crate::http::{Backoff, Cause, Error, Obstacle, Response, Result};
use crate::log;
use crate::threads::lock;
use cfn_boot_template::model::{Download, Location};

/// A file as the first answer described it. Ranges of it can be requested separately, and fit together.
#[derive(Clone)]
pub struct FileVersion {
    pub fetcher: Fetcher,
    download: Download,
    etag: HeaderValue,
    encoding: Option<HeaderValue>,
    length: Option<u64>,
    /// Where the last answer came from, unless a request to it has failed since.
    address: Arc<Mutex<Option<Destination>>>,
    /// If set, requests go only here, and never through the redirect that led to it.
    pinned: Option<Box<Destination>>,
}

impl FileVersion {
    /// `None` unless the answer has a strong ETag, the only proof that later bytes belong to the same file.
    pub fn of(Opened { response, address }: &Opened, fetcher: &Fetcher, download: &Download) -> Option<Self> {
        let etag = response.headers().get(ETAG).filter(|etag| !etag.as_bytes().starts_with(b"W/"))?.clone();
        let has_ranges = response.status() == 200 && response.header(ACCEPT_RANGES) != Some("none");
        has_ranges.then(|| Self {
            fetcher: fetcher.clone(),
            download: download.clone(),
            etag,
            encoding: response.headers().get(CONTENT_ENCODING).cloned(),
            length: response.length(),
            address: Arc::new(Mutex::new(Some(address.clone()))),
            pinned: None,
        })
    }

    pub fn location(&self) -> &Location {
        &self.download.location
    }

    /// The same for parallel ranges, which must not reach a server that only redirected to S3.
    pub fn for_parts(&self) -> Self {
        let address = lock(&self.address).clone();
        let pinned = address.clone().filter(|address| address.is_redirected).map(Box::new);
        Self { address: Arc::new(Mutex::new(address)), pinned, ..self.clone() }
    }

    /// Bytes from `start` to just before `end`. `None` if the file has changed, or the server does not send this range.
    async fn request(&mut self, start: u64, end: Option<u64>) -> Result<Option<Response>> {
        let last = end.filter(|end| Some(*end) != self.length).map(|end| end.saturating_sub(1).to_string());
        let range = HeaderValue::try_from(format!("bytes={start}-{}", last.unwrap_or_default()));
        // S3 does not document If-Range.
        let headers = HeaderMap::from_iter([(RANGE, range.map_err(Error::permanent)?), (IF_MATCH, self.etag.clone())]);
        // Boxed, since few downloads get here.
        let opened = Box::pin(self.send(&headers)).await;
        *lock(&self.address) = opened.as_ref().ok().map(|opened| opened.address.clone());
        let response = match opened {
            Ok(opened) => opened.response,
            Err(error) if error.cause == Cause::Final => return Ok(None),
            Err(error) => return Err(error),
        };
        let Some([first, last, file_length]) = response.header(CONTENT_RANGE).and_then(parse_content_range) else {
            return Ok(None);
        };
        let fits = response.status() == 206
            && response.headers().get(ETAG) == Some(&self.etag)
            && response.headers().get(CONTENT_ENCODING) == self.encoding.as_ref()
            && first == start
            && (first..file_length).contains(&last)
            && response.length().is_none_or(|length| length == last - first + 1)
            && self.length.is_none_or(|known| known == file_length);
        if fits {
            self.length = Some(file_length);
        }
        Ok(fits.then_some(response))
    }

    /// Sends to the last address, or else to the download's own URL, since credentials and redirects expire.
    async fn send(&self, headers: &HeaderMap) -> Result<Opened> {
        if let Some(address) = &self.pinned {
            return self.fetcher.request_again(Destination::clone(address), headers).await;
        }
        let known = lock(&self.address).clone();
        if let Some(address) = known {
            match self.fetcher.request_again(address, headers).await {
                Err(error) if error.cause == Cause::Final || matches!(error.status, Some(400..=404)) => {}
                answer => return answer,
            }
        }
        self.fetcher.request(&self.download, headers).await
    }
}

/// Whether an answer to a request for the whole file has less than that.
pub fn is_partial(response: &Response) -> bool {
    let range = response.header(CONTENT_RANGE).and_then(parse_content_range);
    response.status() == 206 && range.is_some_and(|[first, last, length]| first > 0 || last < length.saturating_sub(1))
}

/// The numbers in `bytes FIRST-LAST/LENGTH`.
pub fn parse_content_range(header: &str) -> Option<[u64; 3]> {
    let (first, rest) = header.strip_prefix("bytes ")?.split_once('-')?;
    let (last, length) = rest.split_once('/')?;
    Some([first.parse().ok()?, last.parse().ok()?, length.parse().ok()?])
}

/// Reads one range. An error from `next` that is not final means that the download has to start again.
pub struct RangeReader {
    pub version: FileVersion,
    pub position: u64,
    /// Not known for a whole file that came without a length.
    end: Option<u64>,
    /// `None` until the range, or the rest of it, is requested.
    response: Option<Response>,
}

impl RangeReader {
    /// The whole file, from the answer that `version` was made of.
    pub fn whole(version: FileVersion, response: Response) -> Self {
        Self { position: 0, end: version.length, response: Some(response), version }
    }

    pub fn part(version: FileVersion, range: Range<u64>) -> Self {
        Self { position: range.start, end: Some(range.end), response: None, version }
    }

    /// The next bytes. Each call has its own tries, so a download that makes progress is never given up.
    pub async fn next(&mut self) -> Result<Option<Bytes>> {
        let mut backoff = Backoff::new(self.version.fetcher.aws.retry_limit.clone());
        loop {
            let error = if self.response.is_some() || self.is_complete() {
                match self.receive().await {
                    Ok(chunk) => return Ok(chunk),
                    Err(error) => error,
                }
            } else {
                match self.request().await {
                    Ok(true) => {
                        log::info(format!("Resuming {} at byte {}", self.version.location(), self.position));
                        continue;
                    }
                    Ok(false) => {
                        let why = "the download cannot resume: the file changed, or the server refuses ranges";
                        return Err(Error::new(Cause::Transient, why));
                    }
                    Err(error) => error,
                }
            };
            if self.version.fetcher.timing == Timing::Early {
                return Err(error);
            }
            let pause = backoff.after(&self.version.location().to_string(), error).map_err(final_if_awaited)?;
            tokio::time::sleep(pause).await;
        }
    }

    /// One try at asking for the rest. `false` if the file has changed, or the server does not send this range.
    pub async fn request(&mut self) -> Result<bool> {
        let Some(response) = self.version.request(self.position, self.end).await? else { return Ok(false) };
        (self.response, self.end) = (Some(response), self.end.or(self.version.length));
        Ok(true)
    }

    /// One try at the next bytes of the answer. After an error, or if it is cancelled, the rest has to be requested.
    pub async fn receive(&mut self) -> Result<Option<Bytes>> {
        let Some(mut response) = self.response.take() else { return Ok(None) };
        let chunk = response.chunk().await;
        // That last read lets the connection be used again.
        if self.is_complete() {
            return Ok(None);
        }
        let Some(mut chunk) = chunk? else {
            self.end.get_or_insert(self.position);
            let error = || Error::new(Cause::Transient, "the server sent only a part of the file");
            return if self.is_complete() { Ok(None) } else { Err(error()) };
        };
        match self.end.map(|end| end - self.position) {
            Some(left) if left < chunk.len() as u64 => chunk.truncate(left as usize),
            _ => self.response = Some(response),
        }
        self.position += chunk.len() as u64;
        Ok(Some(chunk))
    }

    pub fn is_complete(&self) -> bool {
        self.end.is_some_and(|end| self.position >= end)
    }
}

/// Makes an error final after a long wait for the network, since a new start would only wait as long again.
fn final_if_awaited(error: Error) -> Error {
    match error.obstacle {
        Some(Obstacle::NoRoute | Obstacle::Silence) => Error { cause: Cause::Final, ..error },
        _ => error,
    }
}
