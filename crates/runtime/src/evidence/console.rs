//! Finds a cause in a serial console, among the lines of the kernel, systemd and cloud-init.
//!
//! What cfn-boot writes there is a format, which `docs/why.md` describes. Instances run older versions than a
//! laptop does, so every form that was released must still be read.

use super::cause::FailureCause;
use crate::log::{self, ErrorLines, Heartbeat};

const PREFIX: &str = "cfn-boot: ";
const ERROR: &str = "error: ";
pub const SUSPENDED: &str = "the run is suspended for a reboot; cfn-boot resume continues it";
const STEP: &str = "  step: ";
const EXIT_CODE: &str = "  exit code: ";
const OUTPUT: &str = "  | ";
const LOG_PATH: &str = "  full output: ";

/// How AWS's cfn-init reports any failure on stderr.
const CFN_INIT_ERROR: &str = "Error occurred during build: ";
const SCRIPT_ERRORS: [&str; 4] = [
    "Failed running /var/lib/cloud/",
    "Failed to run module scripts-user",
    "Failed to run module scripts_user",
    "Unhandled non-multipart (text/x-not-multipart) userdata",
];
const BOOT_START: &str = "] Linux version ";
const OUT_OF_MEMORY: &str = "Out of memory: Kill";
const SYSTEM_ERRORS: [&str; 3] = ["Kernel panic - not syncing", OUT_OF_MEMORY, "You are in emergency mode"];

#[derive(Debug, PartialEq)]
pub enum ConsoleReading {
    Failure(FailureCause),
    /// Something that may explain a failure, but also appears in a boot that succeeds.
    Hint(FailureCause),
    Nothing,
}

/// The lines that end a failure on the console.
pub fn trailer(cause: &FailureCause) -> String {
    let step = cause.step.as_ref().map(|step| format!("\n{STEP}{step}"));
    step.into_iter().chain(cause.exit_code.map(|code| format!("\n{EXIT_CODE}{code}"))).collect()
}

pub fn read(console: &str) -> ConsoleReading {
    let lines: Vec<_> = console.lines().map(|line| log::without_colours(line).replace(['\r', '\0'], "")).collect();
    // The newest boot that shows a failure or an interrupted step counts.
    let starts = (1..lines.len()).rev().filter(|&index| lines[index].contains(BOOT_START));
    let is_telling = |reading: &ConsoleReading| {
        matches!(reading, ConsoleReading::Failure(_) | ConsoleReading::Hint(FailureCause { step: Some(_), .. }))
    };
    starts.map(|start| read_from(&lines, start)).find(is_telling).unwrap_or_else(|| read_from(&lines, 0))
}

fn read_from(all: &[String], start: usize) -> ConsoleReading {
    let lines = &all[start..];
    let (errors, mut suspensions) = own_messages(lines);
    // A resumed run may only add to the failure of the boot before it.
    if !errors.is_empty()
        && let Some(mut cause) = main_error(own_messages(all).0)
    {
        if let Some(line) = later_script_error(&cause, lines) {
            cause.message += &format!("\nlater, user data failed after printing: {line}");
        }
        return ConsoleReading::Failure(with_memory_kill(cause, lines));
    }
    // An interrupted step explains more than cloud-init's error about the same shutdown.
    if let Some(cause) = suspensions.pop().filter(|cause| !cause.message.is_empty()) {
        return ConsoleReading::Hint(cause);
    }
    let output = user_data_output(lines);
    if let Some(cause) = cfn_init_error(&output).or_else(|| script_error(&output)) {
        return ConsoleReading::Failure(with_memory_kill(cause, lines));
    }
    let system = lines.iter().rev().find_map(|line| starting_at(&SYSTEM_ERRORS, line));
    let waiting = lines.iter().rev().find_map(|line| line.split_once(PREFIX)?.1.strip_prefix(Heartbeat::WAITING));
    match (system, waiting) {
        (Some(message), _) => {
            ConsoleReading::Failure(FailureCause { message: message.to_owned(), ..FailureCause::default() })
        }
        (None, Some(waiting)) => ConsoleReading::Hint(FailureCause {
            message: format!("no failure was reported; the last sign of life is that {waiting}"),
            ..FailureCause::default()
        }),
        _ if ErrorLines::of(&output).lines().next().is_some() => ConsoleReading::Hint(FailureCause {
            message: "no failure was reported, but the boot printed lines that look like errors".to_owned(),
            output: log::excerpt(&output),
            ..FailureCause::default()
        }),
        _ => ConsoleReading::Nothing,
    }
}

/// The last line of a script that went on after `cause` and failed. A later run that succeeds writes nothing here.
fn later_script_error(cause: &FailureCause, lines: &[String]) -> Option<String> {
    let output = user_data_output(&lines[lines.iter().rposition(|line| line.contains(PREFIX))? + 1..]);
    let last = output[..output.iter().position(|line| is_script_error(line))?].last()?;
    // cfn-boot's stderr reaches the console too.
    let mut known = cause.message.lines().chain(cause.output.iter().map(String::as_str)).chain(cause.step.as_deref());
    let is_repeated = known.any(|known| !known.is_empty() && last.contains(known));
    (ErrorLines::matches(last) && !is_repeated).then(|| last.clone())
}

/// Adds the kernel's line to a failure that looks like a kill.
fn with_memory_kill(mut cause: FailureCause, lines: &[String]) -> FailureCause {
    let was_killed = cause.exit_code == Some(137) || cause.output.iter().any(|line| line.contains("Killed"));
    let kill = lines.iter().rev().find_map(|line| starting_at(&[OUT_OF_MEMORY], line));
    if let Some(kill) = kill.filter(|_| was_killed) {
        cause.message += &format!("\nthe kernel also reported: {kill}");
    }
    cause
}

/// cfn-boot's errors, and its notices of a shutdown.
fn own_messages(lines: &[String]) -> (Vec<FailureCause>, Vec<FailureCause>) {
    let (mut errors, mut suspensions) = (Vec::<FailureCause>::new(), Vec::new());
    let mut is_suspension = false;
    // A login prompt has no line break, so the prefix may not be at the start.
    let own = lines.iter().filter_map(|line| Some(line.split_once(PREFIX)?.1));
    for line in own.filter(|line| !line.starts_with(Heartbeat::WAITING)) {
        if let Some(message) = line.strip_prefix(ERROR) {
            errors.push(FailureCause { message: message.to_owned(), ..FailureCause::default() });
            is_suspension = false;
        } else if line == SUSPENDED {
            suspensions.push(FailureCause::default());
            is_suspension = true;
        } else if let Some(cause) = if is_suspension { suspensions.last_mut() } else { errors.last_mut() } {
            add_line(cause, line);
        }
    }
    (errors, suspensions)
}

fn add_line(cause: &mut FailureCause, line: &str) {
    if let Some(output) = line.strip_prefix(OUTPUT) {
        cause.output.push(output.to_owned());
    } else if let Some(step) = line.strip_prefix(STEP) {
        cause.step = Some(step.to_owned());
    } else if let Some(code) = line.strip_prefix(EXIT_CODE) {
        cause.exit_code = code.trim().parse().ok();
    } else if !line.starts_with(LOG_PATH) {
        cause.message = format!("{}\n{line}", cause.message).trim_start().to_owned();
    }
}

/// The last run's failure, followed by later errors, such as a signal that could not be sent.
fn main_error(mut errors: Vec<FailureCause>) -> Option<FailureCause> {
    let last_run = errors.iter().rposition(|cause| cause.exit_code.is_some()).unwrap_or(0);
    let mut errors = errors.drain(last_run..);
    let mut cause = errors.next()?;
    // The first release and `cfn-boot init` write no trailer.
    if let Some((step, rest)) = cause.message.split_once(" exited with ").filter(|_| cause.exit_code.is_none()) {
        (cause.step, cause.exit_code) = (Some(step.to_owned()), leading_number(rest));
    }
    errors.for_each(|later| cause.message += &format!("\n{}", later.message));
    Some(cause)
}

/// What user data printed, without the prefixes that the kernel's log and `logger` add.
fn user_data_output(lines: &[String]) -> Vec<String> {
    let start = lines.iter().position(|line| line.contains("running 'modules:final'"));
    // After a reboot that stage runs again, without the scripts.
    let lines = &lines[start.unwrap_or(0)..];
    let output =
        lines.iter().filter_map(|line| match starting_at(&["cloud-init[", "user-data: ", "user-data["], line) {
            Some(tagged) => tagged.split_once(": ").map(|(_, text)| text),
            None => Some(line.as_str()).filter(|line| !is_from_system(line)),
        });
    let is_cloud_inits_own =
        |line: &str| ["Cloud-init v. ", "ci-info:", "ec2: "].iter().any(|own| line.starts_with(own));
    output.filter(|line| !line.trim().is_empty() && !is_cloud_inits_own(line)).map(str::to_owned).collect()
}

fn is_from_system(line: &str) -> bool {
    let in_brackets = line.strip_prefix('[').and_then(|rest| rest.split_once(']')).map(|(inside, _)| inside.trim());
    let starts = ["         Start", "         Stop", "         Mount", "         Unmount", "<14>", PREFIX];
    in_brackets.is_some_and(|inside| inside.parse::<f64>().is_ok() || ["OK", "FAILED", "DEPEND"].contains(&inside))
        || starts.iter().any(|start| line.starts_with(start))
        || line.trim_end().ends_with("login:")
}

fn cfn_init_error(output: &[String]) -> Option<FailureCause> {
    let (index, error) =
        output.iter().enumerate().rev().find_map(|(index, line)| Some((index, line.split_once(CFN_INIT_ERROR)?.1)))?;
    let command = error.strip_prefix("Command ").and_then(|rest| rest.trim_end().strip_suffix(" failed"));
    // A script may print cfn-init's log after the failure. Only that has the command's own output.
    let end = output[index..].iter().position(|line| is_script_error(line)).map_or(output.len(), |end| index + end);
    let around = [&output[..index], &output[index + 1..end.max(index + 1)]].concat();
    Some(FailureCause {
        step: command.map(|name| format!("command {name:?}")),
        exit_code: around.iter().rev().find_map(|line| leading_number(line.split_once("Exited with error code ")?.1)),
        message: format!("cfn-init: {error}"),
        output: log::excerpt(&around),
    })
}

fn script_error(output: &[String]) -> Option<FailureCause> {
    let index = output.iter().position(|line| is_script_error(line))?;
    let error = starting_at(&SCRIPT_ERRORS, &output[index])?;
    // As in `Failed running /var/lib/cloud/instance/scripts/part-001 [127]`.
    let script = error.strip_prefix("Failed running ").and_then(|rest| rest.split_once(" ["));
    Some(FailureCause {
        step: Some(script.map_or("user data", |(path, _)| path).to_owned()),
        exit_code: script.and_then(|(_, code)| leading_number(code)),
        message: format!("cloud-init: {error}"),
        output: log::excerpt(&output[..index]),
    })
}

fn is_script_error(line: &str) -> bool {
    SCRIPT_ERRORS.iter().any(|words| line.contains(words))
}

/// The line from the first of `phrases` that it has.
fn starting_at<'a>(phrases: &[&str], line: &'a str) -> Option<&'a str> {
    phrases.iter().find_map(|phrase| Some(&line[line.find(phrase)?..]))
}

fn leading_number(text: &str) -> Option<u8> {
    text.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cause(step: &str, exit_code: Option<u8>, message: &str, output: &[&str]) -> FailureCause {
        let (step, output) = (Some(step.to_owned()), output.iter().map(ToString::to_string).collect());
        FailureCause { step, exit_code, message: message.to_owned(), output }
    }

    #[test]
    fn the_first_releases_form_is_read_among_other_lines() {
        let console = "host login: cfn-boot: error: command \"a\" exited with 7 after 1 s\r\n[ 9.1] eth0: up\r\n\
            cfn-boot:   | no\r\ncfn-boot:   full output: /var/log/x\r\ncfn-boot: error: FAILURE has not reached it\r\n";
        let message = "command \"a\" exited with 7 after 1 s\nFAILURE has not reached it";
        assert_eq!(failure_in(console), cause("command \"a\"", Some(7), message, &["no"]));
    }

    #[test]
    fn the_last_run_counts_and_a_shutdown_is_only_a_hint() {
        let written = |text: String| text.lines().map(|line| format!("{PREFIX}{line}\n")).collect::<String>();
        let run = |step, code| written(format!("error: timed out{}", trailer(&cause(step, Some(code), "", &[]))));
        assert_eq!(failure_in(&(run("a", 1) + &run("b", 124))), cause("b", Some(124), "timed out", &[]));
        let suspended =
            written(format!("{SUSPENDED}\nwas interrupted\n  | waiting{}", trailer(&cause("c", None, "", &[]))));
        assert_eq!(read(&suspended), ConsoleReading::Hint(cause("c", None, "was interrupted", &["waiting"])));
        assert_eq!(read(&written(SUSPENDED.to_owned())), ConsoleReading::Nothing);
    }

    #[test]
    fn awss_tools_and_plain_user_data_are_read() {
        let console = |lines: &[&str]| {
            let own =
                lines.iter().map(|line| format!("[   12.5] cloud-init[901]: {line}\r\n[ 12.6] ACPI Error: x\r\n"));
            "early error\n[ 9.0] cloud-init[901]: Cloud-init v. 22.2 running 'modules:final' at Mon\n".to_owned()
                + &own.collect::<String>()
        };
        let failed =
            "Jan 01 cloud-init[901]: util.py[WARNING]: Failed running /var/lib/cloud/instance/scripts/part-001 [127]";
        let lines = ["+ cfn-init -s web", "Error occurred during build: Command 01_db failed", failed];
        let expected = cause("command \"01_db\"", None, "cfn-init: Command 01_db failed", &lines[..1]);
        assert_eq!(failure_in(&console(&lines)), expected);
        let found = failure_in(&console(&["line 3: yun: command not found", failed]));
        assert_eq!((found.exit_code, found.output), (Some(127), vec!["line 3: yun: command not found".to_owned()]));
        assert!(matches!(read(&console(&["cfn-signal: No such file or directory", "done"])), ConsoleReading::Hint(_)));
        assert_eq!(read(&console(&["Complete!"])), ConsoleReading::Nothing);
        assert!(matches!(read("[ 1.0] Kernel panic - not syncing: VFS"), ConsoleReading::Failure(_)));
    }

    fn failure_in(console: &str) -> FailureCause {
        let ConsoleReading::Failure(cause) = read(console) else { panic!("{console}") };
        cause
    }

    #[test]
    fn the_newest_failure_counts() {
        let message = |console: &str| failure_in(console).message;
        let (old, boot) = ("Error occurred during build: old\n", "[ 0.0] Linux version 6.1\n");
        assert_eq!(message(&format!("{old}Error occurred during build: new")), "cfn-init: new");
        assert_eq!(message(&format!("{old}{boot}[ 3.0] Kernel panic - not syncing")), "Kernel panic - not syncing");
        assert_eq!(message(&format!("{old}{boot}error: harmless")), "cfn-init: old");
    }

    #[test]
    fn a_later_script_error_and_a_memory_kill_are_added() {
        let message = |console: &str| failure_in(console).message;
        let then = |line| message(&format!("cfn-boot: error: old\n{line}\nFailed to run module scripts-user"));
        assert_eq!(then("x: not found"), "old\nlater, user data failed after printing: x: not found");
        assert_eq!(then("error: old"), "old");
        let ended = |code| message(&format!("[ 5.0] Out of memory: Killed 1\ncfn-boot: error: a exited with {code}"));
        assert_eq!(ended(137), "a exited with 137\nthe kernel also reported: Out of memory: Killed 1");
        assert_eq!(ended(1), "a exited with 1");
    }
}
