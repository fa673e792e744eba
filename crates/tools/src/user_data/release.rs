//! A directory with a release's tarballs and SHA256SUMS.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use sha2::{Digest, Sha256};

use cfn_boot_runtime::origin::read_bytes;
use cfn_boot_runtime::{Failure, OrFail, Result, log};

/// As `uname -m` prints them.
const MACHINES: [&str; 2] = ["x86_64", "aarch64"];
const BINARY: &str = "bin/cfn-boot";
const GET_AGAIN: &str = "download or build the release again";

pub struct Tarball {
    pub listed: ListedTarball,
    pub binary_sha256: String,
}

/// A line of SHA256SUMS that names a tarball for Linux.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ListedTarball {
    pub machine: &'static str,
    pub version: String,
    pub sha256: String,
}

impl ListedTarball {
    /// The line may be in either form of sha256sum.
    pub fn parse(line: &str) -> Option<Self> {
        let (sha256, name) = match line.trim().strip_prefix("SHA256 (") {
            Some(tagged) => tagged.split_once(") = ").map(|(name, sha256)| (sha256, name))?,
            None => line.trim().split_once([' ', '\t'])?,
        };
        let name = name.trim_start_matches([' ', '*']).trim_start_matches("./");
        let (version, machine) = name.strip_prefix("cfn-boot-")?.strip_suffix(".tar.gz")?.rsplit_once('-')?;
        let machine = MACHINES.into_iter().find(|known| *known == machine)?;
        let is_valid = sha256.len() == 64
            && sha256.bytes().all(|byte| byte.is_ascii_hexdigit())
            && version.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".+-".contains(&byte));
        is_valid.then(|| Self { machine, version: version.to_owned(), sha256: sha256.to_ascii_lowercase() })
    }

    pub fn name(&self) -> String {
        format!("cfn-boot-{}-{}.tar.gz", self.version, self.machine)
    }
}

/// At most one tarball for each architecture, each verified.
pub fn read_release(directory: &Path) -> Result<Vec<Tarball>> {
    let sums = directory.join("SHA256SUMS").display().to_string();
    let advice = "give --release the directory that has a release's tarballs and SHA256SUMS";
    let bytes = read_bytes(&sums).map_err(|failure| failure.advise(advice))?;
    let text = cfn_boot_template::decode(&bytes).map_err(|finding| Failure::new(finding.as_cause(&sums)))?;
    let mut listed: Vec<_> = text.lines().filter_map(ListedTarball::parse).collect();
    listed.sort();
    listed.dedup();
    let (present, absent): (Vec<_>, Vec<_>) = listed.into_iter().partition(|each| directory.join(each.name()).exists());
    if present.is_empty() {
        return Err(Failure::new(match absent.first() {
            Some(each) => format!("{sums} lists {}, which is not beside it; {advice}", each.name()),
            None => format!("{sums} lists no cfn-boot-VERSION-ARCHITECTURE.tar.gz for Linux; {advice}"),
        }));
    }
    if let Some([one, other]) = present.windows(2).find(|pair| pair[0].machine == pair[1].machine) {
        let (machine, one, other) = (one.machine, one.name(), other.name());
        return Err(Failure::new(format!("{sums} lists both {one} and {other} for {machine}; keep one of them")));
    }
    for each in absent.iter().filter(|each| present.iter().all(|found| found.machine != each.machine)) {
        log::warn(format!(
            "{} is not in {}, so the script fails on {}",
            each.name(),
            directory.display(),
            each.machine
        ));
    }
    present.into_iter().map(|listed| verified(&directory.join(listed.name()), listed)).collect()
}

fn verified(path: &Path, listed: ListedTarball) -> Result<Tarball> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut file = File::open(path).or_fail(unreadable)?;
    if sha256_of(&mut file).or_fail(unreadable)? != listed.sha256 {
        return Err(Failure::new(format!("{} does not have the checksum in SHA256SUMS; {GET_AGAIN}", path.display())));
    }
    let found = binary_in(file).or_fail(unreadable).map_err(|failure| failure.advise(GET_AGAIN))?;
    let binary_sha256 =
        found.ok_or_else(|| Failure::new(format!("{} has no {BINARY}; {GET_AGAIN}", path.display())))?;
    Ok(Tarball { listed, binary_sha256 })
}

/// The binary's checksum.
fn binary_in(mut tarball: File) -> io::Result<Option<String>> {
    tarball.rewind()?;
    for entry in tar::Archive::new(MultiGzDecoder::new(tarball)).entries()? {
        let mut entry = entry?;
        if *entry.path_bytes() == *BINARY.as_bytes() && entry.header().entry_type().is_file() {
            return sha256_of(&mut entry).map(Some);
        }
    }
    Ok(None)
}

fn sha256_of(reader: &mut dyn Read) -> io::Result<String> {
    let (mut digest, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(digest.finalize().iter().map(|byte| format!("{byte:02x}")).collect()),
            count => digest.update(&buffer[..count]),
        }
    }
}
