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
mod target;

use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use bar::Bar;
pub use cfn_boot_template::format::{counted, format_duration, one_line};
pub use excerpt::{ErrorLines, LAST_LINES, excerpt};
pub use file::LogFile;
pub use heartbeat::{Heartbeat, waiting_for};
pub use masks::*;

use crate::threads::lock;
use crate::{Failure, Layout};
use journald::{EntryFields, Journald};
use target::{LogTarget, LogWriter, Message, MessageKind};

pub const INIT_LOG: &str = "cfn-init.log";
pub const COMMAND_LOG: &str = "cfn-init-cmd.log";

static STATE: Mutex<LogState> = Mutex::new(LogState {
    file: None,
    is_verbose: false,
    journald: None,
    tap: None,
    waits_for_readers: false,
    has_bar: false,
});

/// Where this process logs. It is never locked during a write.
struct LogState {
    file: Option<LogFile>,
    is_verbose: bool,
    journald: Option<Journald>,
    tap: Option<Receiver>,
    waits_for_readers: bool,
    /// Whether a progress bar is on the last line of stderr.
    has_bar: bool,
}

/// A function that is given masked text. It must not log.
type Receiver = Arc<dyn Fn(String) + Send + Sync>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Debug,
    Info,
    Warning,
    Error,
}

pub fn start(layout: &Layout, name: &str, verbose: bool) {
    let file = LogFile::new(layout, name, 0o644);
    let mut state = lock(&STATE);
    (state.file, state.is_verbose) = (Some(file), verbose);
    if *layout == Layout::System && state.journald.is_none() {
        state.journald = Journald::detect();
    }
}

/// From now on `receiver`, instead of any earlier one, gets a masked copy of what this process writes to its log files.
/// It must not log. The files themselves must not leave the machine: other programs write unmasked text to them.
pub fn tap(receiver: impl Fn(String) + Send + Sync + 'static) {
    lock(&STATE).tap = Some(Arc::new(receiver));
}

/// For a command that signals nobody: from now on stdout and stderr wait for their reader, such as `less`, without a limit.
pub fn wait_for_readers() {
    if !std::mem::replace(&mut lock(&STATE).waits_for_readers, true) {
        sink::drain();
    }
}

/// Gives the output so far a moment to be written, so that it comes before what happens next.
pub fn flush() {
    sink::flush(sink::SHORT_WAIT);
}

pub fn debug(message: impl Display) {
    if lock(&STATE).is_verbose {
        record(Level::Debug, &message.to_string());
    }
}

/// For the log file alone.
pub fn info(message: impl Display) {
    if !is_quiet() {
        record(Level::Info, &message.to_string());
    }
}

/// For the log file, journald and stderr, as are `warn` and `error`.
pub fn notice(message: impl Display) {
    if !is_quiet() {
        announce(Level::Info, "", &message.to_string());
    }
}

tokio::task_local! {
    static QUIET: ();
}

/// Runs work that nobody waits for. Only its warnings are logged, and not its retries or what it waits for.
pub fn quietly<F: Future>(work: F) -> impl Future<Output = F::Output> {
    QUIET.scope((), work)
}

fn is_quiet() -> bool {
    QUIET.try_with(|()| ()).is_ok()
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
    let [config, section, result] = [config, section, result].map(str::to_owned);
    to_journald(line.trim_start(), EntryFields::Step { config, section, step: masked(step), result, seconds });
    to_stderr(&line);
}

/// The end of a run, with fields for journald.
pub fn outcome(line: &str, outcome: &str, exit_code: u8) {
    record(Level::Info, line);
    to_journald(line, EntryFields::Outcome { outcome: outcome.into(), exit_code });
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
    if lock(&STATE).file.is_none() {
        wait_for_readers();
    }
    to_stream(LogTarget::Stdout, text.as_ref().to_vec());
}

/// Writes to the serial console, which EC2 keeps for a while after the instance is gone.
pub fn console(message: &str) {
    let text: String = fit_to_show(message).lines().map(|line| format!("cfn-boot: {line}\n")).collect();
    sink::send(&LogTarget::Console, Message { bytes: text.into_bytes(), kind: MessageKind::Line });
    // The signal that follows can end the instance.
    sink::flush_one(&LogTarget::Console, Duration::from_secs(3));
}

/// One line for the console that a program reads, and that has no text from outside. It is not masked, since a secret
/// may be one of its words, and nobody waits long for it.
pub fn console_status(line: &str) {
    let bytes = format!("cfn-boot: {line}\n").into_bytes();
    sink::send(&LogTarget::Console, Message { bytes, kind: MessageKind::Status });
}

fn announce(level: Level, prefix: &str, message: &str) {
    let message = fit_to_show(message);
    message.lines().for_each(|line| record(level, line));
    to_journald(&message, EntryFields::Level(level));
    to_stderr(&format!("{prefix}{message}"));
    flush();
}

fn record(level: Level, message: &str) {
    let file = lock(&STATE).file.clone();
    if let Some(file) = file {
        file.line("", level, message);
    }
}

fn to_journald(message: &str, fields: EntryFields) {
    let Some(journald) = lock(&STATE).journald.clone() else { return };
    let kind = MessageKind::Entry(journald, fields.into());
    sink::send(&LogTarget::Journald, Message { bytes: message.into(), kind });
}

fn to_tap(bytes: &[u8]) {
    let Some(receiver) = lock(&STATE).tap.clone().filter(|_| !bytes.is_empty()) else { return };
    receiver(without_colours(&String::from_utf8_lossy(bytes)));
}

fn to_stderr(text: &str) {
    to_stream(LogTarget::Stderr, format!("{}{text}\n", bar::eraser()).into_bytes());
}

fn to_stream(stream: LogTarget, bytes: Vec<u8>) {
    let message = Message { bytes, kind: MessageKind::Line };
    if lock(&STATE).waits_for_readers {
        LogWriter::new(stream).write(vec![message], &drop);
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
