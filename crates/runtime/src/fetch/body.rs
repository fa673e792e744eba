//! A download's bytes, checked against S3's ETag.

use std::sync::Arc;

use bytes::Bytes;
use md5::{Digest, Md5};
use reqwest::header::{CONTENT_ENCODING, HeaderMap};

use super::Fetcher;
use super::digests::hex;
use super::part::{Chunk, Storage};
use super::parts::Parts;
use super::queue::{Load, Ticket};
use super::range::{FileVersion, RangeReader, is_partial};
use crate::aws::s3;
use crate::http::{Cause, Error, Response, Result};
use cfn_boot_template::model::{Download, Location};

/// The length up to which a download never has to give way to another.
const SHORT: u64 = 256 << 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Plain,
    Gzip,
}

pub struct Body {
    source: BodySource,
    md5: Option<(String, Md5)>,
    pub encoding: Encoding,
    pub length: Option<u64>,
    pub ticket: Arc<Ticket>,
}

enum BodySource {
    Memory(Option<Bytes>),
    /// A broken connection ends it.
    Response(Box<Response>),
    Resumable(Box<RangeReader>),
    Parts(Box<Parts>),
}

impl Body {
    /// One try. Its future is boxed, so that a prefetch that only waits takes little memory.
    pub fn open(fetcher: &Fetcher, download: &Download, ticket: Arc<Ticket>) -> impl Future<Output = Result<Self>> {
        Box::pin(Self::open_any(fetcher, download, ticket))
    }

    async fn open_any(fetcher: &Fetcher, download: &Download, ticket: Arc<Ticket>) -> Result<Self> {
        let secret = |value: Vec<u8>, ticket| Self {
            length: Some(value.len() as u64),
            source: BodySource::Memory(Some(value.into())),
            md5: None,
            encoding: Encoding::Plain,
            ticket,
        };
        let body = match &download.location {
            Location::Parameter(name) => secret(Box::pin(fetcher.stores.parameter(&fetcher.aws, name)).await?, ticket),
            Location::Secret(id) => secret(Box::pin(fetcher.stores.secret(&fetcher.aws, id)).await?, ticket),
            _ => Self::request(fetcher, download, ticket).await?,
        };
        body.ticket.note_read();
        body.ticket.set(body.load());
        Ok(body)
    }

    async fn request(fetcher: &Fetcher, download: &Download, ticket: Arc<Ticket>) -> Result<Self> {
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
                BodySource::Parts(Parts::new(RangeReader::whole(version, response), length, ticket.clone()).into())
            }
            (Some(version), _) => BodySource::Resumable(RangeReader::whole(version, response).into()),
            (None, _) => BodySource::Response(response.into()),
        };
        Ok(Self { source, md5, encoding: if is_gzip { Encoding::Gzip } else { Encoding::Plain }, length, ticket })
    }

    pub fn load(&self) -> Load {
        match (&self.source, self.length) {
            (BodySource::Parts(_), _) => Load::Parts,
            (_, Some(..=SHORT)) => Load::Short,
            _ => Load::Long,
        }
    }

    pub fn has_md5(&self) -> bool {
        self.md5.is_some()
    }

    /// Makes it the download of the running step, whose `fetcher` sends any further requests.
    pub fn hand_to(&mut self, fetcher: &Fetcher) {
        self.ticket.set(self.load());
        match &mut self.source {
            BodySource::Memory(_) | BodySource::Response(_) => {}
            BodySource::Resumable(reader) => reader.version.fetcher = fetcher.clone(),
            BodySource::Parts(parts) => parts.hand_to(fetcher),
        }
    }

    /// `storage` is for the ranges of a large file. Without it there is one connection.
    pub async fn next(&mut self, storage: Option<&Storage>) -> Result<Option<Chunk>> {
        let chunk = match &mut self.source {
            BodySource::Memory(whole) => whole.take().map(Chunk::from),
            BodySource::Response(response) => response.chunk().await?.map(Chunk::from),
            BodySource::Resumable(reader) => reader.next().await?.map(Chunk::from),
            BodySource::Parts(parts) => parts.next(storage).await?,
        };
        self.ticket.note_read();
        match (&chunk, &mut self.md5) {
            (Some(chunk), Some((_, hash))) => hash.update(&chunk.bytes),
            (None, Some((wanted, hash))) if hex(&hash.clone().finalize()) != *wanted => {
                return Err(Error::new(Cause::Transient, "the downloaded data does not match its ETag"));
            }
            _ => {}
        }
        Ok(chunk)
    }
}
