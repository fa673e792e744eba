//! Delivers the outcome: the report first, then each signal. It needs no thread and starts no process.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::attempt::{Sent, SignalAttempt, message_of};
use super::channel::EventReceiver;
use super::remote_log::RemoteLog;
use super::report;
use crate::journal::{Delivery, Journal, Receipt, Record, Run};
use crate::signal::{HookFacts, SignalTarget, TargetKind};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::cloudformation::Resource;
use cfn_boot_runtime::diagnosis;
use cfn_boot_runtime::failure::Failure;
use cfn_boot_runtime::http::{self, Error, Task};
use cfn_boot_runtime::layout::Layout;
use cfn_boot_runtime::log::{self, Heartbeat};

const REPORT_TIMEOUT: Duration = Duration::from_secs(12);
/// How long a delivery continues after this process has been asked to stop.
const LAST_CHANCE: Duration = Duration::from_secs(10);
/// ABANDON terminates the instance, so the other signals are sent first.
const HEAD_START: Duration = Duration::from_secs(15);
/// How soon such a request to stop is noticed.
const POLL: Duration = Duration::from_millis(100);

type UnderWay<'a> = BTreeMap<TargetKind, Pin<Box<dyn Future<Output = http::Result<Sent>> + 'a>>>;

pub struct SignalSender<'a> {
    pub aws: &'a Arc<Aws>,
    pub layout: &'a Layout,
    pub remote_log: &'a RemoteLog,
    /// Why the worker could not find the stack's resource, if asking again now would not help.
    pub unresolvable: Option<&'a str>,
    pub takes_no_signal: Option<&'a Resource>,
    pub hook: &'a HookFacts,
}

impl SignalSender<'_> {
    /// `hook_heartbeats` go on until the hook has had its answer.
    pub fn deliver(
        &self,
        run: &mut Run,
        journal: &mut Journal,
        wakes: &mut EventReceiver,
        mut hook_heartbeats: Option<Task<()>>,
    ) {
        let Some(request) = run.request().cloned() else { return };
        if run.deliveries.is_empty() {
            report::upload(self.aws, run, self.remote_log, REPORT_TIMEOUT);
        }
        let mut unsent = run.undelivered();
        if let Some(why) = self.unresolvable.filter(|_| unsent.contains(&TargetKind::Stack)) {
            unsent.retain(|kind| *kind != TargetKind::Stack);
            self.settle(TargetKind::Stack, Err(Error::permanent(why)), run, journal);
        }
        let last_errors: RefCell<BTreeMap<_, _>> =
            RefCell::new(unsent.iter().map(|kind| (*kind, Error::permanent("no answer came"))).collect());
        let _heartbeat = (!unsent.is_empty()).then(|| Heartbeat::start("the delivery of the signal"));
        let (mut under_way, started) = (UnderWay::new(), Instant::now());
        let mut until = started + request.signal_timeout();
        let hook_at = started + HEAD_START.min((until - started) / 2);
        while !last_errors.borrow().is_empty() && Instant::now() < until {
            let is_hook_due = last_errors.borrow().len() == 1 || Instant::now() >= hook_at;
            for kind in unsent.extract_if(.., |kind| *kind != TargetKind::LifecycleHook || is_hook_due) {
                let (attempt, errors) =
                    (SignalAttempt::new(kind, self.aws, run, &request, self.takes_no_signal), &last_errors);
                under_way.insert(
                    kind,
                    Box::pin(attempt.repeat(self.hook, move |error| _ = errors.borrow_mut().insert(kind, error))),
                );
            }
            if let Some((kind, result)) = next_to_end(&mut under_way) {
                drop((under_way.remove(&kind), last_errors.borrow_mut().remove(&kind)));
                hook_heartbeats.take_if(|_| kind == TargetKind::LifecycleHook);
                self.settle(kind, result, run, journal);
            }
            if wakes.has_signal() {
                until = until.min(Instant::now() + LAST_CHANCE);
            }
        }
        drop(under_way);
        last_errors.take().into_iter().for_each(|(kind, error)| self.settle(kind, Err(error), run, journal));
    }

    fn settle(&self, target: TargetKind, result: http::Result<Sent>, run: &mut Run, journal: &mut Journal) {
        let status = message_of(run).status.word();
        let (receipt, detail) = match &result {
            Ok(Sent::To(target)) => (Receipt::Delivered, target.to_string()),
            Ok(Sent::NobodyWaiting(why)) => (Receipt::NobodyWaiting, log::masked(why)),
            Err(error) => (Receipt::Pending, log::masked(&error.message)),
        };
        let wants_console = *self.layout == Layout::System && run.request().is_some_and(|request| request.console);
        if let Ok(Sent::To(SignalTarget::Stack(resource))) = &result {
            run.take(Record::Located { resource: Some(resource.clone()) });
        }
        run.take(Record::Delivery(Delivery { target, receipt, detail: detail.clone() }));
        journal.rewrite(&run.summary());
        match receipt {
            Receipt::Delivered => log::notice(format!("signalled {status} to {detail}")),
            Receipt::NobodyWaiting => log::notice(format!("{target} is not waiting for this signal: {detail}")),
            Receipt::Pending => {
                let failure =
                    Failure::new(format!("{status} has not reached {target}: {detail}. cfn-boot resume tries again"));
                let failure = diagnosis::explained(
                    Failure { unreached: result.err().and_then(|error| error.unreached), ..failure },
                    self.aws,
                );
                if wants_console {
                    log::console(&format!("error: {failure}"));
                }
                log::error(failure);
            }
        }
    }
}

/// Advances all of them for up to `POLL`.
fn next_to_end(under_way: &mut UnderWay) -> Option<(TargetKind, http::Result<Sent>)> {
    let first = std::future::poll_fn(|context| {
        let ended = under_way.iter_mut().find_map(|(kind, attempt)| match attempt.as_mut().poll(context) {
            Poll::Ready(result) => Some((*kind, result)),
            Poll::Pending => None,
        });
        ended.map_or(Poll::Pending, Poll::Ready)
    });
    http::block_on(async { Ok(tokio::time::timeout(POLL, first).await.ok()) })
        .inspect_err(|_| std::thread::sleep(POLL))
        .ok()?
}
