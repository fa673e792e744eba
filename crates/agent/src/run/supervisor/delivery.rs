//! Delivers the outcome: the report first, then each signal. It needs no thread and starts no process.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::pin::Pin;
use std::task::Poll;
use std::time::{Duration, Instant};

use super::Supervisor;
use crate::journal::{Delivery, Receipt, Record, Request};
use crate::run::attempt::{Sent, SignalAttempt, message_of};
use crate::run::report;
use crate::signal::{HookFacts, SignalTarget, TargetKind};
use cfn_boot_runtime::http::{self, Error};
use cfn_boot_runtime::log::{self, Heartbeat};
use cfn_boot_runtime::{Failure, diagnosis};

const REPORT_TIMEOUT: Duration = Duration::from_secs(12);
/// How long a delivery continues after this process has been asked to stop.
const LAST_CHANCE: Duration = Duration::from_secs(10);
/// How long the other signals may delay that of a lifecycle hook, whose ABANDON terminates the instance.
const HEAD_START: Duration = Duration::from_secs(15);
/// How soon a request to stop is noticed.
const POLL: Duration = Duration::from_millis(100);

type UnderWay<'a> = BTreeMap<TargetKind, Pin<Box<dyn Future<Output = http::Result<Sent>> + 'a>>>;

impl Supervisor<'_> {
    /// The heartbeats of a lifecycle hook continue until it has had its answer.
    pub(super) fn send_signals(&mut self, hook: &HookFacts) {
        let mut hook_heartbeats = self.hook_heartbeats.take();
        let Some(timeout) = self.run.request().map(Request::signal_timeout) else { return };
        if self.run.deliveries.is_empty() {
            report::upload(&self.aws, &self.run, &self.remote_log, REPORT_TIMEOUT);
        }
        let mut unsent = self.run.undelivered();
        if let Some(why) = self.unresolvable.clone().filter(|_| unsent.contains(&TargetKind::Stack)) {
            unsent.retain(|kind| *kind != TargetKind::Stack);
            self.settle(TargetKind::Stack, Err(Error::permanent(why)));
        }
        let (aws, takes_no_signal) = (self.aws.clone(), self.takes_no_signal.clone());
        let last_errors: &RefCell<BTreeMap<_, _>> =
            &RefCell::new(unsent.iter().map(|kind| (*kind, Error::permanent("no answer came"))).collect());
        let _heartbeat = (!unsent.is_empty()).then(|| Heartbeat::start("the delivery of the signal"));
        let (mut under_way, started) = (UnderWay::new(), Instant::now());
        let mut until = started + timeout;
        let hook_at = started + HEAD_START.min((until - started) / 2);
        while !last_errors.borrow().is_empty() && Instant::now() < until {
            let is_hook_due = last_errors.borrow().len() == 1 || Instant::now() >= hook_at;
            for kind in unsent.extract_if(.., |kind| *kind != TargetKind::LifecycleHook || is_hook_due) {
                let attempt = SignalAttempt::new(kind, &aws, &self.run, takes_no_signal.as_ref());
                let on_retry = move |error| _ = last_errors.borrow_mut().insert(kind, error);
                under_way.extend(attempt.map(|attempt| (kind, Box::pin(attempt.repeat(hook, on_retry)) as _)));
            }
            if let Some((kind, result)) = next_to_end(&mut under_way) {
                drop((under_way.remove(&kind), last_errors.borrow_mut().remove(&kind)));
                hook_heartbeats.take_if(|_| kind == TargetKind::LifecycleHook);
                self.settle(kind, result);
            }
            if self.wakes.has_signal() {
                until = until.min(Instant::now() + LAST_CHANCE);
            }
        }
        drop(under_way);
        last_errors.take().into_iter().for_each(|(kind, error)| self.settle(kind, Err(error)));
    }

    fn settle(&mut self, target: TargetKind, result: http::Result<Sent>) {
        let status = message_of(&self.run).status.word();
        let (receipt, detail) = match &result {
            Ok(Sent::To(target)) => (Receipt::Delivered, target.to_string()),
            Ok(Sent::NobodyWaiting(why)) => (Receipt::NobodyWaiting, log::masked(why)),
            Err(error) => (Receipt::Pending, log::masked(&error.message)),
        };
        if let Ok(Sent::To(SignalTarget::Stack(resource))) = &result {
            self.run.take(Record::Located { resource: Some(resource.clone()) });
        }
        self.run.take(Record::Delivery(Delivery { target, receipt, detail: detail.clone() }));
        self.journal.rewrite(&self.run.summary());
        match receipt {
            Receipt::Delivered => log::notice(format!("signalled {status} to {detail}")),
            Receipt::NobodyWaiting => log::notice(format!("{target} is not waiting for this signal: {detail}")),
            Receipt::Pending => {
                let message = format!("{status} has not reached {target}: {detail}. cfn-boot resume tries again");
                let unreached = result.err().and_then(|error| error.unreached);
                let failure = diagnosis::explained(Failure { unreached, ..Failure::new(message) }, &self.aws);
                self.to_console(&format!("error: {failure}"));
                log::error(failure);
            }
        }
    }
}

/// Advances all of them for up to `POLL`.
fn next_to_end(under_way: &mut UnderWay) -> Option<(TargetKind, http::Result<Sent>)> {
    let first = std::future::poll_fn(|context| {
        let mut polled =
            under_way.iter_mut().map(|(kind, attempt)| attempt.as_mut().poll(context).map(|end| (*kind, end)));
        polled.find(Poll::is_ready).unwrap_or(Poll::Pending)
    });
    let ended = http::block_on(async { Ok(tokio::time::timeout(POLL, first).await.ok()) });
    ended.inspect_err(|_| std::thread::sleep(POLL)).ok()?
}
