//! Shares the masks of a run with its relays, and with a cfn-init that one of its commands calls.
//!
//! The fingerprints are in a file in memory, which is gone with the last process that has it open. A nested cfn-init
//! finds it among the open files of its ancestors, because `env` and sudo drop variables and descriptors.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd::geteuid;

use cfn_boot_runtime::log::{self, FINGERPRINT_BYTES};

const NAME: &str = "cfn-boot-masks";
/// Ends the search even if a reused process id makes a loop.
const MOST_ANCESTORS: usize = 64;

/// One for the process, as are the log's masks.
static FILE: OnceLock<Option<File>> = OnceLock::new();

/// Uses the masks of the run that this process is part of, if there is one.
pub fn join() {
    let ancestors = std::iter::successors(parent_of("self"), |process| parent_of(process));
    if let Some(file) = ancestors.take(MOST_ANCESTORS).find_map(|process| open_in(&process)) {
        FILE.get_or_init(|| share(file).ok());
    }
}

/// The shared file, which is created if this process has joined none.
pub fn file() -> Option<&'static File> {
    FILE.get_or_init(|| create().and_then(share).ok()).as_ref()
}

fn share(file: File) -> io::Result<File> {
    log::share_masks(file.try_clone()?);
    Ok(file)
}

fn create() -> io::Result<File> {
    let mut file = File::from(memfd_create(NAME, MFdFlags::MFD_CLOEXEC)?);
    fcntl(&file, FcntlArg::F_SETFL(OFlag::O_APPEND))?;
    file.write_all(&[0; FINGERPRINT_BYTES])?;
    Ok(file)
}

fn parent_of(process: &str) -> Option<String> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| Some(line.strip_prefix("PPid:")?.trim().to_owned()))
}

fn open_in(process: &str) -> Option<File> {
    let target = format!("/memfd:{NAME} (deleted)");
    let mut links = fs::read_dir(format!("/proc/{process}/fd")).ok()?.flatten().map(|entry| entry.path());
    let link = links.find(|link| fs::read_link(link).is_ok_and(|found| found.as_os_str() == target.as_str()))?;
    let file = File::options().read(true).append(true).open(link).ok()?;
    // Under sudo an ancestor belongs to another user, who must not get root's fingerprints.
    let owners = [fs::metadata(format!("/proc/{process}/fd")).ok()?.uid(), file.metadata().ok()?.uid()];
    (owners == [geteuid().as_raw(); 2]).then_some(file)
}
