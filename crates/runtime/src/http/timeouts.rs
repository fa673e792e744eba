//! Timeouts that start short, so that a dead connection costs little, and grow for a server that has hit them.

use std::time::Duration;

use super::Obstacle;

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How far the two timeouts grow. AWS's tools allow 60 s for each.
const LONGEST_CONNECT: Duration = Duration::from_mins(1);
const LONGEST_SILENCE: Duration = Duration::from_mins(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Timeouts {
    /// Includes DNS, a proxy's tunnel and the TLS handshake.
    pub connect: Duration,
    pub silence: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { connect: CONNECT_TIMEOUT, silence: Duration::from_secs(15) }
    }
}

impl Timeouts {
    /// For a request that may not be repeatable: as much silence as AWS's tools allow, from the start.
    pub fn patient(self) -> Self {
        Self { silence: self.silence.max(Duration::from_mins(1)), ..self }
    }

    /// The read timeout for reqwest. It counts from the start of a request, and so leaves time to connect.
    pub fn read(self) -> Duration {
        self.silence.max(self.connect + self.connect / 2)
    }

    /// Doubles the limit that was hit. Requests that time out together all `used` the same one, and so double it once.
    pub fn grow(&mut self, used: Self, obstacle: Obstacle) {
        match obstacle {
            Obstacle::NoRoute => self.connect = self.connect.max(used.connect * 2).min(LONGEST_CONNECT),
            Obstacle::Silence => self.silence = self.silence.max(used.silence * 2).min(LONGEST_SILENCE),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(obstacle: Obstacle, limit: fn(Timeouts) -> Duration) -> [u64; 5] {
        let mut timeouts = Timeouts::default();
        [(); 5].map(|()| {
            let used = timeouts;
            (0..12).for_each(|_| timeouts.grow(used, obstacle));
            assert!(used.read() > used.connect);
            limit(used).as_secs()
        })
    }

    #[test]
    fn each_try_gets_longer_than_the_last_however_many_fail_together() {
        assert_eq!(series(Obstacle::NoRoute, |timeouts| timeouts.connect), [10, 20, 40, 60, 60]);
        assert_eq!(series(Obstacle::Silence, Timeouts::read), [15, 30, 60, 120, 120]);
    }
}
