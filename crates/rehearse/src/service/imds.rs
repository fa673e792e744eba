//! The instance metadata of a small instance that has a role, and tags in its metadata.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::wire::{Request, Response};
use crate::stack::{INSTANCE_ID, Stack};

const TOKEN: &str = "rehearsal-token";
const ADDRESS: &str = "10.0.0.10";
const MAC: &str = "02:00:00:00:00:01";
const IMAGE: &str = "ami-0123456789abcdef0";

pub struct Imds {
    values: BTreeMap<String, Vec<u8>>,
    requires_token: bool,
}

impl Imds {
    pub fn new(stack: &Stack, user_data: Option<Vec<u8>>) -> Self {
        let (zone, host) = (format!("{}a", stack.region), "ip-10-0-0-10.ec2.internal");
        let (architecture, size) =
            if cfg!(target_arch = "aarch64") { ("arm64", "t4g.micro") } else { ("x86_64", "t3.micro") };
        let time =
            |later| humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_hours(later)).to_string();
        let (partition, domain) = cfn_boot_template::partition_of(&stack.region);
        let identity = json!({
            "accountId": stack.account, "architecture": architecture, "availabilityZone": zone, "imageId": IMAGE,
            "instanceId": INSTANCE_ID, "instanceType": size, "pendingTime": time(0), "privateIp": ADDRESS,
            "region": stack.region, "version": "2017-09-30",
        });
        // Scripts cut this document up by its spaces.
        let identity = format!("{identity:#}").replace("\": ", "\" : ");
        let credentials = json!({
            "Code": "Success", "LastUpdated": time(0), "Type": "AWS-HMAC", "AccessKeyId": "ASIAREHEARSAL0000000",
            "SecretAccessKey": "not-a-real-secret-access-key", "Token": "not-a-real-session-token", "Expiration": time(24),
        });
        let profile = format!("arn:{partition}:iam::{}:instance-profile/rehearsal", stack.account);
        let (credentials, info) =
            (format!("{credentials:#}"), json!({"Code": "Success", "InstanceProfileArn": profile}).to_string());
        let of_interface = [
            ("device-number", "0"),
            ("interface-id", "eni-0123456789abcdef0"),
            ("local-ipv4s", ADDRESS),
            ("subnet-id", "subnet-0123456789abcdef0"),
            ("subnet-ipv4-cidr-block", "10.0.0.0/24"),
            ("vpc-id", "vpc-0123456789abcdef0"),
            ("vpc-ipv4-cidr-block", "10.0.0.0/16"),
        ];
        let of_instance = [
            ("ami-id", IMAGE),
            ("ami-launch-index", "0"),
            ("autoscaling/target-lifecycle-state", "InService"),
            ("hostname", host),
            ("iam/info", &info),
            ("iam/security-credentials/rehearsal", &credentials),
            ("instance-id", INSTANCE_ID),
            ("instance-life-cycle", "on-demand"),
            ("instance-type", size),
            ("local-hostname", host),
            ("local-ipv4", ADDRESS),
            ("mac", MAC),
            ("placement/availability-zone", &zone),
            ("placement/region", &stack.region),
            ("public-hostname", "ec2-203-0-113-10.example.com"),
            ("public-ipv4", "203.0.113.10"),
            ("services/domain", domain),
            ("services/partition", partition),
            ("tags/instance/aws:cloudformation:logical-id", &stack.own),
            ("tags/instance/aws:cloudformation:stack-id", &stack.id),
            ("tags/instance/aws:cloudformation:stack-name", &stack.name),
        ];
        let groups = [
            ("meta-data".to_owned(), &of_instance[..]),
            (format!("meta-data/network/interfaces/macs/{MAC}"), &of_interface),
            ("dynamic/instance-identity".to_owned(), &[("document", &identity), ("signature", "cmVoZWFyc2Fs")]),
        ];
        let values = groups.iter().flat_map(|(directory, values)| {
            values.iter().map(move |(name, value)| (format!("{directory}/{name}"), Vec::from(*value)))
        });
        let values = values.chain(user_data.map(|bytes| ("user-data".to_owned(), bytes))).collect();
        Self { values, requires_token: stack.requires_token }
    }

    /// The path below `/latest/` or a version's date, if the request is for IMDS.
    pub fn path_of(request: &Request) -> Option<&str> {
        let (version, path) = request.url.path().trim_start_matches('/').split_once('/')?;
        let is_version = version == "latest" || version.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        let is_ours = !request.is_diverted || !matches!(request.url.host(), Some(url::Host::Domain(_)));
        let is_known = ["api", "meta-data", "dynamic", "user-data"].iter().any(|top| path.starts_with(top));
        (is_version && is_ours && is_known).then(|| path.trim_matches('/'))
    }

    pub fn answer(&self, request: &Request, path: &str) -> Response {
        const TTL: &str = "x-aws-ec2-metadata-token-ttl-seconds";
        match (path, &*request.method, request.header(TTL)) {
            ("api/token", "PUT", Some(seconds)) => Response::new(200, TOKEN).with(TTL, seconds),
            ("api/token", "PUT", None) => Response::new(400, ""),
            ("api/token", ..) => Response::new(405, ""),
            _ if request.header("x-aws-ec2-metadata-token").map_or(self.requires_token, |token| token != TOKEN) => {
                Response::new(401, "")
            }
            _ => self.get(path).map_or_else(|| Response::new(404, ""), |body| Response::new(200, body)),
        }
    }

    /// A value, or the list of a directory.
    fn get(&self, path: &str) -> Option<Vec<u8>> {
        // The template's role has a name that is resolved at deploy time, so any name is accepted.
        let is_role = path.starts_with("meta-data/iam/security-credentials/");
        if let Some(value) =
            self.values.get(if is_role { "meta-data/iam/security-credentials/rehearsal" } else { path })
        {
            return Some(value.clone());
        }
        let below = self.values.keys().filter_map(|key| key.strip_prefix(path)?.strip_prefix('/'));
        let names: BTreeSet<_> = below.filter_map(|rest| rest.split_inclusive('/').next()).collect();
        (!names.is_empty()).then(|| Vec::from_iter(names).join("\n").into_bytes())
    }
}
