//! One try at a download, through its redirects.

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{AUTHORIZATION, COOKIE, HeaderMap, HeaderValue, LOCATION};
use reqwest::{Method, Request};
use url::Url;

use super::cookies::Cookies;
use super::login::{Hop, Login};
use super::{Fetcher, Timing};
use crate::aws::s3::{self, Object, ObjectRequest};
use crate::aws::{Aws, RoleWait};
use crate::http::{Error, Reply, Response, Result, parse_url};
use cfn_boot_template::model::{Download, Location, Scheme};

const MOST_REDIRECTS: usize = 20;

/// A successful answer.
pub struct Opened {
    pub response: Response,
    pub address: Destination,
}

/// Where a request goes, and with which credentials.
#[derive(Clone)]
pub struct Destination {
    url: Url,
    object: Option<Object>,
    login: Login,
    cookie: Option<HeaderValue>,
    pub is_redirected: bool,
}

impl Destination {
    fn new(url: Url, login: Login) -> Self {
        let mut bare = url.clone();
        _ = (bare.set_username(""), bare.set_password(None));
        Self { object: Object::at(&bare), url: bare, login, cookie: None, is_redirected: false }
    }

    pub fn is_s3(&self) -> bool {
        self.object.is_some()
    }
}

impl Fetcher {
    /// Skips the redirects and the search for the bucket's region. The address may have expired.
    pub(super) async fn request_again(&self, address: Destination, headers: &HeaderMap) -> Result<Opened> {
        accepted(&self.aws, self.get(address, headers).await?).await
    }

    /// Starts at the download's own URL, with fresh credentials.
    pub(super) async fn request(&self, download: &Download, headers: &HeaderMap) -> Result<Opened> {
        let block = self.authentication.iter().find(|block| Some(&block.name) == download.authentication.as_ref());
        let named = block.map(|block| &block.scheme);
        match &download.location {
            Location::Web(url) => {
                let url = parse_url(url)?;
                self.follow(url.clone(), self.login(&url, named, Hop::First).await?, headers).await
            }
            Location::S3 { bucket, key } => {
                self.request_object(Object::named(&self.aws, bucket, key).await?.url, named, headers).await
            }
            _ => Err(Error::permanent("it has no URL to download from")),
        }
    }

    /// Requests an `s3://` location, which is signed even if no block names its bucket.
    async fn request_object(&self, url: Url, named: Option<&Scheme>, headers: &HeaderMap) -> Result<Opened> {
        let login = match self.login(&url, named, Hop::First).await? {
            Login::Anonymous => self.aws.credentials(RoleWait::No).await.map_or(Login::Anonymous, Login::S3),
            login => login,
        };
        let is_anonymous = matches!(login, Login::Anonymous);
        match self.follow(url.clone(), login, headers).await {
            Err(error) if is_anonymous && error.status == Some(403) => {
                let credentials = self.aws.credentials(RoleWait::Briefly).await;
                let credentials =
                    credentials.map_err(|error| error.during("HTTP 403").advise("it needs s3:GetObject"))?;
                self.follow(url, Login::S3(credentials), headers).await
            }
            opened => opened,
        }
    }

    async fn follow(&self, mut url: Url, mut login: Login, headers: &HeaderMap) -> Result<Opened> {
        let (mut was_encrypted, mut cookies) = (false, Cookies::default());
        for redirects in 0..MOST_REDIRECTS {
            let (cookie, is_redirected) = (cookies.header_for(&url), redirects > 0);
            let address = Destination { cookie, is_redirected, ..Destination::new(url.clone(), login.clone()) };
            let (response, address) = self.get(address, headers).await?;
            cookies.store(&url, response.headers());
            let target = response.headers().get(LOCATION).filter(|_| (300..400).contains(&response.status()));
            let next = target.and_then(|target| url.join(&String::from_utf8_lossy(target.as_bytes())).ok());
            let Some(next) = next else { return accepted(&self.aws, (response, address)).await };
            let next = parse_url(next.as_str()).map_err(|error| error.during("it is redirected"))?;
            was_encrypted |= url.scheme() == "https";
            if !login.may_follow(&url, &next) {
                let hop = if was_encrypted && next.scheme() == "http" { Hop::Downgrade } else { Hop::Redirect };
                login = self.login(&next, None, hop).await?;
            }
            url = next;
        }
        Err(Error::permanent(format!("it is redirected more than {MOST_REDIRECTS} times")))
    }

    async fn get(&self, address: Destination, headers: &HeaderMap) -> Result<(Response, Destination)> {
        let mut request = Request::new(Method::GET, address.url.clone());
        *request.headers_mut() = headers.clone();
        request.headers_mut().extend(address.cookie.clone().map(|cookie| (COOKIE, cookie)));
        let call = |credentials| ObjectRequest { credentials, headers, upload: None };
        let (response, object) = match (&address.object, &address.login) {
            (Some(object), Login::S3(credentials)) => self.get_object(object, call(Some(credentials))).await?,
            (Some(object), Login::Anonymous) => self.get_object(object, call(None)).await?,
            (_, login) => {
                if let Login::Basic(pair) = login {
                    let header = HeaderValue::from_str(&format!("Basic {}", BASE64_STANDARD.encode(pair)));
                    request.headers_mut().insert(AUTHORIZATION, header.map_err(Error::permanent)?);
                }
                let response = match self.timing {
                    Timing::Usual => self.aws.web.open_patiently(request).await,
                    Timing::Early => self.aws.web.open(request).await,
                };
                return Ok((response?, address));
            }
        };
        Ok((response, Destination { object: Some(object), ..address }))
    }

    /// Tries both meanings of a `+` in the key. Without s3:ListBucket, S3 answers 403 for a key that does not exist.
    async fn get_object(&self, object: &Object, call: ObjectRequest<'_>) -> Result<(Response, Object)> {
        let is_missing = |(response, _): &(Response, _)| [403, 404].contains(&response.status());
        let first = object.open(&self.aws, call).await?;
        let other = object.with_other_plus(call.credentials.is_some()).filter(|_| is_missing(&first));
        let Some(other) = other else { return Ok(first) };
        let second = other.open(&self.aws, call).await?;
        Ok(if is_missing(&second) { first } else { second })
    }
}

async fn accepted(aws: &Aws, (response, address): (Response, Destination)) -> Result<Opened> {
    if response.is_success() {
        return Ok(Opened { response, address });
    }
    let Destination { object, login, .. } = address;
    let status = response.status();
    let error = match object {
        Some(_) => s3::error_of(aws, &Reply::read(response).await?),
        None => Error::of_status(status).with_retry_after(|name| response.header(name)),
    };
    Err(match (status, object, login) {
        // Another resource of the stack may still be uploading it.
        (404, ..) => error.transient(),
        (403, Some(object), _) if object.is_presigned() => error.advise("the signed URL may have expired"),
        (403, Some(_), Login::S3(_)) => error.advise(
            "allow s3:GetObject on it, and check the key: without s3:ListBucket a missing object also gives 403",
        ),
        (403, Some(_), _) => error.advise(
            "the request was not signed; name the bucket in AWS::CloudFormation::Authentication, with a role that has \
             s3:GetObject",
        ),
        (401, _, Login::Anonymous) => error.advise(
            "the request had no password; name the host in the uris of a basic block of \
             AWS::CloudFormation::Authentication, with its scheme and port if it is the target of a redirect",
        ),
        _ => error,
    })
}
