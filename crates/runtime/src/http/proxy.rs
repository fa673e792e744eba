//! Which proxy a request goes through, and whether that proxy speaks TLS.

use std::sync::Arc;
use std::time::Duration;

use hyper_util::client::proxy::matcher::Matcher;
use rustls::ClientConnection;
use rustls::pki_types::ServerName;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use url::Url;

use super::error::has_login;
use super::{CONNECT_TIMEOUT, Error, Result, addresses_of, trust};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
/// The first byte of a TLS alert, and of a TLS handshake.
const TLS_RECORDS: [u8; 2] = [21, 22];

/// From the flags.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Proxies {
    pub http: Option<String>,
    pub https: Option<String>,
}

impl Proxies {
    /// The flag's proxy, else the environment's.
    pub(super) fn for_url(&self, url: &Url) -> Result<Option<Url>> {
        self.choose(url, |name| std::env::var(name).ok())
    }

    fn choose(&self, url: &Url, environment: impl Fn(&str) -> Option<String>) -> Result<Option<Url>> {
        let scheme = url.scheme();
        if let Some(flag) = if scheme == "https" { &self.https } else { &self.http } {
            let invalid = || Error::permanent(format!("the {scheme} proxy is not valid; write it as HOST:PORT"));
            return parse(flag).map(Some).ok_or_else(invalid);
        }
        let variable = |name: &str| {
            environment(name).or_else(|| environment(&name.to_uppercase())).filter(|value| !value.is_empty())
        };
        let proxy = variable(&format!("{scheme}_proxy")).or_else(|| variable("all_proxy"));
        Ok(proxy.and_then(|proxy| parse(&proxy)).filter(|_| !is_exempt(url, &variable("no_proxy").unwrap_or_default())))
    }
}

fn parse(address: &str) -> Option<Url> {
    let address = if address.contains("://") { address } else { &format!("http://{address}") };
    Url::parse(address).ok().filter(Url::has_host)
}

/// An entry of `no_proxy` is `*`, a domain, an address or a CIDR block.
fn is_exempt(url: &Url, no_proxy: &str) -> bool {
    // For curl and AWS's tools `*` covers addresses too. For the matcher it covers only names.
    if no_proxy.split(',').any(|entry| entry.trim() == "*") {
        return true;
    }
    let matcher = Matcher::builder().all("any-proxy").no(no_proxy).build();
    url.origin().ascii_serialization().parse().is_ok_and(|origin| matcher.intercept(&origin).is_none())
}

/// The address to use for a proxy that is written with `https://`. AWS's manual writes an ordinary proxy so too.
pub(super) async fn with_real_scheme(proxy: &Url) -> Url {
    let mut address = proxy.clone();
    if is_plain(proxy).await {
        _ = (address.set_scheme("http"), address.set_port(proxy.port_or_known_default()));
    }
    address
}

/// Starts a TLS handshake, to find out whether the proxy speaks plain HTTP.
async fn is_plain(proxy: &Url) -> bool {
    let host = proxy.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let connect = async {
        let addresses = addresses_of(host, proxy.port_or_known_default().unwrap_or(443)).await?;
        TcpStream::connect(&addresses[..]).await.map_err(Error::permanent)
    };
    let (hello, connected) = (client_hello(host), tokio::time::timeout(CONNECT_TIMEOUT, connect).await);
    let (Some(hello), Ok(Ok(stream))) = (hello, connected) else { return false };
    let mut first = [0];
    let exchange = async {
        stream.writable().await?;
        // The empty line makes a plain proxy answer at once. To a TLS server it is less than a record's header.
        stream.try_write(&[&hello[..], b"\r\n\r\n"].concat())?;
        stream.peek(&mut first).await
    };
    match tokio::time::timeout(PROBE_TIMEOUT, exchange).await {
        Ok(Ok(1)) => !TLS_RECORDS.contains(&first[0]),
        // It may be a TLS proxy in trouble, so a password is not sent unencrypted.
        _ => !has_login(proxy),
    }
}

fn client_hello(host: &str) -> Option<Vec<u8>> {
    let name = ServerName::try_from(host.to_owned()).ok()?;
    let mut hello = Vec::new();
    ClientConnection::new(Arc::new(trust::config().ok()?), name).ok()?.write_tls(&mut hello).ok()?;
    Some(hello)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(flag: Option<&str>, environment: &str, url: &str) -> Option<String> {
        let variable =
            |name: &str| environment.split(' ').find_map(|pair| Some(pair.strip_prefix(&format!("{name}="))?.into()));
        let proxies = Proxies { http: None, https: flag.map(str::to_owned) };
        proxies.choose(&Url::parse(url).unwrap(), variable).unwrap().map(|proxy| proxy.host_str().unwrap().to_owned())
    }

    #[test]
    fn a_flag_comes_first_and_no_proxy_limits_the_variables() {
        for (flag, environment, url, proxy) in [
            (Some("flag:1"), "https_proxy=env no_proxy=*", "https://a.example/", Some("flag")),
            (Some("flag:1"), "HTTP_PROXY=env", "http://a.example/", Some("env")),
            (None, "HTTPS_PROXY=upper https_proxy=lower", "https://a.example/", Some("lower")),
            (None, "http_proxy=other ALL_PROXY=all", "https://a.example/", Some("all")),
            (None, "https_proxy=env no_proxy=b,.example", "https://a.example/", None),
            (None, "https_proxy=env no_proxy=ample", "https://a.example/", Some("env")),
            (None, "https_proxy=env NO_PROXY=10.0.0.0/8", "https://10.1.2.3/", None),
            (None, "https_proxy=env no_proxy=10.0.0.0/16,10.1.2.4,::/0", "https://10.1.2.3/", Some("env")),
            (None, "https_proxy=env no_proxy=a,::1", "https://[::1]/", None),
            (None, "https_proxy=env no_proxy=*", "https://10.1.2.3/", None),
            (None, "https_proxy=env no_proxy=a,*", "https://10.1.2.3/", None),
            (None, "https_proxy=env no_proxy=*,a", "https://[::1]/", None),
        ] {
            assert_eq!(chosen(flag, environment, url).as_deref(), proxy, "{environment} {url}");
        }
    }
}
