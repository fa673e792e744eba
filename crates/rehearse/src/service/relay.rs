//! Passes on a request that has come to the stand-in only because of its host: the download of something public from
//! AWS, or a URL without a stub on the host of one that has a stub. It never adds credentials.

use std::io::Write;
use std::sync::{Arc, mpsc};

use reqwest::header::{AUTHORIZATION, CONNECTION, HOST, HeaderMap, RANGE, TRANSFER_ENCODING};
use reqwest::{Method, Request};
use url::Url;

use crate::hosts::{is_aws, is_public_download};
use crate::waiting::HANDLE_BUCKETS;
use cfn_boot_fake_aws::{Incoming, Outgoing};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::s3::{Object, ObjectRequest};
use cfn_boot_runtime::http::{self, Error, Response};
use cfn_boot_runtime::threads;
use cfn_boot_template::model::Location;

const ANSWER_HEADERS: &str = "Accept-Ranges Content-Disposition Content-Encoding Content-Range Content-Type ETag \
    Last-Modified Location WWW-Authenticate";

pub struct Relay {
    /// Its clients use the caller's proxy and CA certificates.
    pub aws: Arc<Aws>,
    pub stubbed_hosts: Vec<String>,
}

/// A request that may be passed on.
enum Onward {
    /// An unsigned GET, with the URL that the client used if it did not use the stand-in's own.
    Object { bucket: String, key: String, url: Option<Url>, headers: HeaderMap },
    /// A request for a public file of AWS, or to the host of a stub.
    Other(Box<Request>),
}

impl Relay {
    /// `None` if the request must not be passed on, or if that has brought nothing.
    pub fn answer(&self, request: &Incoming, location: &Location, url: Option<&Url>) -> Option<Outgoing> {
        let (onward, aws) = (self.onward(request, location, url)?, self.aws.clone());
        let ((head, heads), (body, mut writer)) = (mpsc::channel(), std::io::pipe().ok()?);
        // The server's thread has a runtime already, and reads the body while it arrives.
        let pump = async move {
            let mut response = onward.send(&aws).await?;
            let headers = ANSWER_HEADERS.split(' ').filter_map(|name| Some((name, response.header(name)?.to_owned())));
            let (headers, length, mut whole) = (headers.collect(), response.length(), Vec::new());
            // Without a length, the client could not tell that a body was cut off.
            while length.is_none()
                && let Some(chunk) = response.chunk().await?
            {
                whole.extend_from_slice(&chunk);
            }
            _ = head.send((response.status(), headers, length.unwrap_or(whole.len() as u64)));
            writer.write_all(&whole).map_err(Error::permanent)?;
            while let Some(chunk) = response.chunk().await? {
                writer.write_all(&chunk).map_err(Error::permanent)?;
            }
            Ok(())
        };
        threads::spawn(move || _ = http::block_on(pump)).ok()?;
        let (status, headers, length) = heads.recv().ok()?;
        Some(Outgoing { status, headers, length, body: Box::new(body) })
    }

    fn onward(&self, request: &Incoming, location: &Location, url: Option<&Url>) -> Option<Onward> {
        let is_download = [Method::GET, Method::HEAD].contains(&request.method);
        let mut headers = request.headers.clone();
        if let Location::S3 { bucket, key } = location {
            let headers = headers.remove(RANGE).map(|range| (RANGE, range)).into_iter().collect();
            let object = Onward::Object { bucket: bucket.clone(), key: key.clone(), url: url.cloned(), headers };
            return (is_download && !bucket.starts_with(HANDLE_BUCKETS)).then_some(object);
        }
        let host = url?.domain()?;
        if is_aws(host) {
            headers.remove(AUTHORIZATION);
        }
        let is_allowed = match is_aws(host) {
            true => is_download && is_public_download(host),
            false => self.stubbed_hosts.iter().any(|stubbed| stubbed == host),
        };
        [CONNECTION, HOST, TRANSFER_ENCODING].iter().for_each(|name| _ = headers.remove(name));
        let mut onward = Request::new(request.method.clone(), url?.clone());
        *onward.headers_mut() = headers;
        *onward.body_mut() = (!is_download).then(|| request.body.clone().into());
        is_allowed.then(|| Onward::Other(onward.into()))
    }
}

impl Onward {
    async fn send(self, aws: &Aws) -> http::Result<Response> {
        match self {
            Self::Other(request) => aws.web.open(*request).await,
            Self::Object { bucket, key, url, headers } => {
                let object = match url.as_ref().and_then(Object::at) {
                    Some(object) => object,
                    None => Object::named(aws, &bucket, &key).await?,
                };
                let unsigned = ObjectRequest { credentials: None, headers: &headers, upload: None };
                let (response, _) = object.open(aws, unsigned).await?;
                // Anything else means that it is private, or does not exist yet.
                if response.is_success() { Ok(response) } else { Err(Error::of_status(response.status())) }
            }
        }
    }
}
