//! Logs every 30 s what is still running.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, Once, OnceLock};
use std::time::{Duration, Instant};

use super::{console, format_duration, notice};
use crate::threads::{self, lock};

const INTERVAL: Duration = Duration::from_secs(30);
/// EC2 keeps 64 KB of a console, so after this many lines it gets one for each `RARE_INTERVAL`.
const FREQUENT_CONSOLE_LINES: u32 = 20;
const RARE_INTERVAL: Duration = Duration::from_mins(5);

static HAS_CONSOLE: AtomicBool = AtomicBool::new(false);
static CURRENT: Mutex<Option<Activity>> = Mutex::new(None);
static LISTENER: OnceLock<Box<dyn Fn(String) + Send + Sync>> = OnceLock::new();

struct Activity {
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
        static THREAD: Once = Once::new();
        let now = Instant::now();
        *lock(&CURRENT) = Some(Activity { what: what.into(), waiting_for: None, since: now, due: now + INTERVAL });
        THREAD.call_once(|| _ = threads::spawn(beat));
        Self(())
    }

    /// From now on the console is told too. The stack's own timeout ends an instance without a warning.
    pub fn copy_to_console() {
        HAS_CONSOLE.store(true, Ordering::Relaxed);
    }

    /// From now on `listener` is told each `waiting_for`, masked.
    pub fn listen(listener: impl Fn(String) + Send + Sync + 'static) {
        _ = LISTENER.set(Box::new(listener));
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        *lock(&CURRENT) = None;
    }
}

/// Adds what the activity is waiting for to the next message.
pub fn waiting_for(what: impl Into<String>) {
    let what = what.into();
    if let Some(listener) = LISTENER.get() {
        listener(super::one_line(&super::masked(&what)));
    }
    if let Some(activity) = &mut *lock(&CURRENT) {
        activity.waiting_for = Some(what);
    }
}

impl Activity {
    fn describe(&self) -> String {
        let reason = self.waiting_for.as_ref().map(|what| format!(", waiting for {what}")).unwrap_or_default();
        let time = format_duration(Duration::from_secs(self.since.elapsed().as_secs()));
        format!("{} is still running after {time}{reason}", self.what)
    }
}

/// The console has a clock of its own, since many short steps can outlast the stack's timeout too.
fn beat() {
    let (mut console_due, mut console_lines) = (Instant::now() + INTERVAL, 0);
    loop {
        let due = lock(&CURRENT).as_ref().map_or(Instant::now() + INTERVAL, |activity| activity.due);
        std::thread::sleep(due.min(console_due).saturating_duration_since(Instant::now()));
        let now = Instant::now();
        let message = lock(&CURRENT).as_mut().filter(|activity| activity.due <= now).map(|activity| {
            activity.due = now + INTERVAL;
            activity.describe()
        });
        message.into_iter().for_each(notice);
        if console_due <= now {
            console_lines += 1;
            console_due = now + if console_lines < FREQUENT_CONSOLE_LINES { INTERVAL } else { RARE_INTERVAL };
            let message =
                lock(&CURRENT).as_ref().filter(|_| HAS_CONSOLE.load(Ordering::Relaxed)).map(Activity::describe);
            message
                .into_iter()
                .for_each(|message| console(&format!("{}{}", Heartbeat::WAITING, message.replace('\n', " "))));
        }
    }
}
