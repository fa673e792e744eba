//! Waits until the instance leaves its warm pool.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::host::{fork, machine, units};
use crate::journal::pending::{self, NextLaunch};
use crate::run::environment;
use cfn_boot_runtime::aws::imds::Need;
use cfn_boot_runtime::aws::{Aws, autoscaling};
use cfn_boot_runtime::http::{self, RetryLimit};
use cfn_boot_runtime::{Layout, Result, log};

const POLL: Duration = Duration::from_secs(2);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(15);
/// How long Auto Scaling may lag behind IMDS before pending work goes ahead.
const LAG_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Seen {
    Leaving,
    NothingDue,
    AnotherInstance,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum PoolPosition {
    /// No boot will end its stay.
    InRunningPool,
    InStoppedPool,
    /// IMDS says that it is on its way into service, and Auto Scaling does not yet.
    AboutToLeave,
    Leaving,
    InService,
    AnotherInstance,
}

/// Whether it is leaving now. It does not wait in the pool.
pub fn is_leaving(next: &NextLaunch, layout: &Layout) -> bool {
    let deadline = Instant::now() + LAG_TIMEOUT;
    let seen = in_child(next, |aws| {
        loop {
            match http::block_on(look(aws, next))? {
                PoolPosition::AboutToLeave if Instant::now() < deadline => std::thread::sleep(POLL),
                PoolPosition::AboutToLeave | PoolPosition::Leaving => return Ok(Seen::Leaving),
                position => {
                    note_return(position, next, layout);
                    return Ok(Seen::NothingDue);
                }
            }
        }
    });
    seen == Ok(Seen::Leaving)
}

/// Waits for the launch. The resume unit waits for ever, and anyone else only in a pool that no boot will end.
pub fn until_launch(next: &NextLaunch, layout: &Layout) -> Result<Seen> {
    let is_unit = units::can_resume(layout) && std::env::var_os("INVOCATION_ID").is_some();
    loop {
        match in_child(next, |aws| poll(aws, next.clone(), is_unit, layout)) {
            Err(failure) if is_unit => log::warn(failure.during("watching the warm pool failed, and starts again")),
            seen => return seen,
        }
        std::thread::sleep(POLL);
    }
}

/// Watches in a child, since the run that follows must fork.
fn in_child(next: &NextLaunch, watch: impl FnOnce(&Aws) -> Result<Seen>) -> Result<Seen> {
    fork::ask(|| {
        _ = nix::sys::prctl::set_pdeathsig(Signal::SIGKILL);
        environment::restore(&next.request.environment);
        watch(&Aws::new(next.request.access.clone()))
    })
}

fn poll(aws: &Aws, mut next: NextLaunch, is_unit: bool, layout: &Layout) -> Result<Seen> {
    const QUESTION: &str = "cannot tell whether this instance is leaving its warm pool";
    let mut last_error = None;
    loop {
        match pending::read(layout).map(|work| work.next_launch) {
            Ok(Some(stored)) => next.in_service_in = next.in_service_in.and(stored.in_service_in),
            Ok(None) => return Ok(Seen::NothingDue),
            Err(_) => {}
        }
        let pause = match http::block_on(look(aws, &next)) {
            Ok(PoolPosition::Leaving) => return Ok(Seen::Leaving),
            Ok(PoolPosition::AnotherInstance) => return Ok(Seen::AnotherInstance),
            Ok(position) => {
                note_return(position, &next, layout);
                match position {
                    PoolPosition::InService | PoolPosition::InStoppedPool if !is_unit => return Ok(Seen::NothingDue),
                    // From here on, only IMDS is asked until the instance is back in the pool.
                    PoolPosition::InService => next.in_service_in = machine::boot_id(),
                    PoolPosition::AboutToLeave => {}
                    _ => next.in_service_in = None,
                }
                POLL
            }
            Err(error) if is_unit => {
                if last_error.replace(error.code.clone()) != Some(error.code.clone()) {
                    log::warn(format!("{QUESTION}, and will retry: {error}"));
                }
                PAUSE_AFTER_ERROR
            }
            Err(error) => return Err(error.during(QUESTION).into()),
        };
        std::thread::sleep(pause);
    }
}

/// Stores that a reused instance is back in the pool, for a watcher that takes this one's place.
fn note_return(position: PoolPosition, next: &NextLaunch, layout: &Layout) {
    if matches!(position, PoolPosition::InRunningPool | PoolPosition::InStoppedPool) && next.in_service_in.is_some() {
        _ = pending::update(layout, |work| work.next_launch.iter_mut().for_each(|next| next.in_service_in = None));
    }
}

async fn look(aws: &Aws, next: &NextLaunch) -> http::Result<PoolPosition> {
    let own = &aws.imds.instance(Need::Essential).await?.id;
    if next.instance_id.as_ref().is_some_and(|theirs| theirs != own) {
        return Ok(PoolPosition::AnotherInstance);
    }
    if let Some(target) = autoscaling::target_state(aws).await?.filter(|target| target.is_in_warm_pool()) {
        return Ok(if target.is_stopped() { PoolPosition::InStoppedPool } else { PoolPosition::InRunningPool });
    }
    // In the boot that completed the hook, Pending:Wait is the doing of another hook.
    if next.in_service_in.is_some() && next.in_service_in == machine::boot_id() {
        return Ok(PoolPosition::InService);
    }
    let member = http::retrying("Auto Scaling", RetryLimit::Bounded, || autoscaling::membership(aws)).await?;
    Ok(match member.map(|member| member.state) {
        Some(state) if state.is_entering_service() => PoolPosition::Leaving,
        Some(state) if state.is_in_warm_pool() => PoolPosition::AboutToLeave,
        _ => PoolPosition::InService,
    })
}
