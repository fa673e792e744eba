//! A log file in the format of AWS's tools.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::rolling::RollingFile;
use super::target::{LogTarget, Message, MessageKind};
use super::{Level, masked, one_line, sink};
use crate::Layout;

/// The local time zone, read once, as libc does. `TimeZone::system` would list all of /usr/share/zoneinfo, and look
/// again later.
static ZONE: LazyLock<TimeZone> = LazyLock::new(|| {
    if std::env::var_os("TZ").is_some() {
        return TimeZone::system();
    }
    std::fs::read("/etc/localtime").ok().and_then(|data| TimeZone::tzif("Local", &data).ok()).unwrap_or(TimeZone::UTC)
});

#[derive(Clone, PartialEq)]
pub struct LogFile(RollingFile);

impl LogFile {
    pub fn new(layout: &Layout, name: &str, mode: u32) -> Self {
        // The zone is read now, so that a disk that hangs later cannot hold up a line that precedes the signal.
        LazyLock::force(&ZONE);
        let log = Self(RollingFile { path: layout.prepare().ok().map(|()| layout.log(name)), mode });
        log.send(Vec::new(), MessageKind::Line);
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
        let now = ZONE.to_datetime(Timestamp::now());
        let line = format!("{} {tag}[{level}] {}\n", now.strftime("%F %T,%3f"), one_line(&masked(message)));
        self.send(line.into_bytes(), MessageKind::Line);
    }

    /// The output of a running step, which the caller has masked.
    pub fn write(&self, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.send(bytes.to_vec(), MessageKind::StepOutput);
        }
    }

    /// The same for a daemon, whose step has ended.
    pub fn write_daemon_output(&self, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            self.send(bytes, MessageKind::Line);
        }
    }

    fn send(&self, bytes: Vec<u8>, kind: MessageKind) {
        super::to_tap(&bytes);
        sink::send(&LogTarget::File(self.0.clone()), Message { bytes, kind });
    }
}
