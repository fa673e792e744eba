//! The downloads that are under way, in the order of their steps. A later one gives way to an earlier one, so that a
//! prefetch never takes the network from the step that is running.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::timeout;

use crate::threads::lock;

/// How many long downloads are read at full speed, since a connection's buffers grow with what it carries.
const MOST_LONG: usize = 8;
/// A download that gives way reads so much in each `PAUSE`, so that the server does not close its connection.
const TRICKLE: usize = 32 << 10;
pub const PAUSE: Duration = Duration::from_secs(1);

/// What a download asks of the network.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Load {
    /// Its answer has not come, so it may be any of the others.
    Unknown,
    Short,
    Long,
    /// Long, and read in parallel ranges.
    Parts,
    /// It has ended, or waits for its turn.
    Idle,
}

#[derive(Default)]
pub struct DownloadQueue {
    state: watch::Sender<Loads>,
    tickets: AtomicUsize,
    /// Held by the one early try that watches the traffic of other programs.
    pub watcher: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Loads {
    /// By step and by the number of the ticket. None is idle.
    by_step: BTreeMap<(usize, usize), Load>,
    /// The first step that is still behind a command or another step that can affect its download.
    horizon: usize,
    others_download: bool,
}

/// A download's place in the queue.
pub struct Ticket {
    queue: Arc<DownloadQueue>,
    step: usize,
    number: usize,
    last_read: Mutex<Instant>,
}

impl DownloadQueue {
    pub fn move_horizon(&self, step: usize) {
        self.state.send_if_modified(|state| std::mem::replace(&mut state.horizon, step) != step);
    }

    pub fn set_others_download(&self, is_so: bool) {
        self.state.send_if_modified(|state| std::mem::replace(&mut state.others_download, is_so) != is_so);
    }

    /// For the download that the running step waits for.
    pub fn join_first(self: &Arc<Self>) -> Arc<Ticket> {
        self.join(0)
    }

    pub fn join(self: &Arc<Self>, step: usize) -> Arc<Ticket> {
        let (queue, number) = (self.clone(), self.tickets.fetch_add(1, Relaxed));
        let ticket = Ticket { queue, step, number, last_read: Instant::now().into() };
        ticket.set(Load::Unknown);
        ticket.into()
    }
}

impl Ticket {
    pub fn set(&self, load: Load) {
        let key = (self.step, self.number);
        self.queue.state.send_modify(|state| match load {
            Load::Idle => _ = state.by_step.remove(&key),
            _ => _ = state.by_step.insert(key, load),
        });
    }

    /// The same place, for a new try.
    pub fn renewed(&self) -> Arc<Self> {
        self.queue.join(self.step)
    }

    pub fn note_read(&self) {
        *lock(&self.last_read) = Instant::now();
    }

    pub fn silent_for(&self) -> Duration {
        lock(&self.last_read).elapsed()
    }

    pub fn may_use_ranges(&self) -> bool {
        self.may_use_ranges_in(&self.queue.state.borrow())
    }

    /// The wait before the next chunk of a long download. `last` is the length of the chunk before it.
    pub async fn give_way(&self, last: usize) {
        self.trickle(last, self.until(|state| self.may_read_in(state))).await;
    }

    /// The same for a range.
    pub async fn give_way_in_range(&self, last: usize) {
        self.trickle(last, self.until(|state| self.may_use_ranges_in(state))).await;
    }

    /// Waits as long as a chunk takes at a trickle, or until `end`. The wait does not count as silence.
    async fn trickle(&self, length: usize, end: impl Future<Output = ()>) {
        let mut end = pin!(end);
        for _ in 0..=length / TRICKLE {
            if timeout(PAUSE, &mut end).await.is_ok() {
                break;
            }
            self.note_read();
        }
    }

    /// Ends once no step that can affect the download is left before its own.
    pub async fn until_near(&self) {
        self.until(|state| self.step < state.horizon).await;
    }

    async fn until(&self, condition: impl FnMut(&Loads) -> bool) {
        _ = self.queue.state.subscribe().wait_for(condition).await;
    }

    fn earlier<'a>(&self, state: &'a Loads) -> impl Iterator<Item = (usize, Load)> + 'a {
        state.by_step.range(..(self.step, 0)).map(|((step, _), load)| (*step, *load))
    }

    /// One beyond the horizon gives way to every download before the horizon, and to those of other programs.
    fn may_read_in(&self, state: &Loads) -> bool {
        let is_near = |step| step < state.horizon;
        let long = self.earlier(state).filter(|(_, load)| matches!(load, Load::Long | Load::Parts));
        let is_network_free = || !state.others_download && !self.earlier(state).any(|(step, _)| is_near(step));
        long.count() < MOST_LONG && (is_near(self.step) || is_network_free())
    }

    /// One download at a time uses ranges, which bounds the connections and their buffers.
    fn may_use_ranges_in(&self, state: &Loads) -> bool {
        self.may_read_in(state) && !self.earlier(state).any(|(_, load)| matches!(load, Load::Unknown | Load::Parts))
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.set(Load::Idle);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn may_read(ticket: &Ticket) -> bool {
        ticket.may_read_in(&ticket.queue.state.borrow())
    }

    #[test]
    fn the_ranges_go_to_the_earliest_step_that_may_need_them() {
        let queue = Arc::new(DownloadQueue::default());
        queue.move_horizon(9);
        let (later, earlier) = (queue.join(5), queue.join(3));
        later.set(Load::Parts);
        assert!(earlier.may_use_ranges() && !later.may_use_ranges() && may_read(&later));
        earlier.set(Load::Long);
        assert!(later.may_use_ranges());
        let running = queue.join_first();
        running.set(Load::Parts);
        assert!(running.may_use_ranges() && !later.may_use_ranges());
        drop(running);
        assert!(later.may_use_ranges());
    }

    #[test]
    fn a_download_beyond_the_horizon_waits_for_any_before_it() {
        let queue = Arc::new(DownloadQueue::default());
        queue.move_horizon(4);
        let (near, far, farther) = (queue.join(3), queue.join(5), queue.join(6));
        [&near, &far, &farther].iter().for_each(|ticket| ticket.set(Load::Long));
        assert!(may_read(&near) && !may_read(&far) && !may_read(&farther));
        near.set(Load::Idle);
        assert!(may_read(&far) && may_read(&farther));
        queue.move_horizon(6);
        assert!(may_read(&far) && !may_read(&farther));
        far.set(Load::Idle);
        queue.set_others_download(true);
        assert!(may_read(&far) && !may_read(&farther));
        queue.set_others_download(false);
        assert!(may_read(&farther));
    }
}
