//! Lines that wait to be sent, in bounded memory. The oldest are dropped, since a failure is at the end.
//! They are masked again when they leave, since a later line may have shown that they hold a secret.

use std::collections::VecDeque;
use std::time::Instant;

use cfn_boot_runtime::aws::logs::{BATCH_BYTES, BATCH_EVENTS, BATCH_SPAN, EVENT_OVERHEAD, MESSAGE_BYTES};
use cfn_boot_runtime::log;

const CAPACITY: usize = 16 << 20;
/// About what a line takes in memory besides its text.
const LINE_OVERHEAD: usize = 64;

pub struct LogLine {
    /// Not the time of day, which may be wrong until AWS has answered.
    pub at: Instant,
    pub text: String,
}

#[derive(Default)]
pub struct Buffer {
    lines: VecDeque<LogLine>,
    bytes: usize,
    dropped: usize,
}

impl Buffer {
    /// Empty lines are left out and long ones are split, as CloudWatch Logs requires.
    pub fn add(&mut self, text: &str) {
        let at = Instant::now();
        for mut rest in text.lines() {
            while !rest.is_empty() {
                let (piece, later) = rest.split_at(rest.floor_char_boundary(MESSAGE_BYTES));
                self.bytes += piece.len() + LINE_OVERHEAD;
                self.lines.push_back(LogLine { at, text: piece.to_owned() });
                rest = later;
                while self.bytes > CAPACITY && self.pop().is_some() {
                    self.dropped += 1;
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The oldest lines, as many as one call takes.
    pub fn take_batch(&mut self) -> Vec<LogLine> {
        let Some(start) = self.lines.front().map(|line| line.at) else { return Vec::new() };
        let mut batch = Vec::from_iter(self.note_of_loss().map(|text| LogLine { at: start, text }));
        self.dropped = 0;
        let size = |line: &LogLine| line.text.len() + EVENT_OVERHEAD;
        let mut bytes: usize = batch.iter().map(size).sum();
        while let Some(next) = self.lines.front() {
            bytes += size(next);
            if bytes > BATCH_BYTES || batch.len() == BATCH_EVENTS || next.at - start > BATCH_SPAN / 2 {
                break;
            }
            batch.extend(self.pop().map(|line| LogLine { text: log::masked_again(&line.text), ..line }));
        }
        batch
    }

    pub fn text(&self) -> String {
        let note = self.note_of_loss();
        let lines = note.iter().chain(self.lines.iter().map(|line| &line.text));
        log::masked_again(&lines.flat_map(|line| [line, "\n"]).collect::<String>())
    }

    fn note_of_loss(&self) -> Option<String> {
        (self.dropped > 0).then(|| format!("[cfn-boot dropped {} here]", log::counted(self.dropped, "line")))
    }

    fn pop(&mut self) -> Option<LogLine> {
        self.lines.pop_front().inspect(|line| self.bytes -= line.text.len() + LINE_OVERHEAD)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_keep_to_the_limits_and_lose_nothing() {
        let text = "a\n\n".repeat(25_000) + &"é".repeat(BATCH_BYTES) + "\nend\n";
        let (mut buffer, mut sent) = (Buffer::default(), String::new());
        buffer.add(&text);
        while !buffer.is_empty() {
            let batch = buffer.take_batch();
            assert!((1..=10_000).contains(&batch.len()));
            assert!(batch.iter().map(|line| line.text.len() + 26).sum::<usize>() <= 1_048_576);
            assert!(batch.iter().all(|line| (1..=262_144 - 26).contains(&line.text.len())));
            sent.extend(batch.into_iter().map(|line| line.text));
        }
        assert!(sent == text.replace('\n', ""));
    }

    #[test]
    fn a_full_buffer_keeps_the_end_and_says_what_it_dropped() {
        let mut buffer = Buffer::default();
        (0..200).for_each(|_| buffer.add(&"x".repeat(100_000)));
        buffer.add("end");
        let text = buffer.text();
        assert!(text.len() <= CAPACITY && text.ends_with("x\nend\n"));
        assert_eq!(buffer.take_batch()[0].text, "[cfn-boot dropped 33 lines here]");
        assert!(buffer.take_batch()[0].text.starts_with('x'));
    }
}
