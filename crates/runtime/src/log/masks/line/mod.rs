//! The values that one line of output gives to secret names.

mod unnamed;

use std::ops::Range;

use super::guess::{Guess, Notation, guess, is_random, is_words, key_of};
use super::keys::KeyKind;
use super::quotes::Quote;
use super::values::is_ordinary;

const LONGEST_NAME: usize = 80;
/// How much of a value is read, which bounds the work for a long line that has many names.
const LONGEST_VALUE: usize = 16 << 10;
const DECLARATIONS: [&str; 5] = ["export", "local", "declare", "readonly", "typeset"];
/// A flag that starts like this takes no value, as in `adduser --disabled-password deploy`.
const SWITCH_PREFIXES: [&str; 10] =
    ["no-", "ask-", "skip-", "disable", "with", "use-", "prompt", "reset-", "show-", "generate-"];
/// These start the messages of test runners and of the tools for accounts.
const MESSAGE_PREFIXES: [&str; 5] = ["PASS", "passwd", "chpasswd", "gpasswd", "htpasswd"];
/// Programs that are often run with a password in their environment.
const CLIENTS: [&str; 12] =
    ["psql", "pg_", "mysql", "mariadb", "redis-cli", "aws", "sudo", "docker", "python", "bash", "npm", "make"];
/// A flag with one dash takes a secret if it ends like this, as those of keytool do.
const LONG_FLAG_ENDS: [&str; 4] = ["storepass", "keypass", "password", "token"];

pub struct Assignment {
    pub name: String,
    /// Where the value is written.
    pub range: Range<usize>,
    /// What to mask from now on, without quotes and escapes. It may be nothing.
    pub values: Vec<String>,
    /// Whether `set -x` printed it.
    pub is_traced: bool,
}

/// How a value goes on in the next lines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Continues {
    InQuote(Quote),
    /// dash traces a value without quotes, so only their look tells.
    Perhaps,
    /// A block of YAML, whose key has this indentation.
    Indented(usize),
    /// The `Value` of an encrypted SSM parameter, which follows its `Type`.
    Parameter,
}

pub struct OutputLine<'a> {
    text: &'a str,
    is_traced: bool,
    /// Whether it is traced, or is part of a script.
    is_command: bool,
    pub found: Vec<Assignment>,
    /// With the value's name.
    pub continues: Option<(&'a str, Continues)>,
}

impl<'a> OutputLine<'a> {
    pub fn new(text: &'a str, is_script: bool) -> Self {
        let is_traced = text.starts_with('+');
        Self { text, is_traced, is_command: is_traced || is_script, found: Vec::new(), continues: None }
    }

    /// Looks at the name that has the byte `at` in it. Returns how far the line is dealt with.
    pub fn read_name(&mut self, at: usize) -> usize {
        let Range { start, end } = name_around(self.text.as_bytes(), at);
        self.read_value(start..end);
        self.found.last().map_or(end, |last| end.max(last.range.end))
    }

    fn read_value(&mut self, written: Range<usize>) {
        let (before, name, after) =
            (&self.text[..written.start], &self.text[written.clone()], &self.text[written.end..]);
        let enclosing = Quote::before(before);
        let after_quote = enclosing.and_then(|quote| after.strip_prefix(quote.end()));
        let outside = &before[..before.len() - enclosing.map_or(0, |quote| quote.start().len())];
        let after_index = after_quote.unwrap_or(after).strip_prefix(']').filter(|_| outside.ends_with('['));
        if after_index.is_some_and(|rest| rest.starts_with('=')) && enclosing.is_none() {
            let element = name_around(self.text.as_bytes(), outside.len() - 1).start..written.end + 1;
            return self.read_variable(name, key_of(name), element, None);
        }
        let after_quote = after_index.or(after_quote);
        let separator = after_quote.unwrap_or(after).trim_start_matches(' ');
        if after_quote.is_some() && outside.trim_end().ends_with('(') && separator.starts_with(',') {
            return self.read_argument(name, self.text.len() - separator[1..].trim_start().len());
        }
        let is_assigned = separator.starts_with([':', '=']) && !separator.starts_with("::");
        let is_flag = name.starts_with("--")
            || (self.is_command && name.starts_with('-') && LONG_FLAG_ENDS.iter().any(|end| name.ends_with(end)));
        if !(is_assigned || (is_flag && after.starts_with(' '))) {
            return self.read_near_word(name, written);
        }
        // `==` and `=>` are operators, except where a shell prints a value that starts with `=` or `>`.
        let is_operator = (after.starts_with("==") || after.starts_with("=>"))
            && !(self.is_traced && starts_command(outside))
            && !(is_shell_name(name) && (self.is_traced || before.is_empty()));
        if is_operator && after.starts_with("==") {
            return;
        }
        let key = key_of(name);
        if matches!(key, KeyKind::Setting | KeyKind::Other) || (key == KeyKind::Doubtful && !after.starts_with('=')) {
            return;
        }
        if after.starts_with('=') && !is_operator {
            return self.read_variable(name, key, written, enclosing);
        }
        let value = if is_assigned { separator.strip_prefix("=>").unwrap_or(&separator[1..]) } else { after };
        let start = self.text.len() - value.trim_start_matches([' ', '\t']).len();
        if !is_assigned {
            let takes_value = !SWITCH_PREFIXES.iter().any(|prefix| name[2..].starts_with(prefix));
            if takes_value && !is_option(first_word(self.rest(start))) {
                let form = if self.is_command && key == KeyKind::Secret { Notation::Shell } else { Notation::Prose };
                self.read_word(name, key, form, start);
            }
        } else if after_quote.is_some() {
            if !self.text[start..].starts_with(['{', '[']) {
                let is_string = Quote::opening(&self.text[start..]).is_some();
                let is_number = self.text[start..].starts_with(|c: char| c.is_ascii_digit());
                let form = if is_string || is_number { Notation::Field } else { Notation::Prose };
                self.read_word(name, key, form, start);
            }
        } else if value.starts_with([' ', '\t', '"', '\'']) && !before.ends_with('/') {
            self.read_field(name, key, before, start);
        } else if self.is_command && (name == "pass" || outside.ends_with("-H ") || outside.ends_with("--header ")) {
            // `-H X-Token:value`, and openssl's `-passin pass:value`.
            self.read_word(name, key, Notation::Inline, start);
        }
    }

    /// `define('NAME', 'value')`.
    fn read_argument(&mut self, name: &'a str, start: usize) {
        if Quote::opening(self.rest(start)).is_some() {
            self.read_word(name, key_of(name), Notation::Field, start);
        }
    }

    /// `name=value`. `enclosing` is a quote around both, as in bash's `export 'NAME=two words'`.
    fn read_variable(&mut self, name: &'a str, key: KeyKind, written: Range<usize>, enclosing: Option<Quote>) {
        let (before, start) = (&self.text[..written.start], written.end + 1);
        let is_first = starts_command(&before[..before.len() - enclosing.map_or(0, |quote| quote.start().len())]);
        let is_shell = self.is_traced || is_shell_name(name) || (is_first && !before.ends_with("  "));
        let form = if is_shell { Notation::Shell } else { Notation::Inline };
        let rest = self.rest(start);
        if let Some(separator) = before.chars().next_back().filter(|last| matches!(last, '?' | '&' | ';')) {
            let separator = if separator == ';' { ';' } else { '&' };
            let value = first_word(rest.split(separator).next().unwrap_or(rest));
            self.add(name, key, Notation::Inline, start..start + value.len(), value);
        } else if let Some(quote) = enclosing.filter(|_| Quote::opening(rest).is_none() || self.is_traced) {
            self.read_quoted(name, key, form, start, quote);
        } else if is_first && is_shell && !name.starts_with('-') && !self.is_quoted_whole(rest) {
            self.read_words(name, key, form, start);
        } else {
            self.read_word(name, key, form, start);
        }
    }

    /// Whether a variable's value is in quotes, and does not only start with one, as it can when dash traces it.
    fn is_quoted_whole(&self, value: &str) -> bool {
        opening_quote(value).is_some_and(|quote| {
            let inside = &value[quote.start().len()..];
            match inside[quote.read(inside).length..].strip_prefix(quote.end()) {
                _ if !self.is_traced => true,
                Some(after) => after.is_empty() || after.starts_with(' '),
                None => matches!(quote, Quote::Single | Quote::Dollar),
            }
        })
    }

    /// `name: value` or `name = value`.
    fn read_field(&mut self, name: &'a str, key: KeyKind, before: &str, start: usize) {
        let rest = self.rest(start);
        let value = rest.split(" #").next().unwrap_or(rest).trim_end();
        if !before.bytes().all(|byte| b" \t-".contains(&byte)) || MESSAGE_PREFIXES.contains(&name) {
            let is_in_map = before.trim_end().ends_with(['{', ',']) && Quote::opening(rest).is_some();
            self.read_word(name, key, if is_in_map { Notation::Field } else { Notation::Prose }, start);
        } else if matches!(value, "|" | "|-" | "|+" | ">" | ">-") {
            self.continues = (key == KeyKind::Secret).then_some((name, Continues::Indented(before.len())));
        } else if Quote::opening(value).is_some() {
            self.read_word(name, key, Notation::Field, start);
        } else if value.split_once(' ').is_none_or(|(first, _)| is_random(first)) {
            self.add(name, key, Notation::Field, start..start + value.len(), value);
        }
    }

    /// One word, or a text in quotes.
    fn read_word(&mut self, name: &'a str, key: KeyKind, form: Notation, start: usize) {
        let rest = self.rest(start);
        match opening_quote(rest) {
            Some(quote) => self.read_quoted(name, key, form, start + quote.start().len(), quote),
            None => {
                let word = first_word(rest);
                // A number in JSON.
                let word = if form == Notation::Field { word.split([',', '}']).next().unwrap_or(word) } else { word };
                self.add(name, key, form, start..start + word.len(), word);
                // What seemed to end the word may be part of a password.
                let whole = rest.split(char::is_whitespace).next().unwrap_or(rest);
                if self.is_traced && form == Notation::Shell && whole[word.len()..].contains(char::is_alphanumeric) {
                    self.add(name, key, form, start..start + whole.len(), whole);
                }
            }
        }
    }

    fn read_quoted(&mut self, name: &'a str, key: KeyKind, form: Notation, start: usize, quote: Quote) {
        let quoted = quote.read(self.rest(start));
        self.add(name, key, form, start..start + quoted.length, &quoted.value);
        if !quoted.is_closed && form == Notation::Shell && key.names_secret() {
            self.continues = Some((name, Continues::InQuote(quote)));
        }
    }

    /// A value without quotes, as dash and `env` print it. It ends with the line, or at a command or a variable.
    fn read_words(&mut self, name: &'a str, key: KeyKind, form: Notation, start: usize) {
        let rest = self.rest(start).trim_end();
        let starts_something_else = |text: &str| {
            let mut words = text.split(' ');
            let word = words.next().unwrap_or_default();
            let is_command = word.starts_with('/')
                || word.starts_with("./")
                || CLIENTS.iter().any(|client| word.starts_with(client))
                || words.next().is_some_and(|next| next.starts_with('-') && next.len() > 1);
            is_command || is_variable(word) || matches!(word, "&&" | "#")
        };
        let mut spaces = rest.match_indices(' ').map(|(at, _)| at).filter(|_| !rest.starts_with('{'));
        let end = spaces.find(|at| starts_something_else(&rest[at + 1..])).unwrap_or(rest.len());
        self.add(name, key, form, start..start + end, &rest[..end]);
        if self.is_traced && end == rest.len() && key.names_secret() {
            self.continues = Some((name, Continues::Perhaps));
        }
    }

    fn rest(&self, start: usize) -> &'a str {
        let rest = &self.text[start..];
        &rest[..rest.floor_char_boundary(LONGEST_VALUE)]
    }

    fn add(&mut self, name: &str, key: KeyKind, form: Notation, range: Range<usize>, value: &str) {
        let values = match guess(name, key, form, value, self.is_traced) {
            Guess::Harmless => return,
            Guess::Possible => Vec::new(),
            Guess::Secret => {
                // What follows the first word may be a command, or the rest of a connection string.
                let first = value.split([' ', ';', '&']).next().unwrap_or(value);
                let is_wanted =
                    first.len() < value.len() && first.len() >= 6 && !is_words(first) && !first.starts_with(['{', '-']);
                [value].into_iter().chain(is_wanted.then_some(first)).map(str::to_owned).collect()
            }
        };
        self.found.push(Assignment { name: name.to_owned(), range, values, is_traced: self.is_traced });
    }
}

fn name_around(text: &[u8], at: usize) -> Range<usize> {
    let is_in_name = |byte: &&u8| matches!(byte, b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' | b'.');
    let (before, after) = text.split_at(at);
    at - before.iter().rev().take(LONGEST_NAME).take_while(is_in_name).count()
        ..at + after.iter().take(LONGEST_NAME).take_while(is_in_name).count()
}

/// A quick test of the name that has the byte `at` in it. Most are only words, such as `passed`.
pub fn may_have_value(text: &[u8], at: usize) -> bool {
    let name = name_around(text, at);
    let is_followed = match &text[name.end..] {
        [b':' | b'=' | b']' | b'(' | b'"' | b'\'' | b'\\', ..] | [b' ', b'\'' | b'"', ..] => true,
        after => matches!(after.iter().find(|byte| **byte != b' '), Some(b':' | b'=')),
    };
    name.len() < LONGEST_NAME && (is_followed || matches!(text[name], [b'-', ..] | [.., b's', b's', b'w', b'd']))
}

/// Whether only the `+` of a trace and a word such as `export` are in the text before a name.
fn starts_command(before: &str) -> bool {
    let lead = before.trim_start_matches('+');
    lead.split_whitespace().all(|word| DECLARATIONS.contains(&word) || (word.starts_with('-') && lead.len() > 8))
}

fn is_shell_name(name: &str) -> bool {
    name.starts_with("--") || !name.bytes().any(|byte| byte.is_ascii_lowercase())
}

/// `--host=db` or `-P3306`, but not a password that starts with a dash.
fn is_option(word: &str) -> bool {
    let name = word.trim_start_matches('-').split('=').next().unwrap_or_default();
    word.starts_with('-') && (is_ordinary(name) || name.get(1..).is_some_and(is_ordinary))
}

/// The quote that a value starts with, unless the value goes on after the closing one.
fn opening_quote(text: &str) -> Option<Quote> {
    Quote::opening(text).filter(|quote| {
        let inside = &text[quote.start().len()..];
        let after = inside.get(quote.read(inside).length + quote.end().len()..).unwrap_or_default();
        !after.starts_with(char::is_alphanumeric)
    })
}

/// Up to white space or the end of a string that the word is in, and without the punctuation of a sentence.
fn first_word(text: &str) -> &str {
    let word = text.split(char::is_whitespace).next().unwrap_or_default();
    let ends = ["\\n", "\",", "\"}", "\"]"].iter().filter_map(|end| word.find(end));
    // Such an end inside the first few characters is more likely part of a generated password.
    let end = ends.filter(|end| *end >= 6).min().unwrap_or(word.len());
    word[..end].trim_end_matches(['"', '\'', '\\', ',', ';', ')', '}'])
}

fn is_variable(word: &str) -> bool {
    word.split_once('=').is_some_and(|(name, value)| name.len() > 1 && is_words(name) && !value.starts_with('='))
}
