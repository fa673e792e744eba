use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{CommandRun, Role, is_among};
use cfn_boot_template::shell::is_known;

pub const RULE: Definition = Definition {
    reason: "The program exists, but it has no such flag, lacks its verb, or gets its operands in the wrong order. Only \
        common programs are known, and an unknown flag is reported only if it is nearly a known one.",
    frame: Frame::Script,
    bad: "#!/bin/bash
pip3 install -y boto3",
    good: Good::Replace("-y ", ""),
    checks: &[ForEach::Command(check)],
};

/// Programs with all their short flags that take no value, and then all that take one.
const SHORT_FLAGS: [(&str, &str, &str); 10] = [
    ("mkdir", "pvZ", "m"),
    ("ln", "bdFfiLnPrsTv", "St"),
    ("rm", "fiIrRdv", ""),
    ("mv", "bfinTuvZ", "St"),
    ("cp", "abdfiHlLnPpRrsTuvxZ", "St"),
    ("chown chgrp", "cfvhRHLP", ""),
    ("groupadd", "fhor", "gKpRPU"),
    ("useradd", "DhlmMNorUF", "bcdefgGkKpRPsuZ"),
    ("usermod", "ahLmoUr", "bcdefgGlpRPsuvVwWZ"),
    ("yum dnf", "htCqvyb46", "cdeRx"),
];
/// The common long flags.
const LONG_FLAGS: [(&str, &str); 6] = [
    ("curl", "silent show-error fail location output header request max-time connect-timeout retry insecure user data"),
    ("wget", "quiet timeout output-document output-file directory-prefix tries no-check-certificate header"),
    ("yum dnf", "assumeyes enablerepo disablerepo nogpgcheck security exclude allowerasing skip-broken"),
    ("apt apt-get", "assume-yes no-install-recommends fix-broken fix-missing"),
    ("pip pip3", "upgrade index-url extra-index-url no-cache-dir requirement break-system-packages ignore-installed"),
    ("systemctl", "no-block no-pager quiet"),
];

fn check(run: CommandRun, lint: &mut Lint) {
    if run.is_function || run.has(&["--help", "--version"]) {
        return;
    }
    let found = short_flag(run)
        .or_else(|| long_flag(run))
        .or_else(|| of_installer(run).or_else(|| of_file_tool(run)).map(str::to_owned));
    lint.report_command(run, found);
}

fn flags(run: CommandRun<'_>) -> impl Iterator<Item = &str> {
    let words = run.invocation().arguments().iter().take_while(|word| word.text != "--");
    words.filter_map(|word| word.known()?.strip_prefix('-'))
}

fn short_flag(run: CommandRun) -> Option<String> {
    let (_, plain, with_value) = SHORT_FLAGS.iter().find(|(names, ..)| run.is_one_of(names))?;
    // A plugin has flags of its own.
    let is_plugin = run.is_one_of("yum dnf") && !run.has(&["install", "update", "upgrade"]);
    let mut letters = flags(run)
        .filter(|flag| !flag.starts_with('-') && !is_plugin)
        .flat_map(|cluster| cluster.chars().take_while(|letter| !with_value.contains(*letter)));
    let letter = letters.find(|letter| letter.is_ascii_alphabetic() && !plain.contains(*letter))?;
    Some(format!("{} has no flag -{letter}; see its --help", run.program()))
}

fn long_flag(run: CommandRun) -> Option<String> {
    let (_, known) = LONG_FLAGS.iter().find(|(names, _)| run.is_one_of(names))?;
    flags(run).find_map(|flag| {
        let name = flag.strip_prefix('-').unwrap_or(flag).split('=').next()?;
        let is_long = flag.starts_with('-');
        // Most programs take the start of a flag for the whole.
        let is_typo = |other: &str| {
            strsim::osa_distance(name, other) == 1 || name.replace(['-', '_'], "") == other.replace('-', "")
        };
        let is_meant = |other: &&str| {
            name.len() > 4 && if is_long { !other.starts_with(name) && is_typo(other) } else { name == *other }
        };
        let meant = known.split(' ').find(is_meant)?;
        Some(format!("{} has no flag -{flag}; did you mean --{meant}?", run.program()))
    })
}

fn of_installer(run: CommandRun) -> Option<&'static str> {
    let (verb, count, is_open) = (run.operand(0), run.operands().count(), run.may_hide_flags());
    let is_file = |text: &str| [".rpm", ".deb", ".tar.gz", ".whl"].iter().any(|end| text.ends_with(end));
    let pins = |text: &str| !text.contains(['/', '<', '>', '~', '!']) && text.matches('=').count() == 1;
    let has_one_equals = || run.operands().skip(1).any(|word| pins(&word.text));
    let debs = || run.operands().map(|word| &word.text).filter(|text| verb == "install" && text.ends_with(".deb"));
    let repairs = run.has_short('f') || run.has(&["--fix-broken"]);
    Some(match run.program() {
        "pip" | "pip3" if verb == "install" && run.has(&["-y", "--yes"]) => "pip install has no -y; remove it",
        "pip" | "pip3" if verb == "install" && has_one_equals() && count == run.arguments().len() => {
            "pip takes a version after =="
        }
        "pip" | "pip3" if is_among(verb, "update upgrade") => "pip has no such command; write install --upgrade",
        "yum" | "dnf" if run.has(&["--yes", "--assume-yes"]) => "this flag is apt's; write -y",
        "apt" | "apt-get" if run.has(&["--assumeyes"]) => "this flag is yum's; write -y",
        "yum" | "dnf" if verb == "install" && has_one_equals() && !run.has(&["--setopt"]) => {
            "yum takes a version as NAME-VERSION"
        }
        "yum" | "dnf" | "apt" | "apt-get" | "pip" | "pip3" if is_file(verb) && !run.has(&["install"]) => {
            "the command is missing; put install before the package"
        }
        "yum" | "dnf" | "apt" | "apt-get" if verb == "install" && count == 1 && !repairs && !run.has_input => {
            "no package is named; put it on this line"
        }
        "apt" | "apt-get" if verb == "update" && count > 1 && !run.has_short('o') && !is_open => {
            "update takes no packages; write install"
        }
        "apt" | "apt-get" if debs().any(|name| !name.contains(['/', '<'])) => {
            "apt takes this for the name of a package; put ./ before it"
        }
        "apt" | "apt-get" if debs().any(|name| name.contains("://")) => {
            "apt cannot install from an address; download the file first"
        }
        "rpm" | "dpkg" if verb == "install" => "this program has no command install; write -i",
        "rpm" | "dpkg"
            if is_file(verb) && !is_open && flags(run).all(|flag| flag.chars().all(|letter| "vh".contains(letter))) =>
        {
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
        "python" | "python3" if is_among(verb, "pip venv") && !run.has_short('m') => {
            "Python takes this for a file; put -m before it"
        }
        _ => return None,
    })
}

fn of_file_tool(run: CommandRun) -> Option<&'static str> {
    let (first, second, count) = (run.operand(0), run.operand(1), run.operands().count());
    let is_complete = !run.may_hide_flags() && count == run.arguments().len();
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
        "sed" if is_complete && count == 2 && second.starts_with("/etc/") && first.starts_with('s') && only_prints => {
            "sed only prints the changed text; add -i"
        }
        "sed" | "grep" | "cat" | "awk" | "sort" | "jq" | "envsubst" if overwrites_input(run) => {
            "the shell empties this file before it is read; write to another file"
        }
        "bootstrap.sh" if run.words[0].text.starts_with("/etc/eks/") && run.arguments().is_empty() => {
            "bootstrap.sh needs the name of the cluster"
        }
        "usermod" if run.has(&["-a"]) && !run.has_short('G') && !run.has(&["--groups"]) => "-a needs -G",
        "useradd" if run.has(&["--disabled-password", "--gecos", "--disabled-login"]) => {
            "this flag is for Debian's adduser; remove it"
        }
        "systemctl" if is_among(first, "start stop restart enable") && count == 1 && !run.has_input => {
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
        "amazon-cloudwatch-agent-ctl" if flags(run).any(|flag| flag.starts_with('-')) => {
            "the CloudWatch agent has only the flags -a, -m, -c, -s and -l"
        }
        _ => return None,
    })
}

fn of_tar(run: CommandRun) -> Option<&'static str> {
    let options = &run.arguments().first()?.text;
    if options.starts_with("--") || !options.contains('x') {
        return None;
    } else if options.starts_with('-') && options.split_once('f').is_some_and(|(_, rest)| is_among(rest, "z v zv vz j"))
    {
        return Some("tar takes what follows f for the archive; put f last");
    }
    let archive = run.operands().map(|word| &word.text).find(|text| text.contains(".tar") || text.ends_with(".tgz"))?;
    if !(run.has_input || options.contains('f') || run.has_short('f') || run.has(&["--file"])) {
        Some("without -f, tar does not read this archive; add it")
    } else if options.contains('z') && (archive.ends_with(".xz") || archive.ends_with(".bz2")) {
        Some("z is for gzip, and this archive is not; remove it")
    } else {
        (options.contains(['j', 'J']) && archive.ends_with("gz")).then_some("this archive is in gzip; write z")
    }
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
