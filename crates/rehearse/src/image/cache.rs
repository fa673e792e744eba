//! The unpacked images, by digest. An entry appears with one rename, and has a checksum that each use verifies.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use flate2::CrcWriter;
use nix::unistd::geteuid;

use super::{layer, layout};
use cfn_boot_agent::host::files;
use cfn_boot_runtime::{Failure, OrFail, Result, log};

/// Part of the directory's name, so that another format starts with an empty cache.
const FORMAT: u32 = 1;
const CHECKSUM: &str = "checksum";
const ROOT: &str = "root";

pub struct Cache {
    directory: PathBuf,
    /// For what is not finished. It is emptied before and after each use, so a kill leaves nothing for long.
    pub work: PathBuf,
    _lock: File,
}

impl Cache {
    /// Waits until no other rehearsal is getting an image.
    pub fn lock() -> Result<Self> {
        let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        let of_user = std::env::home_dir().filter(|_| !geteuid().is_root()).map(|home| home.join(".cache"));
        let name = format!("cfn-boot/images/v{FORMAT}-{}-{}", layout::architecture(), geteuid());
        let directory = chosen.or(of_user).unwrap_or_else(|| "/var/cache".into()).join(name);
        let open = || -> io::Result<Self> {
            fs::create_dir_all(files::directory_of(&directory))?;
            // Private, since images have setuid programs.
            DirBuilder::new().recursive(true).mode(0o700).create(&directory)?;
            let lock = File::create(directory.join("lock"))?;
            if lock.try_lock().is_err() {
                log::say("Waiting for another rehearsal, which is getting an image");
                lock.lock()?;
            }
            let work = directory.join("work");
            layer::remove(&work).and_then(|()| fs::create_dir(&work))?;
            Ok(Self { directory: directory.clone(), work, _lock: lock })
        };
        let opened = open().or_fail(|| format!("cannot use the cache {}", directory.display()));
        opened.map_err(|failure: Failure| failure.advise("set XDG_CACHE_HOME to a directory that you can write to"))
    }

    pub fn root_of(&self, digest: &str) -> PathBuf {
        self.entry(digest).join(ROOT)
    }

    /// Whether it has the image, and all of it is as it was unpacked.
    pub fn has(&self, digest: &str) -> bool {
        let Ok(expected) = fs::read(self.entry(digest).join(CHECKSUM)) else { return false };
        let is_intact = checksum(&self.root_of(digest)).is_ok_and(|found| found.as_bytes() == expected);
        if !is_intact {
            log::say(format!("The cached image {} is damaged, and is not used.", self.entry(digest).display()));
            _ = fs::remove_file(self.entry(digest).join(CHECKSUM));
        }
        is_intact
    }

    /// `unpack` fills the image's root.
    pub fn add(&self, digest: &str, unpack: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        let (new, entry) = (self.work.join("entry"), self.entry(digest));
        unpack(&new.join(ROOT))?;
        let stored = checksum(&new.join(ROOT)).and_then(|sum| fs::write(new.join(CHECKSUM), sum));
        let stored = stored.and_then(|()| layer::remove(&entry)).and_then(|()| fs::rename(&new, &entry));
        stored.or_fail(|| format!("cannot write {}", entry.display()))
    }

    /// What the reference stood for when it was last pulled.
    pub fn digest_of(&self, reference: &str) -> Option<String> {
        fs::read_to_string(self.record_of(reference)).ok().filter(|digest| layout::is_digest(digest))
    }

    pub fn remember(&self, reference: &str, digest: &str) -> Result<()> {
        let record = self.record_of(reference);
        files::write_durably(&record, digest.as_bytes(), 0o600).or_fail(|| format!("cannot write {}", record.display()))
    }

    fn entry(&self, digest: &str) -> PathBuf {
        self.directory.join(digest.replace(':', "-"))
    }

    fn record_of(&self, reference: &str) -> PathBuf {
        self.directory.join(format!("tag-{}", reference.replace('/', "%")))
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        _ = layer::remove(&self.work);
    }
}

/// Covers every name, mode, owner, link and byte. It is to find accidents, so a CRC is enough, and it is quick.
fn checksum(root: &Path) -> io::Result<String> {
    let (mut sum, mut pending) = (CrcWriter::new(io::sink()), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        let found = path.symlink_metadata()?;
        sum.write_all(path.strip_prefix(root).unwrap_or(&path).as_os_str().as_bytes())?;
        write!(sum, "\0{} {} {}\0", found.mode(), found.uid(), found.gid())?;
        if found.is_dir() {
            let mut entries = fs::read_dir(&path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
            entries.sort();
            pending.extend(entries);
        } else if found.is_file() {
            io::copy(&mut File::open(&path)?, &mut sum)?;
        } else {
            sum.write_all(fs::read_link(&path)?.as_os_str().as_bytes())?;
        }
    }
    Ok(sum.crc().sum().to_string())
}
