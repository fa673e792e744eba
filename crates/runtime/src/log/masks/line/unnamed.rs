//! The secrets in a line that have no name: in headers, in SQL, after short flags, and piped to `chpasswd`.

use std::ops::Range;

use super::super::guess::{Notation, is_words};
use super::super::keys::KeyKind;
use super::super::quotes::Quote;
use super::{Continues, OutputLine, first_word};

/// How far from a word its secret is looked for.
const NEAR: usize = 512;
/// These come before the name of a program.
const PREFIXES: [&str; 6] = ["sudo", "env", "exec", "if", "then", "do"];
/// After these, `mysql` is the name of something else than a program.
const NAMING_FLAGS: [&str; 9] = ["-u", "-g", "-o", "--user", "--name", "-name", "-iname", "-user", "-group"];
/// A word that the line must have, and the text before a secret.
const LEAD_INS: [(&str, &str); 5] = [
    ("", "Bearer "),
    ("uthorization", "bearer "),
    ("uthorization", "Basic "),
    ("uthorization", ": token "),
    ("", "SecureString\t"),
];
/// The start of a program's name, a word that must follow it, and its flag for a password.
const SHORT_FLAGS: [(&str, &str, &str); 9] = [
    ("mysql", "", "-p"),
    ("mariadb", "", "-p"),
    ("sshpass", "sshpass -p ", "-p "),
    ("docker", " login ", "-p "),
    ("redis-cli", "", "-a "),
    ("curl", "", "u "),
    ("curl", "", "--user "),
    ("curl", "", "--user="),
    ("curl", "", "--proxy-user "),
];

impl<'a> OutputLine<'a> {
    pub fn read_after_lead_ins(&mut self) {
        for (needed, lead_in) in LEAD_INS {
            if self.text.contains(lead_in) && self.text.contains(needed) {
                for (at, _) in self.text.match_indices(lead_in) {
                    self.read_after(lead_in, at + lead_in.len());
                }
            }
        }
        if self.text.contains("IDENTIFIED") || self.text.contains("identified") {
            let upper = self.text.to_ascii_uppercase();
            for (at, _) in upper.match_indices("IDENTIFIED ") {
                // `IDENTIFIED BY` or `IDENTIFIED WITH plugin BY`.
                let by = near(&upper[at..]).find(" BY ").map(|by| at + by + " BY ".len());
                let is_sql =
                    |start: &usize| self.text[at..].starts_with('I') || self.text[*start..].starts_with(['\'', '"']);
                if let Some(start) = by.filter(is_sql) {
                    self.read_after("IDENTIFIED BY password", start);
                }
            }
        }
        for (at, kind) in self.text.match_indices("SecureString") {
            let after = near(&self.text[at + kind.len()..]);
            if matches!(after, "" | "\",") {
                self.continues = Some((kind, Continues::Parameter));
            } else if let Some((between, _)) = after.split_once("Value").filter(|(between, _)| between.len() < 8) {
                self.read_parameter(at + kind.len() + between.len());
            }
        }
    }

    /// `Value": "text"` in JSON, or `Value: text` in YAML.
    pub fn read_parameter(&mut self, start: usize) {
        let after = self.text[start..].strip_prefix("Value").map(|rest| rest.trim_start_matches(['\\', '"', '\'']));
        if let Some(value) = after.and_then(|rest| rest.strip_prefix(':')) {
            let start = self.text.len() - value.trim_start().len();
            self.read_word("SecureString password", KeyKind::Secret, Notation::Field, start);
        }
    }

    fn read_after(&mut self, name: &'a str, start: usize) {
        let is_quoted = Quote::opening(self.rest(start)).is_some();
        if is_quoted || !is_words(first_word(self.rest(start))) {
            self.read_word(name, KeyKind::Secret, if is_quoted { Notation::Field } else { Notation::Inline }, start);
        }
    }

    /// A word such as `password` that nothing is assigned to.
    pub(super) fn read_near_word(&mut self, word: &'a str, written: Range<usize>) {
        let first = self.text.ceil_char_boundary(written.start.saturating_sub(NEAR));
        let (before, after) = (&self.text[first..written.start], near(&self.text[written.end..]));
        if word.eq_ignore_ascii_case("password") {
            let Some(value) = after.strip_prefix([' ', '(']) else { return };
            let is_closed = |quote: Quote| quote.read(&value[quote.start().len()..]).is_closed;
            if Quote::opening(value).is_some_and(is_closed) {
                let before = before.to_ascii_lowercase();
                let is_sql = ["create ", "alter ", "set password"].iter().any(|verb| before.contains(verb));
                let form = if is_sql { Notation::Field } else { Notation::Prose };
                self.read_word(word, KeyKind::Secret, form, written.end + 1);
            }
        } else if self.is_command && (word == "chpasswd" || (word == "passwd" && after.contains("--stdin"))) {
            let echo = before.rsplit_once('|').and_then(|(piped, _)| piped.rfind("echo "));
            let input = echo.map(|at| first + at + "echo ".len()).or(after.find("<<<").map(|at| written.end + at + 3));
            let Some(input) = input.map(|at| self.text[at..].trim_start()) else { return };
            let input = input.strip_prefix("-n ").or(input.strip_prefix("-e ")).unwrap_or(input);
            let start = self.text.len() - input.len();
            if word == "chpasswd" {
                self.read_login(word, start);
            } else {
                self.read_word(word, KeyKind::Secret, Notation::Shell, start);
            }
        }
    }

    /// `mysql -pSECRET`, also when `sudo` or `docker exec` runs it.
    pub fn read_after_short_flags(&mut self) {
        if !self.is_command {
            return;
        }
        let mut end = 0;
        for command in self.text.split_inclusive([';', '|', '&']) {
            end += command.len();
            for (program, needed, flag) in SHORT_FLAGS {
                let Some(call) = call_of(program, command).filter(|call| call.contains(needed)) else { continue };
                let starts_word = |(at, _): &(usize, &str)| match call[..*at].trim_end_matches('\'') {
                    // The last of several flags, as in `curl -su`.
                    before if !flag.starts_with('-') => {
                        before.trim_end_matches(|c: char| c.is_ascii_alphabetic()).ends_with(" -")
                    }
                    before => before.ends_with(' '),
                };
                if let Some((at, _)) = call.match_indices(flag).find(starts_word) {
                    let start = end - call.len() + at;
                    self.read_short_flag(program, start..start + flag.len());
                }
            }
        }
    }

    fn read_short_flag(&mut self, program: &'a str, flag: Range<usize>) {
        let is_ports = |word: &str| word.contains(':') && word.bytes().all(|byte| b"0123456789:.".contains(&byte));
        match Quote::before(&self.text[..flag.start]) {
            _ if program == "curl" => self.read_login("curl password", flag.end),
            _ if is_ports(first_word(self.rest(flag.end))) => {}
            Some(quote) => self.read_quoted("-p password", KeyKind::Secret, Notation::Shell, flag.end, quote),
            None => self.read_word("-p password", KeyKind::Secret, Notation::Shell, flag.end),
        }
    }

    /// `user:password`.
    fn read_login(&mut self, name: &'a str, start: usize) {
        let login = self.rest(start).split(' ').next().unwrap_or_default();
        let Some((user, _)) = login.split_once(':') else { return };
        let password = start + user.len() + 1;
        match Quote::opening(user) {
            Some(quote) => self.read_quoted(name, KeyKind::Secret, Notation::Shell, password, quote),
            None => self.read_word(name, KeyKind::Secret, Notation::Shell, password),
        }
    }
}

fn near(text: &str) -> &str {
    &text[..text.floor_char_boundary(NEAR)]
}

/// The command from the word on that runs `program`, or one whose name starts like it.
fn call_of<'a>(program: &str, command: &'a str) -> Option<&'a str> {
    let (mut start, mut previous, mut is_first) = (0, "", true);
    for spaced in command.split_inclusive(char::is_whitespace) {
        let word = spaced.trim_end().trim_start_matches(['\'', '"']);
        let (directory, name) = word.rsplit_once('/').unwrap_or(("bin", word));
        let is_wrapped =
            || directory.ends_with("bin") && !NAMING_FLAGS.contains(&previous) && !name.contains(['.', ':', '=']);
        if name.starts_with(program) && !word.contains('=') && (is_first || is_wrapped()) {
            return Some(&command[start..]);
        } else if name == "find" {
            return None;
        }
        is_first &= word.is_empty() || word.starts_with('+') || word.contains('=') || PREFIXES.contains(&word);
        (start, previous) = (start + spaced.len(), word);
    }
    None
}
