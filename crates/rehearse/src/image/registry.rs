//! Gets an image from a registry with skopeo, which knows the user's logins, mirrors and signature policy.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::Signal;

use super::layout;
use cfn_boot_agent::host::programs;
use cfn_boot_runtime::{Failure, OrFail, Result, log};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
const DOWNLOAD_TIMEOUT: Duration = Duration::from_mins(30);

pub struct Remote<'a> {
    pub reference: &'a str,
    /// The reference without its tag and digest.
    repository: &'a str,
    pinned: Option<&'a str>,
    timeout: Duration,
}

impl<'a> Remote<'a> {
    pub fn new(reference: &'a str, timeout: Option<Duration>) -> Result<Self> {
        let reference = reference.strip_prefix("docker://").unwrap_or(reference);
        let (name, pinned) = reference.split_once('@').map_or((reference, None), |(name, digest)| (name, Some(digest)));
        if name.is_empty() || name.contains("://") || !pinned.is_none_or(layout::is_digest) {
            return Err(Failure::new("expected REGISTRY/NAME:TAG, REGISTRY/NAME@sha256:DIGEST, or a path"));
        }
        let repository = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).map_or(name, |(before, _)| before);
        Ok(Self { reference, repository, pinned, timeout: timeout.unwrap_or(DOWNLOAD_TIMEOUT) })
    }

    /// What the reference stands for now.
    pub fn digest(&self) -> Result<String> {
        if let Some(digest) = self.pinned {
            return Ok(digest.to_owned());
        }
        let mut inspect = self.skopeo("inspect", "--tls-verify=false", self.timeout.min(LOOKUP_TIMEOUT))?;
        let manifest = run(inspect.arg("--raw").arg(format!("docker://{}", self.reference)))?;
        layout::digest_of(&manifest[..]).or_fail(|| "cannot read the manifest")
    }

    /// Returns an OCI directory, which is made in `parent`. skopeo verifies each digest, and shows its progress.
    pub fn download(&self, digest: &str, parent: &Path) -> Result<PathBuf> {
        log::say(format!("Downloading {}", self.reference));
        let mut copy = self.skopeo("copy", "--src-tls-verify=false", self.timeout)?;
        copy.args(["--remove-signatures", &format!("docker://{}@{digest}", self.repository), "oci:download:image"]);
        run(copy.current_dir(parent).stdout(std::io::stderr())).map(|_| parent.join("download"))
    }

    /// `without_tls` is the flag for a registry on loopback, which Docker too lets use plain HTTP.
    fn skopeo(&self, verb: &str, without_tls: &str, timeout: Duration) -> Result<Command> {
        let program = programs::find("skopeo").ok_or_else(|| {
            Failure::new("there is no such file, and an image from a registry needs skopeo")
                .advise("install the package skopeo, or pass the archive that docker save writes")
        })?;
        let mut command = programs::command(program, [&format!("--command-timeout={}ms", timeout.as_millis()), verb]);
        command.args(is_on_loopback(self.repository).then_some(without_tls));
        // SAFETY: the closure makes one system call. With it, no download outlives the lock of the cache.
        unsafe { command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?)) };
        Ok(command)
    }
}

fn is_on_loopback(repository: &str) -> bool {
    let registry = repository.split_once('/').and_then(|(host, _)| url::Url::parse(&format!("http://{host}")).ok());
    registry.is_some_and(|url| match url.host() {
        // A bare number is a user of Docker Hub, though a URL reads it as an address.
        Some(url::Host::Ipv4(address)) => address.is_loopback() && repository.starts_with("127."),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(url::Host::Domain("localhost")),
    })
}

/// Returns its output.
fn run(skopeo: &mut Command) -> Result<Vec<u8>> {
    let output = skopeo.stderr(Stdio::piped()).output().or_fail(|| "cannot run skopeo")?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    // It logs `time=... level=fatal msg="..."`.
    let cause = stderr.rsplit_once(" msg=").map_or(&*stderr, |(_, message)| message).trim();
    Err(Failure::new(format!("skopeo failed: {}", log::one_line(&cause.replace(['"', '\\'], ""))))
        .advise("check the name and the network; for a private registry, run skopeo login first"))
}
