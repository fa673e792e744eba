//! Every thread starts through here, so that a fork can prove that there is none.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

static HAVE_STARTED: AtomicBool = AtomicBool::new(false);

pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    note_start();
    std::thread::Builder::new().spawn(work).map(drop)
}

/// For a library that starts its own.
pub fn note_start() {
    HAVE_STARTED.store(true, Ordering::Relaxed);
}

pub fn have_started() -> bool {
    HAVE_STARTED.load(Ordering::Relaxed)
}
