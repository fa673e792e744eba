use super::{Definition, ForEach, Frame, Good, Lint, suggestion};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{Call, CommandRun, is_among};
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_template::shell::{Argument, When, readable};
use cfn_boot_template::{Severity, UNKNOWN_MARK, nearest};

pub const RULE: Definition = Definition {
    reason: "`check` reads each call of cfn-init, cfn-signal, cfn-hup, cfn-get-metadata and cfn-boot with the same \
        parser as a boot. Note that `-s` and `-r` have different meanings in cfn-signal and in cfn-init.",
    frame: Frame::Script,
    bad: "#!/bin/bash
/opt/aws/bin/cfn-signal -e $? -s ${AWS::StackName} -r Server --region ${AWS::Region}",
    good: Good::Replace("-s ${AWS::StackName} -r", "--stack ${AWS::StackName} --resource"),
    checks: &[ForEach::Call(check), ForEach::Command(subcommand), ForEach::Boot(only_in_cfn_boot)],
};

const SUBCOMMANDS: &str = "check doctor get-metadata help hup init install make-instance-stores manuals plan rehearse relay resume run schema signal status uninstall user-data wait why";

fn check(run: CommandRun, lint: &mut Lint) {
    let Some(call) = run.call() else { return };
    // AWS's tools for Windows have a few more flags, and a script there is read only roughly.
    let severity = if run.script.is_shell() && run.when != When::Never { Severity::Error } else { Severity::Warning };
    if let Some((offset, why)) = &call.problem {
        let hint = if call.tool == Tool::Signal && run.has(&["-s"]) && !call.has(Flag::Stack) {
            " (in cfn-signal, -s is --success and -r is --reason)"
        } else {
            ""
        };
        lint.report_as(severity, &run.script.place.at(*offset), format!("{}: {why}{hint}", run.program()));
    } else if let Some((word, why)) = wrong_value(call) {
        lint.report_as(severity, &run.place_of(word), why);
    } else if let Some(word) = call.operands.iter().find(|word| word.status.is_some()) {
        lint.report_as(severity, &run.place_of(word), "the exit code is read as a wait handle; put -e before it");
    } else if let Some(stack) = call.get(Flag::Stack).filter(|stack| lint.stack.names_no_stack(&stack.text)) {
        let message = "this is a resource, not a stack; write ${AWS::StackName}";
        lint.report_as(Severity::Warning, &run.place_of(stack), message);
    } else if let Some((word, why)) = wrong_outcome(run, call) {
        lint.report_as(Severity::Warning, &run.place_of(word), why);
    } else if let Some(user) =
        run.user.as_ref().filter(|user| call.tool.applies() && user.known().is_some_and(|name| name != "root"))
    {
        lint.report_as(Severity::Warning, &run.place_of(user), format!("{} has to run as root", run.program()));
    } else if let Some(why) = wrong_target(call).filter(|_| !call.is_open && !run.arguments().is_empty()) {
        lint.report_as(severity, &run.place(), format!("{} {why}", run.program()));
    }
}

fn subcommand(run: CommandRun, lint: &mut Lint) {
    let Some(word) = run.arguments().first().filter(|_| run.program() == "cfn-boot" && !run.is_function) else {
        return;
    };
    if let Some(name) = word.known().filter(|name| !name.starts_with('-') && !is_among(name, SUBCOMMANDS)) {
        let advice = suggestion(nearest(name, SUBCOMMANDS.split(' ')), "see its --help");
        let severity = if run.when == When::Never { Severity::Warning } else { Severity::Error };
        lint.report_as(severity, &run.place_of(word), format!("cfn-boot has no subcommand {name}; {advice}"));
    }
}

fn only_in_cfn_boot(boot: &Boot, lint: &mut Lint) {
    let verbose = boot.calls().filter(|(run, _)| run.program() == "cfn-signal" && run.has(&["-v", "--verbose"]));
    for (run, _) in verbose.filter(|_| !boot.may_use_cfn_boot()) {
        let message = "AWS's cfn-signal has no -v, and sends nothing with it; remove it";
        lint.report_as(Severity::Warning, &run.place(), message);
    }
}

fn wrong_outcome<'a>(run: CommandRun, call: &'a Call) -> Option<(&'a Argument, &'static str)> {
    let is_other_variable = |code: &&Argument| {
        let written = run.script.place.text().get(code.offset..).unwrap_or_default().trim_start_matches('"');
        ["$!", "$#", "$0", "$$", "$-"].iter().any(|variable| written.starts_with(variable))
    };
    let by_success = call.get(Flag::Success).filter(|value| value.status.is_some());
    let by_code = call.get(Flag::ExitCode).filter(is_other_variable);
    let success = by_success.map(|value| (value, "--success takes true or false, not an exit code; write -e $?"));
    success.or(by_code.map(|code| (code, "this variable is not an exit code; write $?")))
}

fn wrong_value(call: &Call) -> Option<(&Argument, String)> {
    let is_region = |text: &str| text.split('-').count() >= 3 && text.ends_with(|c: char| c.is_ascii_digit());
    let region = call.get(Flag::Region).filter(|region| {
        region.text.contains("AWS::Stack")
            || (region.text.contains("AWS::Region")
                && !region.is_computed()
                && region.text != format!("{UNKNOWN_MARK}AWS::Region>"))
            || region.text.contains("AvailabilityZone")
            || region.known().is_some_and(|text| !text.is_empty() && !text.contains(['$', '{']) && !is_region(text))
    });
    let misplaced = |flag, names: &[&str]| {
        call.get(flag).filter(|value| names.iter().any(|name| value.text == format!("{UNKNOWN_MARK}{name}>")))
    };
    let wrong = [
        ("region", region),
        ("stack", misplaced(Flag::Stack, &["AWS::Region", "AWS::AccountId"])),
        ("resource", misplaced(Flag::Resource, &["AWS::Region", "AWS::StackName", "AWS::StackId"])),
    ];
    wrong.into_iter().find_map(|(flag, value)| {
        value.map(|value| (value, format!("{} is not a {flag}; fix the value of --{flag}", readable(&value.text))))
    })
}

fn wrong_target(call: &Call) -> Option<String> {
    let (has_stack, has_resource) = (call.has(Flag::Stack), call.has(Flag::Resource));
    let is_stray = |word: &&Argument| match word.known() {
        Some(text) => !text.contains(['/', '.']) && text != "-" && text.len() < 40,
        None => {
            ["StackId", "StackName", "Region"].iter().any(|name| word.text == format!("{UNKNOWN_MARK}AWS::{name}>"))
        }
    };
    let stray = call.operands.iter().find(is_stray);
    Some(match call.tool {
        Tool::Init | Tool::Signal if stray.is_some() && (has_stack || has_resource || call.tool == Tool::Signal) => {
            format!(
                "reads '{}' as a {}; put its flag before it, and write a list with commas and no spaces",
                readable(&stray?.text),
                if call.tool == Tool::Init { "file" } else { "handle" }
            )
        }
        Tool::Signal if has_resource && !call.operands.is_empty() => {
            "takes a handle or --resource, not both; look for a missing flag or quote".to_owned()
        }
        Tool::Signal if call.operands.is_empty() && !(has_stack && has_resource) => {
            "has no target; give --stack and --resource, or a handle (-r is --reason here)".to_owned()
        }
        Tool::Init | Tool::GetMetadata if call.operands.is_empty() && !(has_stack && has_resource) => {
            "has no metadata to read; give --stack and --resource".to_owned()
        }
        _ => return None,
    })
}
