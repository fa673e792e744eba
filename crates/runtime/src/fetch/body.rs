//! A download's bytes, checked against S3's ETag, and carried from the network thread to a reader.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use md5::{Digest, Md5};
use reqwest::header::{CONTENT_ENCODING, HeaderMap};
use tempfile::SpooledTempFile;
use tokio::sync::mpsc;

use super::parts::{Connections, Parts};
use super::progress::{ProgressDisplay, Transfer};
use super::range::{FileVersion, RangeReader, is_partial};
use super::{Fetcher, hex};
use crate::aws::s3;
use crate::http::{self, Cause, Error, Response, Result, Task};
use cfn_boot_template::model::{Download, Location};

/// Lets the network run this many chunks ahead of the reader, and no further.
const CHUNKS_AHEAD: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Plain,
    Gzip,
}

pub struct Body {
    source: BodySource,
    md5: Option<(String, Md5)>,
    encoding: Encoding,
    pub length: Option<u64>,
}

enum BodySource {
    Memory(Option<Bytes>),
    /// A broken connection ends it.
    Response(Box<Response>),
    Resumable(Box<RangeReader>),
    Parts(Box<Parts>),
}

impl Body {
    /// One try.
    pub async fn open(fetcher: &Fetcher, download: &Download) -> Result<Self> {
        let secret = match &download.location {
            Location::Parameter(name) => fetcher.stores.parameter(&fetcher.aws, name).await?,
            Location::Secret(id) => fetcher.stores.secret(&fetcher.aws, id).await?,
            _ => return Self::request(fetcher, download).await,
        };
        let length = Some(secret.len() as u64);
        Ok(Self { source: BodySource::Memory(Some(secret.into())), md5: None, encoding: Encoding::Plain, length })
    }

    async fn request(fetcher: &Fetcher, download: &Download) -> Result<Self> {
        let opened = fetcher.request(download, &HeaderMap::new()).await?;
        if is_partial(&opened.response) {
            return Err(Error::new(Cause::Transient, "the server sent only a part of the file"));
        }
        let (version, is_s3) = (FileVersion::of(&opened, fetcher, download), opened.address.is_s3());
        let (length, response) = (opened.response.length(), opened.response);
        let is_gzip = response.header(CONTENT_ENCODING).is_some_and(|name| name.to_lowercase().ends_with("gzip"));
        let md5 = s3::md5_of(response.headers()).filter(|_| is_s3).map(|wanted| (wanted, Md5::new()));
        let source = match (version, Parts::length_to_split(&response)) {
            // Another server may count requests or connections, or answer ranges wrongly.
            (Some(version), Some(length)) if is_s3 => {
                BodySource::Parts(Parts::new(RangeReader::whole(version, response), length).into())
            }
            (Some(version), _) => BodySource::Resumable(RangeReader::whole(version, response).into()),
            (None, _) => BodySource::Response(response.into()),
        };
        Ok(Self { source, md5, encoding: if is_gzip { Encoding::Gzip } else { Encoding::Plain }, length })
    }

    pub async fn next(&mut self, connections: Connections) -> Result<Option<Bytes>> {
        let chunk = match &mut self.source {
            BodySource::Memory(whole) => whole.take(),
            BodySource::Response(response) => response.chunk().await?,
            BodySource::Resumable(reader) => reader.next().await?,
            BodySource::Parts(parts) => parts.next(connections).await?,
        };
        match (&chunk, &mut self.md5) {
            (Some(chunk), Some((_, hash))) => hash.update(chunk),
            (None, Some((wanted, hash))) if hex(&hash.clone().finalize()) != *wanted => {
                return Err(Error::new(Cause::Transient, "the downloaded data does not match its ETag"));
            }
            _ => {}
        }
        Ok(chunk)
    }
}

/// A download that has had its answer.
pub struct Started {
    /// What has arrived ahead of the step's turn.
    pub spool: Option<io::Take<SpooledTempFile>>,
    /// What came after that, if the spool could not take it.
    pub unsaved: Bytes,
    /// `None` if that is all of it.
    pub rest: Option<Body>,
    pub transfer: Transfer,
    pub encoding: Encoding,
}

impl Started {
    pub fn new(body: Body) -> Self {
        let (transfer, encoding) = (Transfer::start(body.length), body.encoding);
        Self { spool: None, unsaved: Bytes::new(), rest: Some(body), transfer, encoding }
    }
}

pub struct BodyReader {
    spool: Option<io::Take<SpooledTempFile>>,
    rest: Option<Feed>,
    current: Bytes,
    /// Set at the end, so that a task that died is not taken for a complete download.
    end: Option<Result<()>>,
    transfer: Transfer,
    progress: ProgressDisplay,
}

/// A body that the network thread is reading.
struct Feed {
    chunks: mpsc::Receiver<Result<Option<Bytes>>>,
    is_checked: bool,
    _task: Task<()>,
}

impl Feed {
    fn start(mut body: Body, connections: Connections) -> Self {
        let ((sender, chunks), is_checked) = (mpsc::channel(CHUNKS_AHEAD), body.md5.is_some());
        let task = Task::spawn(async move {
            loop {
                let next = body.next(connections).await;
                let is_last = !matches!(next, Ok(Some(_)));
                if sender.send(next).await.is_err() || is_last {
                    break;
                }
            }
        });
        Self { chunks, is_checked, _task: task }
    }

    fn next(&mut self) -> Result<Option<Bytes>> {
        http::block_on(async {
            self.chunks.recv().await.ok_or_else(|| Error::permanent("the download was interrupted"))?
        })
    }
}

impl BodyReader {
    pub fn new(started: Started, connections: Connections, progress: ProgressDisplay) -> Self {
        let Started { spool, unsaved, rest, transfer, .. } = started;
        let rest = rest.map(|body| Feed::start(body, connections));
        Self { spool, rest, current: unsaved, end: None, transfer, progress }
    }

    /// The error of the transfer, if any. An error in the content is not one.
    pub fn transfer_error(mut self) -> Option<Error> {
        // A reader that gave up early may have met damage that only the ETag can prove.
        if self.rest.as_ref().is_some_and(|feed| feed.is_checked) {
            _ = io::copy(&mut self, &mut io::sink());
        }
        self.end?.err()
    }
}

impl Read for BodyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(spool) = &mut self.spool {
            match spool.read(buffer)? {
                0 if !buffer.is_empty() => self.spool = None,
                length => return Ok(length),
            }
        }
        while self.current.is_empty() {
            if let Some(end) = &self.end {
                return end.clone().map(|()| 0).map_err(io::Error::other);
            }
            match self.rest.as_mut().map_or(Ok(None), Feed::next) {
                Ok(Some(chunk)) => {
                    self.transfer.add(chunk.len());
                    self.progress.show(&self.transfer);
                    self.current = chunk;
                }
                Ok(None) => {
                    self.progress.finish(&self.transfer);
                    self.end = Some(Ok(()));
                }
                Err(error) => self.end = Some(Err(error)),
            }
        }
        let length = buffer.len().min(self.current.len());
        self.current.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}
