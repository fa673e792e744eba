//! Warm pools. The launch hook fires when an instance enters the pool and again when it leaves, but user data runs once.

pub mod recheck;
pub mod record;
pub mod watch;

use std::time::Duration;

use tokio::time::timeout;

use super::resume_unit;
use crate::host::{machine, units};
use crate::journal::pending::{self, NextLaunch};
use crate::journal::{Lock, Receipt, Request, Run};
use crate::signal::{HookFacts, TargetKind};
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::autoscaling::{self, Membership};
use cfn_boot_runtime::http::{self, Cause, Error};
use cfn_boot_runtime::{Layout, log};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Keeps the next launch stored only if the hook can fire again. Call it once the run's hook has had its answer.
pub fn settle(aws: &Aws, run: &Run, request: &Request, hook: &HookFacts, layout: &Layout) {
    let has_failed = !run.has_succeeded();
    let has_arrived =
        run.deliveries.get(&TargetKind::LifecycleHook).is_some_and(|hook| hook.receipt == Receipt::Delivered);
    let Ok(stored) = pending::read(layout).map(|work| work.next_launch) else { return };
    let has_left_pool = run.left_pool_at.is_some() || stored.as_ref().is_some_and(|next| next.has_left_pool);
    let outlook = async { timeout(TIMEOUT, outlook(aws, hook, has_left_pool)).await.map_err(Error::permanent)? };
    let outlook = if has_failed && has_arrived { Ok(Outlook::Never) } else { http::block_on(outlook) };
    match &outlook {
        Ok(Outlook::InPool) => log::notice(
            "this instance is entering a warm pool; cfn-boot resume completes the hook again when it leaves",
        ),
        Err(error) => log::info(format!("Cannot tell whether this instance is in a warm pool: {error}")),
        Ok(_) => {}
    }
    // A hook that has timed out may have let a failed instance into the pool, and it must not come out.
    if has_failed && stored.is_none() && matches!(outlook, Ok(Outlook::InPool)) {
        record::arm(run, request, None, true, layout);
        record::failed(run, request, layout);
    }
    _ = pending::update(layout, |work| match (outlook, &mut work.next_launch) {
        (Ok(Outlook::Never), next) => *next = None,
        (outlook, Some(next)) => {
            next.has_left_pool = has_left_pool;
            next.in_service_in = machine::boot_id().filter(|_| matches!(outlook, Ok(Outlook::MayReturn)));
        }
        (_, None) => {}
    });
}

/// Whether the hook is this run's to complete, so that nothing else needs to watch the pool.
/// A success from before a stay in the pool is not: the checks must be repeated first.
pub fn must_be_continued(run: &Run, next: &NextLaunch) -> bool {
    let is_outdated = run.has_succeeded() && next.is_entering_pool && run.left_pool_at.is_none();
    run.undelivered().contains(&TargetKind::LifecycleHook) && !is_outdated
}

/// What becomes of a resume unit that is running already.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Watcher {
    /// It may be waiting for the lock, to complete the hook.
    Keep,
    /// It is this very process, or watches for an earlier request.
    Replace,
}

/// Starts the unit that watches the pool, if a hook is still to come: a running or hibernated pool has no next boot.
pub fn watch_after(run: Option<&Run>, lock: Lock, watcher: Watcher, layout: &Layout) {
    drop(lock);
    let Some(run) = run.filter(|run| run.outcome.is_some() && units::can_resume(layout)) else { return };
    let verb = if watcher == Watcher::Replace { "restart" } else { "start" };
    if pending::read(layout).is_ok_and(|work| work.next_launch.is_some_and(|next| !must_be_continued(run, &next)))
        && let Err(why) = resume_unit::systemctl(TIMEOUT, &[verb, "--no-block"])
    {
        let unit = units::RESUME.name;
        log::warn(format!("cannot start {unit} ({why}); the hook is completed again only after a boot"));
    }
}

enum Outlook {
    InPool,
    /// In service, in a group that reuses instances.
    MayReturn,
    Never,
}

async fn outlook(aws: &Aws, hook: &HookFacts, has_left_pool: bool) -> http::Result<Outlook> {
    // A scale-out can take the instance from the pool as soon as it has entered.
    if hook.is_for_warm_pool.get() || autoscaling::target_state(aws).await?.is_some_and(|state| state.is_in_warm_pool())
    {
        return Ok(Outlook::InPool);
    }
    Ok(match autoscaling::membership(aws).await? {
        Some(member) if member.state.is_in_warm_pool() => Outlook::InPool,
        Some(member) if may_reuse(aws, &member, has_left_pool).await => Outlook::MayReturn,
        _ => Outlook::Never,
    })
}

async fn may_reuse(aws: &Aws, member: &Membership, has_left_pool: bool) -> bool {
    member.reuses_instances(aws).await.unwrap_or_else(|error| {
        log::info(format!("Cannot tell whether the group reuses instances: {error}"));
        // Most roles may not ask, and most groups have no pool. After throttling, staying armed is the safe side.
        has_left_pool || error.cause != Cause::Final
    })
}
