//! The local time of a log line, without a read from the disk for each.

use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

/// Read once, as libc does. `TimeZone::system` would list all of /usr/share/zoneinfo, and look again later.
static ZONE: LazyLock<TimeZone> = LazyLock::new(|| {
    if std::env::var_os("TZ").is_some() {
        return TimeZone::system();
    }
    std::fs::read("/etc/localtime").ok().and_then(|data| TimeZone::tzif("Local", &data).ok()).unwrap_or(TimeZone::UTC)
});

/// Called when a log is opened, so that a disk that hangs later cannot hold up a line that precedes the signal.
pub fn load_zone() {
    LazyLock::force(&ZONE);
}

pub fn now() -> DateTime {
    ZONE.to_datetime(Timestamp::now())
}
