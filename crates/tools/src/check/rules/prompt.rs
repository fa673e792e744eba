use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent};
use cfn_boot_analysis::read::{CommandRun, ShellScript, is_among};

pub const RULE: Definition = Definition {
    reason: "A boot has no terminal. A program that asks for confirmation reads the end of its input as no, and \
        one that opens a shell or an editor does nothing useful.",
    frame: Frame::Script,
    bad: "#!/bin/bash
dnf install nginx",
    good: Good::Replace("install ", "install -y "),
    checks: &[ForEach::Script(check), ForEach::Boot(unknown_host)],
};

const CHANGES: &str = "install update upgrade remove erase groupinstall localinstall reinstall autoremove purge dist-upgrade full-upgrade";

fn check(script: &ShellScript, lint: &mut Lint) {
    let is_configured = ["assumeyes", "Assume-Yes"].iter().any(|setting| script.place.text().contains(setting));
    script.runs().for_each(|run| command(run, is_configured, lint));
}

fn command(run: CommandRun, is_configured: bool, lint: &mut Lint) {
    // MySQL asks for its password on the terminal, whatever it reads.
    let has_answers = run.has_input && !(run.program() == "mysql" && run.input_file.is_some());
    if has_answers || run.is_function || run.may_hide_flags() && run.operands().count() > 2 {
        return;
    }
    let program = run.program();
    let has_yes = run.has_short('y') || run.has(&["--assumeyes", "--yes", "--assume-yes", "--assumeno", "--force-yes"]);
    let is_verb = |word: &&str| is_among(word, CHANGES) || is_among(word, "list info search clean in up dup");
    let verb = run.operands().take(3).map(|word| word.text.as_str()).find(is_verb).unwrap_or_default();
    let asks = is_among(verb, CHANGES) && !has_yes && !is_configured;
    let advice = match program {
        "yum" | "dnf" if asks => "add -y",
        "apt" | "apt-get" if asks && verb != "update" && !run.has(&["-qq", "-s"]) => "add -y",
        "zypper" if has_yes || run.has_short('n') || run.has(&["--non-interactive", "--no-confirm"]) => return,
        "zypper" if is_among(verb, CHANGES) || is_among(verb, "in up dup") => "add -n",
        "pip" | "pip3" if run.operand(0) == "uninstall" && !has_yes => "add -y",
        "ssh-keygen" if run.has(&["-t"]) && !run.has(&["-N", "-P", "-A"]) && !run.has_short('N') => {
            "add -N '' and -f FILE"
        }
        "aws" if run.operand(0) == "configure" && run.operands().count() == 1 => {
            "use aws configure set, or an instance profile"
        }
        "mysql" | "mysqladmin" if run.arguments().iter().any(|word| word.text == "-p") => {
            "join the password to -p, with no space"
        }
        "mysql_secure_installation" if run.arguments().is_empty() => "run its SQL statements with mysql -e",
        "adduser" if run.has(&["--gecos"]) && !run.has(&["--disabled-password", "--disabled-login", "--system"]) => {
            "add --disabled-password"
        }
        "cp" | "mv" | "rm" if run.has(&["-i"]) => "remove -i",
        "read" if run.has_short('p') => "take the value from a parameter",
        "passwd" if run.arguments().len() <= 1 => "use chpasswd",
        "crontab" if run.has(&["-e"]) => "write a file in /etc/cron.d",
        "vi" | "vim" | "nano" | "visudo" if !run.is_tested && run.operands().count() == run.arguments().len() => {
            "write the file with files, cat or sed"
        }
        "docker"
            if is_among(run.operand(0), "run exec") && run.has(&["-it", "-ti"]) && !run.has(&["-d", "--detach"]) =>
        {
            "remove -it"
        }
        "su" if run.has_short('c') || run.has(&["--command"]) => return,
        "su" if run.operands().count() == 1 && run.operand(0) != "root" => {
            let message = "su starts a shell that ends at once, and the next lines still run as root; pass the commands with su -c";
            return lint.report(&run.place(), message);
        }
        _ => return,
    };
    lint.report(&run.place(), format!("{program} needs an answer from a terminal here, and a boot has none; {advice}"));
}

fn unknown_host(boot: &Boot, lint: &mut Lint) {
    let is_over_ssh = |run: &CommandRun| {
        run.program() == "git"
            && run.operands().any(|word| word.text.starts_with("git@") || word.text.starts_with("ssh://"))
            && run.has(&["clone"])
    };
    let clone = boot.seen_events().filter_map(BootEvent::run).find(is_over_ssh).filter(|_| boot.image.is_stock);
    if let Some(run) = clone.filter(|_| !boot.mentions(&["known_hosts", "StrictHostKey", ".ssh/config", "ssh_config"]))
    {
        let message = "ssh asks whether to trust this host, and nobody can answer; add its key to known_hosts first";
        lint.report(&run.place(), message);
    }
}
