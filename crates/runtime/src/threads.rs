//! Threads start through here, so that a fork can prove that there is none. Each is optional: its caller must be able to
//! do without it.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::Builder;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};

/// Under limits below these, no thread is started, so that the steps and the signal get all that there is.
#[cfg(target_os = "linux")]
const LEAST_PROCESSES: u64 = 64;
const LEAST_ADDRESS_SPACE: u64 = 256 << 20;

static HAVE_STARTED: AtomicBool = AtomicBool::new(false);

pub fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    note_start();
    builder()?.spawn(work).map(drop)
}

/// Call `note_start` too, unless the thread is safe across a fork, as the writers of `log` are.
pub fn builder() -> io::Result<Builder> {
    let is_below = |resource, least| getrlimit(resource).is_ok_and(|(soft, _)| soft < least);
    #[cfg(target_os = "linux")]
    if is_below(Resource::RLIMIT_NPROC, LEAST_PROCESSES) && !nix::unistd::getuid().is_root() {
        return Err(io::ErrorKind::WouldBlock.into());
    }
    if is_below(Resource::RLIMIT_AS, LEAST_ADDRESS_SPACE) {
        Err(io::ErrorKind::OutOfMemory.into())
    } else {
        Ok(Builder::new())
    }
}

/// glibc reserves 64 MiB of address space for the heap of each thread. Under a limit, all threads share one heap instead.
pub fn spare_address_space() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if getrlimit(Resource::RLIMIT_AS).is_ok_and(|(soft, _)| soft != nix::libc::RLIM_INFINITY) {
        // SAFETY: it only sets a number in the allocator.
        unsafe { nix::libc::mallopt(nix::libc::M_ARENA_MAX, 1) };
    }
}

/// For a call that can block without a limit, as on a disk that hangs. After `timeout` its thread is left behind.
/// Without a thread, the call is not made.
pub fn within<T: Send + 'static>(timeout: Duration, work: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let (sender, result) = mpsc::channel();
    spawn(move || _ = sender.send(work())).ok()?;
    result.recv_timeout(timeout).ok()
}

/// For a library that starts its own.
pub fn note_start() {
    HAVE_STARTED.store(true, Ordering::Relaxed);
}

pub fn have_started() -> bool {
    HAVE_STARTED.load(Ordering::Relaxed)
}

/// Locks even after a panic in another thread, which must still be reported.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
