//! Checks each link between an instance and AWS, and says how to fix the one that is broken. Changes nothing.

use std::fmt;
use std::time::{Duration, SystemTime};

use reqwest::{Method, Request};
use url::Url;

use crate::aws::imds::Need;
use crate::aws::{Aws, RoleWait, clock, endpoint, s3};
use crate::http::{self, Client, Error, Obstacle};
use crate::{Failure, log};

const TIMEOUT: Duration = Duration::from_secs(4);
const CLOCK: &str = "clock";
const HOPS: &str = "IMDS hop limit";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Good,
    Doubtful,
    Broken,
}

pub struct Check {
    pub subject: String,
    pub verdict: Verdict,
    pub found: String,
    pub fix: Option<String>,
}

impl Check {
    pub fn good(subject: impl Into<String>, found: impl fmt::Display) -> Self {
        Self { subject: subject.into(), verdict: Verdict::Good, found: found.to_string(), fix: None }
    }

    pub fn broken(subject: impl Into<String>, found: impl fmt::Display, fix: impl Into<String>) -> Self {
        Self { verdict: Verdict::Broken, fix: Some(fix.into()), ..Self::good(subject, found) }
    }

    pub fn is_about_clock(&self) -> bool {
        self.subject == CLOCK
    }

    fn doubtful(self) -> Self {
        Self { verdict: Verdict::Doubtful, ..self }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = match self.verdict {
            Verdict::Good => "ok",
            Verdict::Doubtful => "note",
            Verdict::Broken => "FAIL",
        };
        write!(f, "{verdict:<5} {}: {}", self.subject, self.found)?;
        self.fix.iter().try_for_each(|fix| write!(f, "\n      fix: {fix}"))
    }
}

pub fn imds(aws: &Aws) -> Vec<Check> {
    const HOP_LIMIT: &str = "in a container, set HttpPutResponseHopLimit to 2 in the instance's MetadataOptions";
    let instance = match http::block_on(aws.imds.instance(Need::Optional)) {
        Ok(instance) => Check::good("IMDS", format!("instance {} in {}", instance.id, instance.region)),
        Err(error) => {
            return vec![Check::broken("IMDS", error, format!("on EC2, set HttpEndpoint to enabled; {HOP_LIMIT}"))];
        }
    };
    let hops = match aws.imds.has_token() {
        Some(false) => Check::broken(HOPS, "no IMDSv2 token arrived, so IMDSv1 is in use", HOP_LIMIT).doubtful(),
        _ => Check::good(HOPS, "IMDSv2 tokens arrive"),
    };
    vec![instance, hops]
}

pub fn credentials(aws: &Aws) -> Check {
    match http::block_on(aws.credentials(RoleWait::No)) {
        Ok(_) => Check::good("credentials", "found"),
        Err(error) if aws.access.names_credentials() => {
            Check::broken("credentials", error, "correct the flag, or remove it to use the instance's identity")
        }
        Err(error) => {
            let fix = "none are needed for metadata and signals; S3, SSM and lifecycle hooks need a role";
            Check::broken("credentials", error, fix).doubtful()
        }
    }
}

/// DNS, TCP and TLS to the URL's host, up to the first that fails, and the clock against the host's.
pub fn reach(aws: &Aws, url: &Url) -> Vec<Check> {
    let mut checks = Vec::new();
    let is_api = url.host_str().is_some_and(|host| host.starts_with("cloudformation")) || aws.access.url.is_some();
    let client = if is_api { &aws.api } else { &aws.web };
    let sent = connect(url, client.proxy_for(url), &mut checks).and_then(|()| send_request(client, url, &mut checks));
    checks.extend(sent.err());
    checks
}

/// Adds a diagnosis to a failure that comes from a server that gave no answer.
pub fn explained(mut failure: Failure, aws: &Aws) -> Failure {
    let Some(origin) = &failure.unreached.take() else { return failure };
    let checks = match Url::parse(origin) {
        _ if aws.imds.is_at(origin) => imds(aws),
        Ok(url) => reach(aws, &url),
        Err(_) => Vec::new(),
    };
    checks.iter().for_each(|check| failure.output.extend(check.to_string().lines().map(log::fit_to_show)));
    failure
}

fn connect(url: &Url, proxy: Option<Url>, checks: &mut Vec<Check>) -> Result<(), Check> {
    let first_hop = proxy.as_ref().unwrap_or(url);
    let (host, port) = (first_hop.host_str().unwrap_or_default(), first_hop.port_or_known_default().unwrap_or(443));
    let name = if proxy.is_some() { format!("the proxy {host}") } else { host.to_owned() };
    let lookup = within(http::addresses_of(host.trim_matches(['[', ']']), port));
    let dns_fix =
        "check the name, and turn on EnableDnsSupport in the VPC; an interface endpoint also needs PrivateDnsEnabled";
    let subject = format!("DNS for {name}");
    let addresses = lookup.map_err(|error| Check::broken(&subject, error, format!("{dns_fix}. {}", route_fix(url))))?;
    checks.push(Check::good(subject, addresses.first().map(|address| address.ip().to_string()).unwrap_or_default()));
    let subject = format!("TCP to {name} port {port}");
    let fix =
        if proxy.is_some() { "check the proxy's address and its security group".to_owned() } else { route_fix(url) };
    within(async { tokio::net::TcpStream::connect(&addresses[..]).await.map_err(Error::permanent) })
        .map_err(|error| Check::broken(&subject, error, fix))?;
    checks.push(Check::good(subject, "connected"));
    Ok(())
}

fn send_request(client: &Client, url: &Url, checks: &mut Vec<Check>) -> Result<(), Check> {
    const CLOCK_FIX: &str = "start chronyd or another time service before the boot";
    let subject =
        format!("{} to {}", if url.scheme() == "https" { "TLS" } else { "HTTP" }, url.host_str().unwrap_or_default());
    let root = http::parse_url(&url.origin().ascii_serialization());
    let response = within(async { client.open(Request::new(Method::GET, root?)).await }).map_err(|error| {
        let fix = match error.obstacle {
            Some(Obstacle::CertificateDate) => format!("the clock may be wrong; {CLOCK_FIX}"),
            Some(Obstacle::Certificate) => {
                "if a proxy inspects TLS, put its CA certificate in AWS_CA_BUNDLE".to_owned()
            }
            Some(Obstacle::ProxyLogin) => "give the proxy's login, or let this instance use it without one".to_owned(),
            _ => "a firewall or proxy may be blocking the request; allow this host in it".to_owned(),
        };
        Check::broken(&subject, error, fix)
    })?;
    checks.push(Check::good(subject, "it answers"));
    if let Some(theirs) = response.header("date").and_then(clock::parse_date) {
        let skew = clock::distance(theirs, SystemTime::now());
        let found = format!("differs from the server's by {}", log::format_duration(skew));
        checks.push(match skew > clock::GREATEST_SKEW {
            true => Check::broken(CLOCK, found, CLOCK_FIX),
            false => Check::good(CLOCK, "agrees with the server's"),
        });
    }
    Ok(())
}

fn route_fix(url: &Url) -> String {
    const SERVICES: [&str; 5] = ["cloudformation", "autoscaling", "ssm", "secretsmanager", "api.ecr"];
    let region = endpoint::region_in(url.as_str()).unwrap_or_else(|| "REGION".to_owned());
    let host = url.host_str().unwrap_or_default();
    let by_host = SERVICES.into_iter().find(|name| host.starts_with(name));
    let service = s3::Object::at(url).map(|_| "s3").or(by_host).map(|name| name.replace("api.ecr", "ecr.api"));
    let endpoint =
        service.map(|name| format!(" or the VPC endpoint com.amazonaws.{region}.{name}")).unwrap_or_default();
    format!("A private subnet needs a NAT gateway{endpoint}, and the security group must allow the traffic out")
}

fn within<T>(work: impl Future<Output = http::Result<T>>) -> http::Result<T> {
    http::block_on(async {
        tokio::time::timeout(TIMEOUT, work).await.unwrap_or_else(|_| Err(Error::permanent("timed out")))
    })
}
