//! Ends the processes of one step, even those that have detached, and spares the daemons of earlier ones.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::time::{ClockId, clock_gettime};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

/// Between TERM and KILL.
pub const GRACE: Duration = Duration::from_secs(4);
const TICK_MILLISECONDS: u64 = 10;

/// A point in the order in which processes start. The pid orders those that start within one clock tick.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mark {
    tick: u64,
    pid: i32,
}

#[derive(Clone, Copy)]
struct Process {
    parent: i32,
    born: Mark,
    is_zombie: bool,
    ignores_term: bool,
}

impl Process {
    fn signal(&self, signal: Signal) {
        _ = kill(Pid::from_raw(self.born.pid), signal);
    }
}

/// Makes orphans this process's children instead of init's, so that they can still be found.
pub fn adopt_orphans() {
    _ = nix::sys::prctl::set_child_subreaper(true);
}

/// This process's parent, that one's parent, and so on.
pub fn ancestors() -> Vec<u32> {
    let all = processes();
    let parents = std::iter::successors(Some(Pid::parent().as_raw()), |pid| Some(all.get(pid)?.parent));
    parents.take(all.len() + 1).map(i32::cast_unsigned).collect()
}

impl Mark {
    pub fn now() -> Self {
        let uptime = clock_gettime(ClockId::CLOCK_BOOTTIME).map_or(Duration::ZERO, Duration::from);
        let last_pid =
            fs::read_to_string("/proc/loadavg").ok().and_then(|text| text.split_whitespace().last()?.parse().ok());
        Self { tick: uptime.as_millis() as u64 / TICK_MILLISECONDS, pid: last_pid.unwrap_or(0) }
    }

    /// Ends each child of this process that was born after the mark, with all its descendants.
    pub fn end_later_processes(self, grace: Duration) {
        let mut alive = self.later_processes();
        for signal in [Signal::SIGTERM, Signal::SIGCONT] {
            alive.iter().for_each(|process| process.signal(signal));
        }
        let kill_at = Instant::now() + grace;
        // A process stuck in the kernel ignores even KILL, and must not delay the signal.
        let give_up_at = kill_at + Duration::from_millis(400);
        while !alive.is_empty() && Instant::now() < give_up_at {
            if Instant::now() >= kill_at {
                alive.iter().for_each(|process| process.signal(Signal::SIGKILL));
            }
            std::thread::sleep(Duration::from_millis(10));
            alive = self.later_processes();
        }
    }

    pub fn has_later_processes(self) -> bool {
        !self.later_processes().is_empty()
    }

    /// Whether there are some, and TERM changes nothing for any of them.
    pub fn later_processes_ignore_term(self) -> bool {
        let later = self.later_processes();
        !later.is_empty() && later.iter().all(|process| process.ignores_term)
    }

    /// The living ones, parents first: a shell that outlived its killed child could exit with 0, and count as done.
    fn later_processes(self) -> Vec<Process> {
        let all = processes();
        let own = Pid::this().as_raw();
        let is_later = |process: &Process| {
            let mut ancestors = std::iter::successors(Some(process), |each| all.get(&each.parent)).take(all.len());
            ancestors.find(|each| each.parent == own).is_some_and(|child| child.born > self)
        };
        let mut later: Vec<_> =
            all.values().filter(|process| !process.is_zombie && is_later(process)).copied().collect();
        later.sort_by_key(|process| process.born);
        later
    }
}

fn processes() -> HashMap<i32, Process> {
    let read = |pid: i32| {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name before these fields may itself contain spaces and brackets.
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let born = Mark { tick: fields.get(19)?.parse().ok()?, pid };
        let ignored: u64 = fields.get(30).and_then(|mask| mask.parse().ok()).unwrap_or(0);
        let (is_zombie, ignores_term) =
            (fields.first() == Some(&"Z"), ignored & (1 << (Signal::SIGTERM as u32 - 1)) != 0);
        Some((pid, Process { parent: fields.get(1)?.parse().ok()?, born, is_zombie, ignores_term }))
    };
    // In a pid namespace without a /proc of its own, these numbers would name other processes.
    if fs::read_link("/proc/self").ok().and_then(|own| own.to_str()?.parse().ok()) != Some(Pid::this().as_raw()) {
        return HashMap::new();
    }
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter_map(read).collect()
}
