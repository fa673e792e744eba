//! The tree of a script. Offsets count bytes from its start.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use super::quoting::QuotingMap;

pub type List = Vec<Chain>;

/// Pipelines joined by `&&` and `||`.
#[derive(Debug)]
pub struct Chain {
    pub pipelines: Vec<Pipeline>,
    pub is_background: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Join {
    And,
    Or,
}

#[derive(Debug)]
pub struct Pipeline {
    /// Without a comment after it, and without the lines of its here-documents.
    pub span: Range<usize>,
    /// The span of its first command.
    pub first: Range<usize>,
    pub commands: Vec<ShellCommand>,
    pub is_negated: bool,
    pub followed_by: Option<Join>,
}

#[derive(Debug)]
pub struct ShellCommand {
    pub form: ShellForm,
    pub redirects: Vec<Redirect>,
}

#[derive(Debug)]
pub enum ShellForm {
    Simple {
        assignments: Vec<(String, Word)>,
        words: Vec<Word>,
    },
    Group(List),
    Subshell(List),
    /// Each condition with its body. `else` has no condition.
    If(Vec<(List, List)>),
    Loop {
        is_until: bool,
        condition: List,
        body: List,
    },
    For {
        variable: String,
        words: Vec<Word>,
        body: List,
    },
    Case {
        word: Word,
        arms: Vec<CaseArm>,
    },
    Function {
        name: String,
        body: Rc<ShellCommand>,
    },
    /// `[[ ... ]]`. Its operators are words too.
    Test(Vec<Word>),
    /// `(( ... ))`, as written.
    Arithmetic(String),
}

#[derive(Debug)]
pub struct CaseArm {
    pub patterns: Vec<Word>,
    pub body: List,
    /// It ends with `;&` or `;;&`.
    pub falls_through: bool,
}

#[derive(Debug)]
pub enum Redirect {
    Read(Word),
    Write {
        target: Word,
        appends: bool,
        is_stdout: bool,
    },
    /// Filled in when the parser reaches the end of the line.
    Text(Rc<OnceCell<Word>>),
    Duplicate,
}

#[derive(Debug, Default)]
pub struct Word {
    pub span: Range<usize>,
    pub parts: Vec<WordPart>,
    pub has_quotes: bool,
}

#[derive(Debug)]
pub enum WordPart {
    /// Without its quotes. It may hold placeholders of deploy-time values.
    Text(String),
    Variable {
        name: String,
        offset: usize,
    },
    Substitution(List),
    /// Arithmetic, an array, or a variable with an operator.
    Computed,
}

impl Word {
    pub fn literal(&self) -> Option<&str> {
        match &self.parts[..] {
            [WordPart::Text(text)] => Some(text),
            _ => None,
        }
    }

    pub fn push_text(&mut self, more: &str) {
        match self.parts.last_mut() {
            Some(WordPart::Text(text)) => text.push_str(more),
            _ => self.parts.push(WordPart::Text(more.to_owned())),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Problem {
    Syntax {
        offset: usize,
        message: String,
    },
    /// Nested too deeply, or too long to follow.
    Limit,
}

/// Valid in bash, but a rule may report it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Remark {
    /// What it is, for a message.
    BashOnly(&'static str),
    /// With its delimiter.
    UnendedHereDocument(String),
    /// A line that would end a here-document but for its spaces, where a later one does.
    PaddedDelimiter,
    SpaceAfterBackslash,
    /// `${` with no valid name after it, which fails when it is reached.
    BadSubstitution,
    /// A typographic quote or dash, or a no-break space, outside quotes.
    Pasted(char),
    Comment(String),
}

/// What the parser saw on its way.
#[derive(Debug, Default)]
pub struct Notes {
    pub problem: Option<Problem>,
    pub remarks: Vec<(usize, Remark)>,
    pub quoting: QuotingMap,
}
