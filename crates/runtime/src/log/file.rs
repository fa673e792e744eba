//! A log file in the format of AWS's tools.

use std::path::{Path, PathBuf};

use super::rolling::RollingFile;
use super::target::{Kind, Message, Target};
use super::{Level, masked, one_line, sink, time};
use crate::layout::Layout;

#[derive(Clone, PartialEq)]
pub struct LogFile(RollingFile);

impl LogFile {
    pub fn new(layout: &Layout, name: &str, mode: u32) -> Self {
        time::load_zone();
        let log = Self(RollingFile { path: layout.prepare().ok().map(|()| layout.log(name)), mode });
        log.send(Vec::new(), Kind::Line);
        log
    }

    pub fn at(path: PathBuf, mode: u32) -> Self {
        Self(RollingFile { path: Some(path), mode })
    }

    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    pub fn line(&self, tag: &str, level: Level, message: &str) {
        let level = match level {
            Level::Debug => "DEBUG",
            Level::Info => "INFO",
            Level::Warning => "WARNING",
            Level::Error => "ERROR",
        };
        let now = time::now();
        let line = format!("{} {tag}[{level}] {}\n", now.strftime("%F %T,%3f"), one_line(&masked(message)));
        self.send(line.into_bytes(), Kind::Line);
    }

    /// The output of a running step, which the caller has masked.
    pub fn write(&self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.send(bytes.to_vec(), Kind::StepOutput);
        }
    }

    /// The same for a daemon, whose step has ended.
    pub fn write_daemon_output(&self, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.send(bytes, Kind::Line);
        }
    }

    fn send(&self, bytes: Vec<u8>, kind: Kind) {
        super::to_tap(&bytes);
        sink::send(&Target::File(self.0.clone()), Message { bytes, kind });
    }
}
