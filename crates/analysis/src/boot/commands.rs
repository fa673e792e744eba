//! Commands that install software or run other code.

use super::paths::{absolute, parent};
use crate::known::programs::ProgramJob;
use crate::read::{CommandRun, Role, is_among};
use cfn_boot_template::shell::{Argument, is_known};

/// The ends of the paths of files that only set variables and functions.
const SETTINGS: &str =
    "/bin/activate /.bashrc /.bash_profile /.profile /nvm.sh /.cargo/env /etc/profile /etc/os-release";
/// Scripts that only put one tool in place: a part of the address, and the tool.
const INSTALLERS: [(&str, &str); 4] =
    [("/nvm-sh/nvm/", "nvm"), ("sh.rustup.rs", "rustup"), ("astral.sh/uv/", "uv"), ("/get-helm-3", "helm")];

/// The tool, for the shell of a well-known `curl URL | sh`.
pub fn installed_by_pipe(run: CommandRun) -> Option<&'static str> {
    let download = CommandRun { index: run.index.checked_sub(1)?, ..run };
    let is_piped = run.is_one_of("sh bash") && run.has_input && download.is_one_of("curl wget");
    let is_fetched = |sign: &str| download.operands().any(|word| word.text.contains(sign));
    INSTALLERS.iter().find(|(sign, _)| is_piped && is_fetched(sign)).map(|(_, tool)| *tool)
}

/// The packages that a command installs.
pub fn installed_by(run: CommandRun<'_>) -> Vec<&Argument> {
    let packages = run.facts().installs.iter().find_map(|pattern| run.line().operands_after(pattern));
    packages.unwrap_or_default().iter().collect()
}

pub fn is_interpreter(run: CommandRun) -> bool {
    run.facts().job == ProgramJob::Interprets
}

/// The file that a command runs as a script, as opposed to a program of the system.
pub fn script_run_by(run: CommandRun) -> Option<String> {
    let runs_no_file = match run.family() {
        "sh" => run.has(&["-c", "-s"]),
        "perl" | "node" => run.has(&["-e"]),
        _ => run.has(&["-c", "-m", "-r"]),
    };
    let word = match run.words[0].text.as_str() {
        _ if is_interpreter(run) && runs_no_file => return None,
        "source" | "." if SETTINGS.split(' ').any(|end| run.operand(0).ends_with(end)) => return None,
        _ if is_interpreter(run) => run.operand(0),
        _ if run.call().is_some() || run.program().ends_with("-ctl") || run.family() == "pip" => {
            return None;
        }
        path if path.contains('/') && !is_among(parent(path), "/bin /sbin /usr/bin /usr/sbin") => path,
        _ => return None,
    };
    (!word.is_empty()).then(|| absolute(word, run.directory.as_deref()))
}

/// Whether it runs code that the template does not show, as `curl URL | sh` or a configuration manager does.
pub fn runs_unseen_code(run: CommandRun) -> bool {
    let program = run.program();
    // `until $(curl ...)` only uses the exit code.
    let is_condition = run.is_tested && run.followed_by.is_none()
        || run.script.role == Role::Test
            && run.script.place.text().get(run.offset()..).is_some_and(|rest| rest.starts_with("$("));
    let reads_code = is_interpreter(run) && run.has_input && run.input_text.is_none();
    (!is_known(program) && !is_condition)
        || (reads_code && installed_by_pipe(run).is_none())
        || run.facts().job == ProgramJob::RunsCode
        || program.ends_with(".sh")
}

pub fn installs_pip(run: CommandRun) -> bool {
    run.family() == "python" && run.matches_any(&["*get-pip.py", "-m=ensurepip"])
}
