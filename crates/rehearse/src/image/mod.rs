//! The container image of `--image`, unpacked into a directory that the sandbox can copy.

mod cache;
pub mod layer;
mod layout;
mod registry;
pub mod suggestion;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;

use crate::machine::nspawn;
use cache::Cache;
use cfn_boot_agent::host::root;
use cfn_boot_runtime::{Failure, OrFail, Result, log};
use layout::Manifest;
use registry::Remote;

/// How skopeo and Podman name an image on disk. `:NAME` can follow the path.
const LOCAL_PREFIXES: [&str; 3] = ["oci:", "oci-archive:", "docker-archive:"];

/// `--json` prints it.
#[derive(Serialize)]
pub struct ContainerImage {
    pub reference: String,
    digest: String,
    #[serde(skip)]
    pub root: PathBuf,
}

impl ContainerImage {
    /// `is_offline` takes a cached image without asking its registry. `timeout` limits a download.
    pub fn get(reference: &str, is_offline: bool, timeout: Option<Duration>) -> Result<Self> {
        let get = || {
            let cache = Cache::lock()?;
            let digest = match on_disk(reference) {
                Some((path, name)) => read(&cache, path, name)?,
                None => pull(&cache, &Remote::new(reference, timeout)?, is_offline)?,
            };
            log::say(format!("Rehearsing on {reference} ({digest})."));
            Ok(Self { reference: reference.to_owned(), root: cache.root_of(&digest), digest })
        };
        get().map_err(|failure: Failure| failure.during(format!("--image {reference}")))
    }

    /// Fails if it lacks what the rehearsal needs.
    pub fn check(&self, boots_systemd: bool) -> Result<()> {
        let lacks = |what| Failure::new(format!("the image {} has no {what}", self.reference));
        if !root::resolve(&self.root, Path::new("/bin/sh")).is_file() {
            Err(lacks("/bin/sh").advise("use the image of a whole distribution"))
        } else if boots_systemd && !nspawn::has_systemd(&self.root) {
            Err(lacks("systemd").advise("leave out --systemd, or build an image from it that installs systemd"))
        } else {
            Ok(())
        }
    }
}

/// The path, and the name of one image in it. A directory such as ./debian does not hide a registry's image.
fn on_disk(reference: &str) -> Option<(&Path, Option<&str>)> {
    if let Some(rest) = LOCAL_PREFIXES.iter().find_map(|prefix| reference.strip_prefix(prefix)) {
        return Some(rest.split_once(':').map_or((rest.as_ref(), None), |(path, name)| (path.as_ref(), Some(name))));
    }
    let path = Path::new(reference);
    let is_path =
        reference.starts_with(['/', '.']) || [".tar", ".gz", ".tgz"].iter().any(|end| reference.ends_with(end));
    (is_path || path.is_file() || path.join(layout::INDEX).is_file()).then_some((path, None))
}

/// Puts an archive or a directory in the cache, and returns its digest.
fn read(cache: &Cache, path: &Path, name: Option<&str>) -> Result<String> {
    let directory = if path.is_dir() { path.to_owned() } else { cache.work.join("archive") };
    if !path.is_dir() {
        File::open(path).and_then(|archive| layer::apply(archive, &directory)).or_fail(|| "cannot read the archive")?;
    }
    let manifest = Manifest::read(&directory, name)?;
    if !cache.has(&manifest.digest) {
        cache.add(&manifest.digest, |root| unpack(&manifest, root))?;
    }
    Ok(manifest.digest)
}

/// Puts a registry's image in the cache, and returns its digest.
fn pull(cache: &Cache, remote: &Remote, is_offline: bool) -> Result<String> {
    let last = cache.digest_of(remote.reference);
    let usable = || last.clone().filter(|digest| cache.has(digest));
    if let Some(digest) = is_offline.then(usable).flatten() {
        return Ok(digest);
    }
    let digest = match remote.digest() {
        Ok(digest) => digest,
        Err(failure) => {
            let digest = usable().ok_or_else(|| failure.clone())?;
            log::say(format!("Using the cached image, which may be out of date: {}", failure.without_advice()));
            return Ok(digest);
        }
    };
    if !cache.has(&digest) {
        let manifest = Manifest::read(&remote.download(&digest, &cache.work)?, None)?;
        cache.add(&digest, |root| unpack(&manifest, root))?;
    }
    cache.remember(remote.reference, &digest)?;
    Ok(digest)
}

fn unpack(manifest: &Manifest, root: &Path) -> Result<()> {
    for (number, path) in (1..).zip(&manifest.layers) {
        let name = format!("layer {number} of {}", manifest.layers.len());
        log::say(format!("Unpacking {name}"));
        File::open(path).and_then(|file| layer::apply(file, root)).or_fail(|| format!("cannot unpack {name}"))?;
    }
    add_essentials(root).or_fail(|| "cannot complete the image")
}

/// Adds what every instance has, and an image can leave to the container runtime.
fn add_essentials(root: &Path) -> io::Result<()> {
    let inside = |path: &str| root::resolve(root, path.as_ref());
    for (path, mode) in [("/etc", 0o755), ("/root", 0o700), ("/tmp", 0o1777), ("/var/tmp", 0o1777), ("/var/log", 0o755)]
    {
        layer::create_directory(&inside(path), mode)?;
    }
    let hosts = root::place(root, "/etc/hosts".as_ref());
    if !hosts.symlink_metadata().is_ok_and(|found| found.len() > 0) {
        fs::write(&hosts, "127.0.0.1 localhost\n::1 localhost6\n")?;
        layer::set_mode(&hosts, 0o644)?;
    }
    Ok(())
}
