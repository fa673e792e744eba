//! The hosts that belong to AWS.

/// IMDS, and the addresses that give credentials to containers.
pub const METADATA_HOSTS: [&str; 5] =
    ["169.254.169.254", "[fd00:ec2::254]", "169.254.170.2", "169.254.170.23", "[fd00:ec2::23]"];
pub const AWS_DOMAINS: [&str; 10] = [
    ".amazonaws.com",
    ".amazonaws.com.cn",
    ".amazonaws.eu",
    ".api.aws",
    ".on.aws",
    ".api.amazonwebservices.com.cn",
    ".c2s.ic.gov",
    ".sc2s.sgov.gov",
    ".cloud.adc-e.uk",
    ".csp.hci.ic.gov",
];

pub fn is_aws(host: &str) -> bool {
    let host = host.trim_end_matches('.');
    METADATA_HOSTS.contains(&host) || AWS_DOMAINS.iter().any(|domain| host.ends_with(domain))
}
