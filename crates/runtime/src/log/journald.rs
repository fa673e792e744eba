//! Entries in journald's native protocol, one to a datagram.

use super::Level;

pub const SOCKET: &str = "/run/systemd/journal/socket";
/// Keeps an entry within the usual limit for a datagram.
const LONGEST_VALUE: usize = 32 << 10;

pub fn entry(level: Level, message: &str, fields: &[(&str, &str)]) -> Vec<u8> {
    let priority = match level {
        Level::Error => "3",
        Level::Warning => "4",
        Level::Info => "5",
        Level::Debug => "6",
    };
    let mut entry = Vec::new();
    for (name, value) in
        [("PRIORITY", priority), ("SYSLOG_IDENTIFIER", "cfn-boot"), ("MESSAGE", message)].iter().chain(fields)
    {
        // With its length in front, a value cannot forge another field.
        let value = &value[..value.floor_char_boundary(LONGEST_VALUE)];
        entry.extend([name.as_bytes(), b"\n", &(value.len() as u64).to_le_bytes(), value.as_bytes(), b"\n"].concat());
    }
    entry
}
