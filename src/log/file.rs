//! A log file in the format of AWS's tools, which rolls at 5 MB and keeps five.

use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use super::{Level, masked, one_line};
use crate::layout::Layout;

const ROLL_AT: u64 = 5 << 20;
const KEPT: u32 = 5;

pub struct LogFile {
    path: PathBuf,
    mode: u32,
    file: Option<File>,
    size: u64,
}

impl LogFile {
    pub fn new(layout: &Layout, name: &str, mode: u32) -> Self {
        let mut log = Self { path: layout.log(name), mode, file: None, size: 0 };
        if layout.prepare().is_ok() {
            log.open();
        }
        log
    }

    pub fn duplicate(&self) -> Option<File> {
        self.file.as_ref()?.try_clone().ok()
    }

    pub fn line(&mut self, tag: &str, level: Level, message: &str) {
        let level = match level {
            Level::Debug => "DEBUG",
            Level::Info => "INFO",
            Level::Warning => "WARNING",
            Level::Error => "ERROR",
        };
        let now = jiff::ZonedDateTime::now();
        self.write(format!("{} {tag}[{level}] {}\n", now.strftime("%F %T,%3f"), one_line(&masked(message))).as_bytes());
    }

    /// The caller has masked the bytes.
    pub fn write(&mut self, bytes: &[u8]) {
        if self.file.is_some() && self.size + bytes.len() as u64 > ROLL_AT {
            self.roll(bytes.len() as u64);
        }
        if let Some(file) = &mut self.file
            && file.write_all(bytes).is_ok()
        {
            self.size += bytes.len() as u64;
        }
    }

    fn open(&mut self) {
        self.file = OpenOptions::new().append(true).create(true).mode(self.mode).open(&self.path).ok();
        self.size = self.file.as_ref().and_then(|file| file.metadata().ok()).map_or(0, |found| found.len());
    }

    fn roll(&mut self, coming: u64) {
        // Another process may have rolled it already.
        if fs::symlink_metadata(&self.path).is_ok_and(|found| found.is_file() && found.len() + coming > ROLL_AT) {
            let numbered = |number: u32| self.path.with_added_extension(number.to_string());
            // Renaming over a file makes ext4 write the new one out at once.
            _ = fs::remove_file(numbered(KEPT));
            for number in (1..KEPT).rev() {
                _ = fs::rename(numbered(number), numbered(number + 1));
            }
            _ = fs::rename(&self.path, numbered(1));
        }
        self.open();
    }
}
