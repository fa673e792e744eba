//! The words of a command, sorted into flags, their values and operands.

use std::borrow::Cow;

use super::{FlagFacts, FlagSyntax, FlagValue, IndexedProgram, ProgramFacts, UNKNOWN};
use cfn_boot_template::shell::{Argument, Invocation};

/// A longer word is no cluster that a person wrote.
const LONGEST_CLUSTER: usize = 16;

pub struct CommandLine {
    row: &'static IndexedProgram,
    flags: Vec<GivenFlag>,
    operands: Vec<Argument>,
}

pub struct GivenFlag {
    /// As written, with its dashes. A cluster gives one flag for each letter.
    pub name: String,
    /// The index of its word in the command.
    pub word: usize,
    pub value: Option<Argument>,
    facts: Option<FlagFacts>,
}

impl GivenFlag {
    /// Whether this is one of its names.
    pub fn is(&self, name: &str) -> bool {
        self.facts.map_or(self.name == name, |facts| facts.names.split(',').any(|own| own == name))
    }

    /// Whether the table says that it cannot stand without a value.
    pub fn needs_value(&self) -> bool {
        self.facts.is_some_and(|facts| facts.value == FlagValue::Required)
    }

    pub fn is_listed(&self) -> bool {
        self.facts.is_some()
    }
}

/// The words that have not been read yet, each with its index.
type Rest<'a> = std::iter::Peekable<std::iter::Enumerate<std::slice::Iter<'a, Argument>>>;

impl CommandLine {
    pub fn new(invocation: &Invocation) -> Self {
        let row = IndexedProgram::named(invocation.program()).filter(|_| !invocation.is_function);
        let mut line = Self { row: row.unwrap_or(&UNKNOWN), flags: Vec::new(), operands: Vec::new() };
        let mut rest = invocation.words.iter().enumerate().peekable();
        rest.next();
        while let Some((index, word)) = rest.next() {
            let has_ended = line.read(index, word, &mut rest);
            if has_ended || line.facts().last_operand == Some(line.operands.len()) {
                line.operands.extend(rest.by_ref().map(|(_, word)| word.clone()));
            }
        }
        line
    }

    /// Reads one word and the values that it takes. Returns whether no flag of this program can follow.
    fn read(&mut self, index: usize, word: &Argument, rest: &mut Rest) -> bool {
        let (text, syntax) = (word.text.as_str(), self.facts().syntax);
        let is_mode = || text.chars().all(|c| "-rwxXst".contains(c)) && text != "--";
        if syntax == FlagSyntax::Tar && index == 1 && text.chars().all(|c| c.is_ascii_alphabetic()) {
            text.chars().take(LONGEST_CLUSTER).for_each(|letter| self.add(&format!("-{letter}"), index, None, rest));
        } else if !text.starts_with('-') || syntax == FlagSyntax::Chmod && is_mode() {
            if self.operands.is_empty() && self.facts().last_operand.is_none() {
                self.row = self.row.subcommand(text).unwrap_or(self.row);
            }
            self.operands.push(word.clone());
        } else if matches!(syntax, FlagSyntax::Words | FlagSyntax::Unknown)
            || text.starts_with("--")
            || text == "-"
            || self.row.flags.contains_key(text)
        {
            let (name, joined) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
            self.add(name, index, joined.map(|value| part_of(word, value)), rest);
        } else {
            self.cluster(index, word, rest);
        }
        text == "--" && syntax != FlagSyntax::Unknown || self.enter_module()
    }

    fn cluster(&mut self, index: usize, word: &Argument, rest: &mut Rest) {
        // The letters of a placeholder are no flags.
        let letters = word.text.char_indices().skip(1).take_while(|(_, letter)| letter.is_ascii_alphanumeric());
        for (at, letter) in letters.take(LONGEST_CLUSTER) {
            let name = format!("-{letter}");
            let takes_value = self.row.flags.get(name.as_str()).is_some_and(|flag| flag.value != FlagValue::None);
            let joined = Some(&word.text[at + 1..]).filter(|value| takes_value && !value.is_empty());
            self.add(&name, index, joined.map(|value| part_of(word, value)), rest);
            if takes_value {
                break;
            }
        }
    }

    fn add(&mut self, name: &str, word: usize, joined: Option<Argument>, rest: &mut Rest) {
        let facts = self.row.flags.get(name).copied();
        let is_guessed = self.facts().syntax == FlagSyntax::MostTakeValues
            && name.len() > 2
            && name.starts_with("--")
            && !name.starts_with("--no-");
        let takes = |(_, next): &(usize, &Argument)| match facts {
            Some(facts) => facts.value == FlagValue::Required,
            None => is_guessed && !next.text.starts_with('-'),
        };
        let value = joined.or_else(|| rest.next_if(takes).map(|(_, next)| next.clone()));
        self.flags.push(GivenFlag { name: name.to_owned(), word, value, facts });
    }

    /// After `python -m`, the words are the module's. Returns whether that is a module whose flags are not known.
    fn enter_module(&mut self) -> bool {
        let last = self.flags.last().filter(|flag| flag.name == "-m" && self.facts().family() == "python");
        let Some(module) = last.and_then(|flag| flag.value.as_ref()) else { return false };
        let own = self.row.subcommand(&module.text);
        self.row = own.unwrap_or(self.row);
        own.is_none()
    }

    pub fn facts(&self) -> &'static ProgramFacts {
        self.row.facts
    }

    pub fn flags(&self) -> &[GivenFlag] {
        &self.flags
    }

    pub fn operands(&self) -> &[Argument] {
        &self.operands
    }

    /// Whether it is known which of its flags take values.
    pub fn knows_flags(&self) -> bool {
        self.facts().syntax != FlagSyntax::Unknown
    }

    /// Whether the flag is given, under any of its names. A cluster such as `-it` asks for all its letters.
    pub fn has_flag(&self, name: &str) -> bool {
        let count = |name: &str| self.flags.iter().filter(|flag| flag.is(name)).count();
        let has_each = |letters: &str| letters.chars().all(|c| count(&format!("-{c}")) >= letters.matches(c).count());
        count(name) > 0 || self.letters_of(name).is_some_and(has_each)
    }

    /// Each time that the flag is given. For a cluster such as `-aG`, that is its last letter.
    pub fn each<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a GivenFlag> {
        let last = self.letters_of(name).and_then(|letters| letters.chars().next_back());
        let name = last.map_or(Cow::Borrowed(name), |letter| Cow::Owned(format!("-{letter}")));
        self.flags.iter().filter(move |flag| flag.is(&name))
    }

    fn letters_of<'n>(&self, name: &'n str) -> Option<&'n str> {
        let has_clusters = !matches!(self.facts().syntax, FlagSyntax::Words | FlagSyntax::Unknown);
        let letters = name.strip_prefix('-').filter(|letters| letters.len() > 1 && !letters.starts_with('-'))?;
        (has_clusters && !self.row.flags.contains_key(name)).then_some(letters)
    }
}

fn part_of(word: &Argument, text: &str) -> Argument {
    Argument { text: text.to_owned(), ..word.clone() }
}
