//! The command line: flags, wiring, and what each command prints.

#[cfg_attr(not(all(feature = "agent", target_os = "linux")), path = "no_agent.rs")]
mod agent;
mod check;
mod flags;
mod get_metadata;
mod manuals;
mod plan;
pub mod project;
mod report;
mod schema;
mod style;
mod user_data;
mod wait;
mod why;

use std::ffi::OsString;
use std::path::Path;

use clap::{CommandFactory, FromArgMatches, Parser};

use cfn_boot_runtime::layout::{Layout, OLD_NAMES};
use cfn_boot_runtime::{Result, exit, log};
use flags::{AgentCommand, StatusFlags};

const VERSION: &str = if cfg!(target_feature = "crt-static") {
    concat!(env!("CARGO_PKG_VERSION"), " (statically linked)")
} else {
    concat!(env!("CARGO_PKG_VERSION"), " (dynamically linked)")
};

/// Configures an instance from its CloudFormation metadata, and signals the result
#[derive(Parser)]
#[command(name = "cfn-boot", version = VERSION, infer_long_args = true, args_override_self = true, max_term_width = 100)]
enum CliCommand {
    Plan(plan::PlanFlags),
    Check(check::CheckFlags),
    Why(why::WhyFlags),
    Wait(wait::WaitFlags),
    UserData(user_data::UserDataFlags),
    GetMetadata(get_metadata::GetMetadataFlags),
    /// Print a JSON Schema of the metadata, for editors
    #[command(after_long_help = "Example:\n  cfn-boot schema >cfn-boot.schema.json")]
    Schema,
    #[command(flatten)]
    Agent(Box<AgentCommand>),
    #[command(hide = true)]
    Manuals(manuals::ManualsFlags),
}

pub fn main(arguments: Vec<OsString>) -> u8 {
    agent::prepare_process();
    let layout = Layout::detect();
    let result = agent::watch_init(&arguments, || match parse(&arguments) {
        Ok(command) => dispatch(command, &layout),
        Err(error) if error.use_stderr() => {
            log::say(error.render().to_string().trim_end());
            match &split_shebang(&arguments)[..] {
                [_, command, flags @ ..] if command == "run" => agent::after_bad_flag(flags, &error, &layout),
                _ => Ok(exit::BAD_FLAG),
            }
        }
        Err(help) => Ok(u8::from(help.print().is_err())),
    });
    result.unwrap_or_else(|failure| {
        log::error(&failure);
        failure.exit_code
    })
}

fn dispatch(command: CliCommand, layout: &Layout) -> Result<u8> {
    if matches!(command, CliCommand::Plan(_) | CliCommand::Check(_) | CliCommand::GetMetadata(_)) {
        log::wait_for_readers();
    }
    match command {
        CliCommand::Plan(flags) => plan::main(&flags),
        CliCommand::Check(flags) => check::main(&flags),
        CliCommand::Manuals(flags) => manuals::main(&flags, CliCommand::command()),
        CliCommand::GetMetadata(flags) => get_metadata::main(flags),
        CliCommand::UserData(flags) => user_data::main(&flags),
        CliCommand::Schema => schema::main(),
        CliCommand::Wait(flags) => wait::main(flags),
        CliCommand::Why(flags) => why::main(flags),
        CliCommand::Agent(command) => match *command {
            AgentCommand::Status(StatusFlags { file: Some(file), json, .. }) => report::show(&file, json),
            command => agent::dispatch(command, layout),
        },
    }
}

fn parse(arguments: &[OsString]) -> std::result::Result<CliCommand, clap::Error> {
    let program = arguments.first().and_then(|path| Path::new(path).file_name()?.to_str()).unwrap_or_default();
    let Some(name) = program.strip_prefix("cfn-").filter(|_| OLD_NAMES.contains(&program)) else {
        return CliCommand::try_parse_from(split_shebang(arguments));
    };
    // AWS's tools have no `--version`. As a flag of their subcommands it would make `--ver` ambiguous.
    let wants_version = arguments.len() == 2 && arguments[1] == "--version";
    let start: &[&str] = if wants_version { &["cfn-boot"] } else { &["cfn-boot", name] };
    let words = start.iter().map(OsString::from).chain(arguments[1..].iter().cloned());
    let command = CliCommand::command().mut_subcommand(name, |command| command.bin_name(program));
    CliCommand::from_arg_matches(&command.try_get_matches_from(words)?)
}

/// Splits the words of a `#!` line, which the kernel passes as one argument.
fn split_shebang(arguments: &[OsString]) -> Vec<OsString> {
    let mut arguments = arguments.to_vec();
    let is_joined = |word: &&str| word.starts_with("run") && word.contains(char::is_whitespace);
    let joined = arguments.get(1).and_then(|word| word.to_str()).filter(is_joined);
    if let Some(words) = joined.and_then(|joined| shlex::split(joined.trim())) {
        arguments.splice(1..2, words.into_iter().map(OsString::from));
    }
    arguments
}

#[test]
fn the_help_of_each_command_has_an_example_that_parses() {
    for command in CliCommand::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        let help = command.get_after_long_help().map(ToString::to_string).unwrap_or_default().replace("\\\n", "");
        let start = format!("  cfn-boot {}", command.get_name());
        let examples: Vec<_> = help.lines().filter(|line| line.starts_with(&start)).collect();
        assert!(!examples.is_empty(), "the help of {} has no example", command.get_name());
        for example in examples {
            let words = shlex::split(example).unwrap().into_iter().take_while(|word| !word.starts_with('>'));
            CliCommand::try_parse_from(words).unwrap_or_else(|error| panic!("{example}: {error}"));
        }
    }
}
