//! Parameter Store and Secrets Manager.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::Aws;
use super::endpoint::Service;
use super::protocol::unreadable;
use crate::http::Result;

/// A `SecureString` comes decrypted.
pub async fn parameter(aws: &Aws, name: &str) -> Result<Vec<u8>> {
    let input = json!({"Name": name, "WithDecryption": true});
    let output = aws.call_json(Service::Ssm, &aws.region_of(name).await?, "AmazonSSM.GetParameter", input).await?;
    output["Parameter"]["Value"].as_str().map(Vec::from).ok_or_else(|| unreadable(Service::Ssm))
}

pub async fn secret(aws: &Aws, id: &str) -> Result<Vec<u8>> {
    let input = json!({"SecretId": id});
    let output = aws
        .call_json(Service::SecretsManager, &aws.region_of(id).await?, "secretsmanager.GetSecretValue", input)
        .await?;
    let binary = || BASE64_STANDARD.decode(output["SecretBinary"].as_str()?).ok();
    output["SecretString"].as_str().map(Vec::from).or_else(binary).ok_or_else(|| unreadable(Service::SecretsManager))
}
