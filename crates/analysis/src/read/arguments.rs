//! What a command's arguments mean, by the table of programs. Spellings that mean the same give the same answers.

use super::CommandRun;
use crate::known::programs::{GivenFlag, Pattern, ProgramFacts};
use cfn_boot_template::shell::Argument;

impl<'a> CommandRun<'a> {
    pub fn facts(self) -> &'static ProgramFacts {
        self.line().facts()
    }

    /// One name for programs that are used alike: `yum` for dnf too, `apt-get` for apt, `pip` for `python3 -m pip`.
    pub fn family(self) -> &'static str {
        self.facts().family()
    }

    /// Whether it fits a pattern such as `install !-y`. `known::programs` describes patterns.
    pub fn matches(self, pattern: &str) -> bool {
        self.line().matches(pattern)
    }

    pub fn matches_any(self, patterns: &[Pattern]) -> bool {
        patterns.iter().any(|pattern| self.matches(pattern))
    }

    /// The arguments that are neither flags nor their values. For a program that is not in the table, a flag's
    /// separate value is among them.
    pub fn operands(self) -> std::slice::Iter<'a, Argument> {
        self.line().operands().iter()
    }

    /// The text of one operand. Empty if there is none.
    pub fn operand(self, index: usize) -> &'a str {
        self.line().operands().get(index).map_or("", |word| &word.text)
    }

    /// Its operands, and then the values of its flags.
    pub fn values(self) -> impl Iterator<Item = &'a Argument> {
        self.operands().chain(self.line().flags().iter().filter_map(|flag| flag.value.as_ref()))
    }

    /// Whether it has one of these flags, in any spelling, or one of these other words.
    pub fn has(self, words: &[&str]) -> bool {
        let has = |word: &&str| {
            if word.starts_with('-') { self.line().has_flag(word) } else { self.invocation().has(&[word]) }
        };
        words.iter().any(has)
    }

    /// Whether it has this short flag, alone, in a cluster such as `-qy`, or under its long name.
    pub fn has_short(self, letter: char) -> bool {
        match self.line().knows_flags() {
            true => self.line().has_flag(&format!("-{letter}")),
            false => self.invocation().has_short(letter),
        }
    }

    /// The value of one of these flags, in any spelling. For a flag that is not in the table, that is the next word.
    pub fn value_of(self, flags: &[&str]) -> Option<&'a Argument> {
        self.value_after(flags.iter().flat_map(|name| self.line().each(name)).min_by_key(|flag| flag.word)?)
    }

    /// Each flag that has a value, under the name that it is written with.
    pub fn flag_values(self) -> impl Iterator<Item = (&'a str, &'a Argument)> {
        self.line().flags().iter().filter_map(move |flag| Some((flag.name.as_str(), self.value_after(flag)?)))
    }

    fn value_after(self, flag: &'a GivenFlag) -> Option<&'a Argument> {
        flag.value.as_ref().or_else(|| self.invocation().words.get(flag.word + 1).filter(|_| !flag.is_listed()))
    }

    /// The files that its arguments name as its input.
    pub fn read_files(self) -> Vec<&'a Argument> {
        self.line().files(self.facts().reads)
    }

    /// The files that it writes, by its arguments or by redirection.
    pub fn written_files(self) -> Vec<&'a Argument> {
        let redirected = self.invocation().outputs.iter().map(|output| &output.path);
        self.line().files(self.facts().writes).into_iter().chain(redirected).collect()
    }
}
