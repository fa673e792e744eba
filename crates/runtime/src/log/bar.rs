//! A progress bar on the last line of a terminal.

use std::io::{self, IsTerminal};

use super::target::LogTarget;
use super::{STATE, flush, one_line, to_stream};
use crate::threads::lock;

const WIDTH: usize = 24;
const ERASE_LINE: &str = "\r\x1b[K";
/// A line that wrapped could not be erased, so a narrow terminal is told to cut it off.
const WRAP_OFF: &str = "\x1b[?7l";
const WRAP_ON: &str = "\x1b[?7h";

/// The bar, which is erased when this is dropped.
#[derive(Default)]
pub struct Bar(());

impl Bar {
    pub fn is_possible() -> bool {
        io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
    }

    /// Without a fraction, it is the text alone.
    pub fn draw(&mut self, fraction: Option<f64>, text: &str) {
        if Self::is_possible() {
            let filled = fraction.map(|fraction| "#".repeat((fraction.min(1.0) * WIDTH as f64) as usize));
            let bar = filled.map(|filled| format!("[{filled:-<WIDTH$}] ")).unwrap_or_default();
            lock(&STATE).has_bar = true;
            let line = format!("{ERASE_LINE}{WRAP_OFF}  {bar}{}{WRAP_ON}", one_line(text));
            to_stream(LogTarget::Stderr, line.into_bytes());
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if lock(&STATE).has_bar {
            to_stream(LogTarget::Stderr, eraser().into());
            flush();
        }
    }
}

/// What has to come before a line, so that it takes the place of the bar.
pub(super) fn eraser() -> &'static str {
    if std::mem::take(&mut lock(&STATE).has_bar) { ERASE_LINE } else { "" }
}
