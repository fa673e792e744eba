//! Local files in place of what only AWS has: those that `--stub` names, and CDK's assets.

use std::fs::{self, File};
use std::io::{self, Cursor, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use url::Url;
use zip::write::SimpleFileOptions;

use crate::hosts::is_aws;
use cfn_boot_runtime::aws::s3::Object;
use cfn_boot_runtime::{Failure, OrFail, Result, exit, log};
use cfn_boot_template::model::{Location, SecretReference};

#[derive(Default)]
pub struct Stubs {
    pub given: Vec<Stub>,
    /// By object key. CDK names an asset by its hash, so the bucket does not matter.
    assets: Vec<(String, PathBuf)>,
}

pub struct Stub {
    pub location: Location,
    path: PathBuf,
    /// Of a secret or a parameter. It is read at once, so that it can come from a pipe.
    value: Vec<u8>,
    /// For what `--read-aws` has fetched, or a Terraform plan has: the file at `path`, which has no other name.
    fetched: Option<File>,
}

/// An object or a download.
pub struct LocalCopy<'a> {
    /// `None` for an asset, which is the real thing.
    pub stub: Option<&'a Stub>,
    path: &'a Path,
}

impl Stubs {
    /// Each flag is `LOCATION=PATH`.
    pub fn read(flags: &[String]) -> Result<Self> {
        let read = |flag: &String| {
            Stub::read(flag).map_err(|failure| Failure { exit_code: exit::BAD_FLAG, ..failure.during("--stub") })
        };
        // The last flag for a location is the one that counts.
        Ok(Self { given: flags.iter().rev().map(read).collect::<Result<_>>()?, assets: Vec::new() })
    }

    /// Adds the assets of the manifests beside a template.
    pub fn add_assets(&mut self, template: &Path) {
        let template = template.canonicalize().unwrap_or_default();
        let Some(directory) = template.parent() else { return };
        let files = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
        for file in files.filter(|file| file.to_string_lossy().ends_with(".assets.json")) {
            let manifest = fs::read(&file).ok().and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
            let Some(manifest) = manifest else {
                log::warn(format!("{} cannot be read as an assets manifest, and is ignored", file.display()));
                continue;
            };
            for asset in manifest["files"].as_object().into_iter().flat_map(Map::values) {
                let Some(path) = asset["source"]["path"].as_str() else { continue };
                let destinations = asset["destinations"].as_object().into_iter().flat_map(Map::values);
                let keys = destinations.filter_map(|destination| destination["objectKey"].as_str());
                self.assets.extend(keys.map(|key| (key.to_owned(), directory.join(path))));
            }
        }
    }

    /// Adds what `--read-aws` has fetched: the value of a secret or a parameter, or the file with an object.
    pub fn add_real(&mut self, location: Location, value: Vec<u8>, file: File) {
        if location.is_secret() {
            log::hide_fetched(None, &value);
        }
        let path = format!("/proc/self/fd/{}", file.as_raw_fd()).into();
        self.given.push(Stub { location, path, value, fetched: Some(file) });
    }

    /// Adds an object of a Terraform plan, which is the real thing too.
    pub fn add_object(&mut self, location: Location, content: &[u8]) -> io::Result<()> {
        let mut file = tempfile::tempfile()?;
        file.write_all(content)?;
        self.add_real(location, Vec::new(), file);
        Ok(())
    }

    /// The content of a stub of any kind, if it is no larger than a document may be.
    pub fn document(&self, location: &Location) -> Option<Vec<u8>> {
        let copy = match location {
            Location::Web(url) => self.for_url(&url.parse().ok()?),
            Location::S3 { bucket, key } => self.for_object(bucket, key),
            _ => return self.value(location),
        };
        cfn_boot_runtime::fetch::read_bounded(&mut copy?.file()?.0).ok()
    }

    pub fn paths(&self) -> Vec<&Path> {
        self.given.iter().map(|stub| &*stub.path).chain(self.assets.iter().map(|(_, path)| &**path)).collect()
    }

    pub fn urls(&self) -> Vec<String> {
        let url = |stub: &Stub| if let Location::Web(url) = &stub.location { Some(url.clone()) } else { None };
        self.given.iter().filter_map(url).collect()
    }

    pub fn for_url(&self, url: &Url) -> Option<LocalCopy<'_>> {
        if let Some(Location::S3 { bucket, key }) = object_at(url) {
            return self.for_object(&bucket, &key);
        }
        let is_it = |stub: &&Stub| matches!(&stub.location, Location::Web(own) if own.parse().is_ok_and(|own| is_same(&own, url)));
        self.given.iter().find(is_it).map(LocalCopy::stub)
    }

    pub fn for_object(&self, bucket: &str, key: &str) -> Option<LocalCopy<'_>> {
        // In a URL, a plus can stand for a space.
        let is_key = |other: &str| other.replace('+', " ") == key.replace('+', " ");
        let is_it =
            |stub: &&Stub| matches!(&stub.location, Location::S3 { bucket: own, key } if own == bucket && is_key(key));
        let asset = || self.assets.iter().find(|(key, _)| is_key(key)).map(|(_, path)| LocalCopy { stub: None, path });
        self.given.iter().find(is_it).map(LocalCopy::stub).or_else(asset)
    }

    /// A stub without a version or a label stands for all of them, and a name for its ARN.
    pub fn parameter(&self, name: &str) -> Option<(&Stub, &[u8])> {
        fn plain(name: &str) -> &str {
            name.split_once(":parameter/").map_or(name, |(_, name)| name).trim_start_matches('/')
        }
        let find = |wanted| {
            self.given.iter().find(|stub| matches!(&stub.location, Location::Parameter(own) if plain(own) == wanted))
        };
        let stub = find(plain(name)).or_else(|| find(plain(name).split(':').next()?))?;
        Some((stub, &stub.value))
    }

    /// The whole secret, and the stubs that it was made from. Stubs for single keys make up a JSON object.
    pub fn secret(&self, wanted: SecretReference) -> Option<(Vec<&Stub>, Vec<u8>)> {
        let is_version = |own: Option<&str>, wanted: Option<&str>| own.is_none() || own == wanted;
        let stage = wanted.stage.or(Some("AWSCURRENT"));
        let references = self.given.iter().filter_map(|stub| match &stub.location {
            Location::Secret(reference) => Some((stub, SecretReference::parse(reference).ok()?)),
            _ => None,
        });
        let of_secret = references.filter(|(_, own)| is_same_secret(own.id, wanted.id));
        let mut matching: Vec<_> = of_secret
            .filter(|(_, own)| is_version(own.stage, stage) && is_version(own.version, wanted.version))
            .collect();
        matching.sort_by_key(|(_, own)| own.stage.is_none() && own.version.is_none());
        let whole = matching.iter().find(|(_, own)| own.key.is_none()).map(|(stub, _)| *stub);
        let keys: Vec<_> = matching.iter().filter_map(|(stub, own)| Some((*stub, own.key?))).collect();
        if keys.is_empty() {
            return whole.map(|stub| (vec![stub], stub.value.clone()));
        }
        let mut object: Map<_, _> = whole.and_then(|stub| serde_json::from_slice(&stub.value).ok()).unwrap_or_default();
        for (stub, key) in keys.iter().rev() {
            object.insert((*key).to_owned(), String::from_utf8_lossy(&stub.value).into());
        }
        Some((keys.iter().map(|(stub, _)| *stub).chain(whole).collect(), Value::Object(object).to_string().into()))
    }

    /// The value of a secret, of one of its keys, or of a parameter.
    pub fn value(&self, location: &Location) -> Option<Vec<u8>> {
        match location {
            Location::Parameter(name) => self.parameter(name).map(|(_, value)| value.to_vec()),
            Location::Secret(reference) => {
                let reference = SecretReference::parse(reference).ok()?;
                let (_, whole) = self.secret(reference)?;
                let Some(key) = reference.key else { return Some(whole) };
                let value = serde_json::from_slice::<Value>(&whole).ok()?.get(key)?.clone();
                Some(value.as_str().map_or_else(|| value.to_string(), str::to_owned).into())
            }
            _ => None,
        }
    }

    /// Stubs for single keys of a secret do not count.
    pub fn has_whole(&self, location: &Location) -> bool {
        let Location::Secret(reference) = location else { return self.has(location) };
        let found = SecretReference::parse(reference).ok().and_then(|reference| self.secret(reference));
        found.is_some_and(|(stubs, _)| stubs.iter().any(|stub| stub.location.json_key().is_none()))
    }

    pub fn has(&self, location: &Location) -> bool {
        match location {
            Location::Web(url) => url.parse().is_ok_and(|url| self.for_url(&url).is_some()),
            Location::S3 { bucket, key } => self.for_object(bucket, key).is_some(),
            _ => self.value(location).is_some(),
        }
    }
}

impl Stub {
    pub fn is_real(&self) -> bool {
        self.fetched.is_some()
    }

    fn read(flag: &str) -> Result<Self> {
        let usage = || {
            Failure::new("expected LOCATION=PATH, where LOCATION starts with secretsmanager:, ssm:, s3:// or https://")
        };
        let (location, path) = flag.rsplit_once('=').ok_or_else(usage)?;
        let location = normalised(Location::parse(location).map_err(Failure::new)?);
        let cannot_read = || format!("cannot read {path}");
        if let Location::Local(_) = location {
            return Err(usage());
        }
        if !location.is_secret() {
            let path = Path::new(path).canonicalize().or_fail(cannot_read)?;
            return Ok(Self { location, path, value: Vec::new(), fetched: None });
        }
        let mut value = fs::read(path).or_fail(cannot_read)?;
        // An editor or `echo` ends a one-line value with a line break that the real one does not have.
        if value.iter().position(|byte| *byte == b'\n').is_some_and(|at| at + 1 == value.len()) {
            value.pop();
        }
        log::hide_fetched(location.json_key(), &value);
        Ok(Self { location, path: PathBuf::new(), value, fetched: None })
    }
}

impl<'a> LocalCopy<'a> {
    fn stub(stub: &'a Stub) -> Self {
        Self { stub: Some(stub), path: &stub.path }
    }

    /// With its size, if it is a plain file.
    pub fn file(&self) -> Option<(File, u64)> {
        let size = self.path.metadata().ok().filter(|found| found.is_file())?.len();
        Some((File::open(self.path).ok()?, size))
    }

    /// A directory comes as a zip archive, as CDK uploads it.
    pub fn content(&self) -> Result<Vec<u8>> {
        let zipped = || {
            let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
            add_directory(&mut archive, self.path, Path::new(""))?;
            Ok(archive.finish()?.into_inner())
        };
        let content = if self.path.is_dir() { zipped() } else { fs::read(self.path) };
        content.or_fail(|| format!("cannot read {}", self.path.display()))
    }
}

/// As CDK does, it follows links and leaves out empty directories.
fn add_directory(archive: &mut zip::ZipWriter<Cursor<Vec<u8>>>, top: &Path, directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(top.join(directory))? {
        let name = directory.join(entry?.file_name());
        let found = fs::metadata(top.join(&name))?;
        if found.is_dir() {
            add_directory(archive, top, &name)?;
        } else if found.is_file() {
            let options = SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
            archive.start_file(name.to_string_lossy(), options.unix_permissions(found.permissions().mode()))?;
            archive.write_all(&fs::read(top.join(&name))?)?;
        }
    }
    Ok(())
}

/// A stub without a query stands for the URL with any query.
pub fn is_same(stub: &Url, url: &Url) -> bool {
    stub.origin() == url.origin()
        && stub.path() == url.path()
        && stub.query().is_none_or(|_| stub.query() == url.query())
}

/// The flag that would provide it.
pub fn flag_for(location: &Location) -> String {
    let shown = location.to_string();
    let value = format!("{}=FILE", shown.trim_end_matches("?..."));
    let is_plain = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=+@".contains(c));
    format!("--stub {}", if is_plain { value.as_str().into() } else { shlex::try_quote(&value).unwrap_or_default() })
}

/// Any URL of an S3 object becomes `s3://BUCKET/KEY`.
pub fn normalised(location: Location) -> Location {
    let Location::Web(url) = &location else { return location };
    url.parse().ok().as_ref().and_then(object_at).unwrap_or(location)
}

fn object_at(url: &Url) -> Option<Location> {
    let host = url.host_str().filter(|host| is_aws(host))?;
    let bucket = Object::at(url)?.bucket;
    let after_bucket = host.strip_prefix(&format!("{bucket}."));
    let is_in_host = after_bucket.is_some_and(|rest| rest.starts_with("s3") || rest.starts_with("bucket."));
    let path = url.path().strip_prefix('/')?;
    let key = if is_in_host { path } else { path.split_once('/')?.1 };
    Some(Location::S3 { bucket, key: percent_decode_str(key).decode_utf8_lossy().into_owned() })
}

/// The ARN of a secret ends with its name, a hyphen and six characters. A partial ARN lacks the last two.
fn is_same_secret(one: &str, other: &str) -> bool {
    fn names(id: &str) -> [&str; 2] {
        let Some((_, name)) = id.split_once(":secret:") else { return [id, id] };
        [name, name.rsplit_once('-').filter(|(_, suffix)| suffix.len() == 6).map_or(name, |(name, _)| name)]
    }
    names(one).contains(&names(other)[0]) || names(other).contains(&names(one)[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stubs(pairs: &[(&str, &str)]) -> Stubs {
        let directory = tempfile::tempdir().unwrap();
        let flag = |(index, (location, content)): (usize, &(&str, &str))| {
            let path = directory.path().join(index.to_string());
            fs::write(&path, content).unwrap();
            format!("{location}={}", path.display())
        };
        Stubs::read(&pairs.iter().enumerate().map(flag).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn a_stub_covers_each_spelling_of_a_secret_or_a_parameter() {
        let stubs = stubs(&[
            ("secretsmanager:db", r#"{"user": "stub-user", "port": 5432}"#),
            ("secretsmanager:db:SecretString:password", "stub-new\n"),
            ("secretsmanager:db:SecretString:password:AWSPREVIOUS", "stub-old"),
            ("ssm:/app/key", "stub-one\nstub-two\n"),
        ]);
        for (location, value) in [
            ("secretsmanager:db:SecretString:user", Some("stub-user")),
            ("secretsmanager:db:SecretString:port::v1", Some("5432")),
            ("secretsmanager:db:SecretString:password:AWSCURRENT", Some("stub-new")),
            ("secretsmanager:db:SecretString:password:AWSPREVIOUS", Some("stub-old")),
            ("secretsmanager:arn:aws:secretsmanager:eu-west-1:1:secret:db-a1b2c3:SecretString:user", Some("stub-user")),
            ("secretsmanager:db:SecretString:host", None),
            ("secretsmanager:db-backup", None),
            ("ssm-secure:/app/key:3", Some("stub-one\nstub-two\n")),
            ("ssm:arn:aws:ssm:eu-west-1:1:parameter/app/key", Some("stub-one\nstub-two\n")),
            ("ssm:/app/key2", None),
        ] {
            assert_eq!(stubs.value(&Location::parse(location).unwrap()), value.map(Vec::from), "{location}");
        }
    }

    #[test]
    fn a_stub_covers_each_spelling_of_an_object() {
        let stubs = stubs(&[("https://s3.amazonaws.com/a.b/d/x y", ""), ("https://example.com/a?v=1", "")]);
        for (location, is_stubbed) in [
            ("s3://a.b/d/x y", true),
            ("https://a.b.s3.eu-west-1.amazonaws.com/d/x+y?versionId=1", true),
            ("https://s3-eu-west-1.amazonaws.com/a.b/d/x%20y", true),
            ("s3://other/d/x y", false),
            ("https://example.com/a?v=1", true),
            ("https://example.com/a?v=2", false),
        ] {
            assert_eq!(stubs.has(&Location::parse(location).unwrap()), is_stubbed, "{location}");
        }
    }
}
