//! Requests to S3, which find the bucket's region on the way.

mod object;

use aws_credential_types::Credentials;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Request};

pub use object::Object;

use super::endpoint::{AwsService, is_region};
use super::history::Page;
use super::protocol::{query_string, unreadable};
use super::signing::signed;
use super::xml::{read_xml, xml_text};
use super::{Aws, RoleWait};
use crate::http::{Error, Reply, Response, Result};

const REGION_HEADER: &str = "x-amz-bucket-region";
/// The global endpoint may first correct the signature's region, and then name the bucket's own endpoint.
const MOST_CORRECTIONS: usize = 2;

/// A GET, or with `upload` a PUT.
#[derive(Clone, Copy)]
pub struct ObjectRequest<'a> {
    pub credentials: Option<&'a Credentials>,
    pub headers: &'a HeaderMap,
    pub upload: Option<Upload<'a>>,
}

#[derive(Clone, Copy)]
pub struct Upload<'a> {
    pub content_type: &'static str,
    pub text: &'a str,
}

/// How S3 says that the bucket is in another region.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Misdirection {
    Endpoint,
    Signature,
}

impl Object {
    /// Sends the call, and again if S3 says that the bucket is in another region. Also returns where the answer came
    /// from, so that a later call can go straight there.
    pub async fn open(&self, aws: &Aws, call: ObjectRequest<'_>) -> Result<(Response, Self)> {
        let mut region = match (&self.region, call.credentials) {
            (Some(region), _) => region.clone(),
            (None, Some(_)) => aws.region().await.unwrap_or("us-east-1").to_owned(),
            (None, None) => String::new(),
        };
        let mut object = self.clone();
        let mut response = object.send(aws, &region, call).await?;
        for _ in 0..MOST_CORRECTIONS {
            if self.is_presigned() || ![301, 400, 403].contains(&response.status()) {
                break;
            }
            let body = response.peek_text().await?;
            let misdirection = match xml_text(&body, "Code").as_deref() {
                _ if response.status() == 301 => Some(Misdirection::Endpoint),
                // The answer for a region that accounts have to opt in to.
                Some("IllegalLocationConstraintException") => Some(Misdirection::Endpoint),
                Some("AuthorizationHeaderMalformed") => Some(Misdirection::Signature),
                _ => None,
            };
            let named = match response.header(REGION_HEADER).map(str::to_owned).or_else(|| xml_text(&body, "Region")) {
                None if misdirection.is_some() => object.ask_region(aws).await?,
                named => named,
            };
            let Some(named) = named.filter(|named| is_region(named)) else { break };
            let next = object.corrected(&region, &named, misdirection, call.credentials.is_some()).await?;
            let Some(next) = next else { break };
            (object, region) = (next, named);
            response = object.send(aws, &region, call).await?;
        }
        object.region = Some(region).filter(|region| !region.is_empty());
        Ok((response, object))
    }

    /// Where to try again with the region that S3 has `named`, unless that would repeat the same request.
    async fn corrected(
        &self,
        tried: &str,
        named: &str,
        misdirection: Option<Misdirection>,
        is_signed: bool,
    ) -> Result<Option<Self>> {
        let must_move =
            misdirection == Some(Misdirection::Endpoint) || self.region.as_ref().is_some_and(|region| region != named);
        let next = if must_move { self.moved_to(named).await? } else { self.clone() };
        Ok((next.url != self.url || (is_signed && named != tried)).then_some(next))
    }

    /// Asks for the region with a HEAD on the bucket. S3 names it even if it denies access.
    async fn ask_region(&self, aws: &Aws) -> Result<Option<String>> {
        let response = aws.web.open(Request::new(Method::HEAD, self.bucket_url())).await?;
        match response.header(REGION_HEADER) {
            None if response.status() >= 500 => {
                Err(Error::of_status(response.status()).with_retry_after(|name| response.header(name)))
            }
            region => Ok(region.map(str::to_owned)),
        }
    }

    async fn send(&self, aws: &Aws, region: &str, call: ObjectRequest<'_>) -> Result<Response> {
        let mut request = Request::new(if call.upload.is_some() { Method::PUT } else { Method::GET }, self.url.clone());
        *request.headers_mut() = call.headers.clone();
        if let Some(upload) = call.upload {
            request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(upload.content_type));
            *request.body_mut() = Some(upload.text.to_owned().into());
        }
        if let Some(credentials) = call.credentials {
            *request.url_mut() = self.canonical_url();
            request = signed(request, AwsService::S3, region, credentials.clone(), &aws.clock)?;
        }
        aws.web.open(request).await
    }
}

pub async fn put(aws: &Aws, bucket: &str, key: &str, upload: Upload<'_>) -> Result<()> {
    send_signed(aws, &Object::named(aws, bucket, key).await?, Some(upload), "s3:PutObject").await.map(drop)
}

pub async fn get(aws: &Aws, bucket: &str, key: &str) -> Result<Vec<u8>> {
    Ok(send_signed(aws, &Object::named(aws, bucket, key).await?, None, "s3:GetObject").await?.body)
}

/// The keys that start with `prefix`.
pub async fn list(aws: &Aws, bucket: &str, prefix: &str, token: Option<String>) -> Result<Page<String>> {
    let mut parameters = vec![("list-type", "2"), ("prefix", prefix)];
    parameters.extend(token.as_deref().map(|token| ("continuation-token", token)));
    let mut root = Object::named(aws, bucket, "").await?;
    root.url.set_query(Some(&query_string(parameters.iter()).replace('+', "%20")));
    let reply = send_signed(aws, &root, None, "s3:ListBucket").await?;
    let page = read_xml(&reply.text(), |result| {
        let next = Some(result.text_of("NextContinuationToken")).filter(|token| !token.is_empty());
        Some(Page { items: result.children("Contents").map(|object| object.text_of("Key")).collect(), next })
    });
    page.ok_or_else(|| unreadable(AwsService::S3))
}

async fn send_signed(aws: &Aws, object: &Object, upload: Option<Upload<'_>>, permission: &str) -> Result<Reply> {
    let credentials =
        aws.credentials(RoleWait::No).await.map_err(|error| error.advise(format!("it needs {permission}")))?;
    let call = ObjectRequest { credentials: Some(&credentials), headers: &HeaderMap::new(), upload };
    let reply = Reply::read(object.open(aws, call).await?.0).await?;
    if reply.is_success() { Ok(reply) } else { Err(aws.naming_permission(error_of(aws, &reply), permission)) }
}

/// The error in an answer: with the status, which people search for, and without S3's echo of a signed request.
pub fn error_of(aws: &Aws, reply: &Reply) -> Error {
    let error = aws.refusal(reply.status, &reply.body, |name| reply.header(name));
    if error.code.is_empty() { error } else { error.during(format!("HTTP {}", reply.status)) }
}

/// The object's MD5 in hexadecimal, where its ETag is that.
pub fn md5_of(headers: &HeaderMap) -> Option<String> {
    let is_kms = headers.get("x-amz-server-side-encryption").is_some_and(|kind| kind.as_bytes().starts_with(b"aws:"));
    let tag = headers.get("etag")?.to_str().ok()?.trim_matches('"');
    let has_customer_key = headers.contains_key("x-amz-server-side-encryption-customer-algorithm");
    let is_md5 = tag.len() == 32 && !tag.contains('-') && !is_kms && !has_customer_key;
    is_md5.then(|| tag.to_lowercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_try_goes_where_s3_can_answer() {
        const REGIONAL: &str = "https://b.s3.us-west-2.amazonaws.com/k";
        const ELSEWHERE: &str = "https://s3-eu-west-1.amazonaws.com/b/k";
        const GLOBAL: &str = "https://b.s3.amazonaws.com/k";
        for (url, tried, misdirection, is_signed, expected) in [
            ("https://s3.amazonaws.com/b/k", "us-west-2", Some(Misdirection::Endpoint), true, Some(REGIONAL)),
            ("https://s3.amazonaws.com/b/k", "", Some(Misdirection::Endpoint), false, Some(REGIONAL)),
            (ELSEWHERE, "eu-west-1", Some(Misdirection::Signature), true, Some(REGIONAL)),
            (GLOBAL, "eu-west-1", Some(Misdirection::Signature), true, Some(GLOBAL)),
            (GLOBAL, "us-west-2", None, true, None),
            (GLOBAL, "", None, false, None),
            (REGIONAL, "us-west-2", Some(Misdirection::Endpoint), true, None),
        ] {
            let object = Object::at(&url.parse().unwrap()).unwrap();
            let next = crate::http::block_on(object.corrected(tried, "us-west-2", misdirection, is_signed)).unwrap();
            assert_eq!(next.as_ref().map(|next| next.url.as_str()), expected, "{url} {tried}");
        }
    }
}
