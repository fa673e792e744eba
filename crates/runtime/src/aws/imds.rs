//! The instance metadata service: v2 tokens, v1 as the fallback, and never through a proxy.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::{Method, Request};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::endpoint::{is_set, variable};
use crate::http::{Cause, Client, Error, Obstacle, Reply, Result, parse_url};
use crate::{log, threads};

const IPV4: &str = "http://169.254.169.254";
const IPV6: &str = "http://[fd00:ec2::254]";
const TOKEN_SECONDS: &str = "21600";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);

/// How much a caller needs an answer, which sets how long to wait.
/// IMDS may not answer in the first seconds of a boot, and never does on a laptop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Need {
    Essential,
    /// There is another way, or the caller only wants to know.
    Optional,
}

/// The signed identity document.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InstanceIdentity {
    pub id: String,
    pub region: String,
    document: String,
}

impl InstanceIdentity {
    /// When it was launched, or last started.
    pub fn launch_time(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339_weak(&self.field("pendingTime")?).ok()
    }

    /// Such as `imageId`.
    pub fn field(&self, name: &str) -> Option<String> {
        field_in(&self.document, name)
    }
}

fn field_in(document: &str, name: &str) -> Option<String> {
    serde_json::from_str::<serde_json::Value>(document).ok()?[name].as_str().map(str::to_owned)
}

#[derive(Clone)]
struct Session {
    endpoint: String,
    /// `None` under IMDSv1.
    token: Option<HeaderValue>,
}

#[derive(Default)]
pub struct Imds {
    client: Client,
    session: Mutex<Option<Session>>,
    pub(super) has_answered: Arc<AtomicBool>,
    /// When IMDS last failed to answer, so that optional requests do not wait again.
    absence: Mutex<Option<(Instant, Error)>>,
    instance: OnceCell<InstanceIdentity>,
    authorization: OnceCell<String>,
}

/// What one process has read from IMDS, for another to use. It is a credential, and is never stored.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Identity {
    pub instance: Option<InstanceIdentity>,
    authorization: Option<String>,
}

impl Imds {
    pub fn new(client: Client) -> Self {
        Self { client, ..Self::default() }
    }

    pub fn identity(&self) -> Identity {
        Identity { instance: self.instance.get().cloned(), authorization: self.authorization.get().cloned() }
    }

    pub fn adopt(&self, identity: Identity) {
        _ = identity.instance.map(|instance| self.instance.set(instance));
        _ = identity.authorization.map(|header| self.authorization.set(header));
    }

    pub async fn instance(&self, need: Need) -> Result<&InstanceIdentity> {
        let read = || async {
            let document = self.required("dynamic/instance-identity/document", need).await?;
            let missing = |name| Error::permanent(format!("IMDS gave an identity without {name}"));
            let field = |name| field_in(&document, name).ok_or_else(|| missing(name));
            Ok(InstanceIdentity { id: field("instanceId")?, region: field("region")?, document })
        };
        self.instance.get_or_try_init(read).await
    }

    /// The `Authorization` header for an instance's calls about its own stack.
    pub async fn authorization(&self, need: Need) -> Result<&str> {
        let header = self.authorization.get_or_try_init(|| async {
            let document = BASE64_STANDARD.encode(self.instance(need).await?.document.trim_end());
            let signature = self.required("dynamic/instance-identity/signature", need).await?.replace(['\r', '\n'], "");
            Ok(format!("CFN_V1 {document}:{signature}"))
        });
        header.await.map(String::as_str)
    }

    pub fn is_at(&self, origin: &str) -> bool {
        configured_endpoints().iter().any(|endpoint| endpoint == origin)
    }

    /// Whether IMDSv2 is in use. `None` before the first answer.
    pub fn has_token(&self) -> Option<bool> {
        threads::lock(&self.session).as_ref().map(|session| session.token.is_some())
    }

    async fn required(&self, path: &str, need: Need) -> Result<String> {
        self.text(path, need).await?.ok_or_else(|| Error::permanent(format!("IMDS has no {path}")))
    }

    pub async fn text(&self, path: &str, need: Need) -> Result<Option<String>> {
        Ok(self.bytes(path, need).await?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// `None` if IMDS answers that there is no such thing.
    pub async fn bytes(&self, path: &str, need: Need) -> Result<Option<Vec<u8>>> {
        if is_set("AWS_EC2_METADATA_DISABLED") {
            return Err(Error::permanent("IMDS is turned off by AWS_EC2_METADATA_DISABLED"));
        }
        let still_holds = |when: &Instant| need == Need::Optional && when.elapsed() < Duration::from_secs(5);
        if let Some((_, error)) = threads::lock(&self.absence).clone().filter(|(when, _)| still_holds(when)) {
            return Err(error);
        }
        let (started, endpoints) = (Instant::now(), configured_endpoints());
        let mut tries = 0_usize;
        loop {
            let error = match self.attempt(&endpoints[tries % endpoints.len()], path).await {
                Err(error) if error.cause != Cause::Final => error,
                answer => return answer,
            };
            *threads::lock(&self.session) = None;
            tries += 1;
            if started.elapsed() >= timeout(need) && tries >= endpoints.len() {
                let error = error
                    .during("the instance metadata service (IMDS) does not answer")
                    .with_obstacle(Obstacle::NoImds);
                *threads::lock(&self.absence) = Some((Instant::now(), error.clone()));
                return Err(error);
            }
            log::waiting_for(format!("the instance metadata service: {error}"));
            tokio::time::sleep(Duration::from_millis(50 << tries.min(4)).mul_f64(fastrand::f64())).await;
        }
    }

    async fn attempt(&self, endpoint: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let known = threads::lock(&self.session).clone();
        let session = match known {
            Some(session) => session,
            None => Session { endpoint: endpoint.to_owned(), token: self.token(endpoint).await? },
        };
        let header = session.token.clone().map(|token| ("x-aws-ec2-metadata-token", token));
        let reply = self.send(Method::GET, &format!("{}/latest/{path}", session.endpoint), header).await?;
        let error = Error::of_status(reply.status);
        match reply.status {
            200 | 404 => {
                self.has_answered.store(true, Ordering::Relaxed);
                *threads::lock(&self.session) = Some(session);
                Ok((reply.status == 200).then_some(reply.body))
            }
            401 if session.token.is_none() => {
                let advice =
                    "IMDSv2 is required, and no token arrived; in a container, set HttpPutResponseHopLimit to 2";
                Err(error.advise(advice).transient())
            }
            401 => Err(error.transient()),
            403 => Err(error.during("IMDS").advise("set HttpEndpoint to enabled in the instance's MetadataOptions")),
            _ => Err(error.during("IMDS")),
        }
    }

    async fn token(&self, endpoint: &str) -> Result<Option<HeaderValue>> {
        let header = ("x-aws-ec2-metadata-token-ttl-seconds", HeaderValue::from_static(TOKEN_SECONDS));
        match self.send(Method::PUT, &format!("{endpoint}/latest/api/token"), Some(header)).await {
            Ok(reply) if reply.is_success() => Ok(HeaderValue::from_bytes(reply.body.trim_ascii()).ok()),
            Ok(reply) if Error::of_status(reply.status).cause != Cause::Final && reply.status != 501 => {
                Err(Error::of_status(reply.status))
            }
            Err(error) if error.obstacle != Some(Obstacle::Silence) => Err(error),
            // Beyond the hop limit the token never arrives, but a v1 request may work.
            _ if is_set("AWS_EC2_METADATA_V1_DISABLED") => {
                Err(Error::new(Cause::Transient, "no IMDSv2 token arrived, and AWS_EC2_METADATA_V1_DISABLED is set"))
            }
            _ => Ok(None),
        }
    }

    async fn send(&self, method: Method, url: &str, header: Option<(&'static str, HeaderValue)>) -> Result<Reply> {
        let mut request =
            Request::new(method, parse_url(url).map_err(|error| error.during("AWS_EC2_METADATA_SERVICE_ENDPOINT"))?);
        if request.method() == Method::PUT {
            request.headers_mut().insert("content-length", HeaderValue::from(0));
        }
        request.headers_mut().extend(header.map(|(name, value)| (HeaderName::from_static(name), value)));
        let silent = || Error::new(Cause::Unreachable, "the request timed out").with_obstacle(Obstacle::Silence);
        tokio::time::timeout(ANSWER_TIMEOUT, self.client.send(request)).await.map_err(|_| silent())?
    }
}

fn configured_endpoints() -> Vec<String> {
    endpoints(variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"), variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"))
}

fn endpoints(configured: Option<String>, mode: Option<String>) -> Vec<String> {
    match (configured, mode.map(|mode| mode.to_lowercase()).as_deref()) {
        (Some(endpoint), _) => vec![endpoint.trim_end_matches('/').to_owned()],
        (None, Some("ipv4")) => vec![IPV4.to_owned()],
        (None, Some("ipv6")) => vec![IPV6.to_owned()],
        (None, _) => vec![IPV4.to_owned(), IPV6.to_owned()],
    }
}

/// Whether this machine is known to have IMDS, without asking it.
pub fn is_expected() -> bool {
    !is_set("AWS_EC2_METADATA_DISABLED") && (is_ec2() || variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").is_some())
}

/// Whether this is an EC2 instance, by its hardware and without asking IMDS.
pub fn is_ec2() -> bool {
    let starts_with =
        |path, start| std::fs::read_to_string(path).is_ok_and(|text| text.to_lowercase().starts_with(start));
    starts_with("/sys/class/dmi/id/sys_vendor", "amazon ec2") || starts_with("/sys/hypervisor/uuid", "ec2")
}

fn timeout(need: Need) -> Duration {
    Duration::from_secs(match need {
        _ if is_ec2() => 60,
        Need::Essential => 20,
        Need::Optional => 4,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_default_addresses_are_tried_unless_one_is_chosen() {
        assert_eq!(endpoints(None, None), ["http://169.254.169.254", "http://[fd00:ec2::254]"]);
        assert_eq!(endpoints(None, Some("IPv6".into())), ["http://[fd00:ec2::254]"]);
        assert_eq!(endpoints(Some("http://127.0.0.1:1/".into()), Some("IPv6".into())), ["http://127.0.0.1:1"]);
    }
}
