//! Reads the output of a daemon that a step has left behind, which would otherwise die of SIGPIPE after the run.
//!
//! The relay is this program again, as `cfn-boot relay LOG`. It masks and rolls as the run does, and ends when the
//! daemon closes its output. Its stdin is the pipe. Its stdout and stderr are files in memory: the fingerprints
//! of the run's secrets, which it shares, and the line that was unfinished when the step ended.

use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::signal::{SigSet, Signal};

use super::shared_masks;
use crate::host::programs;
use cfn_boot_runtime::log::{self, Level, LogFile, MaskedStream};
use cfn_boot_runtime::{OrFail, Result};

/// Leaves a reader for the pipe.
pub fn hand_over(pipe: PipeReader, stream: &MaskedStream, file: &LogFile) {
    if let Err(error) = start(&pipe, stream, file) {
        let warning = format!("Later output of this command cannot be masked, so it is dropped: {error}");
        file.line("", Level::Warning, &warning);
        let mut reader = programs::command("/bin/sh", ["-c", "trap '' HUP; exec cat"]);
        _ = detached(&mut reader).stdin(pipe).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    }
}

fn start(pipe: &PipeReader, stream: &MaskedStream, file: &LogFile) -> io::Result<()> {
    let masks = shared_masks::file().ok_or_else(|| io::Error::other("cannot create a file in memory"))?;
    let mut unfinished = File::from(memfd_create(c"cfn-boot-relay", MFdFlags::MFD_CLOEXEC)?);
    unfinished.write_all(&stream.to_bytes())?;
    // This works even if a step has replaced or removed the binary.
    let mut relay = Command::new("/proc/self/exe");
    relay.arg0("cfn-boot").arg("relay").arg(file.path().ok_or_else(|| io::Error::other("there is no log"))?);
    detached(&mut relay).stdin(pipe.try_clone()?).stdout(masks.try_clone()?).stderr(unfinished).spawn().map(drop)
}

fn detached(command: &mut Command) -> &mut Command {
    command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/").process_group(0)
}

/// The relay's own process.
pub fn serve(log_path: PathBuf) -> Result<u8> {
    copy_to_log(log_path).map(|()| 0).or_fail(|| "cannot relay the output")
}

fn copy_to_log(log_path: PathBuf) -> io::Result<()> {
    // A daemon that is told to stop still has its last lines to write.
    SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]).thread_block()?;
    _ = nix::sys::prctl::set_name(c"cfn-log-relay");
    // It never forks, so the log can keep its thread.
    cfn_boot_runtime::threads::note_start();
    log::share_masks(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let unfinished = File::from(io::stderr().as_fd().try_clone_to_owned()?);
    let mut stream = MaskedStream::from_bytes(&read_all(&unfinished)?);
    let (file, mut buffer) = (LogFile::at(log_path, super::LOG_MODE), vec![0; 64 << 10]);
    loop {
        let length = match io::stdin().read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            read => read?,
        };
        // Later steps of the run add secrets. Without all of them, no output is safe to log.
        if log::are_masks_shared() {
            file.write_daemon_output(if length == 0 { stream.finish() } else { stream.push(&buffer[..length]) });
        }
        if length == 0 {
            return Ok(());
        }
    }
}

/// Reads a whole file, and leaves its position alone, which other processes share.
fn read_all(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes)
}
