//! `cfn-boot user-data`.

use std::path::PathBuf;

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, Parser};

use super::CliCommand;
use super::flags::run::RunFlags;
use super::flags::{AgentCommand, given};
use cfn_boot_runtime::flags::signal::handle_url;
use cfn_boot_runtime::origin::user_data::LARGEST_USER_DATA;
use cfn_boot_runtime::{Failure, Result, exit, log};
use cfn_boot_template::model::Location;
use cfn_boot_tools::user_data::{self, FailureTargets, ReleaseLocation, WaitingResource, has_placeholder};

/// Print user data that installs cfn-boot on a stock image, and then runs it
///
/// Paste the script unchanged under Fn::Sub, or into Terraform. It verifies the checksum of its download. If the
/// install fails, it writes the cause to the console and sends FAILURE to the signal target in ARGUMENTS. For s3://,
/// the instance's role needs s3:GetObject.
#[derive(Args)]
#[command(after_long_help = "Example:
  cfn-boot user-data --release target/dist --from s3://BUCKET/cfn-boot -- \\
    run --stack '${AWS::StackName}' --resource Server --timeout 12m")]
pub struct UserDataFlags {
    /// The directory that has a release's tarballs and SHA256SUMS
    #[arg(long, value_name = "DIR")]
    release: PathBuf,
    /// Where you have put those tarballs: s3://BUCKET/PREFIX or https://HOST/PATH
    #[arg(long, value_name = "URL", value_parser = ReleaseLocation::parse)]
    from: ReleaseLocation,
    /// The arguments of cfn-boot on the instance, usually `run` and its flags
    #[arg(last = true, required = true, value_name = "ARGUMENTS")]
    command: Vec<String>,
}

pub fn main(flags: &UserDataFlags) -> Result<u8> {
    let targets = targets_of(&flags.command)
        .map_err(|why| Failure::with_code(exit::BAD_FLAG, format!("the command line after -- cannot work: {why}")))?;
    let tarballs = user_data::read_release(&flags.release)?;
    let own = env!("CARGO_PKG_VERSION");
    if let Some(other) = tarballs.iter().map(|tarball| &tarball.listed.version).find(|version| *version != own) {
        log::warn(format!("the release is version {other}, and the command line was checked by version {own}"));
    }
    let has_keys = given(&targets.aws.access_key).or(given(&targets.aws.credential_file)).is_some();
    if has_keys {
        log::warn(
            "the script does not use the keys in the command line: it uses the instance's credentials to download, and to signal a failed install",
        );
    }
    let script = user_data::script(&tarballs, &flags.from, &targets, &flags.command);
    if script.len() > LARGEST_USER_DATA {
        let message = format!("the script has {} bytes, and EC2 refuses more than {LARGEST_USER_DATA}", script.len());
        return Err(Failure::with_code(exit::BAD_FLAG, message).advise("move the long command to the metadata"));
    }
    log::print(script);
    Ok(0)
}

fn targets_of(words: &[String]) -> Result<FailureTargets, String> {
    let not_for_a_boot = || format!("`{}` does not configure an instance; start with `run`", words[0]);
    let CliCommand::Agent(command) = parsed(words)? else { return Err(not_for_a_boot()) };
    let named = |stack, name| given(stack).zip(given(name));
    let resource = |(stack, name)| WaitingResource { stack: Some(stack), name: Some(name) };
    let targets = match &*command {
        AgentCommand::Run(flags) => targets_of_run(flags)?,
        AgentCommand::Init(flags) => FailureTargets {
            resource: named(&flags.stack, &flags.resource).map(resource),
            aws: flags.aws.clone(),
            no_console: flags.no_console,
            ..FailureTargets::default()
        },
        AgentCommand::Signal(flags) => FailureTargets {
            resource: named(&flags.stack, &flags.resource).map(resource),
            wait_handle: flags.handle.first().cloned(),
            aws: flags.aws.clone(),
            ..FailureTargets::default()
        },
        AgentCommand::Install(_) | AgentCommand::Hup(_) | AgentCommand::Doctor(_) => FailureTargets::default(),
        _ => return Err(not_for_a_boot()),
    };
    if let Some(handle) = targets.wait_handle.as_ref().filter(|handle| !has_placeholder(handle)) {
        handle_url(handle)?;
    }
    Ok(targets)
}

fn targets_of_run(flags: &RunFlags) -> Result<FailureTargets, String> {
    let (source, signal) = (&flags.source, &flags.signal);
    for (flag, value) in [
        ("stack", &source.stack),
        ("resource", &source.resource),
        ("signal-resource", &signal.signal_resource),
        ("wait-handle", &signal.wait_handle),
        ("lifecycle-hook", &signal.lifecycle_hook),
    ] {
        if value.as_ref().is_some_and(|value| value.trim().is_empty()) {
            return Err(format!(
                "--{flag} is empty; put ${{...}} in single quotes, so that your shell leaves it alone"
            ));
        }
    }
    match source.file.as_deref() {
        Some("-") => return Err("user data has no standard input; name a file, a URL or a stack".to_owned()),
        Some(file) if !has_placeholder(file) => _ = Location::parse(file).map_err(|why| why.to_string())?,
        _ => {}
    }
    let silent = FailureTargets {
        aws: source.aws.clone(),
        no_console: flags.no_console,
        timeout: flags.timeout,
        ..FailureTargets::default()
    };
    if signal.no_signal || flags.dry_run {
        return Ok(silent);
    }
    let reads_stack = source.file.is_none() && !source.user_data;
    let has_default =
        signal.wait_handle.is_none() && signal.lifecycle_hook.is_none() && (reads_stack || source.stack.is_some());
    // Without --stack, --resource says only where the metadata is.
    let name = signal.signal_resource.clone().or(source.stack.as_ref().and(source.resource.clone()));
    let resource = WaitingResource { stack: source.stack.clone(), name };
    Ok(FailureTargets {
        resource: (has_default || signal.signal_resource.is_some()).then_some(resource),
        wait_handle: signal.wait_handle.clone(),
        lifecycle_hook: signal.lifecycle_hook.clone(),
        ..silent
    })
}

/// Reads it as the instance will. A flag is left out if its value, such as a time, cannot be read before a deployment.
fn parsed(words: &[String]) -> Result<CliCommand, String> {
    let parse = |words: &[&str]| CliCommand::try_parse_from([&["cfn-boot"], words].concat());
    let unresolved = |error: &clap::Error| {
        let value = error.get(ContextKind::InvalidValue)?.to_string();
        has_placeholder(&value).then_some(value)
    };
    let mut words: Vec<_> = words.iter().map(String::as_str).collect();
    loop {
        let error = match parse(&words) {
            Ok(command) => return Ok(command),
            Err(error) => error,
        };
        let Some(value) = unresolved(&error) else { return Err(explained(&error)) };
        let fails_at = |last: &usize| parse(&words[..=*last]).is_err_and(|error| unresolved(&error).is_some());
        let last = (1..words.len()).find(fails_at).ok_or_else(|| explained(&error))?;
        words.drain(last - usize::from(words[last] == value)..=last);
    }
}

fn explained(error: &clap::Error) -> String {
    if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        return "it only prints text; start with `run`, and leave out --help".to_owned();
    }
    let rendered = error.render().to_string();
    let first = rendered.lines().next().unwrap_or_default().trim_start_matches("error: ");
    match error.get(ContextKind::SuggestedArg).or(error.get(ContextKind::SuggestedSubcommand)) {
        Some(meant) => format!("{first}; did you mean {meant}?"),
        None if error.kind() == ErrorKind::InvalidSubcommand => format!("{first}; make `run` the first word"),
        None => first.to_owned(),
    }
}
