use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{CommandRun, System, WrittenFile, WrittenStep, is_among};
use cfn_boot_template::Severity;
use cfn_boot_template::model::{Action, Backup, Content};
use cfn_boot_template::shell::is_known;

pub const RULE: Definition = Definition {
    reason: "When AWS's cfn-init replaces a file, it keeps the old one as NAME.bak in the same directory. nginx loads \
        every file in sites-enabled, and cronie loads every file in /etc/cron.d, so the old settings stay in use. \
        cfn-boot keeps such a backup elsewhere, so the rule applies only where user data runs AWS's tool. The finding \
        is a warning if the boot itself replaces the file, or if a cfn-hup hook does so when a value changes. \
        Otherwise it is a note.",
    frame: Frame::Server,
    bad: r#"Metadata:
  AWS::CloudFormation::Init:
    config: {files: {/etc/nginx/sites-enabled/default: {content: "server {}"}}}
Properties:
  UserData: !Base64
    Fn::Sub: |
      #!/bin/sh
      /opt/aws/bin/cfn-init --stack ${AWS::StackName} --resource Server --region ${AWS::Region}"#,
    good: Good::Replace("{/etc/nginx/sites-enabled/default:", "{/etc/nginx/sites-available/default:"),
    checks: &[ForEach::Boot(check)],
};

const CRON_DIRECTORIES: &str = "/etc/cron.d /etc/cron.hourly /etc/cron.daily /etc/cron.weekly /etc/cron.monthly";

fn check(boot: &Boot, lint: &mut Lint) {
    if !boot.runs_cfn_init_of_aws() || boot.runs().any(removes_backups) {
        return;
    }
    let is_applied_again = boot.steps().filter_map(|step| step.file.as_ref()).any(WrittenFile::is_hook_file);
    for file in boot.steps().filter(|step| keeps_a_backup(step)).filter_map(|step| step.file.as_ref()) {
        let reader = match file.directory() {
            "/etc/nginx/sites-enabled" => "nginx",
            // Debian's cron ignores a name with a dot.
            directory if is_among(directory, CRON_DIRECTORIES) && !boot.image.system.is_some_and(System::uses_apt) => {
                "cron"
            }
            _ => continue,
        };
        // An update rewrites a file whose text has a value of the stack. Any other changes only with the template.
        let has_value = file.content.as_ref().is_none_or(|content| !is_known(content.text()));
        let severity =
            if is_applied_again && has_value || file.name() == "default" { Severity::Warning } else { Severity::Note };
        let message = format!(
            "when AWS's cfn-init replaces this file, the old one stays as {}.bak, which {reader} loads too; remove it in a command, or use cfn-boot",
            file.name()
        );
        lint.report_as(severity, &file.declared, message);
    }
}

fn removes_backups(run: CommandRun) -> bool {
    run.is_one_of("rm find") && run.arguments().iter().any(|word| word.text.ends_with(".bak"))
}

/// AWS's tools ignore `backup: false`, but a template that has it is meant for cfn-boot.
fn keeps_a_backup(step: &WrittenStep) -> bool {
    matches!(&*step.action, Action::File(file) if file.backup == Backup::Keep && !matches!(file.content, Content::Link(_)))
}
