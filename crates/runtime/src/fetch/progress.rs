//! Shows how far a long download has come: in the log, and as a bar on a terminal.

use std::time::{Duration, Instant};

use super::parts::LARGE;
use crate::log::{self, Bar};

/// A download that ends sooner shows nothing.
const FIRST_BAR: Duration = Duration::from_millis(500);
const FIRST_LINE: Duration = Duration::from_secs(2);
const BAR_INTERVAL: Duration = Duration::from_millis(200);
const LINE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Transfer {
    started: Instant,
    elapsed: Duration,
    received: u64,
    length: Option<u64>,
}

impl Transfer {
    pub fn start(length: Option<u64>) -> Self {
        Self { started: Instant::now(), elapsed: Duration::ZERO, received: 0, length }
    }

    pub fn add(&mut self, bytes: usize) {
        self.received += bytes as u64;
        self.elapsed = self.started.elapsed();
    }

    fn fraction(&self) -> Option<f64> {
        self.length.map(|length| self.received as f64 / length.max(1) as f64)
    }

    fn rate(&self) -> String {
        format!("{}/s", format_size(self.received as f64 / self.elapsed.as_secs_f64().max(0.001)))
    }

    fn describe(&self) -> String {
        let percent = (self.fraction().unwrap_or_default() * 100.0).floor();
        let of_length = self.length.map(|length| format!(" of {} ({percent}%)", format_size(length as f64)));
        format!("{}{}, {}", format_size(self.received as f64), of_length.unwrap_or_default(), self.rate())
    }
}

/// For the download that a step is waiting for.
pub struct ProgressDisplay {
    place: String,
    bar: Bar,
    /// When each is next due, from the start of the transfer.
    next_bar: Duration,
    next_line: Duration,
}

impl ProgressDisplay {
    pub fn new(place: String) -> Self {
        Self { place, bar: Bar::default(), next_bar: FIRST_BAR, next_line: FIRST_LINE }
    }

    pub fn show(&mut self, transfer: &Transfer) {
        if transfer.elapsed >= self.next_line {
            self.next_line = transfer.elapsed + LINE_INTERVAL;
            log::waiting_for(format!("{}; {}", self.place, transfer.describe()));
            self.write(format!("Downloading {}: {}", self.place, transfer.describe()));
        }
        if transfer.elapsed >= self.next_bar {
            self.next_bar = transfer.elapsed + BAR_INTERVAL;
            self.bar.draw(transfer.fraction(), &transfer.describe());
        }
    }

    pub fn finish(&self, transfer: &Transfer) {
        let has_shown_a_line = self.next_line > FIRST_LINE;
        if has_shown_a_line || transfer.received > LARGE {
            let (size, time) = (format_size(transfer.received as f64), log::format_duration(transfer.elapsed));
            let line = format!("Downloaded {}: {size} in {time}, {}", self.place, transfer.rate());
            if has_shown_a_line { self.write(line) } else { log::info(line) }
        }
    }

    fn write(&self, line: String) {
        if Bar::is_possible() { log::info(line) } else { log::notice(line) }
    }
}

fn format_size(bytes: f64) -> String {
    match bytes {
        ..999.5e3 => format!("{:.0} kB", bytes / 1e3),
        ..999.95e6 => format!("{:.1} MB", bytes / 1e6),
        _ => format!("{:.2} GB", bytes / 1e9),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transfer_is_described_with_what_is_known() {
        for (received, length, seconds, expected) in [
            (120_000_000, Some(3_200_000_000), 2, "120.0 MB of 3.20 GB (3%), 60.0 MB/s"),
            (999_999, Some(1_000_000), 10, "1.0 MB of 1.0 MB (99%), 100 kB/s"),
            (5_000, None, 5, "5 kB, 1 kB/s"),
            (0, Some(0), 0, "0 kB of 0 kB (0%), 0 kB/s"),
        ] {
            let transfer = Transfer { received, elapsed: Duration::from_secs(seconds), ..Transfer::start(length) };
            assert_eq!(transfer.describe(), expected);
        }
    }
}
