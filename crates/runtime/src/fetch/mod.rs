//! Reads a location as a checked stream. A broken download resumes if it can, and otherwise starts again.

mod body;
mod cookies;
mod digests;
mod early;
mod login;
mod open;
mod part;
mod parts;
mod prefetch;
mod progress;
mod queue;
mod range;
mod reader;
mod save;
mod secrets;
mod server;
#[cfg(target_os = "linux")]
mod socket_counters;
mod spool;
mod traffic;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, OnceLock};

use tokio::sync::Semaphore;

pub use digests::hex;
pub use prefetch::Prefetch;
pub use range::parse_content_range;

use crate::aws::Aws;
use crate::aws::secret_stores::SecretStores;
use crate::http::{self, Backoff, Cause};
use crate::{OrFail, Result, log};
use body::{Body, Encoding};
use cfn_boot_template::MAX_BYTES;
use cfn_boot_template::model::{Authentication, Download, Location};
use digests::{Digests, Hashing};
use progress::ProgressDisplay;
use queue::DownloadQueue;
use reader::{BodyReader, Connections, Started};
use server::{DownloadServer, Servers};

/// How many prefetches may be under way at once.
const MOST_CONNECTIONS: usize = 24;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Timing {
    /// In its step's turn, or with nothing left before the step that can affect it.
    Usual,
    /// See `early`.
    Early,
}

/// One try at the content of a download.
enum Payload<'a> {
    Local(File),
    Remote(&'a mut BodyReader),
}

#[derive(Clone)]
pub struct Fetcher {
    pub aws: Arc<Aws>,
    authentication: Arc<[Authentication]>,
    stores: Arc<SecretStores>,
    servers: Arc<Servers>,
    queue: Arc<DownloadQueue>,
    timing: Timing,
    /// The limits of its prefetches: their connections, and the free space that they leave.
    connections: Arc<Semaphore>,
    least_free: u64,
    early: Arc<OnceLock<Self>>,
    /// The values of the key `secrets` so far.
    named: Arc<Mutex<HashMap<Location, Vec<u8>>>>,
}

impl Fetcher {
    pub fn new(aws: Arc<Aws>, authentication: &[Authentication]) -> Self {
        let (stores, servers, queue, early, named) = Default::default();
        let (timing, connections) = (Timing::Usual, Semaphore::new(MOST_CONNECTIONS).into());
        let (authentication, least_free) = (authentication.into(), spool::LEAST_FREE);
        Self { aws, authentication, stores, servers, queue, timing, connections, least_free, early, named }
    }

    /// Says that nothing is left to run that can affect the downloads of the steps before this one.
    pub fn move_horizon(&self, step: usize) {
        self.queue.move_horizon(step);
    }

    fn server_of(&self, download: &Download) -> Arc<DownloadServer> {
        self.servers.of(&download.location, &self.aws.web)
    }

    /// Passes the download to `consume`. That may be called again, and what it made counts only once this returns it.
    /// `purpose` is the verb for its errors, such as "unpack".
    pub fn read<T>(
        &self,
        download: &Download,
        prefetch: Option<Prefetch>,
        purpose: &str,
        mut consume: impl FnMut(&mut dyn Read) -> io::Result<T>,
    ) -> Result<T> {
        self.transfer(download, prefetch, purpose, |content| Ok(verified(download, content, &mut consume)?.0))
    }

    /// Makes tries until `consume` has had one whose transfer did not fail.
    fn transfer<T>(
        &self,
        download: &Download,
        prefetch: Option<Prefetch>,
        purpose: &str,
        mut consume: impl FnMut(Payload) -> io::Result<T>,
    ) -> Result<T> {
        let place = &download.location;
        let action = || format!("cannot {purpose} {place}");
        if let Location::Local(path) = place {
            let file = File::open(path).or_fail(|| format!("cannot read {place}"))?;
            return consume(Payload::Local(file)).or_fail(action);
        }
        log::waiting_for(place.to_string());
        let (server, mut prefetch) = (self.server_of(download), prefetch.and_then(|ahead| ahead.take_over(self)));
        let (mut backoff, mut connections) = (Backoff::new(self.aws.retry_limit.clone()), Connections::Several);
        let open = || {
            let body = http::block_on(server.await_answer(Body::open(self, download, self.queue.join_first())))?;
            Ok(Started::new(body, download.sha256, Timing::Usual))
        };
        loop {
            let mut error = match prefetch.take().unwrap_or_else(open) {
                Ok(started) => {
                    let (timing, has_copy_on_disk) = (started.timing, started.spool.file.is_some());
                    let mut stream = BodyReader::new(started, connections, ProgressDisplay::new(place.to_string()));
                    let consumed = consume(Payload::Remote(&mut stream));
                    let transfer_error = match &consumed {
                        Ok(_) => None,
                        // A command may have put the right file there since.
                        Err(_) if timing == Timing::Early => continue,
                        // The room that the prefetched copy took may be enough.
                        Err(error) if is_from_disk(error) && has_copy_on_disk => continue,
                        Err(error) if is_from_disk(error) => None,
                        Err(_) => stream.transfer_error(),
                    };
                    let Some(error) = transfer_error else { return consumed.or_fail(action) };
                    // The ranges may be what went wrong.
                    connections = Connections::One;
                    error
                }
                Err(error) => error,
            };
            if server.clear_after(place, &error) && error.cause == Cause::Final {
                error.cause = Cause::Transient;
            }
            let pause = backoff
                .after(&place.to_string(), error)
                .inspect_err(|_| self.aws.transport.iter().for_each(|transport| transport.download_failed(place)))
                .map_err(|error| error.during(format!("cannot download {place}")))?;
            std::thread::sleep(pause);
        }
    }

    /// For what must be held whole: a document, or a Mustache template.
    pub fn read_all(&self, download: &Download, prefetch: Option<Prefetch>) -> Result<Vec<u8>> {
        self.read(download, prefetch, "read", read_bounded)
    }
}

pub fn read_bounded(source: &mut dyn Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES { Err(io::Error::other("it exceeds the limit of 16 MiB")) } else { Ok(bytes) }
}

/// Passes the decoded content to `consume`, and checks all of it. Also returns its CRC-32.
fn verified<T>(
    download: &Download,
    content: Payload,
    consume: impl FnOnce(&mut dyn Read) -> io::Result<T>,
) -> io::Result<(T, u32)> {
    let source: Box<dyn Read> = match content {
        Payload::Local(file) => Box::new(file),
        Payload::Remote(body) => match body.started.encoding {
            Encoding::Plain => Box::new(body),
            Encoding::Gzip => Box::new(flate2::read::MultiGzDecoder::new(body)),
        },
    };
    let mut source = Hashing { source, digests: Digests::new(download.sha256) };
    // A wrong digest explains a consumer's failure better than the failure does.
    let consumed = match consume(&mut source) {
        Err(error) if download.sha256.is_none() || is_from_disk(&error) => return Err(error),
        consumed => consumed,
    };
    io::copy(&mut source, &mut io::sink())?;
    let checksum = source.digests.verify()?;
    Ok((consumed?, checksum))
}

/// Whether an error is about the local disk, so that the rest of the download would not explain it.
fn is_from_disk(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem | PermissionDenied)
}
