//! Downloads that start before their step, which takes over from where they have got to. One that has had its answer
//! is kept, since its link may work only once. If one fails, the step downloads the file again.

use std::io::{Read, Seek, Write};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tempfile::SpooledTempFile;
use tokio::sync::{Semaphore, watch};

use super::Fetcher;
use super::body::{Body, Started};
use super::parts::Connections;
use super::server::DownloadServer;
use crate::http::{self, Cause, Result, Task};
use cfn_boot_template::model::{Download, Location};

const IN_MEMORY: usize = 64 << 10;
/// The directory for what has arrived. It is on disk, while /tmp may be in memory.
const SPOOL: &str = "/var/tmp";
/// A prefetch stops below this much free space, which the steps may need.
const LEAST_FREE: u128 = 1 << 30;

/// The length above which fewer files are read at full speed, since a connection's buffers grow with what it carries.
const LONG: u64 = 256 << 10;
/// The others read one chunk in this time, so that the server does not close their connection.
const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// How many prefetches may be under way at once.
pub(super) struct Slots {
    connections: Semaphore,
    long_transfers: Semaphore,
}

impl Default for Slots {
    fn default() -> Self {
        Self { connections: Semaphore::new(24), long_transfers: Semaphore::new(8) }
    }
}

/// Tells that the step's turn has come, by its sender being dropped.
type Turn = watch::Receiver<()>;

pub struct Prefetch {
    task: Task<Result<Option<Started>>>,
    ahead: watch::Sender<()>,
    server: Arc<DownloadServer>,
}

impl Prefetch {
    pub fn start(fetcher: &Fetcher, download: &Download) -> Self {
        let ((ahead, turn), server) = (watch::channel(()), fetcher.server_of(download));
        server.later_steps.fetch_add(1, Relaxed);
        Self { task: Task::spawn(read_ahead(fetcher.clone(), download.clone(), server.clone(), turn)), ahead, server }
    }

    /// `None` if the step has to start afresh. An earlier step may have removed the cause of an error, so only
    /// throttling counts as a try.
    pub(super) fn take_over(self) -> Option<Result<Started>> {
        drop(self.ahead);
        self.server.later_steps.fetch_sub(1, Relaxed);
        let started = http::block_on(self.task.join()).ok()?.transpose()?;
        (!started.as_ref().is_err_and(|error| error.cause != Cause::Throttled)).then_some(started)
    }
}

async fn read_ahead(
    fetcher: Fetcher,
    download: Download,
    server: Arc<DownloadServer>,
    mut turn: Turn,
) -> Result<Option<Started>> {
    let _connection = tokio::select! {
        biased;
        permit = fetcher.slots.connections.acquire() => permit,
        _ = turn.changed() => return Ok(None),
    };
    let may_start = !matches!(download.location, Location::Web(_)) || has_room(0);
    let Some(_under_way) = server.admit().filter(|_| may_start) else { return Ok(None) };
    let body = Body::open(&fetcher, &download).await.inspect_err(|error| {
        if error.cause == Cause::Throttled {
            server.stop_sharing();
        }
    })?;
    spool(body, &server, &fetcher.slots, turn).await
}

/// `None` if it cannot be finished ahead of its turn, and the current step needs its connection.
async fn spool(body: Body, server: &DownloadServer, slots: &Slots, mut turn: Turn) -> Result<Option<Started>> {
    let is_long = body.length.is_none_or(|length| length > LONG);
    // The step makes a second copy.
    let fits = !is_long || has_room(2 * u128::from(body.length.unwrap_or(0)));
    let (mut started, mut long_turn) = (Started::new(body), None);
    let (mut spool, mut saved) = (SpooledTempFile::new_in(IN_MEMORY, SPOOL), 0);
    while let Some(body) = started.rest.as_mut().filter(|_| !is_long || turn.has_changed().is_ok()) {
        if is_long && long_turn.is_none() {
            tokio::select! {
                biased;
                _ = turn.changed() => break,
                permit = slots.long_transfers.acquire(), if fits => long_turn = permit.ok(),
                () = server.is_needed(), if !fits => return Ok(None),
                () = tokio::time::sleep(KEEP_ALIVE) => {}
            }
        }
        let connections = if long_turn.is_some() { Connections::Several } else { Connections::One };
        let Some(chunk) = body.next(connections).await? else {
            started.rest = None;
            break;
        };
        started.transfer.add(chunk.len());
        if (!spool.is_rolled() || has_room(0)) && spool.write_all(&chunk).is_ok() {
            saved += chunk.len() as u64;
            continue;
        }
        started.unsaved = chunk;
        tokio::select! {
            biased;
            _ = turn.changed() => break,
            () = server.is_needed() => return Ok(None),
        }
    }
    Ok(spool.rewind().ok().map(|()| Started { spool: Some(spool.take(saved)), ..started }))
}

fn has_room(bytes: u128) -> bool {
    nix::sys::statvfs::statvfs(SPOOL)
        .is_ok_and(|disk| u128::from(disk.blocks_available()) * u128::from(disk.fragment_size()) > LEAST_FREE + bytes)
}
