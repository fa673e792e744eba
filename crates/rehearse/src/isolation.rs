//! Gives the sandbox an instance's environment, name server and CA certificates in place of the caller's.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::IpAddr;
use std::path::Path;
use std::{env, fs};

use nix::libc;

use super::hosts::{AWS_DOMAINS, IMDS_NAME, METADATA_HOSTS, is_loopback};
use super::network::Connectivity;
use super::network::resolver::NameServer;
use super::programs::write;
use super::shared::DIRECTORY;
use cfn_boot_runtime::http::trust::{BUNDLE_VARIABLES, SYSTEM_BUNDLES};
use cfn_boot_runtime::{log, threads};

/// What cloud-init's scripts get. They have no HOME.
const BOOT_VARIABLES: [(&str, &str); 2] =
    [("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"), ("LANG", "C.UTF-8")];
const PROXY_VARIABLES: [&str; 6] = ["http_proxy", "https_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
/// In the shared directory: the caller's own CA certificates, and the stand-in's.
const BUNDLE: &str = "ca-bundle.pem";
/// From where Debian, Red Hat and SUSE add certificates when a package rebuilds their bundles.
const ANCHORS: [&str; 3] =
    ["/usr/local/share/ca-certificates", "/etc/pki/ca-trust/source/anchors", "/etc/pki/trust/anchors"];

/// The variables without which the way out would be useless here: a proxy, and the CA certificates that go with it.
pub fn network_variables(names: &NameServer) -> Vec<(String, String)> {
    if !names.connectivity.is_online() {
        return Vec::new();
    }
    let given = |name: &&str| Some(((*name).to_owned(), env::var(name).ok().filter(|value| !value.is_empty())?));
    let is_out_of_reach = |(_, proxy): &(String, String)| {
        let url = url::Url::parse(&format!("http://{}", proxy.rsplit("://").next().unwrap_or(proxy)));
        names.connectivity != Connectivity::Host && url.is_ok_and(|url| url.host_str().is_some_and(is_loopback))
    };
    let (lost, mut variables): (Vec<_>, Vec<_>) = PROXY_VARIABLES.iter().filter_map(given).partition(is_out_of_reach);
    if let Some((name, _)) = lost.first() {
        log::say(format!(
            "The sandbox does not use {name}, because that proxy is on this machine's loopback; see --host-network."
        ));
    }
    if !variables.is_empty() {
        // A proxy would look these up itself, and reach the real ones.
        let own = ["127.0.0.1", "localhost", IMDS_NAME].into_iter().chain(METADATA_HOSTS).chain(AWS_DOMAINS);
        let stubbed = names.stubbed_hosts.iter().filter(|host| names.own_address(host).is_some()).cloned();
        let callers = ["no_proxy", "NO_PROXY"].iter().find_map(given).map(|(_, hosts)| hosts);
        let direct = match callers {
            Some(all) if all == "*" => all,
            _ => Vec::from_iter(own.map(str::to_owned).chain(stubbed).chain(callers)).join(","),
        };
        variables.extend(["no_proxy", "NO_PROXY"].map(|name| (name.to_owned(), direct.clone())));
    }
    variables
        .extend(BUNDLE_VARIABLES.iter().filter_map(given).map(|(name, _)| (name, format!("{DIRECTORY}/{BUNDLE}"))));
    variables
}

/// The CA certificates that the caller's variables name, as PEM. Their files may be in the caller's home directory.
pub fn callers_certificates() -> String {
    let files = BUNDLE_VARIABLES.iter().filter_map(env::var_os).collect::<BTreeSet<_>>();
    let text: String = files.iter().filter_map(|file| Some(fs::read_to_string(file).ok()? + "\n")).collect();
    // Such a file can hold a private key too.
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    text.split(BEGIN).skip(1).filter_map(|rest| Some(format!("{BEGIN}{}{END}\n", rest.split_once(END)?.0))).collect()
}

/// Call it in the sandbox. `address` is that of its name server, and `certificates` are to be trusted.
pub fn prepare_files(names: &NameServer, address: IpAddr, certificates: &str) {
    _ = write(Path::new("/etc/resolv.conf"), &format!("nameserver {address}\n"), 0o644);
    // A line there would come before the name server.
    let hosts = fs::read_to_string("/etc/hosts").unwrap_or_else(|_| "127.0.0.1 localhost\n".to_owned());
    let without_own = |line: &str| {
        let mut words = line.split_whitespace();
        let address = words.next();
        let kept = address.into_iter().chain(words.filter(|name| names.own_address(name).is_none()));
        Vec::from_iter(kept).join(" ") + "\n"
    };
    _ = write(Path::new("/etc/hosts"), &hosts.lines().map(without_own).collect::<String>(), 0o644);

    _ = write(&Path::new(DIRECTORY).join(BUNDLE), certificates, 0o644);
    let bundles: BTreeSet<_> = SYSTEM_BUNDLES.iter().filter_map(|bundle| fs::canonicalize(bundle).ok()).collect();
    for bundle in bundles {
        _ = fs::read_to_string(&bundle).and_then(|old| write(&bundle, &format!("{old}\n{certificates}"), 0o644));
    }
    for directory in ANCHORS.map(Path::new) {
        _ = write(&directory.join("cfn-boot-rehearsal.crt"), certificates, 0o644);
    }
}

/// The variables of the caller's own test command.
pub fn callers_variables() -> Vec<(OsString, OsString)> {
    let is_kept = |name: &str| {
        !name.starts_with("AWS_")
            && !name.starts_with("CFN_BOOT_")
            && !name.to_lowercase().ends_with("_proxy")
            && !BUNDLE_VARIABLES.contains(&name)
    };
    env::vars_os().filter(|(name, _)| is_kept(&name.to_string_lossy())).collect()
}

/// Replaces this process's environment with that of a boot. Call it before any thread starts, and while /proc shows
/// this process. The process is a fork of the caller's, so /proc would show its first arguments and variables to a step.
pub fn forget_caller() {
    if threads::have_started() {
        return;
    }
    let status = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    // Fields 48 to 51 of proc_pid_stat(5), counted from the third, which follows the name.
    let fields = status.rsplit(')').next().unwrap_or_default().split_whitespace().skip(45).take(4);
    let bounds: Vec<usize> = fields.filter_map(|field| field.parse().ok()).collect();
    // SAFETY: there is no other thread that could be reading the environment. The ranges are the strings that the kernel
    // put on the stack. After `clearenv`, only `env::args` still points there, and it then finds them empty.
    unsafe {
        libc::clearenv();
        for &[start, end] in bounds.as_chunks().0.iter().filter(|[start, end]| *start > 0 && start < end) {
            std::ptr::write_bytes(std::ptr::with_exposed_provenance_mut::<u8>(start), 0, end - start);
        }
        BOOT_VARIABLES.iter().for_each(|(name, value)| env::set_var(name, value));
    }
}

/// Keeps the descriptors that the caller left open, such as a socket or a file with keys, from every program.
pub fn withhold_descriptors() {
    let open = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    for descriptor in open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(|number| *number > 2) {
        // SAFETY: the call takes numbers, and only sets a flag.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
}
