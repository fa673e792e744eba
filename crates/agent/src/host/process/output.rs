//! A process's output on its way to the command log: masked, and in bounded memory.

use cfn_boot_runtime::log::{self, ErrorLines, LogFile, MaskedStream};

const TAIL_BYTES: usize = 8 << 10;
const CUT_MARGIN: usize = 1 << 10;
const TAIL_WIDTH: usize = 400;

#[derive(Default)]
pub struct StepOutput {
    pub stream: MaskedStream,
    errors: ErrorLines,
    tail: Vec<u8>,
}

impl StepOutput {
    /// Returns what was logged.
    pub fn take(&mut self, bytes: &[u8], file: &LogFile) -> Vec<u8> {
        let masked = self.stream.push(bytes);
        self.log(masked, file)
    }

    pub fn finish(&mut self, file: &LogFile) -> Vec<u8> {
        let masked = self.stream.finish();
        self.log(masked, file)
    }

    fn log(&mut self, masked: Vec<u8>, file: &LogFile) -> Vec<u8> {
        file.write(&masked);
        self.errors.scan(&masked);
        self.tail.extend_from_slice(&masked[masked.len().saturating_sub(TAIL_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        masked
    }

    /// With the first lines that look like errors in front.
    pub fn last_lines(&self) -> Vec<String> {
        let bytes = [&self.tail[..], &self.stream.unfinished_line()].concat();
        let text = String::from_utf8_lossy(&bytes);
        let text = if self.tail.len() < TAIL_BYTES { text.into_owned() } else { without_cut_start(&text) };
        let mut lines: Vec<_> =
            text.lines().rev().map(as_last_drawn).filter(|line| !line.is_empty()).take(log::LAST_LINES).collect();
        lines.reverse();
        self.errors.before(lines, as_last_drawn)
    }
}

/// Drops the start of the tail. It may be the end of a secret that became known later, which cannot be masked.
fn without_cut_start(tail: &str) -> String {
    let (first, rest) = tail.split_at(tail.find('\n').unwrap_or(tail.len()));
    let first = log::masked(&log::without_colours(first));
    format!("{}{rest}", &first[first.ceil_char_boundary(CUT_MARGIN.min(first.len()))..])
}

/// What a terminal would show: the end of a progress bar, and no colour codes.
fn as_last_drawn(line: &str) -> String {
    let plain = log::without_colours(line.trim_end().rsplit('\r').next().unwrap_or_default());
    // A later line may have shown that this one has a secret.
    let plain = log::masked(&plain);
    if plain.len() <= TAIL_WIDTH {
        return log::one_line(&plain);
    }
    let (start, end) =
        (plain.floor_char_boundary(TAIL_WIDTH / 2), plain.ceil_char_boundary(plain.len() - TAIL_WIDTH / 2));
    log::one_line(&format!("{} ... {}", &plain[..start], &plain[end..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_start_of_a_line_that_was_cut_is_not_shown() {
        assert_eq!(without_cut_start("cr\x1b[31met\nnext"), "\nnext");
        assert_eq!(without_cut_start(&format!("{}end", "x".repeat(CUT_MARGIN))), "end");
    }
}
