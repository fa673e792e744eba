//! A call of one of the tools in a script, read by the parser that would read it at boot.

use std::cell::RefCell;
use std::collections::BTreeMap;

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command, ValueEnum};

use super::salvage::{self, parser_of};
use super::{config_sets, get_metadata, hup, init, run, signal};
use cfn_boot_template::UNKNOWN_MARK;
use cfn_boot_template::model::Location;
use cfn_boot_template::plan::DEFAULT_SET;
use cfn_boot_template::shell::{Argument, Invocation, is_known, readable};

/// The tools, by the names of their subcommands.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Tool {
    Init,
    Signal,
    Run,
    Hup,
    GetMetadata,
}

impl Tool {
    fn parser(self) -> Command {
        match self {
            Self::Init => parser_of::<init::InitFlags>(),
            Self::Signal => parser_of::<signal::SignalFlags>(),
            Self::Run => parser_of::<run::RunFlags>(),
            Self::Hup => parser_of::<hup::HupFlags>(),
            Self::GetMetadata => parser_of::<get_metadata::GetMetadataFlags>(),
        }
    }

    /// Whether it runs config sets.
    pub fn applies(self) -> bool {
        matches!(self, Self::Init | Self::Run)
    }

    /// The tool that a command calls, by either of its names, and the tool's arguments.
    pub fn called_by(invocation: &Invocation) -> Option<(Self, &[Argument])> {
        let (name, arguments) = match invocation.program().trim_end_matches(".exe").strip_prefix("cfn-")? {
            "boot" => invocation.arguments().split_first().map(|(first, rest)| (first.text.as_str(), rest))?,
            "run" => return None,
            name => (name, invocation.arguments()),
        };
        Some((Self::from_str(name, false).ok()?, arguments))
    }
}

/// The flags that say what a boot does, by their long names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Flag {
    #[value(name = "configsets")]
    ConfigSets,
    Detach,
    DryRun,
    ExitCode,
    Foreground,
    Id,
    LifecycleHook,
    NoDaemon,
    NoSignal,
    Region,
    Resource,
    Role,
    SignalResource,
    Stack,
    Success,
    Timeout,
    Url,
    UserData,
    WaitHandle,
}

pub struct Call {
    pub tool: Tool,
    flags: BTreeMap<Flag, Argument>,
    /// Of all its flags, also those that are no `Flag`.
    values: Vec<String>,
    pub operands: Vec<Argument>,
    /// What follows `--`.
    pub command: Option<Vec<Argument>>,
    /// From a pipe, a file or a here-document.
    pub has_input: bool,
    /// A variable may hold more flags, or the parser stopped at a mistake.
    pub is_open: bool,
    /// Why the tool would refuse to start, with the offset of the word.
    pub problem: Option<(usize, String)>,
}

impl Call {
    pub fn get(&self, flag: Flag) -> Option<&Argument> {
        self.flags.get(&flag)
    }

    /// Whether the tool takes this word as the value of a flag.
    pub fn is_value(&self, word: &Argument) -> bool {
        self.values.contains(&word.text)
    }

    pub fn text(&self, flag: Flag) -> Option<&str> {
        self.get(flag).map(|value| value.text.as_str())
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.flags.contains_key(&flag)
    }

    /// Whether it runs config sets, and does not only show them.
    pub fn applies(&self) -> bool {
        self.tool.applies() && !self.has(Flag::DryRun)
    }

    /// Whether the metadata comes from a file, a URL or user data.
    pub fn has_document(&self) -> bool {
        self.has(Flag::UserData) || !self.operands.is_empty()
    }

    /// Whether it applies the document in user data, if there is one.
    pub fn reads_user_data(&self) -> bool {
        let names_stack = self.has(Flag::Stack) || self.has(Flag::Resource);
        self.tool == Tool::Run
            && self.applies()
            && self.operands.is_empty()
            && (self.has(Flag::UserData) || !names_stack)
    }

    /// Where its FILE is, unless that is standard input or is known only when the script runs.
    pub fn document(&self) -> Option<Location> {
        Location::parse(self.operands.first()?.known().filter(|file| *file != "-")?).ok()
    }

    /// Whether `--stack` is the stack of this template, as far as is known. `own` are its names, if they are known.
    pub fn names_own_stack(&self, own: &[String]) -> bool {
        self.get(Flag::Stack)
            .is_none_or(|stack| stack.text.contains("AWS::Stack") || stack.is_computed() || own.contains(&stack.text))
    }

    /// Empty for the default.
    pub fn config_sets(&self) -> Vec<String> {
        config_sets(self.text(Flag::ConfigSets))
    }

    /// Without those that are resolved at deploy time, or by the shell.
    pub fn known_config_sets(&self) -> Vec<String> {
        self.config_sets().into_iter().filter(|set| is_known(set)).collect()
    }

    /// The config sets that these calls run one after the other, with the default set under its name.
    pub fn sets_run_by<'a>(calls: impl Iterator<Item = &'a Self>) -> Vec<String> {
        let or_default = |sets: Vec<String>| if sets.is_empty() { vec![DEFAULT_SET.to_owned()] } else { sets };
        let mut sets: Vec<_> = calls.flat_map(|call| or_default(call.config_sets())).collect();
        sets.dedup();
        sets
    }
}

/// Reads calls. It builds a tool's parser when it first meets the tool.
#[derive(Default)]
pub struct CallReader(RefCell<BTreeMap<Tool, ToolParser>>);

struct ToolParser {
    exact: Command,
    /// Takes any text as a value, since many values are known only at boot.
    lenient: Command,
}

impl CallReader {
    pub fn read(&self, invocation: &Invocation) -> Option<Call> {
        let (tool, arguments) =
            Tool::called_by(invocation).filter(|_| !invocation.has(&["--help", "-h", "--version"]))?;
        let mut parsers = self.0.borrow_mut();
        let parser = parsers.entry(tool).or_insert_with(|| ToolParser::new(tool));
        let own = arguments.split(|word| word.text == "--").next().unwrap_or_default();
        let mut call = Call {
            tool,
            flags: BTreeMap::new(),
            values: Vec::new(),
            operands: Vec::new(),
            command: arguments.get(own.len() + 1..).map(<[_]>::to_vec),
            has_input: invocation.has_input,
            is_open: false,
            problem: own.iter().find_map(|word| Some((word.offset, miswritten(&word.text, &parser.lenient)?))),
        };
        let texts = || own.iter().map(|word| word.text.as_str());
        let matches = parser.lenient.try_get_matches_from_mut(texts()).or_else(|error| {
            call.is_open = true;
            let named = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
            let word = own.iter().find(|word| !named.is_empty() && word.text.starts_with(&named));
            let is_unsure = |word: &Argument| word.text.starts_with(UNKNOWN_MARK) && !word.text.contains("AWS::");
            if !word.is_some_and(is_unsure) {
                call.problem.get_or_insert((word.map_or(invocation.offset(), |word| word.offset), explain(&error)));
            }
            let kept = salvage::accepted(&mut parser.lenient, texts(), |_| false);
            parser.lenient.try_get_matches_from_mut(kept)
        });
        matches.iter().for_each(|matches| parser.collect(&mut call, matches, own));
        if call.problem.is_some() {
            call.is_open = true;
            call.operands.clear();
        }
        Some(call)
    }
}

impl ToolParser {
    fn new(tool: Tool) -> Self {
        let any_text = |arg: Arg| {
            if arg.get_action().takes_values() { arg.value_parser(clap::value_parser!(String)) } else { arg }
        };
        let mut lenient = tool.parser().mut_args(any_text);
        lenient.build();
        Self { exact: tool.parser(), lenient }
    }

    fn collect(&mut self, call: &mut Call, matches: &ArgMatches, words: &[Argument]) {
        let given = matches.ids().filter(|id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine));
        for arg in given.filter_map(|id| self.lenient.get_arguments().find(|arg| arg.get_id() == id)) {
            for raw in matches.get_raw(arg.get_id().as_str()).into_iter().flatten().take(100) {
                let text = raw.to_string_lossy().into_owned();
                let exact = words.iter().rfind(|word| word.text == text);
                let word = exact.or_else(|| words.iter().rfind(|word| word.text.ends_with(&text)));
                let value = Argument { text, ..word.cloned().unwrap_or_default() };
                let Some(long) = arg.get_long() else {
                    // Without quotes, a variable may hold flags, or nothing.
                    call.is_open |= value.text.starts_with(UNKNOWN_MARK) && value.is_computed();
                    let is_operand = !value.is_computed() || value.text.contains('/') || call.tool == Tool::Signal;
                    call.operands.extend(is_operand.then_some(value));
                    continue;
                };
                if arg.get_action().takes_values() && call.problem.is_none() {
                    call.problem = rejected(&mut self.exact, long, &value).map(|why| (value.offset, why));
                }
                call.values.push(value.text.clone());
                call.flags.extend(Flag::from_str(long, false).ok().map(|flag| (flag, value)));
            }
        }
    }
}

/// Why the real parser refuses this value. A stack's name or a region is never a number or a boolean.
fn rejected(command: &mut Command, long: &str, value: &Argument) -> Option<String> {
    let is_pseudo = value.text.strip_prefix("<unknown:AWS::Stack").is_some_and(|rest| matches!(rest, "Name>" | "Id>"));
    let parser = command.get_arguments().find(|arg| arg.get_long() == Some(long))?.get_value_parser();
    if parser.type_id() == std::any::TypeId::of::<String>() || !(value.known().is_some() || is_pseudo) {
        return None;
    }
    let error = command.try_get_matches_from_mut([format!("--{long}={}", value.text)]).err()?;
    matches!(error.kind(), ErrorKind::InvalidValue | ErrorKind::ValueValidation).then(|| explain(&error))
}

/// A flag that the parser would take for something else.
fn miswritten(word: &str, command: &Command) -> Option<String> {
    let mut longs = command.get_arguments().filter_map(Arg::get_long);
    if let Some(name) = word.strip_prefix('-').filter(|name| !name.starts_with('-')) {
        let long = longs.find(|long| name.split('=').next() == Some(*long))?;
        return Some(format!("-{long} is read as a short flag with a value; write --{long}"));
    }
    let (before, after) = word.rsplit_once("--").filter(|(before, _)| !before.is_empty() && !before.contains(' '))?;
    let long = longs.find(|long| after.split('=').next() == Some(*long))?;
    Some(format!("--{long} is joined to {}; put a space before it", readable(before)))
}

fn explain(error: &clap::Error) -> String {
    let rendered = error.render().to_string();
    let first = readable(rendered.lines().next().unwrap_or_default().trim_start_matches("error: "));
    match error.get(ContextKind::SuggestedArg) {
        Some(meant) => format!("{first}; did you mean {meant}?"),
        None => format!("{first}; see its --help"),
    }
}

#[test]
fn each_flag_is_one_that_a_tool_has() {
    let parsers: Vec<_> = Tool::value_variants().iter().map(|tool| tool.parser()).collect();
    let longs: Vec<_> = parsers.iter().flat_map(Command::get_arguments).filter_map(Arg::get_long).collect();
    for flag in Flag::value_variants() {
        assert!(longs.iter().any(|long| Flag::from_str(long, false) == Ok(*flag)), "{flag:?}");
    }
}
