//! How a process can tell that it is inside a rehearsal. An environment variable would not work, since a step's `env`
//! and sudo replace them all.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use cfn_boot_runtime::failure::Failure;
use cfn_boot_runtime::http::Client;
use cfn_boot_runtime::log;
use cfn_boot_template::model::Location;

/// Shared by the copy and the rehearsal that runs it. It outlives a reboot of the copy.
pub const DIRECTORY: &str = "/run/cfn-boot-rehearsal";
pub const SETTINGS: &str = "settings.json";
/// The file of `Note`s, in that directory.
pub const NOTES: &str = "notes.jsonl";
/// The path at the stand-in for AWS that serves `fetch::Substitutes`. No bucket can have this name.
pub const SUBSTITUTES: &str = "/.stub";
/// The start of a path at the stand-in for AWS, which the rest of a URL follows: `/-/https/HOST/PATH`.
pub const DIVERTED: &str = "/-/";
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

static CURRENT: OnceLock<Settings> = OnceLock::new();
/// A signal can be addressed to any host, with `--url` or as a wait condition handle.
static IS_SIGNALLING: AtomicBool = AtomicBool::new(false);
static RECORDS_PROGRAMS: AtomicBool = AtomicBool::new(false);

/// What a process inside tells the director.
#[derive(Debug, Serialize, Deserialize)]
pub enum Note {
    /// A signal that was not sent, in words.
    Signal(String),
    FailedDownload(Location),
    /// Of what applies an update, such as a hook of cfn-hup, by its name.
    ActionBegan(String),
    ActionEnded(String, Option<Failure>),
    /// The `--region` of a cfn-boot process.
    Region(String),
    /// A process that user data left behind was still there when the wait for a signal ended.
    StillRunning,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Settings {
    /// The stand-in for IMDS and AWS.
    pub address: SocketAddr,
    pub skip: Vec<String>,
    pub fakes: Vec<String>,
    pub stubbed_urls: Vec<String>,
    /// The stubs and assets, as an argument of AWS's CLI would name them.
    pub stubbed_names: Vec<String>,
    /// The stack's name and id if they are made up, so that only the stand-in knows them.
    pub made_up_stack: Vec<String>,
    /// Whether user data runs.
    pub is_full: bool,
    pub is_offline: bool,
    pub grace: Duration,
    pub has_systemd: bool,
    pub has_one_user: bool,
}

impl Settings {
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// If so, whatever has no stub comes from the real AWS, with the caller's credentials. Signals still do not go there.
    pub fn uses_real_aws(&self) -> bool {
        !self.is_full && !self.is_offline
    }

    /// What sends AWS's SDKs and its CLI to the stand-in.
    pub fn stand_in_variables(&self) -> [(&'static str, String); 2] {
        [("AWS_ENDPOINT_URL", self.url()), ("AWS_EC2_METADATA_SERVICE_ENDPOINT", self.url())]
    }

    /// The variables that every process in the copy gets, unless it has them already.
    pub fn environment(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.stand_in_variables().into_iter().filter(|_| !self.uses_real_aws())
    }

    pub fn for_test(is_full: bool, is_offline: bool) -> Self {
        Self {
            address: ([127, 0, 0, 1], 9).into(),
            skip: Vec::new(),
            fakes: Vec::new(),
            stubbed_urls: vec!["https://192.0.2.1/app.tgz".to_owned()],
            stubbed_names: ["db", "s3://b/k", "abc.zip"].map(str::to_owned).into(),
            made_up_stack: vec!["rehearsal".to_owned()],
            is_full,
            is_offline,
            grace: Duration::ZERO,
            has_systemd: false,
            has_one_user: false,
        }
    }

    fn diverted(&self, url: &Url) -> Option<Url> {
        let host = url.host_str()?;
        if url[Position::BeforeHost..Position::AfterPort] == self.address.to_string() {
            return Some(url.clone());
        }
        let is_stubbed =
            self.stubbed_urls.iter().filter_map(|stub| Url::parse(stub).ok()).any(|stub| is_same(&stub, url));
        // Offline, the stand-in refuses at once and names the stub, where a download would be retried for minutes.
        let is_diverted = is_stubbed
            || IS_SIGNALLING.load(Ordering::SeqCst)
            || (is_aws(host) && !self.uses_real_aws())
            || (self.is_offline && !is_local(host));
        let rest = &url[Position::BeforeHost..Position::AfterQuery];
        Url::parse(&format!("{}{DIVERTED}{}/{rest}", self.url(), url.scheme())).ok().filter(|_| is_diverted)
    }
}

/// A stub without a query stands for the URL with any query.
pub fn is_same(stub: &Url, url: &Url) -> bool {
    stub.origin() == url.origin()
        && stub.path() == url.path()
        && stub.query().is_none_or(|_| stub.query() == url.query())
}

pub fn is_aws(host: &str) -> bool {
    let host = host.trim_end_matches('.');
    METADATA_HOSTS.contains(&host) || AWS_DOMAINS.iter().any(|domain| host.ends_with(domain))
}

fn is_local(host: &str) -> bool {
    let is_own = |address: IpAddr| address.is_loopback() || address.is_unspecified();
    (host.trim_matches(['[', ']']), 0).to_socket_addrs().is_ok_and(|mut all| all.any(|found| is_own(found.ip())))
}

/// Inside a rehearsal, makes this process follow its settings. Call it before any thread starts.
pub fn join() {
    let Ok(bytes) = fs::read(Path::new(DIRECTORY).join(SETTINGS)) else { return };
    let Ok(settings) = serde_json::from_slice::<Settings>(&bytes) else { return };
    for (name, value) in settings.environment() {
        if std::env::var_os(name).is_none() && !cfn_boot_runtime::threads::have_started() {
            // SAFETY: there is no other thread that could be reading the environment.
            unsafe { std::env::set_var(name, value) };
        }
    }
    _ = CURRENT.set(settings);
    Client::divert_all(|url| current()?.diverted(url));
}

/// `None` outside a rehearsal.
pub fn current() -> Option<&'static Settings> {
    CURRENT.get()
}

/// Call it before a signal is sent. Returns `true` if the signal was only recorded, and must not be sent. With
/// `--full`, it is to be sent, and goes to the stand-in whatever its address.
pub fn intercept_signal(describe: impl FnOnce() -> String) -> bool {
    let Some(settings) = current() else { return false };
    if settings.is_full {
        IS_SIGNALLING.store(true, Ordering::SeqCst);
    } else {
        note(&Note::Signal(log::masked(describe().trim_end())));
    }
    !settings.is_full
}

/// Inside a rehearsal, makes each program that this process runs from now on an action of the update.
pub fn record_programs() {
    RECORDS_PROGRAMS.store(current().is_some(), Ordering::SeqCst);
}

pub fn records_programs() -> bool {
    RECORDS_PROGRAMS.load(Ordering::SeqCst)
}

pub fn note(note: &Note) {
    append(&Path::new(DIRECTORY).join(NOTES), note);
}

/// Adds a line of JSON in one write, so that the lines of several processes do not mix.
pub fn append(file: &Path, record: &impl Serialize) {
    let line = serde_json::to_string(record).unwrap_or_default() + "\n";
    _ = OpenOptions::new().append(true).open(file).and_then(|mut file| file.write_all(line.as_bytes()));
}

pub fn read<T: DeserializeOwned>(file: &Path) -> Vec<T> {
    let bytes = fs::read(file).unwrap_or_default();
    bytes.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn diverted(url: &str, is_offline: bool) -> Option<String> {
        Settings::for_test(true, is_offline).diverted(&url.parse().unwrap()).map(String::from)
    }

    #[test]
    fn imds_aws_and_stubbed_urls_go_to_the_stand_in() {
        for (url, path) in [
            ("http://169.254.169.254/latest/api/token", "/-/http/169.254.169.254/latest/api/token"),
            ("http://[fd00:ec2::254]/latest", "/-/http/[fd00:ec2::254]/latest"),
            ("https://me:pw@B.s3.amazonaws.com./k?a=b", "/-/https/b.s3.amazonaws.com./k?a=b"),
            ("https://ssm.cn-north-1.amazonaws.com.cn", "/-/https/ssm.cn-north-1.amazonaws.com.cn/"),
            ("https://192.0.2.1/app.tgz?v=1", "/-/https/192.0.2.1/app.tgz?v=1"),
            ("http://127.0.0.1:9/bucket/key", "/bucket/key"),
        ] {
            assert_eq!(diverted(url, false), Some(format!("http://127.0.0.1:9{path}")));
        }
    }

    #[test]
    fn a_plain_rehearsal_leaves_aws_alone_unless_it_is_offline() {
        for url in ["https://b.s3.amazonaws.com/k", "http://169.254.169.254/latest/api/token"] {
            let is_diverted =
                |is_offline| Settings::for_test(false, is_offline).diverted(&url.parse().unwrap()).is_some();
            assert_eq!([is_diverted(false), is_diverted(true)], [false, true], "{url}");
        }
    }

    #[test]
    fn other_hosts_go_there_only_when_they_cannot_be_reached() {
        assert_eq!(diverted("https://192.0.2.1/other", false), None);
        assert_eq!(diverted("https://notamazonaws.com/", false), None);
        assert!(diverted("https://192.0.2.1/other", true).is_some());
        assert_eq!(diverted("http://127.0.0.1:8080/", true), None);
        assert_eq!(diverted("http://[::1]/", true), None);
    }
}
