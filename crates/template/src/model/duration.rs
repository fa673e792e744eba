//! Durations, as flags and templates write them.

use std::time::Duration;

/// Reads `90` (seconds), `1h 30m`, or ISO 8601's `PT15M` as in a CreationPolicy.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    // Keeps the sum of a time and a duration from overflowing.
    const LONGEST: Duration = Duration::from_hours(24 * 365);
    let text = text.trim();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let with_units =
        || humantime::parse_duration(&text.strip_prefix("PT").map_or_else(|| text.to_owned(), str::to_lowercase)).ok();
    match seconds.or_else(with_units) {
        Some(duration) if !duration.is_zero() && duration <= LONGEST => Ok(duration),
        Some(_) => Err(format!("{text:?} must be more than zero, and a year at most")),
        None => Err(format!("{text:?} is not a duration; write it like 90s, 15m or 1h")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_gives_the_same_time() {
        for text in ["5400", "90m", "1h 30m", "1h30m", "PT1H30M", " 5400.0 "] {
            assert_eq!(parse_duration(text), Ok(Duration::from_mins(90)), "{text}");
        }
    }

    #[test]
    fn invalid_durations_are_refused() {
        for text in ["", "0", "-5", "soon", "NaN", "inf", "1e300", "999999999999y"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
