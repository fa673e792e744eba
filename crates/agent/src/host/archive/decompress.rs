//! Reads compressed data that consists of several streams, as parallel compressors write it.

use std::io::{self, BufRead, Read};

use bzip2::bufread::BzDecoder;
use flate2::bufread::GzDecoder;

use super::refusal;

/// It is harmless after the end of the archive, and a sign of damage before it.
#[derive(Debug, thiserror::Error)]
#[error("the compressed data is followed by something else")]
pub struct TrailingData;

impl TrailingData {
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// A decoder that reads one stream, and no byte beyond it.
pub trait Decoder: Read + Sized {
    type Source: BufRead;
    const MAGIC: &[u8];

    fn start(source: Self::Source) -> Self;

    fn into_source(self) -> Self::Source;
}

impl<R: BufRead> Decoder for GzDecoder<R> {
    type Source = R;
    const MAGIC: &[u8] = b"\x1f\x8b";

    fn start(source: R) -> Self {
        Self::new(source)
    }

    fn into_source(self) -> R {
        self.into_inner()
    }
}

impl<R: BufRead> Decoder for BzDecoder<R> {
    type Source = R;
    const MAGIC: &[u8] = b"BZh";

    fn start(source: R) -> Self {
        Self::new(source)
    }

    fn into_source(self) -> R {
        self.into_inner()
    }
}

/// One stream after another, with any zero padding between them.
pub struct Concatenated<S>(pub Option<S>);

impl<S: Decoder> Read for Concatenated<S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut stream) = self.0.take() {
            match stream.read(buffer) {
                Ok(0) if !buffer.is_empty() => self.0 = next_stream(stream.into_source())?,
                read => {
                    self.0 = Some(stream);
                    return read;
                }
            }
        }
        Ok(0)
    }
}

fn next_stream<S: Decoder>(mut source: S::Source) -> io::Result<Option<S>> {
    while let padding @ 1.. = source.fill_buf()?.iter().take_while(|byte| **byte == 0).count() {
        source.consume(padding);
    }
    match source.fill_buf()? {
        [] => Ok(None),
        next if next.iter().zip(S::MAGIC).all(|(found, magic)| found == magic) => Ok(Some(S::start(source))),
        _ => Err(io::Error::new(io::ErrorKind::InvalidData, TrailingData)),
    }
}

pub struct Zstd<R> {
    source: R,
    frame: Option<ruzstd::decoding::FrameDecoder>,
}

impl<R> Zstd<R> {
    pub fn new(source: R) -> Self {
        Self { source, frame: None }
    }
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
        use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};
        loop {
            match &mut self.frame {
                Some(frame) if frame.can_collect() > 0 => return frame.read(buffer),
                Some(frame) if !frame.is_finished() => {
                    frame
                        .decode_blocks(&mut self.source, BlockDecodingStrategy::UptoBlocks(1))
                        .map_err(io::Error::other)?;
                }
                Some(frame)
                    if frame
                        .get_checksum_from_data()
                        .is_some_and(|sum| Some(sum) != frame.get_calculated_checksum()) =>
                {
                    return Err(refusal("the zstd checksum does not match"));
                }
                _ if self.source.fill_buf()?.is_empty() => return Ok(0),
                _ => {
                    let mut frame = FrameDecoder::new();
                    self.frame = match frame.init(&mut self.source) {
                        Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                            length,
                            ..
                        })) => {
                            io::copy(&mut (&mut self.source).take(length.into()), &mut io::sink())?;
                            None
                        }
                        started => Some(started.map(|()| frame).map_err(io::Error::other)?),
                    };
                }
            }
        }
    }
}
