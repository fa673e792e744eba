//! Chooses the lines of a long output that tell why it failed.

use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

pub const LAST_LINES: usize = 20;
/// Stands between the early lines and the last ones.
const GAP: &str = "...";

const FATAL_WORDS: [&str; 4] = ["fatal", "panic", "panicked", "critical"];
const CLEAR_WORDS: [&str; 4] = ["error", "exception", "npm err!", "e: "];
/// These are also common in output that is fine, so they must not use up the room of the clear ones.
const LIKELY_WORDS: [&str; 8] =
    ["failed", "denied", "refused", "not found", "no such file", "no space left", "cannot", "unable to"];

static WORDS: LazyLock<Option<AhoCorasick>> = LazyLock::new(|| {
    let words = FATAL_WORDS.iter().chain(&CLEAR_WORDS).chain(&LIKELY_WORDS);
    AhoCorasick::builder().ascii_case_insensitive(true).build(words).ok()
});

/// How surely a line is an error. Each class has room of its own,
/// so that the errors of a retry loop do not push out a fatal line.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ErrorClass {
    Likely,
    Clear,
    Fatal,
}

impl ErrorClass {
    fn of_word(index: usize) -> Self {
        match index.checked_sub(FATAL_WORDS.len()) {
            None => Self::Fatal,
            Some(index) if index < CLEAR_WORDS.len() => Self::Clear,
            Some(_) => Self::Likely,
        }
    }

    fn most_lines(self) -> usize {
        if self == Self::Likely { 3 } else { 5 }
    }
}

/// The first lines that look like errors.
#[derive(Default)]
pub struct ErrorLines {
    /// Not shortened: a secret that is cut in two could no longer be masked when it becomes known.
    lines: Vec<(String, ErrorClass)>,
}

impl ErrorLines {
    pub fn of(lines: &[String]) -> Self {
        let mut errors = Self::default();
        lines.iter().for_each(|line| errors.scan(line.as_bytes()));
        errors
    }

    /// Takes the next lines of the output.
    pub fn scan(&mut self, text: &[u8]) {
        let Some(words) = WORDS.as_ref() else { return };
        // The end of the line that was taken last, so that a long line is not read again for each word.
        let mut taken = (0, ErrorClass::Likely);
        for found in words.find_overlapping_iter(text) {
            let class = ErrorClass::of_word(found.pattern().as_usize());
            let (before, word, after) = (&text[..found.start()], &text[found.range()], &text[found.end()..]);
            let is_taken = found.start() < taken.0 && class <= taken.1;
            if is_taken || !self.has_room(class) || !is_whole_word(before, word, after) {
                continue;
            }
            let is_in_line = |byte: &&u8| !b"\r\n".contains(byte);
            let start = found.start() - before.iter().rev().take_while(is_in_line).count();
            let end = found.end() + after.iter().take_while(is_in_line).count();
            taken = (end, class);
            let line = String::from_utf8_lossy(&text[start..end]);
            match self.lines.iter_mut().find(|(known, _)| *known == line) {
                Some((_, known)) => *known = class.max(*known),
                None => self.lines.push((line.into_owned(), class)),
            }
        }
    }

    pub fn matches(line: &str) -> bool {
        let mut errors = Self::default();
        errors.scan(line.as_bytes());
        !errors.lines.is_empty()
    }

    fn has_room(&self, class: ErrorClass) -> bool {
        self.lines.iter().filter(|line| line.1 == class).count() < class.most_lines()
    }

    pub fn lines(&self) -> impl Iterator<Item = &str> {
        self.lines.iter().map(|(line, _)| line.as_str())
    }

    /// Puts those that `last` does not have in front of it. `shown` gives a line the form that those have.
    pub fn before(&self, last: Vec<String>, shown: impl Fn(&str) -> String) -> Vec<String> {
        let mut lines: Vec<_> = self.lines().map(shown).filter(|line| !last.contains(line)).collect();
        lines.extend((!lines.is_empty()).then(|| GAP.to_owned()));
        lines.extend(last);
        lines
    }
}

/// The first lines that look like errors, and the last lines.
pub fn excerpt(lines: &[String]) -> Vec<String> {
    let (early, last) = lines.split_at(lines.len().saturating_sub(LAST_LINES));
    ErrorLines::of(early).before(last.to_vec(), str::to_owned)
}

/// `ValueError:` counts, and `libgpg-error0`, `error.log` and `failed=0` do not.
fn is_whole_word(before: &[u8], word: &[u8], after: &[u8]) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_/=".contains(byte);
    let starts_line = matches!(before, [] | [.., b'\n' | b'\r']);
    if word.ends_with(b" ") {
        // The mark of apt's errors.
        return starts_line && word[0] == b'E';
    }
    let follows_colour = matches!(before, [.., b'0'..=b'9' | b'[', b'm']);
    let is_camel_case = word[0].is_ascii_uppercase() && before.last().is_some_and(u8::is_ascii_alphabetic);
    let starts = follows_colour || is_camel_case || !before.last().is_some_and(is_in_name);
    let ends = match after {
        [b'.', next, ..] => !next.is_ascii_alphanumeric(),
        _ => !after.first().is_some_and(is_in_name),
    };
    starts && ends
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::without_colours;

    #[test]
    fn errors_are_told_from_names_that_contain_the_word() {
        let is_error = |line: &str| ErrorLines::of(&[line.to_owned()]).lines().count() == 1;
        for line in [
            "FATAL: table is locked",
            "KeyError: 'a'",
            "java.io.IOException: closed",
            "\x1b[31merror\x1b[0m: no",
            "E: Unable to locate package x",
            "sh: 1: x: not found",
            "thread 'main' panicked at a.rs",
        ] {
            assert!(is_error(line), "{line}");
        }
        for line in ["Unpacking libgpg-error0", "0 errors", "cc -Werror a.c", "see error.log", "failed=0", "name: x"] {
            assert!(!is_error(line), "{line}");
        }
    }

    fn fatal_after(repeated: &str) -> Vec<String> {
        let numbered = |text| (1..=30).map(move |number| format!("{text} {number}"));
        numbered(repeated).chain(["FATAL: no".to_owned()]).chain(numbered("at")).collect()
    }

    #[test]
    fn a_clear_error_is_kept_after_many_doubtful_ones() {
        let lines = fatal_after("cannot cache");
        let kept = excerpt(&lines);
        assert_eq!(kept[..6], ["cannot cache 1", "cannot cache 2", "cannot cache 3", "FATAL: no", "...", "at 11"]);
        assert_eq!(kept.len(), 25);
        assert_eq!(excerpt(&lines[30..40]), lines[30..40]);
    }

    #[test]
    fn a_fatal_line_is_kept_after_many_errors() {
        assert_eq!(excerpt(&fatal_after("error: retry"))[4..7], ["error: retry 5", "FATAL: no", "..."]);
    }

    #[test]
    fn a_line_is_whole_when_it_is_given_for_masking() {
        let line = format!("{0} error {0} se\x1b[31mcret", "x".repeat(2000));
        let shown = ErrorLines::of(&[line]).before(Vec::new(), |line| without_colours(line).replace("secret", "***"));
        assert!(shown[0].starts_with(&"x".repeat(2000)) && shown[0].ends_with(" ***"));
    }
}
