//! Everything that people read passes through here, so that secrets are masked in one place.
//! No function fails, and none blocks for long: output that cannot be written must not change the outcome of a boot.

mod bar;
mod excerpt;
mod file;
mod heartbeat;
mod journald;
mod masks;
mod rolling;
mod sink;
mod tap;
mod target;
mod time;

use std::fmt::Display;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use bar::Bar;
pub use cfn_boot_template::format::{counted, format_duration, one_line};
pub use excerpt::{ErrorLines, LAST_LINES, excerpt};
pub use file::LogFile;
pub use heartbeat::{Heartbeat, waiting_for};
pub use masks::*;
pub use tap::tap;

use crate::failure::Failure;
use crate::layout::Layout;
use crate::threads::lock;
use target::{Kind, Message, Target, Writer};

pub const INIT_LOG: &str = "cfn-init.log";
pub const COMMAND_LOG: &str = "cfn-init-cmd.log";

static FILE: Mutex<Option<LogFile>> = Mutex::new(None);
static VERBOSE: AtomicBool = AtomicBool::new(false);
static HAS_JOURNALD: AtomicBool = AtomicBool::new(false);
static WAITS_FOR_READERS: AtomicBool = AtomicBool::new(false);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

pub fn start(layout: &Layout, name: &str, verbose: bool) {
    *lock(&FILE) = Some(LogFile::new(layout, name, 0o644));
    VERBOSE.store(verbose, Ordering::Relaxed);
    HAS_JOURNALD.store(*layout == Layout::System && Path::new(journald::SOCKET).exists(), Ordering::Relaxed);
}

/// For a command that signals nobody: from now on stdout and stderr wait for their reader, such as `less`, without a limit.
pub fn wait_for_readers() {
    if !WAITS_FOR_READERS.swap(true, Ordering::Relaxed) {
        sink::drain();
    }
}

/// Gives the output so far a moment to be written, so that it comes before what happens next.
pub fn flush() {
    sink::flush(sink::SHORT_WAIT);
}

pub fn debug(message: impl Display) {
    if VERBOSE.load(Ordering::Relaxed) {
        record(Level::Debug, &message.to_string());
    }
}

/// For the log file alone.
pub fn info(message: impl Display) {
    record(Level::Info, &message.to_string());
}

/// For the log file, journald and stderr, as are `warn` and `error`.
pub fn notice(message: impl Display) {
    announce(Level::Info, "", &message.to_string());
}

pub fn warn(message: impl Display) {
    announce(Level::Warning, "warning: ", &message.to_string());
}

pub fn error(message: impl Display) {
    announce(Level::Error, "error: ", &message.to_string());
}

/// A finished step: `line` for stderr, and its parts as fields for journald.
pub fn step(line: &str, [config, section, step, result]: [&str; 4], seconds: f64) {
    let line = fit_to_show(line);
    let fields = [
        ("CFN_CONFIG", config),
        ("CFN_SECTION", section),
        ("CFN_STEP", &masked(step)),
        ("CFN_RESULT", result),
        ("CFN_SECONDS", &format!("{seconds:?}")),
    ];
    to_journald(Level::Info, line.trim_start(), &fields);
    to_stderr(&line);
}

/// The end of a run, with fields for journald.
pub fn outcome(line: &str, outcome: &str, exit_code: u8) {
    record(Level::Info, line);
    to_journald(Level::Info, line, &[("CFN_OUTCOME", outcome), ("CFN_EXIT_CODE", &exit_code.to_string())]);
    to_stderr(line);
    flush();
}

/// For stderr alone.
pub fn say(message: impl Display) {
    to_stderr(&fit_to_show(&message.to_string()));
    flush();
}

/// For stdout. A reader that has gone away, such as `head`, is no error.
pub fn print(text: impl AsRef<[u8]>) {
    // A command that keeps no log is a query, and this is its result.
    if lock(&FILE).is_none() {
        wait_for_readers();
    }
    to_stream(Target::Stdout, text.as_ref().to_vec());
}

/// Writes to the serial console, which EC2 keeps for a while after the instance is gone.
pub fn console(message: &str) {
    let text: String = fit_to_show(message).lines().map(|line| format!("cfn-boot: {line}\n")).collect();
    sink::send(&Target::Console, Message { bytes: text.into_bytes(), kind: Kind::Line });
    // The signal that follows can end the instance.
    sink::flush_one(&Target::Console, Duration::from_secs(3));
}

fn announce(level: Level, prefix: &str, message: &str) {
    let message = fit_to_show(message);
    message.lines().for_each(|line| record(level, line));
    to_journald(level, &message, &[]);
    to_stderr(&format!("{prefix}{message}"));
    flush();
}

fn record(level: Level, message: &str) {
    let file = lock(&FILE).clone();
    if let Some(file) = file {
        file.line("", level, message);
    }
}

fn to_journald(level: Level, message: &str, fields: &[(&str, &str)]) {
    if HAS_JOURNALD.load(Ordering::Relaxed) {
        sink::send(&Target::Journald, Message { bytes: journald::entry(level, message, fields), kind: Kind::Line });
    }
}

fn to_stderr(text: &str) {
    to_stream(Target::Stderr, format!("{}{text}\n", bar::eraser()).into_bytes());
}

fn to_stream(stream: Target, bytes: Vec<u8>) {
    let message = Message { bytes, kind: Kind::Line };
    if WAITS_FOR_READERS.load(Ordering::Relaxed) {
        Writer::new(stream).write(vec![message], &drop);
    } else {
        sink::send(&stream, message);
    }
}

/// For a failure that leaves this process, which alone knows the secrets.
pub fn masked_failure(failure: Failure) -> Failure {
    Failure { message: masked(&failure.message), ..failure }
}

/// Masked, and with no control character but the line break.
pub fn fit_to_show(text: &str) -> String {
    masked(text).split('\n').map(one_line).collect::<Vec<_>>().join("\n")
}
