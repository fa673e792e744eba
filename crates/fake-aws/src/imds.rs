//! The instance metadata service.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::{Incoming, Outgoing};

/// The signature of the identity document. Like a real one, it has more than one line.
pub const SIGNATURE: &str = "c2ln\nbmVk";
const TOKEN: &str = "a-token";
const ADDRESS: &str = "10.0.0.10";
const HOST: &str = "ip-10-0-0-10.ec2.internal";
const MAC: &str = "02:00:00:00:00:01";
const CREDENTIALS: &str = "meta-data/iam/security-credentials";

/// What IMDS says of an instance. Its network is always the same.
pub struct Ec2Instance {
    pub id: String,
    pub account: String,
    pub region: String,
    /// Its name and its domain.
    pub partition: (&'static str, &'static str),
    pub image: &'static str,
    pub architecture: &'static str,
    pub instance_type: &'static str,
    /// In the form of RFC 3339.
    pub launch_time: String,
    pub role: Option<InstanceRole>,
    pub tags: Vec<(String, String)>,
    pub target_lifecycle_state: Option<String>,
    pub user_data: Option<Vec<u8>>,
    pub tokens: HttpTokens,
}

pub struct InstanceRole {
    pub name: &'static str,
    /// Whether its credentials are served under every other name too.
    pub has_any_name: bool,
    pub access_key: &'static str,
    pub secret_key: &'static str,
    pub session_token: &'static str,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum HttpTokens {
    /// Only IMDSv2.
    Required,
    Optional,
    /// Only IMDSv1.
    Unsupported,
}

/// The part of a URL's path below `/latest/` or a version's date, if it is one of IMDS.
pub fn path_in(path: &str) -> Option<&str> {
    let (version, path) = path.trim_start_matches('/').split_once('/')?;
    let is_version = version == "latest" || version.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
    let is_known = ["api", "meta-data", "dynamic", "user-data"].iter().any(|top| path.starts_with(top));
    (is_version && is_known).then(|| path.trim_matches('/'))
}

impl Ec2Instance {
    /// `path` comes from `path_in`.
    pub fn answer(&self, request: &Incoming, path: &str) -> Outgoing {
        const TTL: &str = "x-aws-ec2-metadata-token-ttl-seconds";
        let token = request.header("x-aws-ec2-metadata-token");
        match (path, request.header(TTL)) {
            ("api/token", _) if request.method != "PUT" || self.tokens == HttpTokens::Unsupported => {
                Outgoing::new(405, "")
            }
            ("api/token", Some(seconds)) => Outgoing::new(200, TOKEN).with(TTL, seconds),
            ("api/token", None) => Outgoing::new(400, ""),
            _ if token.map_or(self.tokens == HttpTokens::Required, |token| token != TOKEN) => Outgoing::new(401, ""),
            _ => self.get(path).map_or_else(|| Outgoing::new(404, ""), |body| Outgoing::new(200, body)),
        }
    }

    /// The identity document.
    pub fn document(&self) -> String {
        let document = json!({
            "accountId": self.account, "architecture": self.architecture, "availabilityZone": self.zone(),
            "imageId": self.image, "instanceId": self.id, "instanceType": self.instance_type,
            "pendingTime": self.launch_time, "privateIp": ADDRESS, "region": self.region, "version": "2017-09-30",
        });
        // Scripts cut this document up by its spaces.
        format!("{document:#}\n").replace("\": ", "\" : ")
    }

    fn zone(&self) -> String {
        format!("{}a", self.region)
    }

    /// A value, or the list of a directory.
    fn get(&self, path: &str) -> Option<Vec<u8>> {
        let path = match &self.role {
            _ if path == "user-data" => return self.user_data.clone(),
            Some(role) if role.has_any_name && path.starts_with(&format!("{CREDENTIALS}/")) => {
                &format!("{CREDENTIALS}/{}", role.name)
            }
            _ => path,
        };
        let mut values = self.values();
        let value = values.remove(path).or_else(|| {
            let below = values.keys().filter_map(|key| key.strip_prefix(path)?.strip_prefix('/'));
            let names: BTreeSet<_> = below.filter_map(|rest| rest.split_inclusive('/').next()).collect();
            (!names.is_empty()).then(|| Vec::from_iter(names).join("\n"))
        });
        value.map(Vec::from)
    }

    fn values(&self) -> BTreeMap<String, String> {
        let (mut values, (partition, domain)) = (BTreeMap::new(), self.partition);
        let mut add = |directory: &str, entries: &[(&str, &str)]| {
            values.extend(entries.iter().map(|(name, value)| (format!("{directory}/{name}"), (*value).to_owned())));
        };
        let of_instance = [
            ("ami-id", self.image),
            ("ami-launch-index", "0"),
            ("hostname", HOST),
            ("instance-id", &self.id),
            ("instance-life-cycle", "on-demand"),
            ("instance-type", self.instance_type),
            ("local-hostname", HOST),
            ("local-ipv4", ADDRESS),
            ("mac", MAC),
            ("placement/availability-zone", &self.zone()),
            ("placement/region", &self.region),
            ("public-hostname", "ec2-203-0-113-10.example.com"),
            ("public-ipv4", "203.0.113.10"),
            ("services/domain", domain),
            ("services/partition", partition),
        ];
        let of_interface = [
            ("device-number", "0"),
            ("interface-id", "eni-0123456789abcdef0"),
            ("local-ipv4s", ADDRESS),
            ("subnet-id", "subnet-0123456789abcdef0"),
            ("subnet-ipv4-cidr-block", "10.0.0.0/24"),
            ("vpc-id", "vpc-0123456789abcdef0"),
            ("vpc-ipv4-cidr-block", "10.0.0.0/16"),
        ];
        add("meta-data", &of_instance);
        add(&format!("meta-data/network/interfaces/macs/{MAC}"), &of_interface);
        add("dynamic/instance-identity", &[("document", &self.document()), ("signature", SIGNATURE)]);
        self.tags.iter().for_each(|(key, value)| add("meta-data/tags/instance", &[(key, value)]));
        if let Some(state) = &self.target_lifecycle_state {
            add("meta-data/autoscaling", &[("target-lifecycle-state", state)]);
        }
        if let Some(role) = &self.role {
            let time =
                |hours| humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_hours(hours)).to_string();
            let credentials = json!({
                "Code": "Success", "LastUpdated": time(0), "Type": "AWS-HMAC", "AccessKeyId": role.access_key,
                "SecretAccessKey": role.secret_key, "Token": role.session_token, "Expiration": time(24),
            });
            let profile = format!("arn:{partition}:iam::{}:instance-profile/{}", self.account, role.name);
            add("meta-data/iam", &[("info", &json!({"Code": "Success", "InstanceProfileArn": profile}).to_string())]);
            add(CREDENTIALS, &[(role.name, &format!("{credentials:#}"))]);
        }
        values
    }
}
