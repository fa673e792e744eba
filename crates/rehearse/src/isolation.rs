//! Keeps the copy away from the real IMDS and AWS, and from the caller's credentials.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::fs;
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use super::machine::guard::Guard;
use super::programs::write;
use super::service::{self, Event};
use crate::hosts::{AWS_DOMAINS, METADATA_HOSTS};
use crate::shared::{self, Settings};
use cfn_boot_agent::host::fork;
use cfn_boot_runtime::aws::imds;
use cfn_boot_runtime::failure::{Failure, Result};
use cfn_boot_runtime::log;
use cfn_boot_template::partition_of;

/// What AWS's host names resolve to in the copy.
const NOWHERE: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 254);
/// For old clients, which ignore AWS_ENDPOINT_URL.
const SERVICES: &str = "autoscaling cloudformation dynamodb ec2 ecs api.ecr elasticfilesystem elasticloadbalancing events \
    iam kms lambda logs monitoring route53 s3 secretsmanager sns sqs ssm sts";
/// What cloud-init's scripts get. They have no HOME.
const BOOT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Environment {
    /// The caller's own.
    Inherited,
    /// As under cloud-init, with only what the caller needs to reach the network.
    Boot,
}

/// Makes every connection to a metadata address fail, for this process and all that it starts from now on.
pub fn guard_shared_network(shared: &Path) -> Result<()> {
    let guard = match Guard::install() {
        Ok(guard) => guard,
        Err(error) if imds::is_ec2() => {
            return Err(Failure::new(format!("cannot block this instance's IMDS: {error}")).advise("pass --offline"));
        }
        Err(error) => {
            log::warn(format!("cannot block connections to the metadata address ({error}); --offline does"));
            return Ok(());
        }
    };
    let metadata = METADATA_HOSTS.iter().filter_map(|host| host.trim_matches(['[', ']']).parse().ok());
    let denied: Vec<IpAddr> = metadata.chain([NOWHERE.into()]).collect();
    let serve = || loop {
        if let Some(address) = guard.serve(&denied) {
            let place = if address == NOWHERE { "AWS".to_owned() } else { address.to_string() };
            shared::append(&shared.join(service::EVENTS), &Event::Refused(format!("a connection to {place}")));
        }
    };
    fork::child(serve).map(drop)
}

/// Call it inside the copy. `texts` are searched for AWS's host names. `name_servers` is this machine's resolv.conf.
pub fn prepare_files(settings: &Settings, region: &str, texts: &[&str], name_servers: Option<&str>) {
    // resolv.conf is often a link into /run, and an image has the one from the machine that built it.
    if let Some(text) = name_servers.filter(|_| !settings.is_offline) {
        _ = write(Path::new("/etc/resolv.conf"), text, 0o644);
    }
    remove_credentials();
    if !settings.is_offline {
        block_aws_hosts(region, texts);
    }
}

fn remove_credentials() {
    let homes = fs::read_dir("/home").into_iter().flatten().flatten().map(|entry| entry.path());
    for home in homes.chain(["/root".into()]).chain(env::var_os("HOME").map(PathBuf::from)) {
        _ = fs::remove_dir_all(home.join(".aws"));
    }
}

fn block_aws_hosts(region: &str, texts: &[&str]) {
    let suffix = partition_of(region).1;
    let usual =
        SERVICES.split_whitespace().flat_map(|name| [format!("{name}.{region}.{suffix}"), format!("{name}.{suffix}")]);
    let names: BTreeSet<_> = usual.chain(texts.iter().flat_map(|text| aws_hosts(text)).map(str::to_owned)).collect();
    let blocked: String = names.iter().map(|name| format!("{NOWHERE} {name}\n")).collect();
    // The first line for a name is the one that counts.
    _ = write(Path::new("/etc/hosts"), &(blocked + &fs::read_to_string("/etc/hosts").unwrap_or_default()), 0o644);
}

fn aws_hosts(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"-.$".contains(c));
    words.filter(|word| {
        !word.contains('$') && !word.starts_with(['.', '-']) && AWS_DOMAINS.iter().any(|domain| word.ends_with(domain))
    })
}

/// Replaces this process's environment. Call it before any thread starts.
pub fn set_environment(kind: Environment, settings: &Settings) {
    let mut no_proxy = ["no_proxy", "NO_PROXY"].iter().find_map(|name| env::var(name).ok()).unwrap_or_default();
    let is_for_network = |name: &str| {
        name.to_lowercase().ends_with("_proxy") || name.ends_with("_CA_BUNDLE") || name.starts_with("SSL_CERT_")
    };
    let is_kept = |name: &OsString| match name.to_string_lossy() {
        name if is_for_network(&name) => true,
        name => kind == Environment::Inherited && !name.starts_with("AWS_") && !name.starts_with("CFN_BOOT_"),
    };
    let removed: Vec<_> = env::vars_os().map(|(name, _)| name).filter(|name| !is_kept(name)).collect();
    let mut added: Vec<_> = settings.environment().into();
    if kind == Environment::Boot {
        added.extend([("PATH", BOOT_PATH.to_owned()), ("LANG", "C.UTF-8".to_owned())]);
    }
    // A proxy would resolve AWS's names itself, and cannot reach the stand-in.
    let direct = [&["127.0.0.1", "localhost", METADATA_HOSTS[0]][..], &AWS_DOMAINS].concat();
    let has_proxy = env::vars_os().any(|(name, _)| name.to_string_lossy().to_lowercase().ends_with("_proxy"));
    if has_proxy && no_proxy != "*" {
        no_proxy =
            direct.into_iter().chain([&*no_proxy]).collect::<Vec<_>>().join(",").trim_end_matches(',').to_owned();
        added.extend([("no_proxy", no_proxy.clone()), ("NO_PROXY", no_proxy)]);
    }
    if !cfn_boot_runtime::threads::have_started() {
        // SAFETY: there is no other thread that could be reading the environment.
        unsafe {
            removed.iter().for_each(|name| env::remove_var(name));
            added.iter().for_each(|(name, value)| env::set_var(name, value));
        }
    }
}

#[test]
fn host_names_are_found_in_scripts() {
    let text = "curl 'https://b.s3.us-east-1.amazonaws.com/k' https://s3.$region.amazonaws.com/ https://example.com/";
    assert_eq!(aws_hosts(text).collect::<Vec<_>>(), ["b.s3.us-east-1.amazonaws.com"]);
}
