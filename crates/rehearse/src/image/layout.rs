//! Finds this machine's image in an OCI directory, or in what `docker save` writes, and verifies its digests.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::layer;
use cfn_boot_agent::host::root;
use cfn_boot_runtime::fetch::hex;
use cfn_boot_runtime::{Failure, OrFail, Result};
use cfn_boot_template::plan::file_change::sha256;

pub const INDEX: &str = "index.json";
/// Before version 25, Docker writes this list and no index.
const DOCKER_LIST: &str = "manifest.json";
const NAME_KEYS: [&str; 2] = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
/// Marks an attestation, which is no image.
const SUBJECT_KEY: &str = "io.containerd.manifest.subject";
/// What registries allow for a manifest.
const LARGEST_DOCUMENT: u64 = 4 << 20;

pub struct Manifest {
    pub digest: String,
    /// The verified files, from the lowest to the highest.
    pub layers: Vec<PathBuf>,
}

impl Manifest {
    /// `name` chooses one of several images.
    pub fn read(directory: &Path, name: Option<&str>) -> Result<Self> {
        match [INDEX, DOCKER_LIST].map(|file| root::resolve(directory, file.as_ref())) {
            [index, _] if index.is_file() => Self::of_index(directory, json(&index)?, name),
            [_, list] if list.is_file() => Self::of_docker_list(directory, &json(&list)?, name),
            _ => Err(Failure::new(format!("it is not an image, since it has neither {INDEX} nor {DOCKER_LIST}"))
                .advise("make one with docker save; for an unpacked file system, pass --root DIR")),
        }
    }

    fn of_index(directory: &Path, mut document: Value, mut name: Option<&str>) -> Result<Self> {
        let blob = |descriptor: &Value| {
            let digest = text(&descriptor["digest"]);
            let path = root::resolve(directory, &Path::new("blobs").join(digest.replace(':', "/")));
            verify(digest, File::open(&path).and_then(digest_of)).map(|()| path)
        };
        let mut digest = String::new();
        // An index can list another. No loop is possible, since each is named by its digest.
        while digest.is_empty() || document.get("layers").is_none() {
            let listed = items(&document["manifests"]).filter(|each| each["annotations"].get(SUBJECT_KEY).is_none());
            let (mut images, others): (Vec<_>, _) =
                listed.partition(|each| each.get("platform").is_none_or(is_for_this_machine));
            if images.is_empty() && !others.is_empty() {
                return Err(wrong_platform(others.iter().map(|each| &each["platform"])));
            } else if !digest.is_empty() {
                // Variants of one image, of which the first runs on the most processors.
                images.truncate(1);
            }
            let chosen = choose(images, name.take(), "digest", |each| {
                NAME_KEYS.iter().filter_map(|key| each["annotations"][key].as_str()).collect()
            })?;
            (digest, document) = (text(&chosen["digest"]).to_owned(), json(&blob(chosen)?)?);
        }
        let config = read_config(&blob(&document["config"])?)?;
        let layers = items(&document["layers"]).enumerate();
        let layers = layers.map(|(index, layer)| verified_layer(blob(layer)?, &config["rootfs"]["diff_ids"][index]));
        Ok(Self { digest, layers: layers.collect::<Result<_>>()? })
    }

    /// Here the config is named after its digest, and has the digest of each layer before compression.
    fn of_docker_list(directory: &Path, list: &Value, name: Option<&str>) -> Result<Self> {
        let path = |name: &Value| root::resolve(directory, text(name).as_ref());
        let image = choose(items(list).collect(), name, "Config", |each| items(&each["RepoTags"]).map(text).collect())?;
        let stem = text(&image["Config"]).trim_end_matches(".json").rsplit(['/', ':']).next().unwrap_or_default();
        let digest = format!("sha256:{stem}");
        verify(&digest, File::open(path(&image["Config"])).and_then(digest_of))?;
        let config = read_config(&path(&image["Config"]))?;
        let layers = items(&config["rootfs"]["diff_ids"]).enumerate();
        let layers = layers.map(|(index, expected)| verified_layer(path(&image["Layers"][index]), expected));
        Ok(Self { layers: layers.collect::<Result<_>>()?, digest })
    }
}

/// `diff_id` is the digest of the layer before compression.
fn verified_layer(path: PathBuf, diff_id: &Value) -> Result<PathBuf> {
    let found = File::open(&path).and_then(|file| layer::with_tar(file, |tar| digest_of(tar)));
    verify(text(diff_id), found).map(|()| path)
}

/// Entries with the same value of `id_key` are one image with several names.
fn choose<'a>(
    images: Vec<&'a Value>,
    name: Option<&str>,
    id_key: &str,
    names_of: fn(&Value) -> Vec<&str>,
) -> Result<&'a Value> {
    let mut named = images.iter().filter(|each| name.is_none_or(|name| names_of(each).contains(&name)));
    let names = images.iter().flat_map(|each| names_of(each)).collect::<Vec<_>>().join(", ");
    match named.next() {
        Some(first) if named.all(|other| other[id_key] == first[id_key]) => Ok(first),
        _ if images.is_empty() => Err(Failure::new("it lists no image")),
        _ => Err(Failure::new(format!("it has these images: {names}"))
            .advise("choose one with --image oci:PATH:NAME, or save only one")),
    }
}

fn read_config(path: &Path) -> Result<Value> {
    let config = json(path)?;
    if is_for_this_machine(&config) { Ok(config) } else { Err(wrong_platform([&config].into_iter())) }
}

/// This machine's, as images name it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

fn is_for_this_machine(platform: &Value) -> bool {
    platform["os"] == "linux" && platform["architecture"] == architecture()
}

fn wrong_platform<'a>(platforms: impl Iterator<Item = &'a Value>) -> Failure {
    let names: Vec<_> =
        platforms.map(|each| format!("{}/{}", text(&each["os"]), text(&each["architecture"]))).collect();
    Failure::new(format!("it is for {}", names.join(", ")))
        .advise(format!("use an image for linux/{}, as this machine is", architecture()))
}

pub fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:").is_some_and(|hex| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

pub fn digest_of(content: impl Read) -> io::Result<String> {
    Ok(format!("sha256:{}", hex(&sha256(content)?)))
}

fn verify(expected: &str, found: io::Result<String>) -> Result<()> {
    let problem = match found {
        _ if !is_digest(expected) => return Err(Failure::new(format!("{expected:?} is not a SHA-256 digest"))),
        Ok(found) if found == expected => return Ok(()),
        Ok(found) => format!("has the digest {found}"),
        Err(error) => format!("cannot be read: {error}"),
    };
    Err(Failure::new(format!("it is corrupt: its part {expected} {problem}")).advise("save or download it again"))
}

fn json(path: &Path) -> Result<Value> {
    let read =
        || Ok::<_, io::Error>(serde_json::from_reader(io::BufReader::new(File::open(path)?.take(LARGEST_DOCUMENT)))?);
    read().or_fail(|| format!("cannot read its {}", path.file_name().unwrap_or_default().display()))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
