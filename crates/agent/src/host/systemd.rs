//! Questions about systemd and its units.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use super::programs::{self, ProgramOutput};
use cfn_boot_runtime::{Failure, Result, log};

/// How long to wait for systemctl. systemd answers late during a reload.
const TIMEOUT: Duration = Duration::from_secs(5);
const JOURNAL_TIMEOUT: Duration = Duration::from_secs(2);
/// A few rounds of a crash loop, with systemd's own lines in between.
const JOURNAL_LINES: &str = "--lines=100";
const PROPERTIES: &str = "--property=ActiveState,SubState,Type,Result,MainPID,NRestarts,ExecMainCode,ExecMainStatus,\
    ActiveEnterTimestampMonotonic,ConditionResult,ConditionTimestampMonotonic,TriggeredBy";

const UNIT_DIRECTORIES: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

/// The file that defines a unit, or the template that it is an instance of.
pub fn unit_file(name: &str) -> Option<PathBuf> {
    let full = if name.contains(".service") { name.to_owned() } else { format!("{name}.service") };
    let template = full.split_once('@').map(|(prefix, _)| format!("{prefix}@.service"));
    let names = || [Some(full.as_str()), template.as_deref(), name.contains('.').then_some(name)].into_iter().flatten();
    let files_in = |directory| names().map(move |name| Path::new(directory).join(name));
    UNIT_DIRECTORIES.into_iter().flat_map(files_in).find(|file| file.exists())
}

/// A unit's name without `.service`.
pub fn short_name(unit: &str) -> &str {
    unit.strip_suffix(".service").unwrap_or(unit)
}

pub fn is_running() -> bool {
    Path::new("/run/systemd/system").is_dir()
}

/// A unit at one moment, in systemd's words. What systemd does not tell is empty.
#[derive(Debug, Clone, Default)]
pub struct UnitStatus {
    pub state: String,
    pub sub_state: String,
    /// `Type=`.
    pub kind: String,
    pub result: String,
    pub main_pid: Option<u64>,
    /// The automatic ones, since it was last started by hand.
    pub restarts: Option<u64>,
    /// The main process's exit code, or the number of the signal that killed it.
    pub exit_status: String,
    pub has_exited: bool,
    pub active_for: Option<Duration>,
    pub condition_was_met: Option<bool>,
    /// When a start last came as far as its conditions, in microseconds since the boot.
    pub last_start: Option<u64>,
    /// Whether a socket, a timer or a path starts it.
    pub is_triggered: bool,
    /// Whether `is-active` exited with 0, where that had to be asked.
    pub is_said_to_be_active: bool,
}

impl UnitStatus {
    pub fn ask(name: &str) -> Result<Self> {
        let shown = systemctl(TIMEOUT, &["show", PROPERTIES, name])?.text;
        let text = |key: &str| {
            shown.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap_or_default().to_owned()
        };
        let nonzero = |key| text(key).parse().ok().filter(|number: &u64| *number > 0);
        let now = clock_gettime(ClockId::CLOCK_MONOTONIC).ok().map(Duration::from);
        let mut unit = Self {
            state: text("ActiveState"),
            sub_state: text("SubState"),
            kind: text("Type"),
            result: text("Result"),
            main_pid: nonzero("MainPID"),
            restarts: text("NRestarts").parse().ok(),
            exit_status: text("ExecMainStatus"),
            has_exited: text("ExecMainCode") == "1",
            active_for: nonzero("ActiveEnterTimestampMonotonic")
                .and_then(|at| now?.checked_sub(Duration::from_micros(at))),
            condition_was_met: nonzero("ConditionTimestampMonotonic").map(|_| text("ConditionResult") == "yes"),
            last_start: nonzero("ConditionTimestampMonotonic"),
            is_triggered: !text("TriggeredBy").is_empty(),
            is_said_to_be_active: false,
        };
        // Container images replace systemctl with scripts that know only the common verbs.
        if unit.state.is_empty() {
            let answer = systemctl(TIMEOUT, &["is-active", name])?;
            if answer.text.is_empty() && !answer.succeeded() {
                return Err(Failure::new(format!("systemctl gives no state. {}", answer.stderr).trim_end()));
            }
            (unit.is_said_to_be_active, unit.state) = (answer.succeeded(), answer.text);
        }
        Ok(unit)
    }

    /// How its main process last ended, in brackets. Empty if that was not badly.
    pub fn describe_ending(&self) -> String {
        match self.result.as_str() {
            "" | "success" => String::new(),
            "exit-code" if self.has_exited && self.exit_status != "0" => format!(" (exit code {})", self.exit_status),
            result => format!(" (result: {result})"),
        }
    }
}

pub fn has_conditions(name: &str) -> bool {
    let is_condition = |line: &str| ["Condition", "ExecCondition"].iter().any(|key| line.trim_start().starts_with(key));
    systemctl(TIMEOUT, &["cat", name]).is_ok_and(|answer| answer.text.lines().any(is_condition))
}

/// Whether systemd stops the unit when the other service is stopped.
pub fn requires(name: &str, other: &str) -> bool {
    is_running()
        && systemctl(TIMEOUT, &["show", "--property=Requires,Requisite,BindsTo,PartOf", "--", name])
            .is_ok_and(|answer| answer.text.split(['=', ' ', '\n']).any(|unit| short_name(unit) == other))
}

/// The units that have failed, or that systemd is about to restart.
pub fn failed_units(timeout: Duration) -> BTreeSet<String> {
    let listed = systemctl(timeout, &["list-units", "--state=failed,auto-restart", "--plain", "--no-legend"]);
    let lines = listed.iter().flat_map(|answer| answer.text.lines());
    lines.filter_map(|line| line.split_whitespace().next()).map(str::to_owned).collect()
}

/// The end of a unit's journal, masked. systemctl only says to look there, and nobody can log in to do that.
pub fn last_lines(name: &str) -> Vec<String> {
    const WIDTH: usize = 400;
    // `--unit` often misses why a program could not be started, since that process is gone before journald looks at it.
    let matches = |unit: &str| [format!("_SYSTEMD_UNIT={unit}"), "+".into(), format!("UNIT={unit}"), "_UID=0".into()];
    let flags = ["--quiet", "--boot", "--no-pager", "--output=cat", JOURNAL_LINES].map(String::from);
    let arguments = [&flags[..], &matches(name), &["+".into()], &matches(&format!("{name}.service"))].concat();
    let journalctl = programs::find("journalctl").filter(|_| is_running());
    let logged = journalctl.and_then(|program| programs::ask_within(JOURNAL_TIMEOUT, &program, arguments).ok());
    let logged = log::without_colours(&logged.map(|answer| answer.text).unwrap_or_default());
    let text = log::fit_to_show(&log::masked_output(&logged));
    // A crash loop repeats its lines, but for the number of the restart.
    let mut seen = BTreeSet::new();
    let unique =
        text.lines().rev().filter(|line| !line.is_empty() && seen.insert(line.split("restart counter").next()));
    let mut lines: Vec<_> = unique.map(|line| line[..line.floor_char_boundary(WIDTH)].to_owned()).collect();
    lines.reverse();
    log::excerpt(&lines)
}

/// Adds the end of the unit's journal to a failure.
pub fn with_journal(failure: Failure, name: &str) -> Failure {
    Failure { output: [failure.output, last_lines(name)].concat(), ..failure }
}

/// Runs systemctl, and returns what it prints. Any exit code but 0 is a failure.
pub fn require(arguments: &[&str]) -> Result<String> {
    let answer = systemctl(TIMEOUT, arguments)?;
    if answer.succeeded() { Ok(answer.text) } else { Err(Failure::new(answer.stderr)) }
}

fn systemctl(timeout: Duration, arguments: &[&str]) -> Result<ProgramOutput> {
    programs::ask_within(timeout, &programs::require(&["systemctl"])?, arguments)
}
