use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::read::{Script, Step};
use cfn_boot_template::model::Action;

pub const RULE: Definition = Definition {
    reason: "`env` replaces the whole environment. sh has a default PATH with the system's directories, but not \
        /opt/aws/bin or /snap/bin, and a `PATH` in `env` is not expanded.",
    bad: Example::Config(r#"commands: {a: {command: mkdir /srv/app, env: {PATH: "$PATH:/opt/app/bin"}}}"#),
    good: Example::Config(r#"commands: {a: {command: mkdir /srv/app, env: {PATH: "/usr/bin:/opt/app/bin"}}}"#),
    checks: &[Check::Step(check)],
};

fn check(step: &Step, lint: &mut Lint) {
    let Action::Command(command) = &*step.action else { return };
    if command.env.is_empty() || command.defaults.is_some() {
        return;
    }
    let scripts = step
        .scripts
        .iter()
        .filter(|script| !script.trace.assigned.contains("PATH") && !script.place.text().contains("/etc/profile"));
    let mut looked_up =
        scripts.flat_map(Script::runs).filter(|run| !run.words[0].text.contains('/') && !run.is_function);
    let message = match command.env.get("PATH") {
        Some(path)
            if path.contains("$PATH")
                && !path.split(':').any(|directory| directory == "/usr/bin" || directory == "/bin") =>
        {
            "$PATH is not expanded in env, so the system's programs are not found; write the directories out".to_owned()
        }
        None => {
            let Some(run) = looked_up.find(|run| run.call().is_some() && run.program() != "cfn-boot") else { return };
            format!(
                "env replaces the whole environment, so {} may not be found; give its full path, or add PATH to env",
                run.program()
            )
        }
        _ => return,
    };
    lint.report(&step.place_of("env"), message);
}
