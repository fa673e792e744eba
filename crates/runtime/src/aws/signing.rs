//! Signature Version 4.

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
};
use aws_sigv4::sign::v4;
use reqwest::Request;
use reqwest::header::HeaderValue;

use super::clock::Clock;
use super::endpoint::AwsService;
use crate::http::{Error, Result};

pub fn signed(
    mut request: Request,
    service: AwsService,
    region: &str,
    credentials: Credentials,
    clock: &Clock,
) -> Result<Request> {
    let mut settings = SigningSettings::default();
    if service == AwsService::S3 {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    }
    // The signer panics on a value that no header can hold.
    for part in [credentials.access_key_id(), credentials.session_token().unwrap_or_default(), region] {
        HeaderValue::from_str(part)
            .map_err(|_| Error::permanent("the AWS credentials or the region contain a control character"))?;
    }
    let identity = credentials.into();
    let params = v4::SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name(service.name())
        .time(clock.now())
        .settings(settings);
    let params = params.build().map_err(Error::permanent)?.into();
    let headers = request.headers().iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let body = SignableBody::Bytes(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
    let signable = SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body)
        .map_err(Error::permanent)?;
    let (instructions, _) = aws_sigv4::http_request::sign(signable, &params).map_err(Error::permanent)?.into_parts();
    for header in instructions.into_parts().0 {
        request.headers_mut().insert(header.name(), HeaderValue::from_str(header.value()).map_err(Error::permanent)?);
    }
    Ok(request)
}
