//! Performs user data inside the sandbox. As under cloud-init, a failure does not stop what comes after it.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Actions, CloudScript, setup};
use crate::programs::write;
use crate::shared::{self, DIRECTORY, SandboxSettings};
use cfn_boot_agent::host::process::{Options, Runner};
use cfn_boot_agent::host::{files, programs};
use cfn_boot_analysis::read::CloudFile;
use cfn_boot_runtime::{Failure, OrFail, Result, log};
use cfn_boot_template::plan::Plan;
use cfn_boot_template::shell::unchecked_commands;

/// The file of `ScriptEvent`s, in the rehearsal's directory.
pub const EVENTS: &str = "scripts.jsonl";
/// The file, in the same directory, with the number of the line that bash is at.
const LINE: &str = "line";
const CONSOLE: &str = "/dev/console";
const CONSOLE_LINES: usize = 10;

#[derive(Debug, Serialize, Deserialize)]
pub enum ScriptEvent {
    /// The script with this name has started.
    Began(String),
    /// `place` says which script it was, and at which line it ended if that is known.
    Ended { place: String, failure: Option<Failure> },
    /// A command of the running script has failed, and the script does not look at that.
    Unchecked { line: usize, exit_code: u8 },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WhichBoot {
    First,
    Later,
}

/// `apply` performs the steps of a plan, and records how they end.
pub fn perform(actions: &Actions, boot: WhichBoot, runner: &mut Runner, apply: impl Fn(&Plan) -> Result<()>) {
    actions.early.iter().for_each(|script| run(script, runner));
    if boot == WhichBoot::First {
        let mut write_files = |is_deferred| {
            let mut files = actions.files.iter().filter(|file| file.is_deferred == is_deferred);
            files.try_for_each(|file| write_file(file, runner))
        };
        let module = |name: &str, result: Result<()>| {
            if let Err(failure) = result {
                log::error(&failure);
                note(&ScriptEvent::Ended { place: name.to_owned(), failure: Some(failure) });
            }
        };
        let apply =
            |plan: Result<Plan>| plan.and_then(|plan| if plan.steps.is_empty() { Ok(()) } else { apply(&plan) });
        module("write_files", write_files(false));
        module("users", apply(setup::accounts(&actions.settings)));
        module("package_update", apply(setup::refresh(&actions.settings)));
        module("packages", apply(setup::packages(&actions.settings)));
        module("write_files", write_files(true));
        actions.per_boot.iter().chain(&actions.scripts).for_each(|script| run(script, runner));
    } else {
        installed_per_boot().iter().chain(&actions.per_boot).for_each(|script| run(script, runner));
    }
}

/// The scripts that an earlier boot has left for cloud-init, by name.
fn installed_per_boot() -> Vec<CloudScript> {
    let entries = fs::read_dir("/var/lib/cloud/scripts/per-boot").into_iter().flatten().flatten();
    let paths = entries.map(|entry| entry.path());
    let script = |path: PathBuf| {
        let command = format!("exec {}\n", shlex::try_quote(path.to_str()?).ok()?);
        Some(CloudScript::of_commands(&format!("per-boot/{}", path.file_name()?.to_str()?), &command))
    };
    BTreeSet::from_iter(paths.filter(|path| programs::is_executable(path))).into_iter().filter_map(script).collect()
}

/// The script's name, with the line that it has come to. `shared` is the rehearsal's directory.
pub fn place_in(script: &CloudScript, shared: &Path) -> String {
    let number = fs::read_to_string(shared.join(LINE)).ok().and_then(|text| text.trim().parse().ok());
    place_at(script, number)
}

pub fn place_at(script: &CloudScript, number: Option<usize>) -> String {
    let line = number.and_then(|number| Some((number, script.text.lines().nth(number.checked_sub(1)?)?)));
    let line = line.map(|(number, text)| format!(", line {number} ({})", log::masked_source(text.trim())));
    format!("{}{}", script.name, line.unwrap_or_default())
}

fn run(script: &CloudScript, runner: &mut Runner) {
    let shared = Path::new(DIRECTORY);
    _ = fs::remove_file(shared.join(LINE));
    note(&ScriptEvent::Began(script.name.clone()));
    let mut failure = execute(script, runner).err().map(log::masked_failure);
    let writes_to_console = script.text.contains(CONSOLE) && Path::new(CONSOLE).is_file();
    if let Some(failure) = failure.as_mut().filter(|_| writes_to_console) {
        // `tee` and `logger` may be behind the script.
        std::thread::sleep(Duration::from_millis(200));
        failure.output.extend(shared::last_lines(CONSOLE.as_ref(), CONSOLE_LINES));
    }
    note(&ScriptEvent::Ended { place: place_in(script, shared), failure });
}

fn execute(script: &CloudScript, runner: &mut Runner) -> Result<()> {
    // A shell would run it anyway, but cloud-init does not.
    let Some(first_line) = script.text.lines().next().filter(|line| line.starts_with("#!")) else {
        return Err(Failure::new("cloud-init cannot run it, as it does not start with #!"));
    };
    let shared = Path::new(DIRECTORY);
    let (path, trace) = (shared.join("scripts").join(&script.name), shared.join("trace.bash"));
    fs::create_dir_all(files::directory_of(&path))
        .and_then(|()| write(&path, &watched(&script.text, first_line), 0o700))
        .and_then(|()| write(&trace, include_str!("trace.sh"), 0o644))
        .or_fail(|| "cannot store it")?;
    let mut command = programs::command(&path, [""; 0]);
    if first_line.contains("bash") {
        command.env("BASH_ENV", trace);
    }
    let finished = runner.run(command, &script.name, Options { echo: true, ..Options::default() });
    finished.map_err(|failure| failure.advise(format!("check its first line, {first_line}")))?.into_result("it")
}

/// The script, in which each unchecked command notes its own failure. Lines and exit codes stay the same. A trap on ERR
/// would not do: dash has none, and the script may set its own.
fn watched(text: &str, first_line: &str) -> String {
    let is_shell = first_line.split(['/', ' ']).any(|word| ["sh", "bash", "dash"].contains(&word));
    let (mut text, mut additions) = (text.to_owned(), Vec::new());
    for span in if is_shell { unchecked_commands(&text) } else { Vec::new() } {
        let line = 1 + text[..span.start].matches('\n').count();
        let event = format!(r#"'{{"Unchecked":{{"line":{line},"exit_code":'$1'}}}}'"#);
        let note = format!("(set -- $?; echo {event} >>{DIRECTORY}/{EVENTS}; exit $1) 2>/dev/null");
        additions.extend([(span.start, "{ ".to_owned()), (span.end, format!(" || {note}; }} "))]);
    }
    additions.sort();
    additions.iter().rev().for_each(|(at, addition)| text.insert_str(*at, addition));
    text
}

fn write_file(file: &CloudFile, runner: &mut Runner) -> Result<()> {
    let write = || -> io::Result<()> {
        fs::create_dir_all(files::directory_of(&file.path))?;
        let mut options = OpenOptions::new();
        let mut opened =
            options.create(true).write(true).append(file.appends).truncate(!file.appends).open(&file.path)?;
        opened.write_all(&file.content)?;
        opened.set_permissions(Permissions::from_mode(file.mode.unwrap_or(0o644)))
    };
    write().or_fail(|| format!("cannot write {}", file.path.display()))?;
    let can_set_owners = SandboxSettings::read().is_some_and(|settings| !settings.has_one_user);
    let Some(owner) = file.owner.as_ref().filter(|_| can_set_owners) else { return Ok(()) };
    let chown = programs::command("chown", ["--".as_ref(), owner.as_ref(), file.path.as_os_str()]);
    let advice = "for an owner that users or packages creates, add defer: true";
    runner.require(chown).map_err(|failure| if file.is_deferred { failure } else { failure.advise(advice) })
}

fn note(event: &ScriptEvent) {
    shared::append(&Path::new(DIRECTORY).join(EVENTS), event);
}
