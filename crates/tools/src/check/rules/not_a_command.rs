use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent};
use cfn_boot_analysis::read::{CommandRun, Role, ShellScript, WrittenStep, is_among};
use cfn_boot_template::model::{Action, Program};
use cfn_boot_template::shell::{is_known, readable};

pub const RULE: Definition = Definition {
    reason: "The line is valid shell, but it fails when it runs: a misspelled program or subcommand, spaces \
        around `=`, or a missing space or bracket in a test.",
    frame: Frame::Script,
    bad: "#!/bin/bash
systemctl nginx start",
    good: Good::Replace("nginx start", "start nginx"),
    checks: &[
        ForEach::Command(check),
        ForEach::Script(space_after_equals),
        ForEach::Step(step),
        ForEach::Boot(missing_function),
    ],
};

const PROGRAMS: &str = "systemctl service chkconfig apt-get chmod chown mkdir useradd usermod groupadd python3 docker export source \
    unzip sleep touch mount amazon-linux-extras update-rc.d cfn-init cfn-signal cfn-hup cfn-boot cfn-get-metadata";
const SHORT_PROGRAMS: &str = "sudo echo curl wget yum dnf pip3 grep";
const LOOK_ALIKES: &str = "python python2 pythonw dockerd gunzip lunzip funzip bunzip umount fmount count couch usleep mkdirs import \
    cfn-lint cfn-nag chroot ipython3 rdocker udocker";
const SERVICE: &str = "start stop restart reload status on off enable";

fn check(run: CommandRun, lint: &mut Lint) {
    const PROBLEMS: [fn(CommandRun) -> Option<String>; 9] =
        [shape, lost_space, function_name, trap, lost_dollar, agent_control, open_sed_script, spelling, subcommand];
    if !run.is_function {
        lint.report_command(run, PROBLEMS.iter().find_map(|problem| problem(run)));
    }
}

fn space_after_equals(script: &ShellScript, lint: &mut Lint) {
    for offset in &script.trace.empty_prefixes {
        let Some((before, after)) = script.place.text().split_at_checked(*offset) else { continue };
        // `IFS= read` is meant.
        if !before.ends_with("IFS=")
            && (after.starts_with(" <unknown:") || after.trim_start().starts_with(['"', '\'', '$', '`']))
        {
            lint.report(&script.place.at(*offset), "the space after = makes the value a command; remove it");
        }
    }
}

fn step(step: &WrittenStep, lint: &mut Lint) {
    let Action::Command(command) = &*step.action else { return };
    let only_sets = |script: &ShellScript| {
        script.runs().next().is_some() && script.runs().all(|run| run.is_one_of("cd export") && run.outputs.is_empty())
    };
    let message = match &command.program {
        Some(Program::Argv(words))
            if words[0].contains(' ') && !words[0].starts_with('/') || words[0].contains(" -") =>
        {
            "the first item of a list is the program alone; write the command as text, or give each word its own item"
        }
        Some(Program::Argv(words)) if words.iter().any(|word| is_among(word, "&& || | > >>")) => {
            "a list is run with no shell, so its operators become arguments; write the command as text"
        }
        Some(Program::Shell(_)) if step.scripts.last().is_some_and(only_sets) => {
            "each command has a shell of its own, so this has no effect on the next; use cwd or env there"
        }
        _ => return,
    };
    lint.report(&step.place_of("command"), message);
}

fn shape(run: CommandRun) -> Option<String> {
    let (first, last) = (&run.words[0], run.words.last()?);
    let written = run.script.place.text().get(first.offset..).unwrap_or_default();
    let is_name = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let second =
        run.arguments().first().filter(|word| !word.has_quotes || word.text.len() > 1).map_or("", |word| &word.text);
    let is_bracket_with_word = first.text.starts_with('[') && !is_among(&first.text, "[ [[") && !first.has_quotes;
    let why = if first.text == "[" && last.text != "]" {
        "this [ has no ] of its own; put a space before it"
    } else if is_bracket_with_word && last.text.ends_with(']') {
        "[ is a command, so it needs a space after it"
    } else if first.text == "[" && second.starts_with("!-") {
        "a space is missing after !"
    } else if is_name(&first.text) && second.starts_with('=') && !is_among(&first.text, "echo printf test tr cut grep")
    {
        "with a space before = this is a command, not an assignment; remove the spaces"
    } else if run.program() == "export" && run.arguments().iter().any(|word| word.text.starts_with('=')) {
        "export takes NAME=VALUE with no spaces"
    } else if written.strip_prefix('$').and_then(|rest| rest.split_once('=')).is_some_and(|(name, _)| is_name(name)) {
        "an assignment has no $ before the name; remove it"
    } else if is_among(&first.text, "cd source export") && run.wrappers.iter().any(|wrapper| wrapper == "sudo") {
        "sudo runs programs, and this is a command of the shell; remove sudo"
    } else if first.has_quotes
        && first.text.contains(" -")
        && !first.is_computed()
        && !first.text.starts_with(['<', ' '])
        && !first.text.ends_with(',')
    {
        "the quotes make the program and its flags one name; remove them"
    } else if first.text.ends_with("/bin/activate") {
        "this file only sets variables, so it has no effect when it is run; put source before it"
    } else if first.text.starts_with('/') && first.text.ends_with(".exe") {
        "this is the name of a program for Windows; remove .exe"
    } else if is_among(&first.text, "if[ while[ if[[ elif[") {
        "a space is missing before ["
    } else {
        return None;
    };
    Some(why.to_owned())
}

fn lost_space(run: CommandRun) -> Option<String> {
    const COMMON: &str =
        "yum dnf apt-get mkdir chmod chown systemctl rpm dpkg pip3 tar ln cd sudo curl wget sed cfn-init cfn-signal";
    let (first, program) = (run.words[0].text.as_str(), run.program());
    let in_name = COMMON.split(' ').find(|known| {
        let is_flag = |rest: &str| rest.starts_with("--") || rest.starts_with(['-', '+']) && rest.len() <= 2;
        program.strip_prefix(known).is_some_and(is_flag)
            || first.strip_prefix(known).is_some_and(|rest| rest.starts_with('/'))
    });
    let verbs = match run.family() {
        "yum" | "apt-get" | "pip" => "install",
        "systemctl" => "start enable restart",
        _ => "",
    };
    let verb = run.operand(0);
    let in_verb = verbs.split_whitespace().find(|known| {
        verb.strip_prefix(known).is_some_and(|rest| rest.len() > 1 && !rest.starts_with("-n") && is_known(rest))
    });
    // `-yxkernel` is `-y -x kernel`.
    let is_cluster =
        run.line().flags().iter().all(|flag| flag.is_listed()) && run.has(&["-x", "-o", "--target-release"]);
    let in_flag = run.arguments().iter().find_map(|word| {
        let flag = word.text.split(['<', ':']).next().filter(|flag| flag.starts_with('-') && !flag.contains('='))?;
        match program {
            "aws" if flag.starts_with("--") && flag.len() > 2 && word.text[flag.len()..].starts_with('<') => Some(flag),
            "rpm" | "dpkg" | "yum" | "dnf" if word.text.contains("://") => flag.split("http").next(),
            "yum" | "dnf" | "apt" | "apt-get" if flag.starts_with("-y") && flag.len() > 5 && !is_cluster => Some("-y"),
            _ => None,
        }
    });
    let after_region = run.value_of(&["--region"]).filter(|region| {
        program == "aws" && region.text.split_once("AWS::Region>").is_some_and(|(_, rest)| !rest.is_empty())
    });
    let word = in_name.or(in_verb).or(in_flag).or(after_region.map(|_| "the region"))?;
    Some(format!("a space is missing after {word}"))
}

/// A name in the style of the script's own functions, which is not defined where it is called.
fn missing_function(boot: &Boot, lint: &mut Lint) {
    const VERBS: &str =
        "install configure setup set get create start add extract download build check wait init prepare";
    // Each search for a name reads the whole template.
    const MOST_NAMES: usize = 10;
    let is_like_one = |run: &CommandRun| {
        let (name, functions) = (&run.words[0].text, &run.script.trace.functions);
        let has_verb = name.split_once('_').is_some_and(|(verb, _)| is_among(verb, VERBS));
        has_verb && !name.contains(['.', '/', '<']) && !run.is_function && !functions.is_empty()
    };
    let runs = boot.seen_events().filter_map(BootEvent::run).take_while(|run| run.family() != "source");
    for run in runs.filter(|run| run.script.role == Role::UserData).filter(is_like_one).take(MOST_NAMES) {
        let name = run.program();
        if run.script.trace.functions.iter().any(|own| own == name) {
            lint.report(
                &run.place(),
                format!("the shell does not know the function {name} here; define it first, and call it without sudo"),
            );
        } else if function_name(run).is_none() && !boot.mentions(&[&format!("/{name}")]) {
            lint.report(&run.place(), format!("this script defines no function {name}; define it, or remove the call"));
        }
    }
}

fn function_name(run: CommandRun) -> Option<String> {
    let name = run.words[0].known().filter(|name| name.len() > 6 && !name.contains('/'))?;
    let plain = |text: &str| text.to_lowercase().replace(['-', '_'], "");
    let is_near = |known: &&String| {
        *known != name && (plain(known) == plain(name) || known.contains('_') && strsim::osa_distance(known, name) == 1)
    };
    // A function with underscores often wraps the program with dashes.
    let meant = run.script.trace.functions.iter().take(50).find(is_near).filter(|_| !name.contains('-'))?;
    Some(format!("there is no function {name}; did you mean {meant}?"))
}

fn trap(run: CommandRun) -> Option<String> {
    const SIGNALS: &str = "EXIT ERR DEBUG RETURN HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM CHLD CONT \
        STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let is_signal =
        |name: &str| name.parse::<u8>().is_ok() || is_among(name.to_uppercase().trim_start_matches("SIG"), SIGNALS);
    let [action, signals @ ..] = run.arguments() else { return None };
    let sets_trap = run.program() == "trap" && !action.text.starts_with('-');
    let last = signals.last().unwrap_or(action).known().filter(|_| sets_trap)?;
    (!is_signal(last))
        .then(|| "trap needs a signal after its command, so no trap is set; end it with EXIT or ERR".to_owned())
}

/// The bare name of one of the script's variables, as the value of a flag or a header.
fn lost_dollar(run: CommandRun) -> Option<String> {
    let values = run.flag_values().filter(|(flag, _)| !is_among(flag, "--name --names --query --key --secret-id"));
    let mut names =
        values.filter(|_| run.is_one_of("aws curl")).filter_map(|(_, value)| value.text.rsplit(": ").next());
    let is_variable = |name: &&str| {
        let name = name.trim_start_matches('$');
        name.len() > 3 && !name.contains(char::is_lowercase) && run.script.trace.assigned.contains(name)
    };
    let name = names.find(is_variable)?;
    Some(match name.starts_with('$') {
        true => format!("{name} is not expanded in single quotes; use double quotes"),
        false => format!("this is the text {name}, not the variable; write ${name}"),
    })
}

fn agent_control(run: CommandRun) -> Option<String> {
    const PATHS: &str =
        "/opt/aws/amazon-cloudwatch-agent/bin/amazon-cloudwatch-agent-ctl /usr/bin/amazon-cloudwatch-agent-ctl";
    const ACTIONS: &str =
        "start stop status fetch-config append-config remove-config set-log-level cond-restart prep-restart preun";
    let path = run.words[0].known().filter(|_| run.program() == "amazon-cloudwatch-agent-ctl")?;
    let value_of = |flag| run.value_of(&[flag]).map(|word| word.text.as_str());
    let why = if path.starts_with("/opt/") && !is_among(path, PATHS) {
        "the CloudWatch agent's program is in /opt/aws/amazon-cloudwatch-agent/bin"
    } else if value_of("-a").is_some_and(|action| is_known(action) && !is_among(action, ACTIONS)) {
        "the CloudWatch agent has no such action; use fetch-config, append-config, start or stop"
    } else if value_of("-c").is_some_and(|config| {
        config.starts_with('/') || config.starts_with("AmazonCloudWatch") || config.starts_with("file:AmazonCloudWatch")
    }) {
        "the CloudWatch agent's -c takes file:PATH or ssm:NAME"
    } else {
        return None;
    };
    Some(why.to_owned())
}

/// An `s` command has three delimiters.
fn open_sed_script(run: CommandRun) -> Option<String> {
    let script = run
        .value_of(&["-e"])
        .or(run.operands().next())
        .filter(|_| run.family() == "sed" && !run.has(&["-f"]))?
        .known()?;
    let delimiter = script.strip_prefix('s')?.chars().next().filter(|first| "/|#@,:".contains(*first))?;
    let count = script.replace("\\\\", "").replace(&format!("\\{delimiter}"), "").matches(delimiter).count();
    let is_single = !script.contains([';', '\n', '[']) && !script.contains(&format!("{delimiter}w "));
    (count < 3 || (count > 3 && is_single)).then(|| {
        format!("sed's s command needs {delimiter} three times, and this has it {count} times; escape or add one")
    })
}

fn spelling(run: CommandRun) -> Option<String> {
    let name = run.invocation().program();
    let is_swap = |known: &str| {
        known.len() == name.len() && strsim::hamming(name, known) == Ok(2) && strsim::osa_distance(name, known) == 1
    };
    let is_typo = |known: &str| {
        known.len().abs_diff(name.len()) <= 1
            && strsim::osa_distance(name, known) == 1
            && !name.ends_with(|c: char| c.is_ascii_digit())
    };
    let is_own = run.words[0].text.contains('/') && !run.words[0].text.contains("bin/");
    if is_own || is_among(name, PROGRAMS) || is_among(name, LOOK_ALIKES) {
        return None;
    }
    let by_swap = || SHORT_PROGRAMS.split(' ').find(|known| is_swap(known));
    let meant = PROGRAMS.split_whitespace().find(|known| is_typo(known)).or_else(by_swap)?;
    Some(format!("there is no program {name}; did you mean {meant}?"))
}

fn subcommand(run: CommandRun) -> Option<String> {
    let (program, first, second) = (run.program(), run.operand(0), run.operand(1));
    let verbs = match program {
        "cfn-boot" => "run init signal install status doctor resume",
        "service" | "chkconfig" if is_among(first, SERVICE) => {
            return Some(format!("{program} takes the service first; write {program} {} {first}", readable(second)));
        }
        "service" if second == "enable" => return Some("service cannot enable; use systemctl enable".to_owned()),
        _ => run.facts().verbs,
    };
    if is_among(first, verbs) || !is_known(first) {
        None
    } else if program == "systemctl" && is_among(second, verbs) {
        Some(format!("systemctl takes the verb first; write systemctl {second} {first}"))
    } else if program == "systemctl" && first == "reload-daemon" {
        Some("systemctl has no command reload-daemon; did you mean daemon-reload?".to_owned())
    } else {
        let meant = verbs.split_whitespace().find(|verb| first.len() > 3 && strsim::osa_distance(first, verb) == 1)?;
        Some(format!("{program} has no command {first}; did you mean {meant}?"))
    }
}
