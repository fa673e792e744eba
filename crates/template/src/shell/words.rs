//! Words: quotes, variables and substitutions.

use super::parser::{Parsed, ShellParser, ends_word, error, name_length};
use super::quoting::Quoting;
use super::syntax::{Remark, Word, WordPart};
use crate::UNKNOWN_MARK;

const PASTED: [char; 9] = ['‘', '’', '“', '”', '–', '—', '−', '\u{a0}', '\u{200b}'];

impl ShellParser<'_> {
    fn next_char(&mut self) -> Option<char> {
        self.rest().chars().next().inspect(|c| self.offset += c.len_utf8())
    }

    /// Copies the next character, and the letters and digits after it.
    fn copy_text(&mut self, word: &mut Word) {
        let start = self.offset;
        self.next_char();
        self.offset +=
            self.rest().bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"/-_.:".contains(byte)).count();
        word.push_text(&self.text[start..self.offset]);
    }

    /// The next word, or `None` at an operator or the end.
    pub fn word(&mut self) -> Parsed<Option<Word>> {
        self.count_token()?;
        let (start, mut word) = (self.offset, Word::default());
        while let Some(next) = self.rest().chars().next() {
            let (at, rest) = (self.offset, self.rest());
            match next {
                '<' if rest.starts_with(UNKNOWN_MARK) => {
                    self.offset += rest.find('>').map_or(rest.len(), |end| end + 1);
                    word.push_text(&self.text[at..self.offset]);
                }
                '<' | '>' if rest[1..].starts_with('(') => {
                    self.bash_only(at, "process substitution");
                    self.offset += 1;
                    self.substitution(&mut word, at)?;
                }
                '(' if self.allows_extglob && at > start && self.text[..at].ends_with(['?', '*', '+', '@', '!']) => {
                    self.skip_pattern();
                    word.parts.push(WordPart::Computed);
                }
                _ if ends_word(next) => break,
                '\\' => self.escape(&mut word),
                '\'' => self.single_quoted(&mut word)?,
                '"' => self.quoted(Quoting::Double, |parser| parser.double_quoted(&mut word))?,
                '$' if rest[1..].starts_with('\'') => {
                    self.quoted(Quoting::Single, |parser| parser.ansi_quoted(&mut word))?
                }
                '$' => self.dollar(&mut word)?,
                '`' => self.backticks(&mut word)?,
                _ => {
                    if PASTED.contains(&next) {
                        self.count_token()?;
                        self.remarks.push((at, Remark::Pasted(next)));
                    }
                    self.copy_text(&mut word);
                }
            }
        }
        word.span = start..self.offset;
        Ok((!word.span.is_empty()).then_some(word))
    }

    fn skip_pattern(&mut self) {
        let mut depth = 0;
        while let Some(c) = self.next_char() {
            depth += i32::from(c == '(') - i32::from(c == ')');
            if depth == 0 {
                return;
            }
        }
    }

    fn escape(&mut self, word: &mut Word) {
        let at = self.offset;
        self.offset += 1;
        if self.rest().starts_with([' ', '\t']) && self.rest().trim_start_matches([' ', '\t']).starts_with(['\n', '#'])
        {
            self.remarks.push((at, Remark::SpaceAfterBackslash));
        }
        if !self.eat("\n") {
            word.has_quotes = true;
            self.copy_text(word);
        }
    }

    fn single_quoted(&mut self, word: &mut Word) -> Parsed<()> {
        let Some((inside, _)) = self.rest()[1..].split_once('\'') else { return never_closed(self.offset, "'") };
        word.has_quotes = true;
        word.push_text(inside);
        self.quoting.mark(self.offset, self.offset + inside.len() + 2, Quoting::Single);
        self.offset += inside.len() + 2;
        Ok(())
    }

    fn ansi_quoted(&mut self, word: &mut Word) -> Parsed<()> {
        self.count_token()?;
        let start = self.offset;
        self.bash_only(start, "$'...'");
        self.offset += 2;
        word.parts.push(WordPart::Computed);
        loop {
            match self.next_char() {
                Some('\'') => return Ok(()),
                Some('\\') => _ = self.next_char(),
                Some(_) => {}
                None => return never_closed(start, "'"),
            }
        }
    }

    fn double_quoted(&mut self, word: &mut Word) -> Parsed<()> {
        let start = self.offset;
        self.offset += 1;
        word.has_quotes = true;
        self.expanding_text(word, Some('"'))?;
        if self.eat("\"") { Ok(()) } else { never_closed(start, "\"") }
    }

    /// The inside of double quotes, or a here-document.
    pub fn expanding_text(&mut self, word: &mut Word, end: Option<char>) -> Parsed<()> {
        while let Some(next) = self.rest().chars().next().filter(|next| Some(*next) != end) {
            match next {
                '\\' if self.eat("\\\n") => {}
                '\\' if self.rest()[1..].starts_with(|c| matches!(c, '$' | '`' | '\\') || Some(c) == end) => {
                    self.offset += 1;
                    self.copy_text(word);
                }
                '$' => self.dollar(word)?,
                '`' => self.backticks(word)?,
                _ => self.copy_text(word),
            }
        }
        Ok(())
    }

    fn dollar(&mut self, word: &mut Word) -> Parsed<()> {
        self.count_token()?;
        let start = self.offset;
        self.offset += 1;
        let rest = self.rest();
        let length = match rest.chars().next() {
            Some('(') if self.arithmetic() => {
                word.parts.push(WordPart::Computed);
                return Ok(());
            }
            Some('(') => return self.substitution(word, start),
            Some('{') => return self.nested(|parser| parser.braces(word, start)),
            Some('0'..='9' | '?' | '@' | '*' | '#' | '$' | '!' | '-') => 1,
            _ => name_length(rest),
        };
        self.offset += length;
        match &rest[..length] {
            "" => word.push_text("$"),
            name => word.parts.push(WordPart::Variable { name: name.to_owned(), offset: start }),
        }
        Ok(())
    }

    /// Reads `$(...)` or `<(...)`, from the opening parenthesis.
    fn substitution(&mut self, word: &mut Word, start: usize) -> Parsed<()> {
        self.offset += 1;
        let outer = std::mem::take(&mut self.here_documents);
        let list = self.quoted(Quoting::Unquoted, Self::list)?;
        self.here_documents.splice(0..0, outer);
        self.close(")", start, "(")?;
        word.parts.push(WordPart::Substitution(list));
        Ok(())
    }

    fn braces(&mut self, word: &mut Word, start: usize) -> Parsed<()> {
        self.offset += 1;
        let rest = self.rest();
        let (name, after) = rest.split_at(if rest.starts_with("?}") { 1 } else { name_length(rest) });
        if !name.is_empty() && after.starts_with('}') {
            self.offset += name.len() + 1;
            word.parts.push(WordPart::Variable { name: name.to_owned(), offset: start });
            return Ok(());
        }
        match after.as_bytes() {
            [b'!', b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] if name.is_empty() => self.bash_only(start, "${!name}"),
            [b'}' | b' ' | b'.' | b'{' | b'"', ..] | [b'$', b'{' | b'(' | b'a'..=b'z' | b'A'..=b'Z', ..] => {
                self.remarks.push((start, Remark::BadSubstitution));
            }
            _ if name.is_empty() => {}
            [b'/' | b'^' | b',', ..] | [b':', b'0'..=b'9' | b' ', ..] => self.bash_only(start, "this form of ${...}"),
            [b'[', ..] => self.bash_only(start, "an array"),
            _ => {}
        }
        let mut inside = Word::default();
        while !self.eat("}") {
            match self.rest().chars().next() {
                Some('\\') => self.escape(&mut inside),
                Some('\'') => self.single_quoted(&mut inside)?,
                Some('"') => self.quoted(Quoting::Double, |parser| parser.double_quoted(&mut inside))?,
                Some('$') => self.dollar(&mut inside)?,
                Some('`') => self.backticks(&mut inside)?,
                Some(_) => self.copy_text(&mut inside),
                None => return never_closed(start, "${"),
            }
        }
        word.parts.push(WordPart::Computed);
        Ok(())
    }

    fn backticks(&mut self, word: &mut Word) -> Parsed<()> {
        self.count_token()?;
        let start = self.offset;
        self.offset += 1;
        let mut is_escaped = false;
        let length = self.rest().bytes().position(|byte| {
            let is_end = byte == b'`' && !is_escaped;
            is_escaped = byte == b'\\' && !is_escaped;
            is_end
        });
        let Some(length) = length else { return never_closed(start, "`") };
        let read = |parser: &mut Self| parser.list().and_then(|list| parser.end().map(|()| list));
        let list = self.quoted(Quoting::Unquoted, |parser| parser.within(parser.offset + length, read));
        self.offset += 1;
        word.parts.push(list.map_or(WordPart::Computed, WordPart::Substitution));
        Ok(())
    }
}

fn never_closed<T>(offset: usize, opener: &str) -> Parsed<T> {
    error(offset, format!("this {opener} is never closed; the one that is missing may be on an earlier line"))
}
