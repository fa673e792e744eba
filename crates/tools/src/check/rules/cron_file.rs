use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent, Gap, GapCause, Use};
use cfn_boot_analysis::read::{Systems, WrittenFile, is_among};

pub const RULE: Definition = Definition {
    reason: "A line in /etc/cron.d has five time fields, a user and a command, and ends with a line break. `%` \
        ends the command. cron ignores a file that others can write to, and runs a script in cron.daily only \
        if it is executable. Amazon Linux 2023 and 2027, and Debian 12, come without cron.",
    frame: Frame::Config,
    bad: r#"files: {/etc/cron.d/backup: {content: "0 3 * * * /opt/backup\n"}}"#,
    good: Good::Text(r#"files: {/etc/cron.d/backup: {content: "0 3 * * * root /opt/backup\n"}}"#),
    checks: &[
        ForEach::File(check),
        ForEach::Boot(without_cron),
        ForEach::Boot(never_started),
        ForEach::Boot(name_with_dot),
    ],
};

fn without_cron(boot: &Boot, lint: &mut Lint) {
    for Gap { need, cause } in
        boot.gaps.iter().filter(|gap| gap.need.using == Use::Eventually && gap.need.name == "crontab")
    {
        if let GapCause::Missing(Some(package)) = cause {
            let advice = format!("install {package} and start its service, or use a systemd timer");
            lint.report(&need.place, format!("{} has no cron, so this job never runs; {advice}", boot.image));
        }
    }
}

/// dnf enables crond for the next boot, and does not start it.
fn never_started(boot: &Boot, lint: &mut Lint) {
    if !boot.image.is_stock || !boot.image.is_one_of(Systems::AmazonWithDnf) || boot.complete_user_data().is_none() {
        return;
    }
    let installs = |event: &&BootEvent| event.installation().is_some_and(|each| each.packages.contains(&"cronie"));
    let may_start = boot.has_unseen()
        || boot.mentions(&["reboot", "shutdown"])
        || boot.runs().any(|run| run.program() == "crond")
        || boot.events.iter().flat_map(BootEvent::started).any(|unit| unit == "crond");
    if let Some(place) = boot.events.iter().find(installs).and_then(BootEvent::place).filter(|_| !may_start) {
        lint.report(&place, "nothing starts crond, so no job runs until a reboot; run systemctl enable --now crond");
    }
}

fn name_with_dot(boot: &Boot, lint: &mut Lint) {
    let is_ignored = |file: &&WrittenFile| file.directory().starts_with("/etc/cron.") && file.name().contains('.');
    let files = boot.events.iter().filter_map(BootEvent::file).filter(|_| boot.image.is_one_of(Systems::Apt));
    for file in files.filter(is_ignored) {
        lint.report(&file.declared, format!("on {}, cron ignores a name with a dot; rename the file", boot.image));
    }
}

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
