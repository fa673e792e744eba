//! What common programs do with their arguments. `table` has the facts, and `CommandLine` reads a command by them.
//!
//! A [`Pattern`] describes command lines in any spelling. Its parts are separated by spaces, and all must hold:
//!
//! | Part | Holds if |
//! |---|---|
//! | `install,add` | the next operand is one of these |
//! | `$` | there is no further operand |
//! | `-y` | the flag is given, under any of its names |
//! | `-m=pip,venv` | the flag has one of these values |
//! | `!-y`, `!build` | the flag is not given, or no operand is this |
//!
//! In an operand or a value, `*` stands for any text, and the directory is ignored. The empty pattern always holds.

mod command_line;
mod pattern;
mod table;

use std::collections::BTreeMap;
use std::sync::LazyLock;

pub use command_line::{CommandLine, GivenFlag};

pub type Pattern = &'static str;

pub struct ProgramFacts {
    /// Programs that are used in the same way. The first names the family. `docker:run` is a subcommand that has
    /// flags of its own.
    names: &'static str,
    /// The names of one flag are joined by commas. `=` ends a flag that takes a value, and `?` one whose value is
    /// optional, and must then be joined to it.
    flags: &'static str,
    /// No short flag is missing from `flags`.
    pub has_all_short_flags: bool,
    syntax: FlagSyntax,
    /// After this many operands, all other words are for the code that it runs.
    last_operand: Option<usize>,
    /// Its common subcommands.
    pub verbs: &'static str,
    pub job: ProgramJob,
    /// When the operands after those of the pattern are packages.
    pub installs: &'static [Pattern],
    /// The files that must exist.
    pub reads: &'static [(Pattern, FileSlot)],
    pub writes: &'static [(Pattern, FileSlot)],
    /// When it runs until it is stopped.
    pub stays: &'static [Pattern],
    /// When it needs an answer from a terminal, with the advice.
    pub asks: &'static [(Pattern, &'static str)],
    /// When it fails unless `HOME` is set.
    pub needs_home: &'static [Pattern],
    /// When it talks to a server on this machine, with the service that must be running.
    pub needs_service: &'static [(Pattern, &'static str)],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FlagSyntax {
    /// `-qy` is `-q -y`.
    Clusters,
    /// The same, and the first word needs no dash.
    Tar,
    /// The same, but a word such as `-x` is a mode.
    Chmod,
    /// The same, and a long flag that is not listed takes a value, unless it starts with `--no-`.
    MostTakeValues,
    /// `-jar` is one flag.
    Words,
    /// Nothing is known about the flags, so the word after one may be its value or an operand.
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ProgramJob {
    /// Its operands are names, paths or addresses, and never another command.
    Plain,
    /// It creates nothing that its arguments name.
    Looks,
    /// It runs the script that its first operand names.
    Interprets,
    /// It runs code that the template does not show.
    RunsCode,
    /// It can start a server that the template does not show.
    StartsServers,
    Other,
}

/// Where a command line names a file.
#[derive(Clone, Copy)]
pub enum FileSlot {
    Flag(&'static str),
    Operand(usize),
    Operands,
    LastOperand,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FlagValue {
    None,
    Required,
    Optional,
}

#[derive(Clone, Copy)]
struct FlagFacts {
    /// Joined by commas.
    names: &'static str,
    value: FlagValue,
}

/// A row of the table, with its flags by each of their names.
struct IndexedProgram {
    facts: &'static ProgramFacts,
    flags: BTreeMap<&'static str, FlagFacts>,
}

static ROWS: LazyLock<Vec<IndexedProgram>> =
    LazyLock::new(|| table::PROGRAMS.iter().map(IndexedProgram::new).collect());
static UNKNOWN: IndexedProgram = IndexedProgram { facts: &table::UNKNOWN, flags: BTreeMap::new() };
/// By the program and the subcommand, which is empty for the program itself.
static BY_NAME: LazyLock<BTreeMap<(&str, &str), &IndexedProgram>> = LazyLock::new(|| {
    let names = |row: &'static IndexedProgram| row.facts.names.split(' ').map(move |name| (name, row));
    ROWS.iter().flat_map(names).map(|(name, row)| (name.split_once(':').unwrap_or((name, "")), row)).collect()
});

impl IndexedProgram {
    fn new(facts: &'static ProgramFacts) -> Self {
        let flags = facts.flags().flat_map(|flag| flag.names.split(',').map(move |name| (name, flag)));
        Self { facts, flags: flags.collect() }
    }

    /// A version at the end of the name, as in `pip3.11`, is ignored.
    fn named(program: &str) -> Option<&'static Self> {
        let without_version = program.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
        BY_NAME.get(&(program, "")).or_else(|| BY_NAME.get(&(without_version, ""))).copied()
    }

    fn subcommand(&self, verb: &str) -> Option<&'static Self> {
        BY_NAME.get(&(self.facts.family(), verb)).copied().filter(|_| !verb.is_empty())
    }
}

impl ProgramFacts {
    pub fn of(program: &str) -> Option<&'static Self> {
        IndexedProgram::named(program).map(|row| row.facts)
    }

    /// The first name of its row: `yum` for dnf, `apt-get` for apt, and `pip` for `python3 -m pip`. Empty if the
    /// program is not known.
    pub fn family(&self) -> &'static str {
        self.names.split([' ', ':']).next().unwrap_or_default()
    }

    /// Without their dashes.
    pub fn long_flags(&self) -> impl Iterator<Item = &'static str> + use<> {
        self.flags().flat_map(|flag| flag.names.split(',')).filter_map(|name| name.strip_prefix("--"))
    }

    fn flags(&self) -> impl Iterator<Item = FlagFacts> + use<> {
        self.flags.split_whitespace().map(|written| match written.split_at(written.len() - 1) {
            (names, "=") => FlagFacts { names, value: FlagValue::Required },
            (names, "?") => FlagFacts { names, value: FlagValue::Optional },
            _ => FlagFacts { names: written, value: FlagValue::None },
        })
    }
}
