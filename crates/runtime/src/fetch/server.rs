//! Keeps the downloads for later steps out of the way of the current one, on a server that limits its clients.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use tokio::sync::{RwLock, RwLockReadGuard, watch};
use url::Url;

use crate::http::{self, Client, Error};
use crate::log;
use crate::threads::lock;
use cfn_boot_template::model::Location;

#[derive(Default)]
pub struct Servers(Mutex<HashMap<String, Arc<DownloadServer>>>);

#[derive(Default)]
pub struct DownloadServer {
    sharing: watch::Sender<Sharing>,
    /// Held for reading by each download that is under way ahead of its turn.
    transfers: RwLock<()>,
    /// The prefetches that no step has taken over yet.
    pub later_steps: AtomicUsize,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Sharing {
    #[default]
    Allowed,
    /// No more downloads start ahead of their turn.
    Stopped,
    /// A step has also asked those under way to end.
    Cleared,
}

impl Servers {
    /// The server of a location. All that is behind a proxy counts as one, since the limit may be the proxy's.
    pub fn of(&self, location: &Location, client: &Client) -> Arc<DownloadServer> {
        let origin = |url: Url| client.proxy_for(&url).unwrap_or(url).origin().ascii_serialization();
        let name = match location {
            Location::Web(url) => Url::parse(url).ok().map(origin),
            Location::S3 { bucket, .. } => Some(bucket.clone()),
            _ => None,
        };
        name.map(|name| lock(&self.0).entry(name).or_default().clone()).unwrap_or_default()
    }
}

impl DownloadServer {
    /// A permit for a prefetch to start, which it holds for as long as it uses a connection.
    pub fn admit(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.transfers.try_read().ok().filter(|_| *self.sharing.borrow() == Sharing::Allowed)
    }

    pub fn stop_sharing(&self) {
        self.sharing.send_modify(|sharing| *sharing = Sharing::Stopped.max(*sharing));
    }

    /// Ends once a step needs the server for itself.
    pub async fn is_needed(&self) {
        _ = self.sharing.subscribe().wait_for(|sharing| *sharing == Sharing::Cleared).await;
    }

    /// Whether prefetches may be the cause of a step's `error`. If so, this first waits for them to end. They are
    /// not cancelled, since a link may work only once.
    pub fn clear_after(&self, place: &Location, error: &Error) -> bool {
        if matches!(error.status, Some(401 | 404))
            || self.later_steps.load(Relaxed) == 0
            || self.sharing.send_replace(Sharing::Cleared) == Sharing::Cleared
        {
            return false;
        }
        if self.transfers.try_write().is_err() {
            log::notice(format!("waiting for the other downloads from its server before retrying {place}: {error}"));
            log::waiting_for(format!("the other downloads from the server of {place}"));
            _ = http::block_on(async { Ok(self.transfers.write().await) });
        }
        true
    }
}
