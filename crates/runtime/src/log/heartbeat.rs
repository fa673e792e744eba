//! Logs every 30 s what is still running.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::{Receiver, console, format_duration, notice};
use crate::threads::{self, lock};

const INTERVAL: Duration = Duration::from_secs(30);
/// EC2 keeps 64 KB of a console, so after this many lines it gets one for each `RARE_INTERVAL`.
const FREQUENT_CONSOLE_LINES: u32 = 20;
const RARE_INTERVAL: Duration = Duration::from_mins(5);

static PULSE: Mutex<Pulse> = Mutex::new(Pulse { current: None, has_thread: false, has_console: false, listener: None });

/// What the heartbeat's thread shares with the rest of the process.
struct Pulse {
    current: Option<CurrentWork>,
    has_thread: bool,
    has_console: bool,
    listener: Option<Receiver>,
}

struct CurrentWork {
    what: String,
    waiting_for: Option<String>,
    since: Instant,
    due: Instant,
}

/// Logs until it is dropped. There is one at a time.
pub struct Heartbeat(());

impl Heartbeat {
    /// The start of its lines on the console.
    pub const WAITING: &str = "waiting: ";

    pub fn start(what: impl Into<String>) -> Self {
        let (now, mut pulse) = (Instant::now(), lock(&PULSE));
        pulse.current = Some(CurrentWork { what: what.into(), waiting_for: None, since: now, due: now + INTERVAL });
        if !std::mem::replace(&mut pulse.has_thread, true) {
            _ = threads::spawn(beat);
        }
        Self(())
    }

    /// From now on the console is told too. The stack's own timeout ends an instance without a warning.
    pub fn copy_to_console() {
        lock(&PULSE).has_console = true;
    }

    /// From now on `listener` is told each `waiting_for`, masked.
    pub fn listen(listener: impl Fn(String) + Send + Sync + 'static) {
        lock(&PULSE).listener = Some(Arc::new(listener));
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        lock(&PULSE).current = None;
    }
}

/// Adds what the activity is waiting for to the next message.
pub fn waiting_for(what: impl Into<String>) {
    if super::is_quiet() {
        return;
    }
    let (what, listener) = (what.into(), lock(&PULSE).listener.clone());
    if let Some(listener) = listener {
        listener(super::one_line(&super::masked(&what)));
    }
    if let Some(activity) = &mut lock(&PULSE).current {
        activity.waiting_for = Some(what);
    }
}

impl CurrentWork {
    fn describe(&self) -> String {
        let reason = self.waiting_for.as_ref().map(|what| format!(", waiting for {what}")).unwrap_or_default();
        let time = format_duration(Duration::from_secs(self.since.elapsed().as_secs()));
        format!("{} is still running after {time}{reason}", self.what)
    }
}

/// The heartbeat's thread. The console has its own clock, since many short steps can outlast the stack's timeout too.
fn beat() {
    let (mut console_due, mut console_lines) = (Instant::now() + INTERVAL, 0);
    loop {
        let due = lock(&PULSE).current.as_ref().map_or(Instant::now() + INTERVAL, |activity| activity.due);
        std::thread::sleep(due.min(console_due).saturating_duration_since(Instant::now()));
        let now = Instant::now();
        let message = lock(&PULSE).current.as_mut().filter(|activity| activity.due <= now).map(|activity| {
            activity.due = now + INTERVAL;
            activity.describe()
        });
        message.into_iter().for_each(notice);
        if console_due <= now {
            console_lines += 1;
            console_due = now + if console_lines < FREQUENT_CONSOLE_LINES { INTERVAL } else { RARE_INTERVAL };
            let has_console = lock(&PULSE).has_console;
            let message = lock(&PULSE).current.as_ref().filter(|_| has_console).map(CurrentWork::describe);
            if let Some(message) = message {
                console(&format!("{}{}", Heartbeat::WAITING, message.replace('\n', " ")));
            }
        }
    }
}
