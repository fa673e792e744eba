//! Keeps the downloads for later steps out of the way of the current one, on a server that limits its clients.

use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{RwLock, RwLockReadGuard, watch};
use tokio::time::timeout;
use url::Url;

use super::Timing;
use crate::aws::s3::Object;
use crate::http::{self, Client, Error};
use crate::log;
use crate::threads::lock;
use cfn_boot_template::model::Location;

/// A server that takes longer to answer may be one that serves a single client at a time.
const SLOW_ANSWER: Duration = Duration::from_secs(2);
/// A wait for other downloads that is shorter than this is not worth a line.
const SHORT_WAIT: Duration = Duration::from_millis(100);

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
    /// Early tries are dropped.
    NotEarly,
    /// No more downloads start ahead of their turn.
    Stopped,
    /// A step has also asked those under way to end.
    Cleared,
}

impl Sharing {
    fn admits(self, timing: Timing) -> bool {
        self == Self::Allowed || (self == Self::NotEarly && timing == Timing::Usual)
    }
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
    pub fn admit(&self, timing: Timing) -> Option<RwLockReadGuard<'_, ()>> {
        self.transfers.try_read().ok().filter(|_| self.sharing.borrow().admits(timing))
    }

    pub async fn refuses(&self, timing: Timing) {
        _ = self.sharing.subscribe().wait_for(|sharing| !sharing.admits(timing)).await;
    }

    pub fn stop_sharing(&self) {
        self.limit_to(Sharing::Stopped);
    }

    fn limit_to(&self, limit: Sharing) {
        self.sharing.send_modify(|sharing| *sharing = limit.max(*sharing));
    }

    /// Waits for the answer to a request, and has the early tries dropped if it is slow to come.
    pub async fn await_answer<T>(&self, answer: impl Future<Output = T>) -> T {
        let mut answer = std::pin::pin!(answer);
        match timeout(SLOW_ANSWER, &mut answer).await {
            Ok(answer) => answer,
            Err(_) => {
                self.limit_to(Sharing::NotEarly);
                answer.await
            }
        }
    }

    /// Ends once a step needs the server for itself.
    pub async fn is_needed(&self) {
        _ = self.sharing.subscribe().wait_for(|sharing| *sharing == Sharing::Cleared).await;
    }

    /// Whether prefetches may be the cause of a step's `error`. If so, this first waits for them to end. They are
    /// not cancelled, since a link may work only once.
    pub fn clear_after(&self, place: &Location, error: &Error) -> bool {
        let is_s3 = match place {
            Location::Web(url) => Url::parse(url).is_ok_and(|url| Object::at(&url).is_some()),
            _ => true,
        };
        // S3 says 503 to a client that asks too much, and other servers may say 403.
        if matches!(error.status, Some(401 | 404))
            || (is_s3 && error.status == Some(403))
            || self.later_steps.load(Relaxed) == 0
            || self.sharing.send_replace(Sharing::Cleared) == Sharing::Cleared
        {
            return false;
        }
        if http::block_on(async { Ok(timeout(SHORT_WAIT, self.transfers.write()).await.is_err()) }).unwrap_or(true) {
            log::notice(format!("waiting for the other downloads from its server before retrying {place}: {error}"));
            log::waiting_for(format!("the other downloads from the server of {place}"));
            _ = http::block_on(async { Ok(self.transfers.write().await) });
        }
        true
    }
}
