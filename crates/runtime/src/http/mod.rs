//! One HTTP stack and one retry policy. Requests run on tokio; the rest of the program is plain threads.

mod certificate;
mod client;
mod error;
mod lookup;
mod proxy;
mod retry;
mod timeouts;
pub mod trust;

use std::sync::Mutex;

use tokio::runtime::{Builder, Runtime};

use crate::threads;

pub use client::{Client, Reply, Response, Transport, parse_url};
pub use error::{Cause, Error, Obstacle, Result, root_cause};
pub use lookup::addresses_of;
pub use proxy::Proxies;
pub use retry::{Backoff, ROLE_WAIT, RetryLimit, retrying};
pub use timeouts::CONNECT_TIMEOUT;

#[derive(Clone, Copy)]
struct NetworkRuntime {
    runtime: &'static Runtime,
    /// Without a thread, background tasks advance only while someone is in `block_on`.
    has_thread: bool,
}

static NETWORK: Mutex<Option<NetworkRuntime>> = Mutex::new(None);

/// The one runtime. Its first use starts a thread, so a fork must come before that. A failure is not kept: the
/// descriptors that were lacking may be there for the next try of a signal.
fn runtime() -> Result<&'static Runtime> {
    let mut stored = threads::lock(&NETWORK);
    if let Some(network) = *stored {
        return Ok(network.runtime);
    }
    let failed = |error| Error::new(Cause::Transient, format!("cannot start the network runtime: {error}"));
    let runtime: &Runtime = Box::leak(Box::new(Builder::new_current_thread().enable_all().build().map_err(failed)?));
    let has_thread = threads::spawn(|| runtime.block_on(std::future::pending())).is_ok();
    *stored = Some(NetworkRuntime { runtime, has_thread });
    Ok(runtime)
}

/// Takes the descriptors that requests need, ahead of the first one.
pub fn prepare() {
    _ = runtime();
}

/// Advances background tasks for a moment if they have no thread, and returns whether that is so.
pub fn take_turn_if_threadless() -> bool {
    let threadless = threads::lock(&NETWORK).filter(|network| !network.has_thread);
    threadless.inspect(|network| network.runtime.block_on(tokio::task::yield_now())).is_some()
}

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime()?.block_on(work)
}

/// Work in the background, which is cancelled if this is dropped.
pub struct Task<T>(Result<tokio::task::JoinHandle<T>>);

impl<T: Send + 'static> Task<T> {
    pub fn spawn(work: impl Future<Output = T> + Send + 'static) -> Self {
        Self(runtime().map(|runtime| runtime.spawn(work)))
    }

    pub fn is_finished(&self) -> bool {
        self.0.as_ref().map_or(true, |handle| handle.is_finished())
    }

    pub async fn join(mut self) -> Result<T> {
        self.0.as_mut().map_err(|error| error.clone())?.await.map_err(Error::permanent)
    }
}

impl<T> Drop for Task<T> {
    fn drop(&mut self) {
        if let Ok(handle) = &self.0 {
            handle.abort();
        }
    }
}
