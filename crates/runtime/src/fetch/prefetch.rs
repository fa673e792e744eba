//! Downloads that start before their step, which takes over from where they have got to. One that has had its answer
//! is kept, since its link may work only once. If one fails, the step downloads the file again.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::watch;

use super::body::Body;
use super::part::Storage;
use super::queue::{Load, PAUSE, Ticket};
use super::reader::Started;
use super::server::DownloadServer;
use super::{Fetcher, Timing, early, spool};
use crate::http::{self, Cause, Result, Task};
use crate::log;
use cfn_boot_template::model::{Download, Location};

pub struct Prefetch {
    task: Task<Result<Option<Started>>>,
    ahead: watch::Sender<()>,
    server: Arc<DownloadServer>,
}

/// What the task of a prefetch works with.
pub(super) struct Job {
    pub download: Download,
    pub server: Arc<DownloadServer>,
    pub ticket: Arc<Ticket>,
    /// Tells that the step's turn has come, by its sender being dropped.
    turn: watch::Receiver<()>,
}

impl Prefetch {
    /// For a step before the [horizon](Fetcher::move_horizon).
    pub fn start(fetcher: &Fetcher, download: &Download, step: usize) -> Self {
        let usual = fetcher.clone();
        Self::spawn(fetcher, download, step, async move |job| read_ahead(&usual, job).await)
    }

    /// For a step beyond the horizon, if the download [is pinned](Fetcher::may_start_early). If the early try
    /// fails, it becomes a usual prefetch when the horizon has passed the step.
    pub fn start_early(fetcher: &Fetcher, download: &Download, step: usize) -> Self {
        let (usual, early) = (fetcher.clone(), fetcher.for_early_tries());
        Self::spawn(fetcher, download, step, async move |mut job| {
            if let Some(started) = log::quietly(early::try_once(&early, &mut job)).await {
                return Ok(Some(started));
            }
            job.ticket.set(Load::Idle);
            job.ticket.until_near().await;
            read_ahead(&usual, Job { ticket: job.ticket.renewed(), ..job }).await
        })
    }

    fn spawn<F>(fetcher: &Fetcher, download: &Download, step: usize, work: impl FnOnce(Job) -> F) -> Self
    where
        F: Future<Output = Result<Option<Started>>> + Send + 'static,
    {
        let ((ahead, turn), server) = (watch::channel(()), fetcher.server_of(download));
        server.later_steps.fetch_add(1, Relaxed);
        let job = Job { download: download.clone(), server: server.clone(), ticket: fetcher.queue.join(step), turn };
        Self { task: Task::spawn(work(job)), ahead, server }
    }

    /// `None` if the step has to start afresh. An earlier step may have removed the cause of an error, so only
    /// throttling counts as a try.
    pub(super) fn take_over(self, fetcher: &Fetcher) -> Option<Result<Started>> {
        drop(self.ahead);
        self.server.later_steps.fetch_sub(1, Relaxed);
        match http::block_on(self.task.join()).ok()?.transpose()? {
            Ok(mut started) => {
                started.rest.iter_mut().for_each(|body| body.hand_to(fetcher));
                Some(Ok(started))
            }
            Err(error) => (error.cause == Cause::Throttled).then_some(Err(error)),
        }
    }
}

async fn read_ahead(fetcher: &Fetcher, mut job: Job) -> Result<Option<Started>> {
    let server = job.server.clone();
    let _connection = tokio::select! {
        biased;
        permit = fetcher.connections.acquire() => permit,
        _ = job.turn.changed() => return Ok(None),
    };
    let may_start = !matches!(job.download.location, Location::Web(_)) || spool::room() > fetcher.least_free;
    let Some(_under_way) = server.admit(Timing::Usual).filter(|_| may_start) else { return Ok(None) };
    let body =
        server.await_answer(Body::open(fetcher, &job.download, job.ticket.clone())).await.inspect_err(|error| {
            if error.cause == Cause::Throttled {
                server.stop_sharing();
            }
        })?;
    job.receive(Started::new(body, job.download.sha256, Timing::Usual), fetcher.least_free).await
}

impl Job {
    /// Fills the spool until the download ends or its turn comes. Returns `None` if there is no room for it, and the
    /// running step needs its connection.
    pub async fn receive(&mut self, mut started: Started, least_free: u64) -> Result<Option<Started>> {
        let Some(body) = &mut started.rest else { return Ok(Some(started)) };
        let (is_long, spool) = (body.load() != Load::Short, &mut started.spool);
        // The step may have to make a second copy.
        let needed = body.length.unwrap_or(0).saturating_mul(2).saturating_add(least_free);
        let file = (is_long && spool.room() > needed).then(|| spool.move_to_disk().ok()).flatten();
        let storage = file.map(|file| Storage::File(Arc::downgrade(file)));
        if is_long && storage.is_none() {
            self.ticket.set(Load::Idle);
        }
        let mut last = 0;
        loop {
            if is_long {
                tokio::select! {
                    biased;
                    _ = self.turn.changed() => break,
                    () = self.ticket.give_way(last), if storage.is_some() => {}
                    () = self.server.is_needed(), if storage.is_none() => return Ok(None),
                    () = tokio::time::sleep(PAUSE), if storage.is_none() => {}
                }
            }
            let Some(chunk) = body.next(storage.as_ref()).await? else {
                started.rest = None;
                break;
            };
            last = chunk.bytes.len();
            started.transfer.add(last);
            if (spool.file.is_none() || spool.room() > least_free) && spool.add(&chunk).is_ok() {
                continue;
            }
            started.unsaved = Some(chunk);
            self.ticket.set(Load::Idle);
            tokio::select! {
                biased;
                _ = self.turn.changed() => break,
                () = self.server.is_needed() => return Ok(None),
            }
        }
        self.ticket.set(Load::Idle);
        Ok(Some(started))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aws::{Access, Aws};

    /// Over a hundred may wait at once.
    #[test]
    fn one_that_waits_is_small() {
        let fetcher = Fetcher::new(Aws::new(Access::default()), &[]);
        let download = Download::from(Location::parse("https://h/a").unwrap());
        let (server, ticket, turn) = (fetcher.server_of(&download), fetcher.queue.join(1), watch::channel(()).1);
        let mut job = Job { download, server, ticket, turn };
        let early = size_of_val(&early::try_once(&fetcher, &mut job));
        let sizes = [early, size_of_val(&read_ahead(&fetcher, job))];
        assert!(sizes.iter().all(|size| *size < 8 << 10), "{sizes:?}");
    }
}
