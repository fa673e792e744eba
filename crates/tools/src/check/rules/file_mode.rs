use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{WrittenStep, is_among};
use cfn_boot_template::Node;
use cfn_boot_template::model::{Action, Content};

pub const RULE: Definition = Definition {
    reason: "ssh refuses a private key that others can read, and an authorized_keys that others can write to. \
        sudo and MySQL ignore settings that anyone can write to.",
    frame: Frame::Config,
    bad: r#"files: {/root/.ssh/id_ed25519: {source: "s3://keys/deploy", mode: "000644"}}"#,
    good: Good::Text(r#"files: {/root/.ssh/id_ed25519: {source: "s3://keys/deploy", mode: "000600"}}"#),
    checks: &[ForEach::Step(check)],
};

fn check(step: &WrittenStep, lint: &mut Lint) {
    let (Action::File(declared), Some(file)) = (&*step.action, &step.file) else { return };
    let (name, mode, is_of_ssh) = (file.name(), file.mode.unwrap_or(0o644), file.directory().ends_with("/.ssh"));
    if matches!(declared.content, Content::Link(_)) || step.get("mode").is_some_and(Node::is_unknown) {
        return;
    }
    let (program, fitting) = match file.directory() {
        _ if is_of_ssh && name.starts_with("id_") && !name.ends_with(".pub") && mode & 0o077 != 0 => ("ssh", "000600"),
        _ if is_of_ssh && is_among(name, "authorized_keys config") && mode & 0o022 != 0 => ("ssh", "000600"),
        "/etc/sudoers.d" if mode & 0o002 != 0 => ("sudo", "000440"),
        "/etc/logrotate.d" if mode & 0o022 != 0 => ("logrotate", "000644"),
        _ if name.ends_with("my.cnf") && mode & 0o002 != 0 => ("MySQL", "000644"),
        _ => return,
    };
    let message = format!("{program} refuses this file with mode {mode:03o}; give it mode \"{fitting}\"");
    lint.report(&step.place_of("mode"), message);
}
