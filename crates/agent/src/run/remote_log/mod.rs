//! The supervisor's copy of the masked log, for `--report` and `--log-group`. It does not depend on the disk.

mod buffer;
mod stream;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::journal::Request;
use buffer::Buffer;
use cfn_boot_runtime::evidence::marker::Marker;
use cfn_boot_runtime::log;
use cfn_boot_runtime::threads::lock;
use cfn_boot_template::plan::Label;
use stream::Streamer;

#[derive(Clone, Default)]
pub struct RemoteLog {
    for_report: Option<Arc<Mutex<Buffer>>>,
    streamer: Option<Arc<Streamer>>,
}

impl RemoteLog {
    pub fn is_wanted(request: &Request) -> bool {
        request.report.is_some() || request.log_group.is_some()
    }

    /// Collects this process's log from now on. It starts no thread.
    pub fn collect(request: Option<&Request>) -> Self {
        let Some(request) = request.filter(|request| Self::is_wanted(request)) else { return Self::default() };
        let remote = Self {
            for_report: request.report.as_ref().map(|_| Arc::default()),
            streamer: request.log_group.clone().map(|group| Streamer::new(group, request.access.clone())),
        };
        let receiver = remote.clone();
        log::tap(move |text| receiver.add(&text));
        remote.mark(&Marker::Running { step: None });
        remote
    }

    /// Starts a thread, so the worker must have been forked.
    pub fn start_streaming(&self) {
        self.streamer.iter().for_each(Streamer::start);
    }

    /// Takes masked text, and never waits for the network.
    pub fn add(&self, text: &str) {
        self.for_report.iter().for_each(|buffer| lock(buffer).add(text));
        self.streamer.iter().for_each(|streamer| streamer.add(text));
    }

    pub fn mark_step(&self, step: Option<&Label>) {
        if self.streamer.is_some() {
            self.mark(&Marker::Running { step: step.map(Label::to_string) });
        }
    }

    pub fn mark(&self, marker: &Marker) {
        self.streamer.iter().for_each(|streamer| streamer.add(&marker.to_line()));
    }

    /// Waits until CloudWatch Logs has everything, or refuses, or `limit` has passed. Returns whether it has.
    pub fn flush(&self, limit: Duration) -> bool {
        self.streamer.as_ref().is_none_or(|streamer| streamer.flush(limit))
    }

    pub fn text(&self) -> String {
        self.for_report.as_ref().map(|buffer| lock(buffer).text()).unwrap_or_default()
    }
}
