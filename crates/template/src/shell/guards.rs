//! What the conditions of a script ask, and what the answer is where the words show it.

use std::ops::Range;

use super::invocation::is_known;
use crate::Fact;

/// The most questions that are kept of one condition.
const MOST_QUESTIONS: usize = 8;
/// A longer word counts as unknown in a condition.
const LONGEST_WORD: usize = 256;

/// The words are as in [`super::Argument::text`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Question {
    IsEmpty(String),
    /// The second may be a pattern.
    Equals(String, String),
    /// `-f`, `-d` or their like, with the path.
    File(String),
    /// A pipeline, as indexes into the trace.
    Succeeds(Range<usize>),
    Other(Vec<String>),
}

/// One condition that the script has passed on its way to a command.
#[derive(Debug, Clone)]
pub struct Guard {
    /// An answer is unknown where `a || b` has held, or `a && b` has not.
    pub answers: Vec<(Question, Fact)>,
    /// The condition before it, as an index into the trace's guards.
    pub outer: Option<usize>,
}

/// A question, with its answer if the whole condition holds, and if it does not.
#[derive(Clone)]
struct Asked {
    question: Question,
    if_true: Fact,
    if_false: Fact,
}

/// Whether a command succeeds, and the questions that decide it.
#[derive(Clone, Default)]
pub(super) struct ShellCondition {
    pub holds: Fact,
    asked: Vec<Asked>,
}

impl From<Fact> for ShellCondition {
    fn from(holds: Fact) -> Self {
        Self { holds, asked: Vec::new() }
    }
}

impl std::ops::Not for ShellCondition {
    type Output = Self;

    fn not(mut self) -> Self {
        self.asked.iter_mut().for_each(|each| std::mem::swap(&mut each.if_true, &mut each.if_false));
        Self { holds: !self.holds, ..self }
    }
}

impl ShellCondition {
    pub fn new(question: Question, holds: Fact) -> Self {
        Self { holds, asked: vec![Asked { question, if_true: Fact::Yes, if_false: Fact::No }] }
    }

    pub fn has_questions(&self) -> bool {
        !self.asked.is_empty()
    }

    /// What is known where it holds.
    pub fn answers(&self) -> Vec<(Question, Fact)> {
        self.asked.iter().map(|each| (each.question.clone(), each.if_true)).collect()
    }

    pub fn and(mut self, other: Self) -> Self {
        self.asked.extend(other.asked);
        self.asked.truncate(MOST_QUESTIONS);
        self.asked.iter_mut().for_each(|each| each.if_false = Fact::Unknown);
        Self { holds: self.holds.min(other.holds), ..self }
    }

    pub fn or(self, other: Self) -> Self {
        !(!self).and(!other)
    }

    /// The words between `[` and `]`, or between `[[` and `]]`.
    pub fn of_test(words: &[&str]) -> Self {
        if words.contains(&"(") {
            return Self::other(words);
        } else if words.len() < 3 {
            return Self::of_comparison(words);
        }
        let all_of =
            |words: &[&str]| words.split(|word| ["&&", "-a"].contains(word)).map(Self::of_comparison).reduce(Self::and);
        words.split(|word| ["||", "-o"].contains(word)).filter_map(all_of).reduce(Self::or).unwrap_or_default()
    }

    /// One pattern of `case`. Of the wildcards, only a `*` at either end is followed.
    pub fn of_pattern(word: &str, pattern: &str) -> Self {
        let core = pattern.trim_matches('*');
        let holds = match (pattern.starts_with('*'), pattern.ends_with('*')) {
            (true, _) if core.is_empty() => return Fact::Yes.into(),
            _ if !is_plain(word) || !is_plain(core) || has_wildcard(core) => Fact::Unknown,
            (true, true) => word.contains(core).into(),
            (true, false) => word.ends_with(core).into(),
            (false, true) => word.starts_with(core).into(),
            (false, false) => (word == core).into(),
        };
        Self::new(Question::Equals(kept(word), kept(pattern)), holds)
    }

    fn of_comparison(words: &[&str]) -> Self {
        let if_plain = |holds: bool| if words.iter().all(|word| is_plain(word)) { holds.into() } else { Fact::Unknown };
        let is_empty = |word: &str| Self::new(Question::IsEmpty(kept(word)), if_plain(word.is_empty()));
        let equals = |left: &str, right: &str| match (left, right) {
            (word, "") | ("", word) => is_empty(word),
            _ if has_wildcard(right) => Self::new(Question::Equals(kept(left), kept(right)), Fact::Unknown),
            _ => Self::new(Question::Equals(kept(left), kept(right)), if_plain(left == right)),
        };
        match *words {
            [] => Fact::No.into(),
            [word] | ["-n", word] => !is_empty(word),
            ["-z", word] => is_empty(word),
            // An empty value without quotes has left no word, so the test fails with an error.
            ["=" | "==" | "!=", _] | [_, "=" | "==" | "!="] => Fact::No.into(),
            [left, "=" | "==", right] => equals(left, right),
            [left, "!=", right] => !equals(left, right),
            ["!", ref rest @ ..] if rest.len() <= 3 => !Self::of_comparison(rest),
            [operator, path] if operator.starts_with('-') => Self::new(Question::File(kept(path)), Fact::Unknown),
            [left, operator, right] => Self { holds: compare_numbers(left, operator, right), ..Self::other(words) },
            _ => Self::other(words),
        }
    }

    fn other(words: &[&str]) -> Self {
        Self::new(Question::Other(words.iter().take(MOST_QUESTIONS).map(|word| kept(word)).collect()), Fact::Unknown)
    }
}

fn compare_numbers(left: &str, operator: &str, right: &str) -> Fact {
    let (Ok(left), Ok(right)) = (left.parse::<i64>(), right.parse::<i64>()) else { return Fact::Unknown };
    match operator {
        "-eq" => (left == right).into(),
        "-ne" => (left != right).into(),
        "-lt" => (left < right).into(),
        "-le" => (left <= right).into(),
        "-gt" => (left > right).into(),
        "-ge" => (left >= right).into(),
        _ => Fact::Unknown,
    }
}

/// Whether the shell sees just this text. Mustache and dynamic references fill in `{{...}}` later.
fn is_plain(word: &str) -> bool {
    word.len() <= LONGEST_WORD && is_known(word) && !word.contains("{{")
}

fn has_wildcard(word: &str) -> bool {
    word.contains(['*', '?', '['])
}

fn kept(word: &str) -> String {
    word[..word.floor_char_boundary(LONGEST_WORD)].to_owned()
}
