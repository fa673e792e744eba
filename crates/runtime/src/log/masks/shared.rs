//! A file through which processes pass each other the fingerprints of their secrets.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use super::matcher::{FINGERPRINT_BYTES, Matcher};

pub struct SharedFile {
    file: File,
    /// In bytes, with the header.
    read: usize,
    /// How many of the matcher's fingerprints the file has.
    written: usize,
}

impl SharedFile {
    pub fn new(file: File) -> Self {
        Self { file, read: FINGERPRINT_BYTES, written: 0 }
    }

    /// Appends what is new in the matcher, and loads what is new in the file.
    /// If a write fails, the file is emptied: its readers must not take it for complete.
    pub fn exchange(&mut self, matcher: &mut Matcher) -> io::Result<()> {
        let length = self.file.seek(SeekFrom::End(0))? as usize;
        let unread = length.checked_sub(self.read).ok_or(io::ErrorKind::UnexpectedEof)?;
        let mut theirs = vec![0; unread - unread % FINGERPRINT_BYTES];
        self.file.read_exact_at(&mut theirs, self.read as u64)?;
        self.read += theirs.len();
        let sent = self.file.write_all(matcher.fingerprints()[self.written..].as_flattened());
        theirs.as_chunks().0.iter().for_each(|fingerprint| matcher.load(*fingerprint));
        self.written = matcher.fingerprints().len();
        sent.inspect_err(|_| _ = self.file.set_len(0))
    }
}
