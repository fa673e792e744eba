//! Each service's address, in every partition, under the standard `AWS_*` variables.

use aws_sdk_cloudformation::config::endpoint::{DefaultResolver, Params, ResolveEndpoint};
use url::Url;

use crate::http::{Error, Result, parse_url};
use cfn_boot_template::partition_of;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AwsService {
    AutoScaling,
    CloudFormation,
    Ec2,
    Ecr,
    Logs,
    S3,
    SecretsManager,
    Ssm,
}

impl AwsService {
    /// As in host names, signatures and IAM actions.
    pub fn name(self) -> &'static str {
        match self {
            Self::AutoScaling => "autoscaling",
            Self::CloudFormation => "cloudformation",
            Self::Ec2 => "ec2",
            Self::Ecr => "ecr",
            Self::Logs => "logs",
            Self::S3 => "s3",
            Self::SecretsManager => "secretsmanager",
            Self::Ssm => "ssm",
        }
    }

    /// The address that the environment sets in place of AWS's.
    pub fn overridden(self) -> Option<String> {
        let id = match self {
            Self::AutoScaling => "AUTO_SCALING".to_owned(),
            Self::Logs => "CLOUDWATCH_LOGS".to_owned(),
            Self::SecretsManager => "SECRETS_MANAGER".to_owned(),
            _ => self.name().to_uppercase(),
        };
        let url = variable(&format!("AWS_ENDPOINT_URL_{id}")).or_else(|| variable("AWS_ENDPOINT_URL"));
        url.filter(|_| !is_set("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"))
    }

    pub async fn url(self, region: &str) -> Result<Url> {
        let variant =
            Variant { fips: is_set("AWS_USE_FIPS_ENDPOINT"), dual_stack: is_set("AWS_USE_DUALSTACK_ENDPOINT") };
        match self.overridden() {
            Some(url) => parse_url(&url).map_err(|error| error.during("AWS_ENDPOINT_URL")),
            None => parse_url(&self.standard_url(region, variant).await?),
        }
    }

    async fn standard_url(self, region: &str, variant: Variant) -> Result<String> {
        if region.is_empty() || !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(Error::permanent(format!("{region:?} is not a region; pass one like us-west-2")));
        }
        // The SDK knows each partition's suffixes, and the other services share CloudFormation's.
        let params = Params::builder().region(region).use_fips(variant.fips).use_dual_stack(variant.dual_stack);
        let params = params.build().map_err(Error::permanent)?;
        let resolver = DefaultResolver::new();
        let resolved = resolver.resolve_endpoint(&params).await.map_err(Error::permanent)?;
        let (_, place) = resolved.url().split_once('.').unwrap_or_default();
        let fips = if variant.fips { "-fips" } else { "" };
        let (partition, suffix) = partition_of(region);
        // In these partitions, the ordinary name of Secrets Manager has IPv6 addresses too.
        let has_one_name = matches!((partition, variant.fips), ("aws" | "aws-us-gov", _) | ("aws-cn", false));
        Ok(match self {
            Self::CloudFormation | Self::AutoScaling | Self::Ec2 | Self::Logs | Self::Ssm => {
                resolved.url().replacen("cloudformation", self.name(), 1)
            }
            Self::S3 if variant.dual_stack => format!("https://s3{fips}.dualstack.{region}.{suffix}"),
            Self::Ecr if !variant.dual_stack => format!("https://api.ecr{fips}.{place}"),
            Self::SecretsManager if has_one_name => format!("https://secretsmanager{fips}.{region}.{suffix}"),
            _ => format!("https://{}{fips}.{place}", self.name()),
        })
    }
}

#[derive(Clone, Copy)]
struct Variant {
    fips: bool,
    dual_stack: bool,
}

pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

pub fn region_in(url: &str) -> Option<String> {
    Url::parse(url).ok()?.host_str()?.rsplit('.').find(|label| is_region(label)).map(str::to_owned)
}

/// Such as `us-west-2` or `us-gov-east-1`.
pub fn is_region(label: &str) -> bool {
    let parts: Vec<_> = label.split('-').collect();
    let [area @ .., number] = &parts[..] else { return false };
    let is_word = |word: &&str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase());
    (2..=3).contains(&area.len())
        && area.iter().all(is_word)
        && (area[0].len() == 2 || area[0] == "eusc")
        && number.parse::<u8>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_follow_partition_and_variant() {
        for (service, region, fips, dual_stack, host) in [
            (AwsService::CloudFormation, "us-west-2", false, false, "cloudformation.us-west-2.amazonaws.com"),
            (AwsService::CloudFormation, "cn-north-1", false, false, "cloudformation.cn-north-1.amazonaws.com.cn"),
            (AwsService::CloudFormation, "us-iso-east-1", false, false, "cloudformation.us-iso-east-1.c2s.ic.gov"),
            (AwsService::CloudFormation, "eusc-de-east-1", false, false, "cloudformation.eusc-de-east-1.amazonaws.eu"),
            (AwsService::CloudFormation, "us-east-1", true, false, "cloudformation-fips.us-east-1.amazonaws.com"),
            (AwsService::CloudFormation, "us-east-1", false, true, "cloudformation.us-east-1.api.aws"),
            (AwsService::AutoScaling, "us-gov-west-1", true, false, "autoscaling.us-gov-west-1.amazonaws.com"),
            (AwsService::Ec2, "cn-north-1", false, false, "ec2.cn-north-1.amazonaws.com.cn"),
            (AwsService::Logs, "us-east-1", true, false, "logs-fips.us-east-1.amazonaws.com"),
            (AwsService::S3, "eu-west-1", false, true, "s3.dualstack.eu-west-1.amazonaws.com"),
            (AwsService::S3, "us-gov-west-1", true, false, "s3-fips.us-gov-west-1.amazonaws.com"),
            (AwsService::Ecr, "eu-west-1", false, false, "api.ecr.eu-west-1.amazonaws.com"),
            (AwsService::Ecr, "eu-west-1", false, true, "ecr.eu-west-1.api.aws"),
            (AwsService::SecretsManager, "us-east-2", true, false, "secretsmanager-fips.us-east-2.amazonaws.com"),
            (AwsService::Ecr, "us-east-1", true, false, "api.ecr-fips.us-east-1.amazonaws.com"),
            (AwsService::Ecr, "us-gov-west-1", true, true, "ecr-fips.us-gov-west-1.api.aws"),
            (AwsService::SecretsManager, "us-gov-west-1", false, true, "secretsmanager.us-gov-west-1.amazonaws.com"),
            (AwsService::SecretsManager, "cn-north-1", false, true, "secretsmanager.cn-north-1.amazonaws.com.cn"),
            (AwsService::SecretsManager, "us-iso-east-1", false, true, "secretsmanager.us-iso-east-1.api.aws.ic.gov"),
        ] {
            let url = crate::http::block_on(service.standard_url(region, Variant { fips, dual_stack })).unwrap();
            assert_eq!(url, format!("https://{host}"));
            assert_eq!(region_in(&url).as_deref(), Some(region));
        }
    }

    #[test]
    fn a_region_cannot_redirect_a_call() {
        let variant = Variant { fips: false, dual_stack: false };
        assert!(crate::http::block_on(AwsService::S3.standard_url("x.example.com/", variant)).is_err());
    }
}
