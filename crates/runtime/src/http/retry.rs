//! Exponential backoff with full jitter, so that a fleet that boots together does not retry together.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::{Cause, Error, Obstacle, Result};
use crate::log;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const TRIES: u32 = 8;
/// The tries after throttling, which take about four minutes. Throttling shows that the server is up.
const THROTTLED_TRIES: u32 = 64;
/// How long a boot waits for the network. A NAT gateway or a VPC endpoint of the same stack takes minutes to create.
const NETWORK_WAIT: Duration = Duration::from_mins(5);
pub const ROLE_WAIT: Duration = Duration::from_mins(2);
/// The tries that are made even after the wait is over. A download may run for longer than that before it stalls.
const LEAST_TRIES: u32 = 5;
/// When a person waits for the answer, timeouts are retried for no longer than this.
const SHORT_WAIT: Duration = Duration::from_secs(15);
/// The longest `Retry-After` in an endless retry. Its caller has a deadline, which one wait must not use up.
const LONGEST_ENDLESS_WAIT: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub enum RetryLimit {
    /// For a boot, which waits minutes for a route, a silent server or a role.
    Bounded,
    /// For a person who waits for the answer.
    Short,
    /// `Short` until the flag is set, and `Bounded` from then on.
    ShortUntil(Arc<AtomicBool>),
    /// The caller sets the limit.
    Endless,
}

impl RetryLimit {
    fn waits_long(&self) -> bool {
        match self {
            Self::Bounded => true,
            Self::ShortUntil(flag) => flag.load(Ordering::Relaxed),
            Self::Short | Self::Endless => false,
        }
    }
}

/// What is limited by time instead of by a number of tries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Awaited {
    Network,
    Role,
}

impl Awaited {
    fn after(error: &Error) -> Option<Self> {
        match error.obstacle? {
            Obstacle::NoRoute | Obstacle::Silence if error.cause != Cause::Final => Some(Self::Network),
            Obstacle::NoRoleYet => Some(Self::Role),
            _ => None,
        }
    }

    fn limit(self) -> Duration {
        match self {
            Self::Network => NETWORK_WAIT,
            Self::Role => ROLE_WAIT,
        }
    }
}

pub struct Backoff {
    limit: RetryLimit,
    failures: u32,
    /// The failures that count against `TRIES`, and against `THROTTLED_TRIES`.
    plain_failures: u32,
    throttled_failures: u32,
    started: Instant,
    /// When each of `Awaited` was first missed.
    network_since: Option<Instant>,
    role_since: Option<Instant>,
    /// The waits that the server has asked for, in all.
    waited_as_asked: Duration,
    /// The last error that was shown on stderr.
    shown: String,
}

impl Backoff {
    pub fn new(limit: RetryLimit) -> Self {
        Self {
            limit,
            failures: 0,
            plain_failures: 0,
            throttled_failures: 0,
            started: Instant::now(),
            network_since: None,
            role_since: None,
            waited_as_asked: Duration::ZERO,
            shown: String::new(),
        }
    }

    /// How long to pause before the next try, or the error if there is to be none.
    pub fn after(&mut self, what: &str, error: Error) -> Result<Duration> {
        let waits_long = self.limit.waits_long();
        let (was_waiting, was_asked) = ((self.network_since, self.role_since), self.waited_as_asked);
        let pause = self.next_pause(&error, waits_long, Instant::now()).ok_or_else(|| self.given_up(error.clone()))?;
        if let (true, Some(awaited)) = (waits_long, Awaited::after(&error))
            && was_waiting != (self.network_since, self.role_since)
        {
            let subject = match error.obstacle {
                Some(Obstacle::NoRoleYet) => "the credentials of the instance's role".to_owned(),
                Some(Obstacle::NoRoute) => format!("a route to {what}, such as a new NAT gateway"),
                _ => format!("an answer from {what}"),
            };
            log::notice(format!("waiting up to {} for {subject}: {error}", log::format_duration(awaited.limit())));
            self.shown.clone_from(&error.message);
        }
        let (time, is_asked) = (log::format_duration(pause), self.waited_as_asked > was_asked);
        let reason = if is_asked { ", after waiting for the server's limit" } else { "" };
        let line = format!("Retrying {what} in {time}{reason}: {error}");
        if is_asked || self.shown != error.message {
            log::notice(line);
            self.shown.clone_from(&error.message);
        } else {
            log::info(line);
        }
        log::waiting_for(format!("{what}; try {} failed: {error}", self.failures));
        Ok(pause)
    }

    fn next_pause(&mut self, error: &Error, waits_long: bool, now: Instant) -> Option<Duration> {
        self.failures += 1;
        let goes_on = match self.limit {
            RetryLimit::Endless => error.cause != Cause::Final,
            _ => self.is_within_bounds(error, waits_long, now),
        };
        let ceiling = FIRST_PAUSE.saturating_mul(1 << (self.failures - 1).min(16)).min(LONGEST_PAUSE);
        goes_on.then(|| self.wait_asked_for(error, waits_long, now) + ceiling.mul_f64(fastrand::f64()))
    }

    /// The wait that the server asks for. One that is too long is ignored, since the server may still answer sooner.
    fn wait_asked_for(&mut self, error: &Error, waits_long: bool, now: Instant) -> Duration {
        let asked = match error.retry_at {
            Some(time) => time.saturating_duration_since(now),
            // The limit is most often for a minute, so the tries must span more than that.
            None if error.status == Some(429) && error.code.is_empty() => {
                Duration::from_secs(1 << (self.failures - 1).min(6))
            }
            None => Duration::ZERO,
        };
        let most = if waits_long { NETWORK_WAIT } else { SHORT_WAIT };
        let wait = match self.limit {
            RetryLimit::Endless => asked.min(LONGEST_ENDLESS_WAIT),
            _ if asked <= most.saturating_sub(self.waited_as_asked) => asked,
            _ => Duration::ZERO,
        };
        self.waited_as_asked += wait;
        wait
    }

    fn is_within_bounds(&mut self, error: &Error, waits_long: bool, now: Instant) -> bool {
        if let Some(awaited) = Awaited::after(error) {
            let since = if awaited == Awaited::Role { &mut self.role_since } else { &mut self.network_since };
            let waited = now - *since.get_or_insert(now);
            if waits_long {
                return waited < awaited.limit() || self.failures < LEAST_TRIES;
            } else if waited >= SHORT_WAIT {
                return false;
            }
        }
        match error.cause {
            Cause::Final => false,
            // The IMDS client has retried already, and a laptop has no IMDS.
            _ if error.obstacle == Some(Obstacle::NoImds) && !waits_long => false,
            // A 503 without an error code may just as well mean that the server is down.
            Cause::Throttled if !error.code.is_empty() => {
                self.throttled_failures += 1;
                self.throttled_failures < THROTTLED_TRIES
            }
            _ => {
                self.plain_failures += 1;
                self.plain_failures < TRIES
            }
        }
    }

    fn given_up(&self, error: Error) -> Error {
        if self.failures == 1 || (error.cause == Cause::Final && Awaited::after(&error).is_none()) {
            return error;
        }
        let message = format!("{error} ({} tries in {})", self.failures, log::format_duration(self.started.elapsed()));
        let error = Error { message, ..error };
        match error.retry_at.map(|time| time.saturating_duration_since(Instant::now())) {
            Some(wait) if !wait.is_zero() => {
                error.advise(format!("the server asks for a wait of {}", log::format_duration(wait)))
            }
            _ => error,
        }
    }
}

pub async fn retrying<T, F: Future<Output = Result<T>>>(
    what: &str,
    limit: RetryLimit,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let mut backoff = Backoff::new(limit);
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => tokio::time::sleep(backoff.after(what, error)?).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pauses(limit: RetryLimit, error: &Error) -> Vec<Duration> {
        let mut backoff = Backoff::new(limit);
        std::iter::from_fn(|| backoff.after("it", error.clone()).ok()).take(1000).collect()
    }

    /// The seconds from the first failure to the last, on a simulated clock, if each try takes `each` seconds.
    fn seconds_waited(error: &Error, waits_long: bool, each: u64) -> u64 {
        let (mut backoff, start) = (Backoff::new(RetryLimit::Bounded), Instant::now());
        let mut waited = Duration::ZERO;
        while let Some(pause) = backoff.next_pause(error, waits_long, start + waited) {
            waited += pause + Duration::from_secs(each);
        }
        waited.as_secs()
    }

    fn unreachable(obstacle: Obstacle) -> Error {
        Error::new(Cause::Unreachable, "no answer").with_obstacle(obstacle)
    }

    #[test]
    fn tries_are_bounded_by_the_kind_of_error() {
        let throttled = Error { code: "Throttling".to_owned(), ..Error::new(Cause::Throttled, "slow down") };
        assert_eq!(pauses(RetryLimit::Bounded, &Error::of_status(403)).len(), 0);
        assert_eq!(pauses(RetryLimit::Bounded, &Error::of_status(503)).len(), 7);
        assert_eq!(pauses(RetryLimit::Bounded, &throttled).len(), 63);
        assert_eq!(pauses(RetryLimit::Endless, &throttled).len(), 1000);
    }

    #[test]
    fn a_short_wait_becomes_long_once_its_flag_is_set() {
        let (flag, error) = (Arc::new(AtomicBool::new(false)), unreachable(Obstacle::NoRoute));
        assert_eq!(pauses(RetryLimit::ShortUntil(flag.clone()), &error).len(), 7);
        let mut backoff = Backoff::new(RetryLimit::ShortUntil(flag.clone()));
        flag.store(true, Ordering::Relaxed);
        assert!((0..20).all(|_| backoff.after("it", error.clone()).is_ok()));
    }

    #[test]
    fn pauses_spread_over_the_whole_range() {
        fastrand::seed(7);
        let pauses = pauses(RetryLimit::Endless, &Error::of_status(500));
        assert!(pauses[0] <= FIRST_PAUSE && pauses.iter().all(|pause| *pause <= LONGEST_PAUSE));
        let short = pauses.iter().filter(|pause| **pause < LONGEST_PAUSE / 2).count();
        assert!((400..600).contains(&short), "{short}");
    }

    #[test]
    fn a_boot_waits_minutes_for_what_may_still_come_and_other_commands_do_not() {
        let no_role = Error::permanent("no role").with_obstacle(Obstacle::NoRoleYet);
        for (error, each, in_a_boot, otherwise) in [
            (unreachable(Obstacle::NoRoute), 0, 300..308, 0..24),
            (unreachable(Obstacle::NoRoute), 20, 300..328, 20..21),
            (unreachable(Obstacle::Silence), 30, 300..338, 30..31),
            (unreachable(Obstacle::Silence), 600, 2400..2404, 600..601),
            (unreachable(Obstacle::Certificate), 0, 0..24, 0..24),
            (unreachable(Obstacle::NoImds), 20, 140..164, 0..1),
            (no_role, 0, 120..128, 0..1),
            (Error::of_status(403), 0, 0..1, 0..1),
        ] {
            assert!(in_a_boot.contains(&seconds_waited(&error, true, each)), "{error:?}");
            assert!(otherwise.contains(&seconds_waited(&error, false, each)), "{error:?}");
        }
    }

    #[test]
    fn a_servers_wait_is_honoured_while_it_fits() {
        let now = Instant::now();
        let waits = |limit, waits_long, seconds: Option<u64>| {
            let retry_at = seconds.map(|seconds| now + Duration::from_secs(seconds));
            let (error, mut backoff) = (Error { retry_at, ..Error::of_status(429) }, Backoff::new(limit));
            let total: Duration = std::iter::from_fn(|| backoff.next_pause(&error, waits_long, now)).take(7).sum();
            assert!(total >= backoff.waited_as_asked);
            backoff.waited_as_asked.as_secs()
        };
        assert_eq!(waits(RetryLimit::Bounded, true, Some(10)), 70);
        assert_eq!(waits(RetryLimit::Bounded, true, Some(120)), 240);
        assert_eq!(waits(RetryLimit::Bounded, true, Some(86_400)), 0);
        assert_eq!(waits(RetryLimit::Bounded, true, None), 127);
        assert_eq!(waits(RetryLimit::Bounded, false, Some(10)), 10);
        assert_eq!(waits(RetryLimit::Endless, true, Some(86_400)), 210);
    }

    #[test]
    fn waiting_for_a_route_does_not_use_up_the_tries_for_other_errors() {
        let (mut backoff, now) = (Backoff::new(RetryLimit::Bounded), Instant::now());
        assert!((0..100).all(|_| backoff.next_pause(&unreachable(Obstacle::NoRoute), true, now).is_some()));
        assert_eq!(std::iter::from_fn(|| backoff.next_pause(&Error::of_status(500), true, now)).count(), 7);
    }
}
