//! Lists, pipelines, simple commands and redirections.

use std::cell::OnceCell;
use std::rc::Rc;

use super::quoting::{Quoting, QuotingMap};
use super::syntax::{
    Chain, Join, List, Notes, Pipeline, Problem, Redirect, Remark, ShellCommand, ShellForm, Word, WordPart,
};
use crate::UNKNOWN_MARK;

const MAX_DEPTH: usize = 40;
/// The most words, commands and variables of one script. Each takes some hundred bytes in the tree.
const MAX_TOKENS: usize = 200_000;
const CLOSERS: [&str; 8] = ["then", "else", "elif", "fi", "do", "done", "esac", "}"];
/// The commands whose arguments can assign arrays.
const DECLARERS: [&str; 7] = ["declare", "local", "export", "readonly", "typeset", "eval", "let"];

pub type Parsed<T> = Result<T, Problem>;

#[derive(Default)]
pub struct ShellParser<'a> {
    /// The script, cut short while the inside of backticks or of a here-document is read.
    pub text: &'a str,
    pub offset: usize,
    pub remarks: Vec<(usize, Remark)>,
    pub quoting: QuotingMap,
    pub allows_extglob: bool,
    pub here_documents: Vec<HereDocument>,
    depth: usize,
    tokens_left: usize,
    /// A part that is read with `within` was over a limit.
    has_skipped: bool,
}

pub struct HereDocument {
    offset: usize,
    delimiter: String,
    strips_tabs: bool,
    is_literal: bool,
    body: Rc<OnceCell<Word>>,
}

/// Reads a script. After a syntax error the list has the commands before it, which a shell would still run.
/// Each token uses up one of `work_left`.
pub fn parse(text: &str, work_left: &mut usize) -> (List, Notes) {
    let most = MAX_TOKENS.min(*work_left);
    let mut parser =
        ShellParser { text, allows_extglob: text.contains("extglob"), tokens_left: most, ..ShellParser::default() };
    let mut list = List::new();
    let problem = parser.list_into(&mut list).and_then(|()| parser.end()).err();
    *work_left -= most - parser.tokens_left;
    let problem = problem.or(parser.has_skipped.then_some(Problem::Limit));
    (list, Notes { problem, remarks: parser.remarks, quoting: parser.quoting })
}

pub fn quoting_of(script: &str) -> QuotingMap {
    parse(script, &mut { MAX_TOKENS }).1.quoting
}

pub fn is_name(text: &str) -> bool {
    !text.is_empty() && !text.starts_with(|c: char| c.is_ascii_digit()) && name_length(text) == text.len()
}

pub fn name_length(text: &str) -> usize {
    text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_').count()
}

pub fn ends_word(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | ';' | '&' | '|' | '(' | ')' | '<' | '>')
}

pub fn error<T>(offset: usize, message: impl Into<String>) -> Parsed<T> {
    Err(Problem::Syntax { offset, message: message.into() })
}

impl<'a> ShellParser<'a> {
    pub fn rest(&self) -> &'a str {
        self.text.get(self.offset..).unwrap_or_default()
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let is_next = self.rest().starts_with(token);
        self.offset += if is_next { token.len() } else { 0 };
        is_next
    }

    pub fn is_at_keyword(&self, keyword: &str) -> bool {
        let after = self.rest().strip_prefix(keyword);
        after.is_some_and(|after| after.chars().next().is_none_or(ends_word) || after.starts_with("\\\n"))
    }

    pub fn keyword(&mut self, keyword: &str) -> bool {
        self.is_at_keyword(keyword) && self.eat(keyword)
    }

    pub fn bash_only(&mut self, offset: usize, what: &'static str) {
        self.remarks.push((offset, Remark::BashOnly(what)));
    }

    pub fn count_token(&mut self) -> Parsed<()> {
        self.tokens_left = self.tokens_left.checked_sub(1).ok_or(Problem::Limit)?;
        Ok(())
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth >= MAX_DEPTH {
            return Err(Problem::Limit);
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Reads a part that can have other quotes inside it.
    pub fn quoted<T>(&mut self, quoting: Quoting, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.quoting.at(self.offset);
        self.quoting.change(self.offset, quoting);
        let result = read(self);
        self.quoting.change(self.offset, outer);
        result
    }

    /// Reads up to `end` as if the script stopped there. The shell finds a mistake in such a part only when it runs it.
    pub fn within<T>(&mut self, end: usize, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Option<T> {
        let (whole, pending) = (self.text, std::mem::take(&mut self.here_documents));
        self.text = &whole[..end];
        let result = self.nested(read);
        (self.text, self.offset, self.here_documents) = (whole, end, pending);
        self.has_skipped |= matches!(result, Err(Problem::Limit));
        result.ok()
    }

    pub fn skip_blanks(&mut self) {
        while self.eat(" ") || self.eat("\t") || self.eat("\\\n") {}
        if self.rest().starts_with('#') {
            let comment = self.rest().split('\n').next().unwrap_or_default();
            if self.count_token().is_ok() {
                self.remarks.push((self.offset, Remark::Comment(comment.to_owned())));
            }
            self.quoting.mark(self.offset, self.offset + comment.len() + 1, Quoting::Comment);
            self.offset += comment.len();
        }
    }

    pub fn skip_lines(&mut self) {
        self.skip_blanks();
        while self.eat("\n") {
            self.read_here_documents();
            self.skip_blanks();
        }
    }

    pub fn unexpected<T>(&self) -> Parsed<T> {
        let rest = self.rest();
        let token: String = match rest.chars().next() {
            None => return error(self.offset.saturating_sub(1), "the script ends in the middle of a command"),
            Some('\n') => return error(self.offset.saturating_sub(1), "the line ends in the middle of a command"),
            Some(first) if ends_word(first) => rest.chars().take(2).take_while(|c| *c == first).collect(),
            Some(_) => rest.chars().take(30).take_while(|c| !ends_word(*c)).collect(),
        };
        let advice = match token.as_str() {
            "&&" | "||" | "|" => "; put it at the end of the command before it",
            "(" | ")" => "; quote it if it is text, and look for a missing quote or $ before it",
            word if CLOSERS.contains(&word) => "; look for a missing keyword, ; or line break before it",
            _ => "",
        };
        error(self.offset, format!("unexpected `{token}`{advice}"))
    }

    pub fn end(&mut self) -> Parsed<()> {
        self.read_here_documents();
        if self.rest().is_empty() { Ok(()) } else { self.unexpected() }
    }

    pub fn list(&mut self) -> Parsed<List> {
        let mut list = List::new();
        self.nested(|parser| parser.list_into(&mut list))?;
        Ok(list)
    }

    fn list_into(&mut self, list: &mut List) -> Parsed<()> {
        loop {
            self.skip_lines();
            if self.is_at_list_end() {
                return Ok(());
            }
            let pipelines = self.pipelines()?;
            let is_background = self.eat("&");
            list.push(Chain { pipelines, is_background });
            if !(is_background || self.is_at_list_end() || self.eat(";") || self.rest().starts_with('\n')) {
                return self.unexpected();
            }
        }
    }

    fn is_at_list_end(&self) -> bool {
        let rest = self.rest();
        rest.is_empty() || [")", ";;", ";&"].iter().any(|end| rest.starts_with(end)) || self.is_at_closer()
    }

    fn is_at_closer(&self) -> bool {
        self.rest().starts_with(['t', 'e', 'f', 'd', '}']) && CLOSERS.iter().any(|word| self.is_at_keyword(word))
    }

    fn pipelines(&mut self) -> Parsed<Vec<Pipeline>> {
        let mut pipelines = Vec::new();
        loop {
            let (start, mut is_negated) = (self.offset, false);
            while self.is_at_keyword("!") || self.is_at_keyword("time") {
                is_negated ^= self.eat("!");
                _ = self.eat("time -p ") || self.keyword("time");
                self.skip_blanks();
            }
            let (first_start, mut commands) = (self.offset, vec![self.command()?]);
            let first = first_start..self.offset;
            while !self.rest().starts_with("||") && self.eat("|") {
                if self.eat("&") {
                    self.bash_only(self.offset - 2, "|&");
                }
                self.skip_lines();
                commands.push(self.command()?);
            }
            let end = match self.remarks.last() {
                Some((at, Remark::Comment(comment))) if at + comment.len() == self.offset => *at,
                _ => self.offset,
            };
            let followed_by = if self.eat("&&") { Some(Join::And) } else { self.eat("||").then_some(Join::Or) };
            pipelines.push(Pipeline { span: start..end, first, commands, is_negated, followed_by });
            if followed_by.is_none() {
                return Ok(pipelines);
            }
            self.skip_lines();
        }
    }

    pub fn command(&mut self) -> Parsed<ShellCommand> {
        self.count_token()?;
        if self.is_at_closer() || self.is_at_keyword("in") || self.is_at_keyword("]]") {
            return self.unexpected();
        }
        let mut redirects = Vec::new();
        let form = match self.compound()? {
            Some(form) => form,
            None => self.simple(&mut redirects)?,
        };
        self.redirects(&mut redirects)?;
        // After the word of a redirection, `done` and its like are ordinary words.
        if !redirects.is_empty() && self.is_at_closer() {
            return self.unexpected();
        }
        Ok(ShellCommand { form, redirects })
    }

    fn simple(&mut self, redirects: &mut Vec<Redirect>) -> Parsed<ShellForm> {
        let (mut assignments, mut words) = (Vec::new(), Vec::<Word>::new());
        loop {
            self.redirects(redirects)?;
            if words.is_empty()
                && let Some(assignment) = self.assignment()?
            {
                assignments.push(assignment);
                continue;
            }
            let Some(mut word) = self.word()? else { break };
            let declares = words.first().and_then(Word::literal).is_some_and(|first| DECLARERS.contains(&first));
            if declares && self.text[..self.offset].ends_with('=') {
                self.array(&mut word)?;
            }
            words.push(word);
        }
        match &words[..] {
            [] if assignments.is_empty() && redirects.is_empty() => self.unexpected(),
            [name] if assignments.is_empty() && self.rest().starts_with('(') => self.function(name),
            _ => Ok(ShellForm::Simple { assignments, words }),
        }
    }

    fn assignment(&mut self) -> Parsed<Option<(String, Word)>> {
        let (start, rest) = (self.offset, self.rest());
        let (name, after) = rest.split_at(name_length(rest));
        let index = after.strip_prefix('[').and_then(|inside| inside.bytes().take(200).position(|byte| byte == b']'));
        let after = &after[index.map_or(0, |length| length + 2)..];
        let Some(operator) = ["=", "+="].into_iter().find(|operator| is_name(name) && after.starts_with(operator))
        else {
            return Ok(None);
        };
        self.offset += rest.len() - after.len() + operator.len();
        let mut value = self.word()?.unwrap_or_else(|| Word { span: self.offset..self.offset, ..Word::default() });
        if value.span.is_empty() {
            self.array(&mut value)?;
        }
        if index.is_some() || operator == "+=" {
            self.bash_only(start, if index.is_some() { "an array" } else { "+=" });
            value.parts.push(WordPart::Computed);
        }
        Ok(Some((name.to_owned(), value)))
    }

    fn array(&mut self, word: &mut Word) -> Parsed<()> {
        let start = self.offset;
        if self.eat("(") {
            self.bash_only(start, "an array");
            self.skip_lines();
            while let Some(item) = self.word()? {
                word.parts.extend(item.parts);
                self.skip_lines();
            }
            self.close(")", start, "(")?;
            word.parts.push(WordPart::Computed);
            word.span.end = self.offset;
        }
        Ok(())
    }

    fn redirects(&mut self, redirects: &mut Vec<Redirect>) -> Parsed<()> {
        const OPERATORS: [&str; 12] = ["<<<", "<<-", "<<", "<>", "<&", "<", ">>", ">&", ">|", ">", "&>>", "&>"];
        loop {
            self.skip_blanks();
            let (start, rest) = (self.offset, self.rest());
            let (descriptor, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
            if !after.starts_with(['<', '>', '&'])
                || [UNKNOWN_MARK, "<(", ">("].iter().any(|word| after.starts_with(word))
            {
                return Ok(());
            }
            // In `<<unknown:File>`, the second bracket is the placeholder's.
            let fits =
                |operator: &&str| after.starts_with(operator) && !after[operator.len() - 1..].starts_with(UNKNOWN_MARK);
            let operator =
                OPERATORS.into_iter().find(fits).filter(|operator| descriptor.is_empty() || !operator.starts_with('&'));
            let Some(operator) = operator else { return Ok(()) };
            self.offset += descriptor.len() + operator.len();
            self.skip_blanks();
            let Some(word) = self.word()? else { return self.unexpected() };
            if matches!(operator, "<<<" | "&>" | "&>>") {
                self.bash_only(start, operator);
            }
            redirects.push(match operator {
                "<<<" => Redirect::Text(Rc::new(word.into())),
                "<<" | "<<-" => self.here_document(start, &word, operator == "<<-"),
                "<" | "<>" => Redirect::Read(word),
                "<&" | ">&" => Redirect::Duplicate,
                _ => Redirect::Write {
                    target: word,
                    appends: operator.ends_with(">>"),
                    is_stdout: matches!(descriptor, "" | "1"),
                },
            });
        }
    }

    fn here_document(&mut self, offset: usize, word: &Word, strips_tabs: bool) -> Redirect {
        let delimiter =
            word.literal().map_or_else(|| self.text[word.span.clone()].replace(['"', '\'', '\\'], ""), str::to_owned);
        let body = Rc::new(OnceCell::new());
        let is_literal = word.has_quotes;
        self.here_documents.push(HereDocument { offset, delimiter, strips_tabs, is_literal, body: body.clone() });
        Redirect::Text(body)
    }

    /// Where the text of a here-document ends, and where the script goes on if its delimiter is found.
    fn end_of(&self, document: &HereDocument) -> (usize, Option<usize>) {
        let mut end = self.offset;
        for line in self.rest().split_inclusive('\n') {
            let content = if document.strips_tabs { line.trim_start_matches('\t') } else { line };
            match content.strip_prefix(&document.delimiter) {
                Some("" | "\n") => return (end, Some(end + line.len())),
                // bash also ends it at the `EOF)` of a substitution.
                Some(rest) if rest.starts_with(')') && self.depth > 0 => {
                    return (end, Some(end + line.len() - rest.len()));
                }
                _ => end += line.len(),
            }
        }
        (end, None)
    }

    fn read_here_documents(&mut self) {
        for document in std::mem::take(&mut self.here_documents) {
            let start = self.offset;
            let (end, after) = self.end_of(&document);
            if after.is_none() {
                self.remarks.push((document.offset, Remark::UnendedHereDocument(document.delimiter)));
            } else {
                // A here-document inside this one may have the same delimiter.
                let mut own = self.text[start..end].split_inclusive('\n').take_while(|line| !line.contains("<<"));
                if own.any(|line| line.trim() == document.delimiter && !document.delimiter.is_empty()) {
                    self.remarks.push((document.offset, Remark::PaddedDelimiter));
                }
            }
            let mut body = Word { span: start..end, ..Word::default() };
            if document.is_literal {
                self.quoting.mark(start, end, Quoting::LiteralHereDocument);
                body.push_text(&self.text[start..end]);
            } else {
                let read = |parser: &mut Self| parser.within(end, |parser| parser.expanding_text(&mut body, None));
                if self.quoted(Quoting::HereDocument, read).is_none() {
                    body.parts.push(WordPart::Computed);
                }
            }
            _ = document.body.set(body);
            self.offset = after.unwrap_or(end);
        }
    }
}
