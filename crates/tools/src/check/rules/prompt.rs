use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent};
use cfn_boot_analysis::read::{CommandRun, Role, ShellScript};
use cfn_boot_template::UNKNOWN_MARK;
use cfn_boot_template::shell::Argument;

pub const RULE: Definition = Definition {
    reason: "A boot has no terminal. A program that asks for confirmation gets no input, and treats that as no. A \
        program that opens a shell or an editor does nothing useful.",
    frame: Frame::Script,
    bad: "#!/bin/bash
dnf install nginx",
    good: Good::Replace("install ", "install -y "),
    checks: &[ForEach::Script(check), ForEach::Boot(script_files), ForEach::Boot(unknown_host)],
};

const ASSUMES_YES: [&str; 3] = ["assumeyes=", "assumeyes =", "Assume-Yes"];

fn check(script: &ShellScript, lint: &mut Lint) {
    let is_configured = ASSUMES_YES.iter().any(|setting| script.place.text().contains(setting));
    script.runs().filter(|_| script.role != Role::File).for_each(|run| command(run, is_configured, lint));
}

/// A script that the boot only writes may be for a person to run.
fn script_files(boot: &Boot, lint: &mut Lint) {
    for run in boot.runs().filter(|run| run.script.role == Role::File) {
        command(run, boot.mentions(&ASSUMES_YES), lint);
    }
}

fn command(run: CommandRun, is_configured: bool, lint: &mut Lint) {
    // MySQL asks for its password on the terminal, whatever it reads.
    let has_answers = run.has_input && !(run.program() == "mysql" && run.input_file.is_some());
    if has_answers || may_hide_answer(run) {
        return;
    }
    if run.family() == "su" && run.matches("* $ !root !-c") {
        let message =
            "su starts a shell that ends at once, and the next lines still run as root; pass the commands with su -c";
        return lint.report(&run.place(), message);
    }
    let is_answered = is_configured && matches!(run.family(), "yum" | "apt-get") || run.has(&["--help"]);
    if let Some((_, advice)) = run.facts().asks.iter().find(|(pattern, _)| !is_answered && run.matches(pattern)) {
        let program = run.program();
        lint.report(
            &run.place(),
            format!("{program} needs an answer from a terminal here, and a boot has none; {advice}"),
        );
    }
}

/// Whether a value that is not known may be a flag such as -y, because the command can do without that operand.
fn may_hide_answer(run: CommandRun) -> bool {
    let is_open = |word: &Argument| word.text.starts_with(UNKNOWN_MARK) && word.text.ends_with('>');
    let can_spare_one =
        run.operands().count() > 2 || run.matches("update,upgrade,dist-upgrade,full-upgrade,autoremove");
    can_spare_one && run.arguments().iter().any(is_open)
}

fn unknown_host(boot: &Boot, lint: &mut Lint) {
    let is_over_ssh = |run: &CommandRun| {
        run.family() == "git"
            && run.matches("clone")
            && ["git@", "ssh://"].iter().any(|start| run.operand(1).starts_with(start))
    };
    let clone = boot.seen_events().filter_map(BootEvent::run).find(is_over_ssh).filter(|_| boot.image.is_stock);
    if let Some(run) = clone.filter(|_| !boot.mentions(&["known_hosts", "StrictHostKey", ".ssh/config", "ssh_config"]))
    {
        let message = "ssh asks whether to trust this host, and nobody can answer; add its key to known_hosts first";
        lint.report(&run.place(), message);
    }
}
