//! IMDS, credentials, and a file for each service. A call here is one try; callers choose how to retry.

pub mod autoscaling;
pub mod clock;
pub mod cloudformation;
mod connector;
mod credentials;
pub mod ec2;
pub mod ecr;
pub mod endpoint;
pub mod history;
pub mod imds;
pub mod instances;
mod login;
pub mod logs;
mod person;
mod protocol;
pub mod s3;
pub mod secret_stores;
mod signing;
mod xml;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use aws_credential_types::Credentials;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OnceCell};

pub use credentials::{Keys, RoleWait};
pub use xml::read_xml;

use crate::http::{Client, Proxies, Result, RetryLimit, Transport};
use crate::log;
use clock::Clock;
use imds::{Imds, Need};

/// How to reach AWS, as the flags say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub region: Option<String>,
    /// CloudFormation's endpoint.
    pub url: Option<String>,
    pub credential_file: Option<PathBuf>,
    pub role: Option<String>,
    pub keys: Option<Keys>,
    pub proxies: Proxies,
}

impl Access {
    pub fn names_credentials(&self) -> bool {
        self.credential_file.is_some() || self.role.is_some() || self.keys.is_some()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Principal {
    Instance,
    Person { profile: Option<String> },
}

pub struct Aws {
    pub access: Access,
    caller: Principal,
    pub imds: Imds,
    /// For AWS's APIs. As with AWS's tools, the proxy flags apply to these alone.
    pub api: Client,
    /// For downloads.
    pub web: Client,
    pub direct: Client,
    pub transport: Option<Arc<dyn Transport>>,
    pub clock: Arc<Clock>,
    /// For the calls that both a boot and other commands make.
    pub retry_limit: RetryLimit,
    region: OnceCell<String>,
    /// By role; the standard chain's are under the empty name.
    credentials: Mutex<HashMap<String, Credentials>>,
    /// When IMDS first had no role. The short wait for one is not repeated by later calls.
    role_missing_since: OnceLock<Instant>,
}

impl Aws {
    pub fn new(access: Access) -> Arc<Self> {
        Self::through(None, access)
    }

    pub fn through(transport: Option<Arc<dyn Transport>>, access: Access) -> Arc<Self> {
        Self::for_caller(access, Principal::Instance, transport).into()
    }

    /// For a command that is no part of a boot, and so gives up sooner.
    pub fn for_query(transport: Option<Arc<dyn Transport>>, access: Access) -> Arc<Self> {
        Self { retry_limit: RetryLimit::Short, ..Self::for_caller(access, Principal::Instance, transport) }.into()
    }

    /// For a command that counts as part of a boot once IMDS has answered.
    pub fn for_query_or_boot(access: Access) -> Arc<Self> {
        let aws = Self::for_caller(access, Principal::Instance, None);
        Self { retry_limit: RetryLimit::ShortUntil(aws.imds.has_answered.clone()), ..aws }.into()
    }

    /// The same way to AWS, as the instance itself.
    pub fn without_named_credentials(&self) -> Self {
        let access = Access { credential_file: None, role: None, keys: None, ..self.access.clone() };
        Self { clock: self.clock.clone(), ..Self::for_caller(access, Principal::Instance, self.transport.clone()) }
    }

    /// The same way to AWS, with connections, timeouts and credentials of its own.
    pub fn apart(&self) -> Self {
        let apart = Self::for_caller(self.access.clone(), self.caller.clone(), self.transport.clone());
        apart.imds.adopt(self.imds.identity());
        Self { clock: self.clock.clone(), ..apart }
    }

    fn for_caller(access: Access, caller: Principal, transport: Option<Arc<dyn Transport>>) -> Self {
        if let Some(keys) = &access.keys {
            log::hide(&keys.secret);
        }
        let client = |proxies| Client::new(proxies, transport.clone());
        let (api, direct) = (client(Some(access.proxies.clone())), client(None));
        let web = if access.proxies == Proxies::default() { api.clone() } else { client(Some(Proxies::default())) };
        Self {
            access,
            caller,
            imds: Imds::new(direct.clone()),
            api,
            web,
            direct,
            transport,
            clock: Arc::default(),
            retry_limit: RetryLimit::Bounded,
            region: OnceCell::new(),
            credentials: Mutex::default(),
            role_missing_since: OnceLock::new(),
        }
    }

    /// The flag's, else the instance's own, else the environment's.
    pub async fn region(&self) -> Result<&str> {
        self.region.get_or_try_init(|| self.find_region()).await.map(String::as_str)
    }

    async fn find_region(&self) -> Result<String> {
        if let Some(region) = self.access.region.clone().or_else(|| endpoint::region_in(self.access.url.as_deref()?)) {
            return Ok(region);
        }
        let inherited = endpoint::variable("AWS_REGION").or_else(|| endpoint::variable("AWS_DEFAULT_REGION"));
        match self.imds.instance(if inherited.is_some() { Need::Optional } else { Need::Essential }).await {
            Ok(instance) => Ok(instance.region.clone()),
            Err(error) => inherited.ok_or_else(|| error.during("the region is not known").advise("pass --region")),
        }
    }

    /// The region that an ARN names, or ours for any other name.
    pub async fn region_of(&self, name: &str) -> Result<String> {
        match name.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2)).filter(|region| !region.is_empty()) {
            Some(region) => Ok(region.to_owned()),
            None => self.region().await.map(str::to_owned),
        }
    }
}
