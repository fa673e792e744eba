//! Objects and downloads, from the stubs.

use std::io::Cursor;

use percent_encoding::percent_decode_str;
use url::Url;

use super::{AwsEvent, StandIn, not_in_rehearsal};
use crate::stubs::{LocalCopy, Stub, normalised};
use crate::waiting::HANDLE_BUCKETS;
use crate::wiring::AWS_TOOLS;
use cfn_boot_fake_aws::{ApiResult, Incoming, Outgoing, s3};
use cfn_boot_template::model::Location;

impl StandIn<'_> {
    /// A request to S3, or for the URL `original`.
    pub(super) fn transfer(&self, request: &Incoming, original: Option<&Url>) -> ApiResult<Outgoing> {
        let path =
            original.map_or_else(|| request.path(), |url| percent_decode_str(url.path()).decode_utf8_lossy().into());
        let path = path.trim_start_matches('/');
        let (bucket, key) = path.split_once('/').unwrap_or((path, ""));
        let location = match original {
            Some(url) => normalised(Location::Web(url.to_string())),
            None => Location::S3 { bucket: bucket.to_owned(), key: key.to_owned() },
        };
        let relayed = || {
            let is_made_up = [&self.stack].into_iter().chain(&self.updated).any(|it| it.has_made_up(&location));
            self.relay.as_ref().filter(|_| !is_made_up)?.answer(request, &location, original)
        };
        let found = match (request.method.as_str(), &location) {
            ("PUT", Location::S3 { bucket, key }) if bucket.starts_with(HANDLE_BUCKETS) => {
                return self.signal_handle(request, key.rsplit('/').next().unwrap_or(key));
            }
            ("PUT", Location::Web(_)) if request.body.windows(10).any(|bytes| bytes == b"\"UniqueId\"") => {
                return self.signal_handle(request, path.rsplit('/').next().unwrap_or_default());
            }
            (method, Location::S3 { bucket, key }) if key.is_empty() => {
                return Err(self.refuse(&format!("{method} s3://{bucket}")));
            }
            ("PUT", Location::S3 { .. }) => {
                self.note(&AwsEvent::Discarded(format!("the upload to {location}")));
                return Ok(Outgoing::new(200, ""));
            }
            ("GET" | "HEAD", Location::S3 { bucket, key }) => self.stubs.for_object(bucket, key),
            ("GET" | "HEAD", _) => original.and_then(|url| self.stubs.for_url(url)),
            (method, _) => return relayed().ok_or_else(|| self.refuse(&format!("{method} {location}"))),
        };
        match found {
            Some(found) => self.content(request, &found),
            None if path.contains(AWS_TOOLS) => {
                self.note(&AwsEvent::Discarded(format!("the download of {location}")));
                Ok(Outgoing::new(200, empty_tools().unwrap_or_default()))
            }
            None => relayed().ok_or_else(|| self.missing(location.clone())),
        }
    }

    fn content(&self, request: &Incoming, found: &LocalCopy) -> ApiResult<Outgoing> {
        found.stub.into_iter().for_each(|stub| self.note_use(stub));
        // This tag does not have the form of a digest.
        let tag = Some("\"rehearsal\"");
        if let Some((file, size)) = found.file() {
            return Ok(s3::get(request, file, size, tag));
        }
        let bytes = found.content().map_err(|failure| not_in_rehearsal(failure.message))?;
        let size = bytes.len() as u64;
        Ok(s3::get(request, Cursor::new(bytes), size, tag))
    }

    pub(super) fn note_use(&self, stub: &Stub) {
        if !stub.is_real() {
            self.note(&AwsEvent::Stubbed(stub.location.clone()));
        }
    }
}

/// An archive with the layout of AWS's, whose setup.py installs nothing.
fn empty_tools() -> std::io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let mut header = tar::Header::new_ustar();
    header.set_mode(0o644);
    header.set_size(0);
    archive.append_data(&mut header, format!("{AWS_TOOLS}-2.0/setup.py"), std::io::empty())?;
    archive.into_inner()?.finish()
}
