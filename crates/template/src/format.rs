//! Text, durations and counts, formatted for people.

use std::time::Duration;

/// Escapes control characters, so that text cannot forge a log line or drive a terminal.
pub fn one_line(text: &str) -> String {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        return text.to_owned();
    }
    let mut line = String::with_capacity(text.len());
    for character in text.chars() {
        let sets_direction = matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if sets_direction || (character.is_control() && character != '\t') {
            line.extend(character.escape_default())
        } else {
            line.push(character)
        }
    }
    line
}

/// A duration for people: `12 ms`, `1.4 s`, `3 min 20 s`.
pub fn format_duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..60 => format!("{:.1} s", time.as_secs_f64()).replace(".0 ", " "),
        seconds if seconds % 60 == 0 => format!("{} min", seconds / 60),
        seconds => format!("{} min {} s", seconds / 60, seconds % 60),
    }
}

/// `1 step`, `2 steps`.
pub fn counted(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bidirectional_controls_are_escaped() {
        assert_eq!(one_line("é\u{202e}a\u{2066}"), r"é\u{202e}a\u{2066}");
    }
}
