//! The tools' command lines, read by the parser that would read them at boot.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, Command};

use super::Budget;
use cfn_boot_template::UNKNOWN_MARK;
use cfn_boot_template::script::Tool;
use cfn_boot_template::shell::{Argument, Invocation, readable};

/// What the scripts of a document are read with.
pub struct Tools {
    pub budget: Budget,
    describe: fn() -> Command,
    exact: OnceCell<RefCell<Command>>,
    /// Takes any text as a value, since many values are known only at boot.
    lenient: OnceCell<RefCell<Command>>,
}

pub struct Call {
    pub tool: Tool,
    /// By long name, without dashes.
    flags: BTreeMap<String, Argument>,
    pub operands: Vec<Argument>,
    /// A command follows `--`.
    pub has_command: bool,
    /// A variable may hold more flags, or the parser stopped at a mistake.
    pub is_open: bool,
    /// Why the tool would refuse to start, with the offset of the word.
    pub problem: Option<(usize, String)>,
}

impl Call {
    pub fn get(&self, long: &str) -> Option<&Argument> {
        self.flags.get(long)
    }

    pub fn text(&self, long: &str) -> Option<&str> {
        self.get(long).map(|value| value.text.as_str())
    }

    pub fn has(&self, long: &str) -> bool {
        self.flags.contains_key(long)
    }

    /// Whether the metadata comes from a file, a URL or user data.
    pub fn has_document(&self) -> bool {
        self.has("user-data") || !self.operands.is_empty()
    }

    /// Whether `--stack` is the stack of this template, as far as is known. `own` are its names, if they are known.
    pub fn names_own_stack(&self, own: &[String]) -> bool {
        self.get("stack")
            .is_none_or(|stack| stack.text.contains("AWS::Stack") || stack.is_computed() || own.contains(&stack.text))
    }

    /// Empty for the default.
    pub fn config_sets(&self) -> Vec<String> {
        self.text("configsets")
            .unwrap_or_default()
            .split(',')
            .map(str::trim)
            .filter(|set| !set.is_empty())
            .map(str::to_owned)
            .collect()
    }
}

impl Tools {
    /// `describe` gives the whole command line of cfn-boot. It is called only if a script uses a tool.
    pub fn new(describe: fn() -> Command) -> Self {
        Self { budget: Budget::default(), describe, exact: OnceCell::new(), lenient: OnceCell::new() }
    }

    pub fn read(&self, invocation: &Invocation) -> Option<Call> {
        let (tool, arguments) =
            Tool::called_by(invocation).filter(|_| !invocation.has(&["--help", "-h", "--version"]))?;
        let any_text = |arg: Arg| {
            if arg.get_action().takes_values() { arg.value_parser(clap::value_parser!(String)) } else { arg }
        };
        let lenient =
            self.lenient.get_or_init(|| built((self.describe)().mut_subcommands(|command| command.mut_args(any_text))));
        let mut root = lenient.borrow_mut();
        let command = root.find_subcommand_mut(tool.subcommand())?;
        let own = arguments.split(|word| word.text == "--").next().unwrap_or_default();
        let mut call = Call {
            tool,
            flags: BTreeMap::new(),
            operands: Vec::new(),
            has_command: own.len() < arguments.len(),
            is_open: false,
            problem: own.iter().find_map(|word| Some((word.offset, miswritten(&word.text, command)?))),
        };
        let mut words: Vec<_> = own.iter().collect();
        // Each word that the parser rejects is left out, so that the others are still understood.
        for _ in 0..4 {
            let error = match command
                .try_get_matches_from_mut(["cfn-boot"].into_iter().chain(words.iter().map(|word| word.text.as_str())))
            {
                Ok(matches) => {
                    self.collect(&mut call, command, &matches, &words);
                    break;
                }
                Err(error) => error,
            };
            call.is_open = true;
            let named = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
            let index = words.iter().position(|word| !named.is_empty() && word.text.starts_with(&named));
            let is_unsure = |word: &Argument| word.text.starts_with(UNKNOWN_MARK) && !word.text.contains("AWS::");
            if !index.is_some_and(|index| is_unsure(words[index])) {
                let offset = index.map_or(invocation.offset(), |index| words[index].offset);
                call.problem.get_or_insert((offset, explain(&error)));
            }
            match index.filter(|_| error.kind() == ErrorKind::UnknownArgument) {
                Some(index) => _ = words.remove(index),
                None => break,
            }
        }
        if call.problem.is_some() {
            call.is_open = true;
            call.operands.clear();
        }
        Some(call)
    }

    fn collect(&self, call: &mut Call, command: &Command, matches: &clap::ArgMatches, words: &[&Argument]) {
        let given = matches.ids().filter(|id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine));
        for arg in given.filter_map(|id| command.get_arguments().find(|arg| arg.get_id() == id)) {
            for raw in matches.get_raw(arg.get_id().as_str()).into_iter().flatten().take(100) {
                let text = raw.to_string_lossy().into_owned();
                let word = words
                    .iter()
                    .rfind(|word| word.text == text)
                    .or_else(|| words.iter().rfind(|word| word.text.ends_with(&text)));
                let value = Argument { text, ..word.map(|word| (*word).clone()).unwrap_or_default() };
                let Some(long) = arg.get_long() else {
                    // Without quotes, a variable may hold flags, or nothing.
                    call.is_open |= value.text.starts_with(UNKNOWN_MARK) && value.is_computed();
                    call.operands.extend(
                        (!value.is_computed() || value.text.contains('/') || call.tool == Tool::Signal)
                            .then_some(value),
                    );
                    continue;
                };
                if arg.get_action().takes_values() && call.problem.is_none() {
                    call.problem = self.rejected(call.tool, long, &value).map(|why| (value.offset, why));
                }
                call.flags.insert(long.to_owned(), value);
            }
        }
    }

    /// Why the real parser refuses this value. A stack's name or a region is never a number or a boolean.
    fn rejected(&self, tool: Tool, long: &str, value: &Argument) -> Option<String> {
        let is_pseudo =
            value.text.strip_prefix("<unknown:AWS::Stack").is_some_and(|rest| matches!(rest, "Name>" | "Id>"));
        let mut root = self.exact.get_or_init(|| built((self.describe)())).borrow_mut();
        let command = root.find_subcommand_mut(tool.subcommand()).filter(|_| value.known().is_some() || is_pseudo)?;
        let parser = command.get_arguments().find(|arg| arg.get_long() == Some(long))?.get_value_parser();
        if parser.type_id() == std::any::TypeId::of::<String>() {
            return None;
        }
        let error = command.try_get_matches_from_mut(["cfn-boot", &format!("--{long}={}", value.text)]).err()?;
        matches!(error.kind(), ErrorKind::InvalidValue | ErrorKind::ValueValidation).then(|| explain(&error))
    }
}

fn built(mut command: Command) -> RefCell<Command> {
    command.build();
    command.into()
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
