use serde::de::IgnoredAny;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{CommandRun, Role, is_among};
use cfn_boot_template::shell::{Argument, is_known};

pub const RULE: Definition = Definition {
    reason: "The program exists, but the command has an unknown flag, lacks its subcommand, or has its operands in \
        the wrong order. The rule covers common programs only. It reports an unknown flag only if that looks like a \
        misspelling of a known one.",
    frame: Frame::Script,
    bad: "#!/bin/bash
pip3 install -y boto3",
    good: Good::Replace("-y ", ""),
    checks: &[ForEach::Command(check)],
};

/// The families whose long flags are known well enough to tell a typo from a flag that is not listed.
const WITH_LONG_FLAGS: &str = "curl wget yum apt-get pip systemctl useradd usermod mkdir";

fn check(run: CommandRun, lint: &mut Lint) {
    if run.is_function || run.has(&["--help", "--version"]) {
        return;
    }
    let found = short_flag(run)
        .or_else(|| long_flag(run))
        .or_else(|| repeated_name(run))
        .or_else(|| of_installer(run).or_else(|| of_file_tool(run)).or_else(|| json_body(run)).map(str::to_owned));
    lint.report_command(run, found);
}

fn short_flag(run: CommandRun) -> Option<String> {
    // A plugin has flags of its own.
    let is_plugin = run.family() == "yum" && !run.matches("install,update,upgrade");
    let mut unlisted = run.line().flags().iter().filter(|flag| run.facts().has_all_short_flags && !flag.is_listed());
    let flag = unlisted.find(|flag| matches!(flag.name.as_bytes(), [b'-', letter] if letter.is_ascii_alphabetic()))?;
    (!is_plugin).then(|| format!("{} has no flag {}; see its --help", run.program(), flag.name))
}

fn long_flag(run: CommandRun) -> Option<String> {
    let known = || run.facts().long_flags();
    run.line().flags().iter().filter(|_| is_among(run.family(), WITH_LONG_FLAGS)).find_map(|flag| {
        let written = run.words[flag.word].known()?.split('=').next()?;
        let name = Some(written.trim_start_matches('-')).filter(|name| name.len() > 4)?;
        let is_typo = |other: &&str| {
            strsim::osa_distance(name, other) == 1 || name.replace(['-', '_'], "") == other.replace('-', "")
        };
        let meant = match written.starts_with("--") {
            // Most programs take the start of a flag for the whole.
            true if flag.is_listed() || known().any(|other| other.starts_with(name)) => None,
            true => known().find(is_typo),
            false => known().find(|other| name == *other),
        }?;
        Some(format!("{} has no flag {written}; did you mean --{meant}?", run.program()))
    })
}

fn repeated_name(run: CommandRun) -> Option<String> {
    let takes_no_such_name = !run.facts().verbs.is_empty() || matches!(run.family(), "curl" | "wget" | "aws" | "chmod");
    (takes_no_such_name && run.operand(0) == run.program())
        .then(|| format!("{} is written twice, so the second is an operand; remove it", run.program()))
}

fn json_body(run: CommandRun) -> Option<&'static str> {
    let body = run.value_of(&["--data"]).filter(|_| run.family() == "curl")?.text.trim();
    if !body.starts_with('{') || !body.ends_with('}') || serde_json::from_str::<IgnoredAny>(body).is_ok() {
        return None;
    }
    let is_last = |rest: &str| rest.trim_start_matches([' ', '\n', '\t', '\\']).starts_with(['}', ']']);
    let mut outside_strings = body.split('"').step_by(2);
    if !body.contains("\\\"") && outside_strings.any(|text| text.split(',').skip(1).any(is_last)) {
        return Some("this JSON has a comma before a closing bracket; remove it");
    }
    let is_json = run.mentions("--json") || run.mentions("application/json");
    (is_json && is_known(body)).then_some("curl does not get valid JSON here; check the quotes that the shell removes")
}

fn of_installer(run: CommandRun) -> Option<&'static str> {
    let (verb, count, is_open) = (run.operand(0), run.operands().count(), run.may_hide_flags());
    let is_file = |text: &str| [".rpm", ".deb", ".tar.gz", ".whl"].iter().any(|end| text.ends_with(end));
    let pins = |text: &str| !text.contains(['/', '<', '>', '~', '!']) && text.matches('=').count() == 1;
    let has_one_equals = || run.operands().skip(1).any(|word| pins(&word.text));
    let debs = || run.operands().map(|word| &word.text).filter(|text| verb == "install" && text.ends_with(".deb"));
    // The value of a flag that is not listed counts as an operand.
    let flags = run.line().flags();
    let is_fully_read = flags.iter().all(|flag| flag.is_listed());
    Some(match run.family() {
        "pip" if verb == "install" && run.has(&["-y"]) => "pip install has no -y; remove it",
        "pip" if verb == "install" && has_one_equals() && is_fully_read => "pip takes a version after ==",
        "pip" if is_among(verb, "update upgrade") => "pip has no such command; write install --upgrade",
        "yum" if run.has(&["--yes", "--assume-yes"]) => "this flag is apt's; write -y",
        "apt-get" if run.has(&["--assumeyes"]) => "this flag is yum's; write -y",
        "yum" if verb == "install" && has_one_equals() && is_fully_read => "yum takes a version as NAME-VERSION",
        "yum" | "apt-get" | "pip" if is_file(verb) => "the command is missing; put install before the package",
        "yum" | "apt-get" if run.matches("install $ !--fix-broken") && !run.has_input => {
            "no package is named; put it on this line"
        }
        "apt-get" if verb == "update" && count > 1 && is_fully_read && !is_open => {
            "update takes no packages; write install"
        }
        "apt-get" if debs().any(|name| !name.contains(['/', '<'])) => {
            "apt reads this as the name of a package; put ./ before it"
        }
        "apt-get" if debs().any(|name| name.contains("://")) => {
            "apt cannot install from a URL; download the file first"
        }
        "rpm" | "dpkg" if verb == "install" => "this program has no command install; write -i",
        "rpm" | "dpkg" if is_file(verb) && !is_open && flags.iter().all(|flag| flag.is("-v") || flag.is("-h")) => {
            "nothing says what to do with the package; add -i"
        }
        "rpm" if is_file(verb) && run.has_short('F') => "-F only upgrades a package that is installed; write -U",
        "rpm" if is_file(verb) && (run.has_short('u') || run.has_short('I') || run.has_short('y')) => {
            "rpm has no such flag; write -Uvh"
        }
        "dpkg" if is_file(verb) && (run.has_short('y') || run.has_short('U')) => "dpkg has no such flag; write -i",
        "amazon-linux-extras"
            if is_known(verb) && count > 0 && !is_among(verb, "install enable disable list info help system_motd") =>
        {
            "amazon-linux-extras takes install or enable, and then the topic"
        }
        "python" if is_among(verb, "pip venv") && !run.has_short('m') => {
            "Python reads this as a file name; put -m before it"
        }
        _ => return None,
    })
}

fn of_file_tool(run: CommandRun) -> Option<&'static str> {
    let (first, second, count) = (run.operand(0), run.operand(1), run.operands().count());
    let is_complete = !run.may_hide_flags() && !run.has(&["-t", "--reference"]);
    let only_prints =
        run.outputs.is_empty() && !run.is_piped && !run.is_in_subshell && run.script.role == Role::Command;
    let is_time = first.trim_end_matches(['s', 'm', 'h', 'd']).parse::<f64>().is_ok();
    let agent_mode = run.value_of(&["-m"]).and_then(|mode| mode.known());
    Some(match run.program() {
        "chmod" | "chown" if first.starts_with('/') && count == 2 && is_complete && !second.contains('/') => {
            "the path comes last; swap the operands"
        }
        "chmod" if is_complete && is_known(first) && count > 0 && !is_mode(first) => {
            "this is not a mode; write it like 755 or +x"
        }
        "chmod" | "chown" | "cp" | "mv" if is_complete && count == 1 && !first.contains(['{', '*']) => {
            "an operand is missing"
        }
        "tar" => of_tar(run)?,
        "sed"
            if is_complete
                && run.matches("* * $ !-i !-n !-e !-f")
                && second.starts_with("/etc/")
                && first.starts_with('s')
                && only_prints =>
        {
            "sed only prints the changed text; add -i"
        }
        "sed" | "grep" | "cat" | "awk" | "sort" | "jq" | "envsubst" if overwrites_input(run) => {
            "the shell empties this file before it is read; write to another file"
        }
        "bootstrap.sh" if run.words[0].text.starts_with("/etc/eks/") && run.arguments().is_empty() => {
            "bootstrap.sh needs the name of the cluster"
        }
        "usermod" if run.matches("-a !-G") => "-a needs -G",
        "useradd" if run.has(&["--disabled-password", "--gecos", "--disabled-login"]) => {
            "this flag is for Debian's adduser; remove it"
        }
        "systemctl" if run.matches("start,stop,restart,enable $") && !run.has_input => {
            "no service is named; put it on this line"
        }
        "sleep" if count == 1 && is_known(first) && !is_time => {
            "sleep takes a number, with s, m or h after it if needed"
        }
        "amazon-cloudwatch-agent-ctl"
            if agent_mode.is_some_and(|mode| !is_among(mode, "ec2 onPremise onPrem auto")) =>
        {
            "the CloudWatch agent's -m takes ec2, onPremise or auto"
        }
        "amazon-cloudwatch-agent-ctl" if count > 0 && !run.has_short('a') && !run.may_hide_flags() => {
            "the CloudWatch agent needs -a before its action"
        }
        "amazon-cloudwatch-agent-ctl" if run.line().flags().iter().any(|flag| flag.name.starts_with("--")) => {
            "the CloudWatch agent has only the flags -a, -m, -c, -s and -l"
        }
        _ => return None,
    })
}

fn of_tar(run: CommandRun) -> Option<&'static str> {
    let is_archive = |word: &Argument| word.text.contains(".tar") || word.text.ends_with(".tgz");
    let why = match run.value_of(&["-f"]).map(|file| file.text.as_str()) {
        _ if !run.has(&["-x"]) => return None,
        Some(file) if is_among(file, "z v zv vz j") => "tar reads what follows f as the archive's name; put f last",
        Some(file) if run.has(&["-z"]) && (file.ends_with(".xz") || file.ends_with(".bz2")) => {
            "z is for gzip, and this archive is not; remove it"
        }
        Some(file) if run.has(&["-j", "-J"]) && file.ends_with("gz") => "this archive is in gzip; write z",
        None if !run.has_input && run.operands().any(is_archive) => {
            "without -f, tar does not read this archive; add it"
        }
        _ => return None,
    };
    Some(why)
}

/// Whether its output replaces one of its operands.
fn overwrites_input(run: CommandRun) -> bool {
    let mut paths = run.outputs.iter().filter(|output| !output.appends).map(|output| &output.path.text);
    paths.any(|path| path.contains('/') && is_known(path) && run.operands().any(|word| word.text == *path))
}

fn is_mode(text: &str) -> bool {
    let is_symbolic =
        |part: &str| part.contains(['+', '-', '=']) && part.chars().all(|c| "ugoa+-=rwxXst01234567".contains(c));
    u32::from_str_radix(text, 8).is_ok_and(|bits| bits <= 0o7777) || text.split(',').all(is_symbolic)
}
