//! Gives decompressing and writing files a thread each, since they take about as long as each other.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{self, Receiver};

use cfn_boot_runtime::threads;

/// Small enough that the allocator does not call mmap for each buffer.
const CHUNK: usize = 96 << 10;
const CHUNKS_AHEAD: usize = 8;

/// Reads `source` on this thread while `consume` takes its bytes, and its error, on another if there can be one.
pub fn relay(mut source: impl Read, mut consume: impl FnMut(&mut dyn Read) -> io::Result<()> + Send) -> io::Result<()> {
    let (sender, chunks) = mpsc::sync_channel(CHUNKS_AHEAD);
    threads::note_start();
    let relayed = std::thread::scope(|scope| {
        let take = || consume(&mut Relayed { chunks, current: Cursor::default() });
        let consumer = threads::builder().and_then(|thread| thread.spawn_scoped(scope, take)).ok()?;
        loop {
            let mut chunk = vec![0; CHUNK];
            let read = source.read(&mut chunk).inspect(|length| chunk.truncate(*length));
            let is_last = !matches!(read, Ok(1..));
            if sender.send(read.map(|_| chunk)).is_err() || is_last {
                break;
            }
        }
        drop(sender);
        Some(consumer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    relayed.unwrap_or_else(|| consume(&mut source))
}

struct Relayed {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: Cursor<Vec<u8>>,
}

impl Read for Relayed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = Cursor::new(self.chunks.recv().unwrap_or_else(|_| Ok(Vec::new()))?);
        }
        self.current.read(buffer)
    }
}
