use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{WrittenFile, is_among};

pub const RULE: Definition = Definition {
    reason: "A line in /etc/cron.d has five time fields, a user and a command, and ends with a line break. `%` \
        ends the command. cron ignores a file that others can write to, and runs a script in cron.daily only \
        if it is executable.",
    frame: Frame::Config,
    bad: r#"files: {/etc/cron.d/backup: {content: "0 3 * * * /opt/backup\n"}}"#,
    good: Good::Text(r#"files: {/etc/cron.d/backup: {content: "0 3 * * * root /opt/backup\n"}}"#),
    checks: &[ForEach::File(check)],
};

fn check(file: &WrittenFile, lint: &mut Lint) {
    if is_among(file.directory(), "/etc/cron.hourly /etc/cron.daily /etc/cron.weekly /etc/cron.monthly")
        && file.mode.is_some_and(|mode| mode & 0o111 == 0)
    {
        lint.report(&file.declared, "cron runs only executable files from this directory; give it mode \"000755\"");
    }
    let Some(content) = file.content.as_ref().filter(|_| file.directory() == "/etc/cron.d") else { return };
    if file.mode.is_some_and(|mode| mode & 0o022 != 0) {
        let message = "cron ignores a file that its group or others can write to; give it mode \"000644\"";
        lint.report(&file.declared, message);
    }
    for (offset, line) in content.lines() {
        let fields: Vec<_> = line.split_whitespace().collect();
        let Some(first) =
            fields.first().filter(|first| first.starts_with(|c: char| c.is_ascii_digit() || "*@".contains(c)))
        else {
            continue;
        };
        let times = if first.starts_with('@') { 1 } else { 5 };
        let is_name =
            |user: &&str| !user.contains(['/', '*']) && !is_among(user, "cd bash sh python python3 php curl aws echo");
        let message = if fields.len() < times + 2
            || !fields.get(times).is_some_and(is_name)
            || fields[..times].iter().any(|field| field.starts_with('/') || *field == "root")
        {
            "a job in /etc/cron.d needs five time fields, then a user, then the command"
        } else if line.replace("\\%", "").contains("+%") {
            "cron ends the command at %; write \\%"
        } else if offset + line.len() == content.text().len() && !line.ends_with('>') {
            "cron ignores a last line with no line break; add one"
        } else {
            continue;
        };
        lint.report(&content.at(offset), message);
    }
}
