//! Masks output that comes in chunks, wherever they are cut.

use std::collections::HashMap;
use std::ops::Range;

use super::assignments::Scanner;
use super::colours::Plain;
use super::line::Assignment;
use super::{MASKS, known_in, learn, replace, urls};
use crate::threads::lock;

const LONGEST_LINE: usize = 64 << 10;
/// How much is kept on each side of a cut in a longer line. It is more than a session token in a URL needs.
const MARGIN: usize = 4 << 10;
/// How many fingerprints a process learns from output, and as many again from traces. A password takes about 20.
/// After that, a value is masked only where it is assigned.
const MOST_LEARNED: usize = 32 << 10;
/// The same for one name in one stream, so that a flood of page tokens leaves room for a password.
const MOST_FOR_A_NAME: usize = 4 << 10;

/// Holds back the last line until it is whole, and learns the secrets that the output assigns.
#[derive(Default)]
pub struct MaskedStream {
    line: Vec<u8>,
    /// The start of `line` that has been returned already, and is kept for context.
    done: usize,
    scanner: Scanner,
    /// Fingerprints, by the letters of a name.
    learned: HashMap<String, usize>,
}

impl MaskedStream {
    /// Returns the masked text that no later byte can change.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let line_end = bytes.iter().rposition(|byte| *byte == b'\n').map(|at| self.line.len() + at + 1);
        self.line.extend_from_slice(bytes);
        match line_end.map(|end| before_traced_echo(&self.line[..end]).max(self.done)) {
            Some(end) if end > self.done => self.release(end, end, 0),
            _ if self.line.len() > LONGEST_LINE => self.release(self.line.len(), self.line.len() - MARGIN, MARGIN),
            _ => Vec::new(),
        }
    }

    /// At the end of the output: the rest, with a line break added if it has none.
    pub fn finish(&mut self) -> Vec<u8> {
        if self.line.last().is_some_and(|last| *last != b'\n') {
            self.line.push(b'\n');
        }
        self.release(self.line.len(), self.line.len(), 0)
    }

    /// Searches up to `context`, returns the text up to `end`, and keeps the last `kept` bytes of that.
    fn release(&mut self, context: usize, end: usize, kept: usize) -> Vec<u8> {
        let plain = Plain::of(&self.line[..context]);
        let assignments = self.scanner.scan(&plain.text);
        // A value that reaches the end of the context may be only the start of one.
        for assignment in assignments.iter().filter(|assignment| assignment.range.end < plain.text.len()) {
            learn_within_limits(assignment, &mut self.learned);
        }
        let text = &self.line[..context];
        let mut secrets = secrets_in(text, &plain, assignments);
        let mut has_learned = false;
        for range in &secrets {
            let values = urls::passwords_at(text, range);
            if !values.is_empty() {
                let login = Assignment { name: "URL".to_owned(), range: range.clone(), values, is_traced: false };
                has_learned |= learn_within_limits(&login, &mut self.learned);
            }
        }
        if has_learned {
            secrets.extend(known_in(text, &plain));
        }
        let masked = replace(&self.line, self.done..end, secrets);
        self.line.drain(..end - kept);
        self.done = kept;
        masked
    }

    /// What is held back, in which the first part of a secret is masked too.
    pub fn unfinished_line(&self) -> Vec<u8> {
        let plain = Plain::of(&self.line);
        let mut secrets = secrets_in(&self.line, &plain, self.scanner.clone().scan(&plain.text));
        let starts = [lock(&MASKS).matcher.unfinished(&plain.text), urls::unfinished(&plain.text)];
        secrets.extend(starts.into_iter().flatten().map(|start| plain.in_original(start)));
        replace(&self.line, self.done..self.line.len(), secrets)
    }

    /// What another process needs to go on with the stream. It is not masked.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&[u8::from(self.done > 0)], &self.line[..]].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let (was_cut, line) = bytes.split_first().unwrap_or((&0, &[]));
        Self { line: line.to_vec(), done: if *was_cut > 0 { MARGIN.min(line.len()) } else { 0 }, ..Self::default() }
    }
}

fn secrets_in(text: &[u8], plain: &Plain, assignments: Vec<Assignment>) -> Vec<Range<usize>> {
    let mut secrets = known_in(text, plain);
    secrets.extend(assignments.into_iter().map(|assignment| plain.in_original(assignment.range)));
    secrets
}

/// Returns whether it has learned anything new.
fn learn_within_limits(assignment: &Assignment, learned: &mut HashMap<String, usize>) -> bool {
    let mut is_new = false;
    let name: String = assignment.name.chars().filter(char::is_ascii_alphabetic).collect();
    let limit = if assignment.is_traced { 2 * MOST_LEARNED } else { MOST_LEARNED };
    for value in &assignment.values {
        if learned.get(&name).is_none_or(|taken| *taken < MOST_FOR_A_NAME)
            && let taken @ 1.. = learn(value, limit)
        {
            *learned.entry(name.clone()).or_default() += taken;
            is_new = true;
        }
    }
    is_new
}

/// Where the lines start that must wait for the next one. The trace of `PASSWORD=$(echo x | cut ...)` shows the value
/// before the name. Nothing waits for long, since the shell goes on as soon as an `echo` or a short pipeline ends.
fn before_traced_echo(lines: &[u8]) -> usize {
    const MOST_HELD: usize = 4;
    let (mut start, mut held) = (lines.len(), lines.len());
    for line in lines[..lines.len().saturating_sub(1)].rsplit(|byte| *byte == b'\n').take(MOST_HELD) {
        let depth = line.iter().take_while(|byte| **byte == b'+').count();
        let is_last = start == lines.len();
        if depth == 0 || (depth == 1 && !is_last) || line.len() > MARGIN {
            break;
        }
        start -= line.len() + 1;
        if line[depth..].starts_with(b" echo ") || line[depth..].starts_with(b" printf ") {
            held = start;
        } else if depth == 1 {
            break;
        }
    }
    held
}

#[cfg(test)]
mod tests {
    use super::super::{hide, masked};
    use super::*;

    #[test]
    fn no_cut_shows_a_secret_or_loses_other_text() {
        let mut random = fastrand::Rng::with_seed(7);
        let secrets: Vec<String> =
            [9, 64, 65, 700].map(|length| (0..length).map(|_| random.alphanumeric()).collect()).into();
        secrets.iter().for_each(|secret| hide(secret));
        for _ in 0..6 {
            let mut text = String::new();
            while text.len() < 3 * LONGEST_LINE {
                text += &".".repeat(random.usize(1..20));
                text += random.choice(&secrets).unwrap();
                text += ["\n", " ://login:pass@ ", ""][random.usize(..600).min(2)];
            }
            let (mut stream, mut out, mut rest) = (MaskedStream::default(), Vec::new(), text.as_bytes());
            while !rest.is_empty() {
                let (chunk, later) = rest.split_at(random.usize(1..20_000).min(rest.len()));
                out.extend(stream.push(chunk));
                (stream, rest) = (MaskedStream::from_bytes(&stream.to_bytes()), later);
            }
            out.extend(stream.finish());
            let visible = |text: &str| text.trim_end().replace('*', "");
            assert!(!out.iter().any(u8::is_ascii_alphanumeric));
            assert_eq!(visible(&String::from_utf8(out).unwrap()), visible(&masked(&text)));
        }
    }

    #[test]
    fn an_assigned_value_is_masked_from_the_echo_before_it_on() {
        let text = "++ echo Wv41n8Rt\n++ cut -f1\n+ A_TOKEN=Wv41n8Rt\nuse Wv4\x1b[31m1n\x1b[m8Rt\n+ echo end\n";
        let mut stream = MaskedStream::default();
        let mut out: Vec<_> = text.bytes().flat_map(|byte| stream.push(&[byte])).collect();
        assert_eq!(stream.unfinished_line(), b"+ echo end\n");
        out.extend(stream.finish());
        assert_eq!(str::from_utf8(&out), Ok("++ echo ****\n++ cut -f1\n+ A_TOKEN=****\nuse ****\n+ echo end\n"));
    }

    #[test]
    fn the_password_in_a_url_is_learned() {
        let text =
            b"+ URL=pg://app:Ab3#x/Tm58c2Vy@db/x\n+ psql Ab3#x/Tm58c2Vy\npg://a:ordinary@db ordinary http://h:80/a@b\n";
        let shown = "+ URL=pg://****@db/x\n+ psql ****\npg://****@db ordinary http://h:80/a@b\n";
        assert_eq!(str::from_utf8(&MaskedStream::default().push(text)), Ok(shown));
    }

    #[test]
    fn a_flood_of_values_is_masked_and_leaves_room_for_another_name() {
        let flood: String = (0..2000).map(|number| format!("NextToken{number}=Fl{number}x0Qd\n")).collect();
        let mut stream = MaskedStream::default();
        assert!(!stream.push(flood.as_bytes()).contains(&b'Q'));
        assert_eq!(stream.push(b"password=Hj62b9Ke\nHj62b9Ke\n"), b"password=****\n****\n");
        assert!(stream.learned.values().sum::<usize>() < MOST_FOR_A_NAME + 200);
    }

    #[test]
    fn an_unfinished_line_does_not_show_the_start_of_a_secret() {
        hide("half and half-8812");
        for (line, shown) in [
            ("using half and ha", "using ****"),
            ("+ DB_PASSWORD=Xc73", "+ DB_PASSWORD=****"),
            ("get https://me:hunt", "get https://****"),
            ("Continue with http://host:80", "Continue with http://host:80"),
        ] {
            let mut stream = MaskedStream::default();
            assert!(stream.push(line.as_bytes()).is_empty());
            assert_eq!(stream.unfinished_line(), shown.as_bytes());
        }
    }
}
