//! The commands that hold other commands.

use super::parser::{Parsed, ShellParser, error};
use super::syntax::{CaseArm, List, ShellForm, Word};

impl ShellParser<'_> {
    pub fn compound(&mut self) -> Parsed<Option<ShellForm>> {
        let start = self.offset;
        let form = if self.arithmetic() {
            self.bash_only(start, "(( ))");
            ShellForm::Arithmetic(self.text[start..self.offset].to_owned())
        } else if self.eat("(") {
            ShellForm::Subshell(self.body(")", start, "(")?)
        } else if self.keyword("{") {
            ShellForm::Group(self.body("}", start, "{")?)
        } else if self.keyword("if") {
            self.branches(start)?
        } else if let Some(opener) = ["while", "until"].into_iter().find(|word| self.keyword(word)) {
            ShellForm::Loop {
                is_until: opener == "until",
                condition: self.body("do", start, opener)?,
                body: self.body("done", start, opener)?,
            }
        } else if self.keyword("for") || self.keyword("select") {
            self.for_loop(start)?
        } else if self.keyword("case") {
            self.case(start)?
        } else if self.keyword("[[") {
            self.bash_only(start, "[[ ]]");
            self.test(start)?
        } else if self.keyword("function") {
            self.bash_only(start, "the keyword function");
            let name = self.required_word()?;
            self.function(&name)?
        } else {
            return Ok(None);
        };
        Ok(Some(form))
    }

    /// Reads what closes a construct. At the end of the script, the error points to where it opened.
    pub fn close(&mut self, closer: &str, start: usize, opener: &str) -> Parsed<()> {
        if (closer == ")" && self.eat(closer)) || self.keyword(closer) {
            Ok(())
        } else if self.rest().is_empty() {
            error(start, format!("this `{opener}` has no `{closer}`; add it, after a ; or on a line of its own"))
        } else {
            self.unexpected()
        }
    }

    fn filled_list(&mut self) -> Parsed<List> {
        let list = self.list()?;
        if list.is_empty() && !self.rest().is_empty() { self.unexpected() } else { Ok(list) }
    }

    fn body(&mut self, closer: &str, start: usize, opener: &str) -> Parsed<List> {
        let list = self.filled_list()?;
        self.close(closer, start, opener)?;
        Ok(list)
    }

    fn required_word(&mut self) -> Parsed<Word> {
        self.skip_blanks();
        let word = self.word()?.map_or_else(|| self.unexpected(), Ok)?;
        self.skip_blanks();
        Ok(word)
    }

    fn branches(&mut self, start: usize) -> Parsed<ShellForm> {
        let mut branches = Vec::new();
        while branches.is_empty() || self.keyword("elif") {
            branches.push((self.body("then", start, "if")?, self.filled_list()?));
        }
        if self.keyword("else") {
            branches.push((List::new(), self.filled_list()?));
        }
        self.close("fi", start, "if")?;
        Ok(ShellForm::If(branches))
    }

    fn for_loop(&mut self, start: usize) -> Parsed<ShellForm> {
        let (mut variable, mut words) = (String::new(), Vec::new());
        self.skip_blanks();
        if self.arithmetic() {
            self.bash_only(start, "for (( ))");
        } else {
            self.required_word()?.literal().unwrap_or_default().clone_into(&mut variable);
            self.skip_lines();
            if self.keyword("in") {
                self.skip_blanks();
                while let Some(word) = self.word()? {
                    words.push(word);
                    self.skip_blanks();
                }
            }
        }
        self.skip_blanks();
        self.eat(";");
        self.skip_lines();
        let closer = if self.keyword("{") { "}" } else { self.close("do", start, "for").map(|()| "done")? };
        Ok(ShellForm::For { variable, words, body: self.body(closer, start, "for")? })
    }

    fn case(&mut self, start: usize) -> Parsed<ShellForm> {
        let (word, mut arms) = (self.required_word()?, Vec::new());
        self.skip_lines();
        self.close("in", start, "case")?;
        loop {
            self.skip_lines();
            if self.is_at_keyword("esac") || self.rest().is_empty() {
                break;
            }
            self.eat("(");
            let mut patterns = vec![self.required_word()?];
            while self.eat("|") {
                patterns.push(self.required_word()?);
            }
            self.close(")", start, "case")?;
            let body = self.list()?;
            let falls_through = self.eat(";;&") || self.eat(";&");
            arms.push(CaseArm { patterns, body, falls_through });
            if !(falls_through || self.eat(";;")) {
                break;
            }
        }
        self.close("esac", start, "case")?;
        Ok(ShellForm::Case { word, arms })
    }

    /// Reads the words of `[[ ]]`. The operators are not parsed, since a regular expression may hold any of them.
    fn test(&mut self, start: usize) -> Parsed<ShellForm> {
        let (mut words, mut parentheses) = (Vec::new(), 0_usize);
        loop {
            while self.eat(" ") || self.eat("\t") || self.eat("\n") || self.eat("\\\n") {}
            if self.keyword("]]") {
                return Ok(ShellForm::Test(words));
            }
            match (self.word()?, self.rest().chars().next()) {
                (Some(word), _) => words.push(word),
                (None, Some(operator)) if operator != ';' || parentheses > 0 => {
                    parentheses =
                        (parentheses + usize::from(operator == '(')).saturating_sub(usize::from(operator == ')'));
                    let at = self.offset;
                    self.offset += if self.rest().starts_with("&&") || self.rest().starts_with("||") { 2 } else { 1 };
                    let mut word = Word { span: at..self.offset, ..Word::default() };
                    word.push_text(&self.text[at..self.offset]);
                    words.push(word);
                }
                (None, _) => return error(start, "this `[[` has no `]]`; it needs a space before it"),
            }
        }
    }

    /// Reads a function, from just after its name.
    pub fn function(&mut self, name: &Word) -> Parsed<ShellForm> {
        let before = self.offset;
        if self.eat("(") {
            self.skip_blanks();
            if !self.eat(")") {
                self.offset = before;
                return self.unexpected();
            }
        }
        self.skip_lines();
        let start = self.offset;
        let body = self.nested(Self::command)?;
        if matches!(body.form, ShellForm::Simple { .. } | ShellForm::Function { .. }) {
            return error(start, "the body of a function goes between `{ ` and `; }`, with these spaces");
        }
        Ok(ShellForm::Function { name: name.literal().unwrap_or_default().to_owned(), body: body.into() })
    }

    /// Skips `(( ... ))`. Two subshells start the same way, and do not end together.
    pub fn arithmetic(&mut self) -> bool {
        const LONGEST: usize = 2000;
        let Some(inside) = self.rest().strip_prefix("((") else { return false };
        let mut depth = 1;
        let end = inside.bytes().take(LONGEST).position(|byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0
        });
        let end = end.filter(|end| inside[end + 1..].starts_with(')'));
        self.offset += end.map_or(0, |end| end + "(())".len());
        end.is_some()
    }
}
