use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{ShellScript, WrittenStep};
use cfn_boot_template::model::Action;

pub const RULE: Definition = Definition {
    reason: "`env` replaces the whole environment. sh has a default PATH with the system's directories, but not \
        /opt/aws/bin or /snap/bin, and a `PATH` in `env` is not expanded.",
    frame: Frame::Config,
    bad: r#"commands: {a: {command: mkdir /srv/app, env: {PATH: "$PATH:/opt/app/bin"}}}"#,
    good: Good::Text(r#"commands: {a: {command: mkdir /srv/app, env: {PATH: "/usr/bin:/opt/app/bin"}}}"#),
    checks: &[ForEach::Step(check)],
};

fn check(step: &WrittenStep, lint: &mut Lint) {
    let Action::Command(command) = &*step.action else { return };
    if command.env.is_empty() || command.defaults.is_some() {
        return;
    }
    let sets_path =
        |script: &ShellScript| script.trace.assigned.contains("PATH") || script.place.text().contains("/etc/profile");
    let scripts = step.scripts.iter().filter(|script| !sets_path(script));
    let mut looked_up =
        scripts.flat_map(ShellScript::runs).filter(|run| !run.words[0].text.contains('/') && !run.is_function);
    let message = match command.env.get("PATH") {
        Some(path) if path.contains("$PATH") && !path.split(':').any(|each| each == "/usr/bin" || each == "/bin") => {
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
