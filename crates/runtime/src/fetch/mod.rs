//! Reads a location as a checked stream. A broken download resumes if it can, and otherwise starts again.

mod body;
mod cookies;
mod login;
mod open;
mod parts;
mod prefetch;
mod progress;
mod range;
mod secrets;
mod server;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;

pub use prefetch::Prefetch;
pub use range::parse_content_range;

use crate::aws::Aws;
use crate::aws::secret_stores::SecretStores;
use crate::http::{self, Backoff, Cause};
use crate::{OrFail, Result, log};
use body::{Body, BodyReader, Encoding, Started};
use cfn_boot_template::MAX_BYTES;
use cfn_boot_template::model::{Authentication, Download, Location};
use parts::Connections;
use prefetch::Slots;
use progress::ProgressDisplay;
use server::{DownloadServer, Servers};

#[derive(Clone)]
pub struct Fetcher {
    pub aws: Arc<Aws>,
    authentication: Arc<[Authentication]>,
    stores: Arc<SecretStores>,
    servers: Arc<Servers>,
    slots: Arc<Slots>,
    /// One download at a time is read in parts, which bounds the memory. The others use one connection meanwhile.
    window: Arc<Semaphore>,
    /// The values of the key `secrets` so far.
    named: Arc<Mutex<HashMap<Location, Vec<u8>>>>,
}

impl Fetcher {
    pub fn new(aws: Arc<Aws>, authentication: &[Authentication]) -> Self {
        let (stores, servers, slots, named) = Default::default();
        let window = Semaphore::new(1).into();
        Self { aws, authentication: authentication.into(), stores, servers, slots, window, named }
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
        let place = &download.location;
        let action = || format!("cannot {purpose} {place}");
        if let Location::Local(path) = place {
            let mut file = File::open(path).or_fail(|| format!("cannot read {place}"))?;
            return verified(download, &mut file, Encoding::Plain, consume).or_fail(action);
        }
        log::waiting_for(place.to_string());
        let mut prefetch = prefetch.and_then(Prefetch::take_over);
        let (mut backoff, mut connections) = (Backoff::new(self.aws.retry_limit.clone()), Connections::Several);
        loop {
            let open = || http::block_on(Body::open(self, download)).map(Started::new);
            let mut error = match prefetch.take().unwrap_or_else(open) {
                Ok(started) => {
                    let encoding = started.encoding;
                    let has_copy_on_disk = started.spool.as_ref().is_some_and(|spool| spool.get_ref().is_rolled());
                    let mut stream = BodyReader::new(started, connections, ProgressDisplay::new(place.to_string()));
                    let consumed = verified(download, &mut stream, encoding, &mut consume);
                    let transfer_error = match &consumed {
                        // The room that the prefetched copy took may be enough.
                        Err(error) if is_from_disk(error) && has_copy_on_disk => continue,
                        Err(error) if is_from_disk(error) => None,
                        _ => stream.transfer_error(),
                    };
                    let Some(error) = transfer_error else { return consumed.or_fail(action) };
                    // The ranges may be what went wrong.
                    connections = Connections::One;
                    error
                }
                Err(error) => error,
            };
            if self.server_of(download).clear_after(place, &error) && error.cause == Cause::Final {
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

fn verified<T>(
    download: &Download,
    source: &mut dyn Read,
    encoding: Encoding,
    consume: impl FnOnce(&mut dyn Read) -> io::Result<T>,
) -> io::Result<T> {
    let source: Box<dyn Read> = match encoding {
        Encoding::Plain => Box::new(source),
        Encoding::Gzip => Box::new(flate2::read::MultiGzDecoder::new(source)),
    };
    let mut source = Hashing { source, hash: download.sha256.map(|_| Sha256::new()) };
    let consumed = consume(&mut source);
    // A wrong digest explains a consumer's failure better than the failure does.
    if consumed.as_ref().is_err_and(|error| download.sha256.is_none() || is_from_disk(error)) {
        return consumed;
    }
    io::copy(&mut source, &mut io::sink())?;
    match (source.hash.map(Sha256::finalize), download.sha256) {
        (Some(found), Some(wanted)) if found[..] != wanted => {
            Err(io::Error::other(format!("its sha256 is {}, not {}", hex(&found), hex(&wanted))))
        }
        _ => consumed,
    }
}

/// Whether an error is about the local disk, so that the rest of the download would not explain it.
fn is_from_disk(error: &io::Error) -> bool {
    use io::ErrorKind::{FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge | ReadOnlyFilesystem | PermissionDenied)
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

struct Hashing<R> {
    source: R,
    hash: Option<Sha256>,
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        if let Some(hash) = &mut self.hash {
            hash.update(&buffer[..length]);
        }
        Ok(length)
    }
}
