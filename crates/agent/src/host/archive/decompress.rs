//! Reads compressed data that consists of several streams, as parallel compressors write it.

use std::io::{self, BufRead, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use super::refusal;

/// Bytes that are no compressed stream. They are harmless after the end of the archive, and a sign of damage before it.
#[derive(Debug, thiserror::Error)]
#[error("the compressed data is followed by something else")]
pub struct TrailingData;

impl TrailingData {
    pub fn caused(error: &io::Error) -> bool {
        error.get_ref().is_some_and(|cause| cause.is::<Self>())
    }
}

/// One stream after another, with any zero padding between them. A `D` decodes one stream, and no byte beyond it.
pub struct Concatenated<R, D> {
    stream: Option<D>,
    magic: &'static [u8],
    start: fn(R) -> D,
    into_source: fn(D) -> R,
}

impl<R: BufRead, D> Concatenated<R, D> {
    pub fn new(source: R, magic: &'static [u8], start: fn(R) -> D, into_source: fn(D) -> R) -> Self {
        Self { stream: Some(start(source)), magic, start, into_source }
    }

    fn stream_after(&self, ended: D) -> io::Result<Option<D>> {
        let mut source = (self.into_source)(ended);
        while let padding @ 1.. = source.fill_buf()?.iter().take_while(|byte| **byte == 0).count() {
            source.consume(padding);
        }
        match source.fill_buf()? {
            [] => Ok(None),
            next if next.iter().zip(self.magic).all(|(found, magic)| found == magic) => Ok(Some((self.start)(source))),
            _ => Err(io::Error::new(io::ErrorKind::InvalidData, TrailingData)),
        }
    }
}

impl<R: BufRead, D: Read> Read for Concatenated<R, D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(mut stream) = self.stream.take() {
            match stream.read(buffer) {
                Ok(0) if !buffer.is_empty() => self.stream = self.stream_after(stream)?,
                read => {
                    self.stream = Some(stream);
                    return read;
                }
            }
        }
        Ok(0)
    }
}

pub struct Zstd<R> {
    source: R,
    frame: Option<FrameDecoder>,
}

impl<R> Zstd<R> {
    pub fn new(source: R) -> Self {
        Self { source, frame: None }
    }
}

impl<R: BufRead> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match &mut self.frame {
                Some(frame) if frame.can_collect() > 0 => return frame.read(buffer),
                Some(frame) if !frame.is_finished() => {
                    let one_block = BlockDecodingStrategy::UptoBlocks(1);
                    frame.decode_blocks(&mut self.source, one_block).map_err(io::Error::other)?;
                }
                Some(frame) if has_wrong_checksum(frame) => return Err(refusal("the zstd checksum does not match")),
                _ if self.source.fill_buf()?.is_empty() => return Ok(0),
                _ => self.frame = start_frame(&mut self.source)?,
            }
        }
    }
}

fn has_wrong_checksum(frame: &FrameDecoder) -> bool {
    frame.get_checksum_from_data().is_some_and(|sum| Some(sum) != frame.get_calculated_checksum())
}

/// `None` for a skippable frame, which is read to its end.
fn start_frame(source: &mut impl Read) -> io::Result<Option<FrameDecoder>> {
    let mut frame = FrameDecoder::new();
    match frame.init(&mut *source) {
        Ok(()) => Ok(Some(frame)),
        Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame { length, .. })) => {
            io::copy(&mut source.take(length.into()), &mut io::sink()).map(|_| None)
        }
        Err(error) => Err(io::Error::other(error)),
    }
}
