//! Downloads to a file. Unlike a stream, it takes long ranges at their offsets, and may take over a prefetch's file.

use std::fs::File;
use std::io::{self, BufReader};
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use super::body::Encoding;
use super::part::Storage;
use super::reader::BodyReader;
use super::{Fetcher, Payload, Prefetch, verified};
use crate::Result;
use cfn_boot_template::model::Download;

impl Fetcher {
    /// Downloads into what `create` makes, and returns that with the CRC-32 of the content. `create` may be called
    /// again. It returns an empty file that is open for reading and writing, or else the file that it is offered.
    pub fn save<T: AsRef<File>>(
        &self,
        download: &Download,
        prefetch: Option<Prefetch>,
        mut create: impl FnMut(Option<&File>) -> io::Result<T>,
    ) -> Result<(T, u32)> {
        self.transfer(download, prefetch, "save", |content| match content {
            Payload::Remote(body) if body.started.encoding == Encoding::Plain => {
                let target = create(body.started.spool.file.as_deref())?;
                write(body, target.as_ref()).map(|checksum| (target, checksum))
            }
            stream => verified(download, stream, |stream| {
                let target = create(None)?;
                io::copy(&mut BufReader::with_capacity(128 << 10, stream), &mut target.as_ref()).map(|_| target)
            }),
        })
    }
}

fn write(body: &mut BodyReader, target: &File) -> io::Result<u32> {
    let identity = |file: &File| file.metadata().map(|found| (found.dev(), found.ino()));
    let spool = &mut body.started.spool;
    let file = match &spool.file {
        Some(file) if identity(file)? == identity(target)? => file.clone(),
        _ => spool.copy_to(target).and_then(|()| target.try_clone())?.into(),
    };
    let mut digests = std::mem::take(&mut spool.digests);
    body.go_on(Storage::File(Arc::downgrade(&file)));
    while let Some(chunk) = body.next_chunk()? {
        chunk.save_in(&file, digests.length)?;
        digests.update(&chunk.bytes);
    }
    digests.verify()
}
