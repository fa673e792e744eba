//! Keeps stdout free for the document that `--json` prints.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

/// Returns the real stdout. What this process and its children write there from now on goes to stderr.
pub fn take() -> io::Result<File> {
    let real = io::stdout().as_fd().try_clone_to_owned()?;
    nix::unistd::dup2_stdout(io::stderr())?;
    Ok(real.into())
}
