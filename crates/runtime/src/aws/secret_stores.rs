//! Parameter Store and Secrets Manager.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::Aws;
use super::endpoint::AwsService;
use super::protocol::unreadable;
use crate::http::{Error, Result};
use crate::threads::lock;
use cfn_boot_template::model::SecretReference;

type Cached = Arc<OnceCell<Vec<u8>>>;

/// Fetches each secret once, so that all steps get the same version, even during a rotation.
#[derive(Default)]
pub struct SecretStores {
    /// By request.
    fetched: Mutex<HashMap<String, Cached>>,
}

impl SecretStores {
    /// A `SecureString` comes decrypted. The service itself reads a `:VERSION` or `:LABEL` after the name.
    pub async fn parameter(&self, aws: &Aws, name: &str) -> Result<Vec<u8>> {
        let input = json!({"Name": name, "WithDecryption": true});
        let cached = self.cached(&input);
        let fetch = async || {
            let region = aws.region_of(name).await?;
            let output = aws.call_json(AwsService::Ssm, &region, "AmazonSSM.GetParameter", input).await?;
            output["Parameter"]["Value"].as_str().map(Vec::from).ok_or_else(|| unreadable(AwsService::Ssm))
        };
        cached.get_or_try_init(fetch).await.cloned()
    }

    /// `reference` is what follows `secretsmanager:`.
    pub async fn secret(&self, aws: &Aws, reference: &str) -> Result<Vec<u8>> {
        let reference = SecretReference::parse(reference).map_err(Error::permanent)?;
        let mut input = json!({"SecretId": reference.id});
        let stage = reference.stage.filter(|stage| *stage != "AWSCURRENT" || reference.version.is_some());
        for (name, value) in [("VersionStage", stage), ("VersionId", reference.version)] {
            value.into_iter().for_each(|value| input[name] = value.into());
        }
        let cached = self.cached(&input);
        let fetch = async || {
            let (service, region) = (AwsService::SecretsManager, aws.region_of(reference.id).await?);
            let output = aws.call_json(service, &region, "secretsmanager.GetSecretValue", input).await?;
            let binary = || BASE64_STANDARD.decode(output["SecretBinary"].as_str()?).ok();
            output["SecretString"].as_str().map(Vec::from).or_else(binary).ok_or_else(|| unreadable(service))
        };
        let whole = cached.get_or_try_init(fetch).await?;
        reference.key.map_or_else(|| Ok(whole.clone()), |key| value_of(whole, key).map_err(Error::permanent))
    }

    fn cached(&self, request: &Value) -> Cached {
        lock(&self.fetched).entry(request.to_string()).or_default().clone()
    }
}

/// The value of one key of a secret in JSON. No error shows any part of the secret, not even its other keys.
fn value_of(secret: &[u8], key: &str) -> std::result::Result<Vec<u8>, String> {
    let Ok(Value::Object(fields)) = serde_json::from_slice(secret) else {
        return Err(format!(
            "the secret is not a JSON object, so it has no key {key:?}; remove the key to get all of it"
        ));
    };
    match fields.get(key) {
        None | Some(Value::Null) => Err(format!("the secret has no key {key:?}; keys are case-sensitive")),
        Some(Value::String(text)) => Ok(text.clone().into()),
        Some(other) => Ok(other.to_string().into()),
    }
}
