//! Lets the AWS SDK send through our client, so that there is one stack with one set of timeouts.

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;
use reqwest::Method;
use url::{Host, Url};

use super::Aws;
use crate::http::{Client, Error, Result};

#[derive(Debug, Clone)]
struct SdkConnector {
    api: Client,
    direct: Client,
}

pub fn over(aws: &Aws) -> SharedHttpClient {
    let connector = SharedHttpConnector::new(SdkConnector { api: aws.api.clone(), direct: aws.direct.clone() });
    http_client_fn(move |_, _| connector.clone())
}

/// Our own error, if the SDK's wraps one.
pub fn original(error: &(dyn std::error::Error + 'static)) -> Option<Error> {
    std::iter::successors(Some(error), |error| error.source()).find_map(|error| error.downcast_ref::<Error>().cloned())
}

impl HttpConnector for SdkConnector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let connector = self.clone();
        HttpConnectorFuture::new(async move {
            connector.send(request).await.map_err(|error| ConnectorError::io(error.into()))
        })
    }
}

impl SdkConnector {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        let request =
            request.try_into_http1x().map_err(Error::permanent)?.map(|body| body.bytes().unwrap_or_default().to_vec());
        let request = reqwest::Request::try_from(request).map_err(|error| Error::permanent(error.without_url()))?;
        let is_direct = is_credential_service(request.url(), request.method());
        let reply = if is_direct { &self.direct } else { &self.api }.send(request).await?;
        let mut response = http::Response::new(SdkBody::from(reply.body));
        *response.status_mut() = reply.status.try_into().map_err(Error::permanent)?;
        *response.headers_mut() = reply.headers;
        response.try_into().map_err(Error::permanent)
    }
}

/// IMDS and the container credential services. A proxy cannot reach them, and must not see their tokens. A POST to
/// loopback is a call to an overridden endpoint.
fn is_credential_service(url: &Url, method: &Method) -> bool {
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) if address.is_link_local() => return true,
        Some(Host::Ipv6(address)) if address.segments().starts_with(&[0xfd00, 0xec2]) => return true,
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    is_loopback && method != Method::POST
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn container_credentials_are_never_fetched_through_a_proxy() {
        let is_direct = |host| is_credential_service(&format!("http://{host}/").parse().unwrap(), &Method::GET);
        assert!(["169.254.170.2", "[fd00:ec2::23]", "127.0.0.1", "[::1]", "localhost"].into_iter().all(is_direct));
        assert!(!is_direct("sts.amazonaws.com"));
    }
}
