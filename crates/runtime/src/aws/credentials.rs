//! Credentials: those that the flags name, an instance role's, or the standard chain's.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use aws_config::meta::credentials::CredentialsProviderChain;
use aws_config::provider_config::ProviderConfig;
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_credential_types::provider::error::CredentialsError;
use serde::{Deserialize, Serialize};

use super::imds::{InstanceIdentity, Need};
use super::login::LoginProfile;
use super::{Aws, Principal, clock, connector, endpoint, imds};
use crate::http::{Cause, Error, Obstacle, ROLE_WAIT, Result, root_cause};
use crate::log;

const ROLES: &str = "meta-data/iam/security-credentials/";
const BRIEF_WAIT: Duration = Duration::from_secs(6);
const RENEW_BEFORE: Duration = Duration::from_mins(2);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Keys {
    pub id: String,
    pub secret: String,
}

impl Keys {
    pub fn credentials(&self) -> Credentials {
        log::hide(&self.secret);
        Credentials::new(&self.id, &self.secret, None, None, "given")
    }
}

/// Whether to wait for a role's credentials, which reach IMDS a few seconds into a boot, and sometimes a minute. One
/// call waits only for the seconds; its error then has `Obstacle::NoRoleYet`, and the caller's retries do the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RoleWait {
    Briefly,
    No,
}

impl Aws {
    /// Those that the flags name, else the standard chain's.
    pub async fn credentials(&self, wait: RoleWait) -> Result<Credentials> {
        match (&self.access.credential_file, &self.access.role, &self.access.keys) {
            (Some(file), ..) => read_credential_file(file).map(|keys| keys.credentials()),
            (_, Some(role), _) => self.role_credentials(role).await,
            (.., Some(keys)) => Ok(keys.credentials()),
            _ => self.cached("", || self.standard_chain(wait)).await,
        }
    }

    pub async fn role_credentials(&self, role: &str) -> Result<Credentials> {
        self.cached(role, || self.named_role(role, RoleWait::Briefly)).await
    }

    /// The future of `fetch` is large. It is boxed, or it would be a part of every download's.
    async fn cached<F>(&self, name: &str, fetch: impl FnOnce() -> F) -> Result<Credentials>
    where
        F: Future<Output = Result<Credentials>>,
    {
        let mut cache = self.credentials.lock().await;
        let is_fresh =
            |found: &&Credentials| found.expiry().is_none_or(|expiry| expiry > self.clock.now() + RENEW_BEFORE);
        if let Some(found) = cache.get(name).filter(is_fresh) {
            return Ok(found.clone());
        }
        let credentials = Box::pin(fetch()).await?;
        [credentials.secret_access_key()].into_iter().chain(credentials.session_token()).for_each(log::hide);
        cache.insert(name.to_owned(), credentials.clone());
        Ok(credentials)
    }

    /// The SDK's chain of providers, with our own IMDS client as the last one.
    async fn standard_chain(&self, wait: RoleWait) -> Result<Credentials> {
        use aws_config::{ecs, environment, profile, web_identity_token};
        let region = self.access.region.clone().or_else(|| endpoint::variable("AWS_REGION"));
        let region = region.or_else(|| self.region.get().cloned());
        let config = ProviderConfig::without_region()
            .with_region(region.map(aws_config::Region::new))
            .with_http_client(connector::over(self));
        let mut profile = profile::ProfileFileCredentialsProvider::builder().configure(&config);
        let chosen = if let Principal::Person { profile } = &self.caller { profile.as_deref() } else { None };
        if let Some(login) = LoginProfile::find(chosen).await {
            let keys = login.credentials(self.clock.now(), RENEW_BEFORE).await?;
            if !login.is_source {
                return Ok(keys);
            }
            profile = profile.profile_files(login.files_with(&keys));
        }
        let unusable = |error: CredentialsError| {
            Error::permanent(format!("the configured AWS credentials cannot be used: {}", root_cause(&error)))
        };
        // As with the AWS CLI, a profile on the command line wins over keys in the environment.
        if let Some(name) = chosen {
            return profile.profile_name(name).build().provide_credentials().await.map_err(unusable);
        }
        let environment = environment::EnvironmentVariableCredentialsProvider::new();
        let web_identity = web_identity_token::WebIdentityTokenCredentialsProvider::builder().configure(&config);
        let chain = CredentialsProviderChain::first_try("Environment", environment)
            .or_else("Profile", profile.build())
            .or_else("WebIdentity", web_identity.build())
            .or_else("Container", ecs::EcsCredentialsProvider::builder().configure(&config).build());
        let has_imds = || self.caller == Principal::Instance || imds::is_expected();
        match chain.provide_credentials().await {
            Ok(credentials) => Ok(credentials),
            Err(CredentialsError::CredentialsNotLoaded(_)) if has_imds() => self.attached_role(wait).await,
            Err(CredentialsError::CredentialsNotLoaded(_)) => Err(Error::permanent("there are no AWS credentials")),
            Err(error) => Err(unusable(error)),
        }
    }

    async fn attached_role(&self, wait: RoleWait) -> Result<Credentials> {
        let need = if wait == RoleWait::No { Need::Optional } else { Need::Essential };
        let listed =
            self.listed_role(wait, need).await.map_err(|error| error.during("there are no AWS credentials"))?;
        if let Some(role) = listed {
            return self.named_role(&role, wait).await;
        }
        let error = Error::permanent("there are no AWS credentials; attach an instance profile with a role");
        // Nothing says that this instance is meant to have a role, so only a new one waits for it.
        let is_awaited = wait == RoleWait::Briefly && self.is_new_instance().await;
        Err(if is_awaited { error.with_obstacle(Obstacle::NoRoleYet) } else { error })
    }

    async fn is_new_instance(&self) -> bool {
        let launched = self.imds.instance(Need::Optional).await.ok().and_then(InstanceIdentity::launch_time);
        launched.is_some_and(|launched| clock::distance(launched, self.clock.now()) < ROLE_WAIT)
    }

    async fn named_role(&self, role: &str, wait: RoleWait) -> Result<Credentials> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Issued {
            access_key_id: String,
            secret_access_key: String,
            token: Option<String>,
            expiration: Option<String>,
        }
        let path = format!("{ROLES}{role}");
        let mut text = self.imds.text(&path, Need::Essential).await?;
        if text.is_none() {
            let missing = Error::permanent(format!("the instance does not have the role {role}"));
            match self.listed_role(wait, Need::Essential).await? {
                Some(listed) if listed == role => text = self.imds.text(&path, Need::Essential).await?,
                // An instance has one role, so waiting cannot help.
                Some(other) => return Err(missing.advise(format!("its instance profile has the role {other}"))),
                None => {
                    let advice = "it has no role at all, so attach an instance profile with that one";
                    return Err(missing.advise(advice).with_obstacle(Obstacle::NoRoleYet));
                }
            }
        }
        let issued: Issued = serde_json::from_str(&text.unwrap_or_default()).map_err(|_| {
            let message = format!("IMDS has no keys for the role {role}; check that it trusts ec2.amazonaws.com");
            Error::new(Cause::Transient, message).with_obstacle(Obstacle::NoRoleYet)
        })?;
        let expiry = issued.expiration.and_then(|time| humantime::parse_rfc3339_weak(&time).ok());
        Ok(Credentials::new(issued.access_key_id, issued.secret_access_key, issued.token, expiry, "instance role"))
    }

    async fn listed_role(&self, wait: RoleWait, need: Need) -> Result<Option<String>> {
        loop {
            let listed = self.imds.text(ROLES, need).await?;
            let role = listed.and_then(|roles| roles.split_whitespace().next().map(str::to_owned));
            let waited = || self.role_missing_since.get_or_init(Instant::now).elapsed();
            if role.is_some() || wait == RoleWait::No || waited() >= BRIEF_WAIT {
                return Ok(role);
            }
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }
}

fn read_credential_file(path: &Path) -> Result<Keys> {
    let refused = |why: String| Error::permanent(format!("the credential file {} {why}", path.display()));
    let unreadable = |error| refused(format!("cannot be read: {error}"));
    if path.metadata().map_err(unreadable)?.permissions().mode() & 0o077 != 0 {
        return Err(refused("can be accessed by its group or by others; chmod it to 600".to_owned()));
    }
    let text = std::fs::read_to_string(path).map_err(unreadable)?;
    let value = |key: &str| {
        let found = text.lines().filter_map(|line| line.split_once('=')).rfind(|(name, _)| name.trim() == key);
        found.map(|(_, value)| value.trim().to_owned()).ok_or_else(|| refused(format!("has no line {key}=...")))
    };
    Ok(Keys { id: value("AWSAccessKeyId")?, secret: value("AWSSecretKey")? })
}
