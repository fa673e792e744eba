//! Secrets, parameters, objects and downloads, from the stubs.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::wire::{Request, Response};
use super::{Event, NOT_IN_A_REHEARSAL, Service, error};
use crate::stubs::{Found, Stub, normalised};
use crate::waiting::HANDLE_BUCKETS;
use crate::wiring::AWS_TOOLS;
use cfn_boot_template::model::{Location, SecretReference};

impl Service<'_> {
    pub(super) fn json_call(&self, request: &Request, action: &str) -> Response {
        let input: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let output = match action {
            "GetSecretValue" => self.secret(&input),
            "GetParameter" => self.parameter(&input["Name"]).map(|parameter| json!({"Parameter": parameter})),
            "GetParameters" => {
                let all: Result<Vec<_>, _> =
                    input["Names"].as_array().into_iter().flatten().map(|name| self.parameter(name)).collect();
                all.map(|parameters| json!({"Parameters": parameters, "InvalidParameters": []}))
            }
            _ => return self.refuse(request, action),
        };
        match output {
            Ok(output) => Response::new(200, output.to_string()).with("Content-Type", "application/x-amz-json-1.1"),
            Err(location) => self.missing(request, location),
        }
    }

    fn secret(&self, input: &Value) -> Result<Value, Location> {
        let id = input["SecretId"].as_str().unwrap_or_default();
        let wanted = SecretReference {
            id,
            key: None,
            stage: input["VersionStage"].as_str(),
            version: input["VersionId"].as_str(),
        };
        let (stubs, value) = self.stubs.secret(wanted).ok_or_else(|| Location::Secret(id.to_owned()))?;
        stubs.into_iter().for_each(|stub| self.note_use(stub));
        Ok(match String::from_utf8(value) {
            Ok(text) => json!({"Name": id, "SecretString": text}),
            Err(binary) => json!({"Name": id, "SecretBinary": BASE64_STANDARD.encode(binary.as_bytes())}),
        })
    }

    fn parameter(&self, name: &Value) -> Result<Value, Location> {
        let name = name.as_str().unwrap_or_default();
        let (stub, value) = self.stubs.parameter(name).ok_or_else(|| Location::Parameter(name.to_owned()))?;
        self.note_use(stub);
        Ok(json!({"Name": name, "Type": "String", "Version": 1, "Value": String::from_utf8_lossy(value)}))
    }

    /// A request to S3, or for a URL.
    pub(super) fn transfer(&self, request: &Request) -> Response {
        let path = percent_decode_str(request.url.path().trim_start_matches('/')).decode_utf8_lossy();
        let (bucket, key) = path.split_once('/').unwrap_or((&path, ""));
        let location = match request.is_diverted {
            true => normalised(Location::Web(request.url.to_string())),
            false => Location::S3 { bucket: bucket.to_owned(), key: key.to_owned() },
        };
        let found = match (&*request.method, &location) {
            ("PUT", Location::S3 { bucket, key }) if bucket.starts_with(HANDLE_BUCKETS) => {
                return self.signal_handle(request, key.rsplit('/').next().unwrap_or(key));
            }
            ("PUT", Location::Web(_)) if request.body.windows(10).any(|bytes| bytes == b"\"UniqueId\"") => {
                return self.signal_handle(request, path.rsplit('/').next().unwrap_or_default());
            }
            (method, Location::S3 { bucket, key }) if key.is_empty() => {
                return self.refuse(request, &format!("{method} s3://{bucket}"));
            }
            ("PUT", Location::S3 { .. }) => {
                self.note(&Event::Discarded(format!("the upload to {location}")));
                return Response::new(200, "");
            }
            ("GET" | "HEAD", Location::S3 { bucket, key }) => self.stubs.for_object(bucket, key),
            ("GET" | "HEAD", _) => self.stubs.for_url(&request.url),
            (method, _) => return self.refuse(request, &format!("{method} {location}")),
        };
        match found {
            Some(found) => self.content(request, &found),
            None if path.contains(AWS_TOOLS) => {
                self.note(&Event::Discarded(format!("the download of {location}")));
                Response::new(200, empty_tools().unwrap_or_default())
            }
            None => self.missing(request, location),
        }
    }

    fn content(&self, request: &Request, found: &Found) -> Response {
        found.stub.into_iter().for_each(|stub| self.note_use(stub));
        let bytes = match found.content() {
            Ok(bytes) => bytes,
            Err(failure) => return error(request, NOT_IN_A_REHEARSAL, "NotInRehearsal", &failure.message),
        };
        let range = request.header("range").and_then(|range| {
            let (first, last) = range.strip_prefix("bytes=")?.split_once('-')?;
            let (first, last) =
                (first.parse().ok()?, last.parse().unwrap_or(usize::MAX).min(bytes.len().checked_sub(1)?));
            Some((first, last, bytes.get(first..=last)?))
        });
        let response = match range {
            Some((first, last, part)) => {
                Response::new(206, part).with("Content-Range", format!("bytes {first}-{last}/{}", bytes.len()))
            }
            None => Response::new(200, bytes),
        };
        // AWS's CLI needs a time. This tag does not have the form of a digest.
        response.with("Last-Modified", "Wed, 01 Jan 2025 00:00:00 GMT").with("ETag", "\"rehearsal\"")
    }

    fn note_use(&self, stub: &Stub) {
        self.note(&Event::Stubbed(stub.location.clone()));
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
