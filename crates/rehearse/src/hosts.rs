//! Kinds of hosts.

use std::net::{IpAddr, ToSocketAddrs};

/// The name that IMDS has in a VPC.
pub const IMDS_NAME: &str = "instance-data";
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

/// Whether this host of AWS only serves public files: Amazon Linux's repositories, the CLI, and so on.
pub fn is_public_download(host: &str) -> bool {
    const STARTS: &str =
        "al2023-repos- amazonlinux-2-repos- amazonlinux. awscli. checkip. ip-ranges. packages. repo. truststore.pki.";
    STARTS.split_whitespace().any(|start| host.starts_with(start))
}

pub fn is_loopback(host: &str) -> bool {
    let is_own = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    (host.trim_matches(['[', ']']), 0).to_socket_addrs().is_ok_and(|mut all| all.any(|found| is_own(found.ip())))
}
