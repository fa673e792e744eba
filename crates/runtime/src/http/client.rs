//! A client with timeouts and no hidden behaviour: callers follow redirects and retry for themselves.

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{AsHeaderName, CONTENT_LENGTH, HeaderMap};
use reqwest::{Proxy, Request};
use url::{Origin, Url};

use super::lookup::DnsResolver;
use super::timeouts::Timeouts;
use super::{Error, Obstacle, Proxies, Result, proxy, root_cause, trust};
use crate::log;
use crate::threads::lock;
use cfn_boot_template::model::Location;

/// How long an idle connection is kept: less than most servers and NAT gateways keep it, so that a reused one is alive.
const KEPT_IDLE: Duration = Duration::from_secs(4);
const LARGEST_REPLY: usize = 32 << 20;

/// Takes requests to another server than the one that their URL names.
pub trait Transport: fmt::Debug + Send + Sync {
    /// Where the request goes instead, with no proxy. `None` leaves it as it is.
    fn divert(&self, url: &Url) -> Option<Url>;

    /// Is told of a download whose last attempt has failed.
    fn download_failed(&self, _location: &Location) {}
}

/// Clones share their connections, and what they have learned about servers.
#[derive(Debug, Clone, Default)]
pub struct Client {
    /// The proxies from the flags, which come before those in the environment. `None` for a client that uses neither.
    proxies: Option<Proxies>,
    transport: Option<Arc<dyn Transport>>,
    first_timeouts: Timeouts,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Debug, Default)]
struct Shared {
    /// By proxy and timeouts, which reqwest fixes when a client is built.
    pools: HashMap<(Option<Url>, Timeouts), reqwest::Client>,
    /// For the servers that have timed out.
    timeouts: HashMap<Origin, Timeouts>,
    /// The working address of each proxy that was written with `https://`.
    probed: HashMap<Url, Url>,
}

/// How one request was sent, which its errors need to know.
struct Exchange {
    client: Client,
    url: Url,
    /// As the user wrote it.
    proxy: Option<Url>,
    timeouts: Timeouts,
}

/// An answer whose body is still arriving.
pub struct Response {
    inner: reqwest::Response,
    peeked: Option<Bytes>,
    exchange: Exchange,
    /// From `open_patiently`.
    repeatable: Option<Box<Request>>,
}

/// A whole answer, for those that are small.
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Client {
    pub fn new(proxies: Option<Proxies>, transport: Option<Arc<dyn Transport>>) -> Self {
        Self { proxies, transport, ..Self::default() }
    }

    pub async fn open(&self, request: Request) -> Result<Response> {
        self.open_with(request, |timeouts| timeouts).await
    }

    /// For a GET whose link may work only once. Where `open` would give up a silent connection, before the answer or
    /// within its body, this does so only if a second request succeeds.
    pub async fn open_patiently(&self, request: Request) -> Result<Response> {
        let copy = request.try_clone().map(Box::new);
        let response = tokio::select! {
            biased;
            first = self.open_with(request, Timeouts::patient) => first?,
            Some(second) = self.second_request(copy.as_deref()) => second,
        };
        Ok(Response { repeatable: copy, ..response })
    }

    /// Waits as long as `open` would, and then sends the request again. `None` unless that succeeds.
    async fn second_request(&self, request: Option<&Request>) -> Option<Response> {
        let url = request?.url();
        tokio::time::sleep(self.timeouts_for(url).read()).await;
        log::notice(format!("waiting for an answer from {}, and trying a second request meanwhile", url.host_str()?));
        let sent = Box::pin(self.open_with(request?.try_clone()?, Timeouts::patient));
        sent.await.ok().filter(|response| response.status() < 400)
    }

    fn timeouts_for(&self, url: &Url) -> Timeouts {
        lock(&self.shared).timeouts.get(&url.origin()).copied().unwrap_or(self.first_timeouts)
    }

    async fn open_with(&self, mut request: Request, adjust: fn(Timeouts) -> Timeouts) -> Result<Response> {
        let diverted = self.transport.as_ref().and_then(|transport| transport.divert(request.url()));
        let proxy = if diverted.is_some() { None } else { self.proxy(request.url())? };
        let url = diverted.unwrap_or_else(|| request.url().clone());
        request.url_mut().clone_from(&url);
        let timeouts = adjust(self.timeouts_for(&url));
        let exchange = Exchange { client: self.clone(), proxy, url, timeouts };
        let inner = self.pool(&exchange).await?.execute(request).await.map_err(|error| exchange.failed(error))?;
        if let Some(timeouts) = lock(&self.shared).timeouts.get_mut(&exchange.url.origin()) {
            timeouts.connect = self.first_timeouts.connect;
        }
        match &exchange.proxy {
            Some(proxy) if inner.status() == 407 => Err(Error::of_proxy_login(proxy)),
            _ => Ok(Response { inner, peeked: None, exchange, repeatable: None }),
        }
    }

    pub async fn send(&self, request: Request) -> Result<Reply> {
        Reply::read(self.open(request).await?).await
    }

    /// The proxy that a request would go through, for a diagnosis.
    pub fn proxy_for(&self, url: &Url) -> Option<Url> {
        self.proxy(url).ok().flatten()
    }

    fn proxy(&self, url: &Url) -> Result<Option<Url>> {
        self.proxies.as_ref().map_or(Ok(None), |proxies| proxies.for_url(url))
    }

    async fn pool(&self, exchange: &Exchange) -> Result<reqwest::Client> {
        let proxy = match &exchange.proxy {
            Some(written) if written.scheme() == "https" => Some(self.probed(written).await),
            other => other.clone(),
        };
        let (key, mut shared) = ((proxy, exchange.timeouts), lock(&self.shared));
        if let Some(pool) = shared.pools.get(&key) {
            return Ok(pool.clone());
        }
        let pool = build(key.0.as_ref(), key.1)?;
        shared.pools.insert(key, pool.clone());
        Ok(pool)
    }

    async fn probed(&self, written: &Url) -> Url {
        if let Some(known) = lock(&self.shared).probed.get(written) {
            return known.clone();
        }
        let address = proxy::with_real_scheme(written).await;
        lock(&self.shared).probed.insert(written.clone(), address.clone());
        address
    }
}

impl Exchange {
    /// The error for a body that has stalled, once a second request has shown that the file can be had again.
    fn abandoned(&self) -> Error {
        let used = self.client.timeouts_for(&self.url);
        lock(&self.client.shared).timeouts.entry(self.url.origin()).or_insert(used).grow(used, Obstacle::Silence);
        Error::of_silence(&self.url)
    }

    fn failed(&self, error: reqwest::Error) -> Error {
        let error = Error::of_transport(error, &self.url, self.proxy.as_ref());
        let mut shared = lock(&self.client.shared);
        if let Some(obstacle) = error.obstacle {
            shared.timeouts.entry(self.url.origin()).or_insert(self.timeouts).grow(self.timeouts, obstacle);
        }
        // The proxy may have been down when it was probed.
        if let Some(proxy) = &self.proxy {
            shared.probed.remove(proxy);
        }
        error
    }
}

impl Response {
    pub fn status(&self) -> u16 {
        self.inner.status().as_u16()
    }

    pub fn is_success(&self) -> bool {
        self.inner.status().is_success()
    }

    pub fn headers(&self) -> &HeaderMap {
        self.inner.headers()
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers().get(name)?.to_str().ok()
    }

    /// The length of the body, if the server gave one.
    pub fn length(&self) -> Option<u64> {
        self.header(CONTENT_LENGTH)?.parse().ok()
    }

    /// `None` at the end of the body.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        if let Some(peeked) = self.peeked.take() {
            return Ok(Some(peeked));
        }
        tokio::select! {
            biased;
            chunk = self.inner.chunk() => chunk.map_err(|error| self.exchange.failed(error)),
            Some(_) = self.exchange.client.second_request(self.repeatable.as_deref()) => Err(self.exchange.abandoned()),
        }
    }

    /// The body of a small answer, which can still be read afterwards.
    pub async fn peek_text(&mut self) -> Result<String> {
        let body = self.read_small_body().await?;
        Ok(String::from_utf8_lossy(self.peeked.insert(body.into())).into_owned())
    }

    async fn read_small_body(&mut self) -> Result<Vec<u8>> {
        let mut body = Vec::new();
        while body.len() < LARGEST_REPLY
            && let Some(chunk) = self.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }
}

impl Reply {
    pub async fn read(mut response: Response) -> Result<Self> {
        let body = response.read_small_body().await?;
        Ok(Self { status: response.status(), headers: std::mem::take(response.inner.headers_mut()), body })
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

pub fn parse_url(text: &str) -> Result<Url> {
    match Url::parse(text) {
        Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url),
        Ok(_) => Err(Error::permanent("the URL must start with http:// or https://")),
        Err(why) => Err(Error::permanent(format!("the URL is not valid: {why}"))),
    }
}

fn build(proxy: Option<&Url>, timeouts: Timeouts) -> Result<reqwest::Client> {
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(trust::config().map_err(Error::permanent)?)
        .user_agent(concat!("cfn-boot/", env!("CARGO_PKG_VERSION")))
        .http1_title_case_headers()
        .connect_timeout(timeouts.connect)
        .read_timeout(timeouts.read())
        .pool_idle_timeout(KEPT_IDLE)
        .dns_resolver(DnsResolver)
        .redirect(reqwest::redirect::Policy::none());
    let builder = match proxy {
        Some(proxy) => Proxy::all(proxy.clone()).map(|proxy| builder.proxy(proxy)),
        None => Ok(builder.no_proxy()),
    };
    builder
        .and_then(reqwest::ClientBuilder::build)
        .map_err(|error| Error::permanent(format!("cannot make the request: {}", root_cause(&error.without_url()))))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpListener;

    use super::*;
    use crate::http::block_on;

    const QUICK: Timeouts = Timeouts { connect: Duration::from_millis(20), silence: Duration::from_millis(30) };

    /// Sends `early` at once, and `late` after a pause that the first timeouts do not allow.
    fn slow_server(early: &'static str, late: &'static str) -> u16 {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                std::thread::spawn(move || {
                    _ = (stream.read(&mut [0; 4096]), stream.write_all(early.as_bytes()));
                    std::thread::sleep(Duration::from_millis(300));
                    _ = stream.write_all(late.as_bytes());
                });
            }
        });
        port
    }

    fn get(client: &Client, url: &str) -> Result<Reply> {
        block_on(client.send(Request::new(reqwest::Method::GET, url.parse().unwrap())))
    }

    #[test]
    fn a_server_that_is_slow_every_time_is_heard_in_the_end() {
        const HEAD: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n";
        for (early, late) in [("", "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"), (HEAD, "ok")] {
            let client = Client { first_timeouts: QUICK, ..Client::default() };
            let url = format!("http://127.0.0.1:{}/", slow_server(early, late));
            assert_eq!((0..16).find_map(|_| get(&client, &url).ok()).unwrap().text(), "ok");
        }
    }

    #[test]
    fn a_connection_that_never_completes_counts_as_a_missing_route() {
        let unanswered = TcpListener::bind("127.0.0.1:0").unwrap();
        let timeouts = Timeouts { silence: Duration::from_mins(1), ..QUICK };
        let client = Client { first_timeouts: timeouts, ..Client::default() };
        let error = get(&client, &format!("https://{}/?Signature=s", unanswered.local_addr().unwrap())).err().unwrap();
        assert_eq!((error.obstacle, &*error.message), (Some(Obstacle::NoRoute), "connecting to 127.0.0.1 timed out"));
    }
}
