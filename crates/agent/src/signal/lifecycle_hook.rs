//! An Auto Scaling lifecycle hook, which keeps an instance out of service until it is configured.

use std::cell::Cell;
use std::time::Duration;

use super::SignalStatus;
use cfn_boot_runtime::aws::{Aws, autoscaling};
use cfn_boot_runtime::http::{Cause, Error, Result};
use cfn_boot_runtime::log;

/// The time between heartbeats. The shortest HeartbeatTimeout is 30 s.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(20);

const NO_GROUP: &str = "the instance is in no Auto Scaling group";

/// What the attempts to complete a hook have learned of the instance, whether or not they succeeded.
#[derive(Default)]
pub struct HookFacts {
    /// Whether the hook was the one for entering a warm pool.
    pub is_for_warm_pool: Cell<bool>,
}

pub async fn complete(aws: &Aws, hook: &str, status: SignalStatus, facts: &HookFacts) -> Result<()> {
    // A quick boot can end before Auto Scaling has begun to wait for it.
    let too_early = |why: &str| Error::new(Cause::Transient, why);
    let membership = autoscaling::membership(aws).await?.ok_or_else(|| too_early(NO_GROUP))?;
    facts.is_for_warm_pool.set(membership.state.is_in_warm_pool() && membership.state.is_held_by_hook());
    let result = if status == SignalStatus::Success { "CONTINUE" } else { "ABANDON" };
    match membership.complete(aws, hook, result).await {
        Err(error) if error.cause == Cause::Final && membership.state.is_before_hooks() => {
            Err(too_early("the hook is not waiting yet"))
        }
        Err(error) if error.code == "ValidationError" && membership.state.is_held_by_hook() => {
            // Something is waiting, and Auto Scaling may only be slow to say so.
            let advice = format!("the instance is in {}, so check the hook's name", membership.state);
            Err(too_early(&error.advise(advice).message))
        }
        completed => completed,
    }
}

/// Keeps the hook from timing out for as long as it is polled.
pub async fn keep_alive(aws: &Aws, hook: &str, first_pause: Duration) {
    let mut pause = first_pause;
    let (mut membership, mut has_warned) = (None, false);
    loop {
        tokio::time::sleep(pause.mul_f64(1.0 - fastrand::f64() / 4.0)).await;
        pause = HEARTBEAT_INTERVAL;
        let beat = async {
            if membership.is_none() {
                membership = autoscaling::membership(aws).await?;
            }
            membership.as_ref().ok_or_else(|| Error::permanent(NO_GROUP))?.heartbeat(aws, hook).await
        };
        if let Err(error) = beat.await
            && !std::mem::replace(&mut has_warned, true)
        {
            log::warn(format!("no heartbeat reached the lifecycle hook {hook}: {error}"));
        }
    }
}
