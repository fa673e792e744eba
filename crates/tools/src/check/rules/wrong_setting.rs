use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{WrittenText, written_text};
use cfn_boot_analysis::known::settings;
use cfn_boot_analysis::read::{CommandRun, Place, WrittenFile, is_among};
use cfn_boot_template::shell::is_known;
use cfn_boot_template::{Entry, Kind, Node};

pub const RULE: Definition = Definition {
    reason: "sshd and Apache do not start with an unknown keyword. The ECS and CloudWatch agents ignore or refuse \
        one. For sshd, every unknown keyword is reported. For the others, only a likely misspelling of a common key \
        is. The rule also checks lines for /etc/fstab and sudoers, and `>` where `>>` was meant.",
    frame: Frame::Script,
    bad: "#!/bin/bash
echo ECS_CLUSTR=web >>/etc/ecs/ecs.config",
    good: Good::Replace("ECS_CLUSTR=web", "ECS_CLUSTER=web"),
    checks: &[ForEach::File(file), ForEach::Command(appended), ForEach::Resource(parameter)],
};

fn file(file: &WrittenFile, lint: &mut Lint) {
    let Some(content) = &file.content else { return };
    agent_keys(content, file.structure.as_ref(), lint);
    for (offset, line) in content.lines() {
        problem(&file.path, line).into_iter().for_each(|message| lint.report(&content.at(offset), message));
    }
    if file.path == "/etc/awslogs/awslogs.conf"
        && is_known(content.text().lines().next().unwrap_or_default())
        && !(content.text().contains("[general]") && content.text().contains("state_file"))
    {
        lint.report(&file.declared, "the awslogs agent does not start without state_file under [general]; add it");
    }
    if file.path.starts_with("/etc/awslogs/") {
        let is_of_log = |section: &&str| section.contains("log_stream_name") || section.contains("log_group_name");
        let sections = content.text().split("\n[").filter(is_of_log);
        let has = |section: &str, key: &str| section.lines().any(|line| line.trim_start().starts_with(key));
        let lacking =
            |section: &str| ["log_group_name", "log_stream_name", "file"].into_iter().find(|key| !has(section, key));
        if let Some(key) = sections.filter_map(lacking).next() {
            lint.report(&file.declared, format!("a section has no {key}, which the awslogs agent needs; add it"));
        }
    }
}

/// Lines that a command adds to a file, or puts in its place.
fn appended(run: CommandRun, lint: &mut Lint) {
    let Some(WrittenText { path, text, appends }) = written_text(run) else { return };
    let of_lines = || text.lines().find_map(|line| problem(&path.text, line)).filter(|_| run.file().is_none());
    lint.report_command(run, lost_lines(&path.text, &text).filter(|_| !appends).or_else(of_lines));
}

/// A file of the system that is replaced by a line which was meant to be added to it.
fn lost_lines(path: &str, text: &str) -> Option<String> {
    let (_, kept, lost) = settings::SHARED_FILES.iter().find(|(known, ..)| *known == path)?;
    let fields: Vec<_> = text.split_whitespace().collect();
    let is_lost = fields.len() > 1 && text.trim().lines().count() == 1 && !fields.contains(kept);
    is_lost.then(|| format!("this replaces all of {path}, so {lost}; append to it, with >> or tee -a"))
}

fn parameter(resource: &Entry, lint: &mut Lint) {
    if let Some(value) = lint.stack.stored_parameter(resource) {
        agent_keys(&value, None, lint);
    }
}

/// The CloudWatch agent's JSON, known by its content.
fn agent_keys(content: &Place, structure: Option<&Node>, lint: &mut Lint) {
    let text = content.text();
    if !text.trim_start().starts_with('{')
        || !["\"measurement\"", "_collected\"", "\"collect_list\""].iter().any(|sign| text.contains(sign))
    {
        return;
    }
    for (end, _) in text.match_indices("\":").take(500) {
        let Some((before, key)) = text[..end].rsplit_once('"') else { continue };
        let value = text[end + 2..].trim_start();
        let message = match settings::meant_by(key, settings::CLOUDWATCH_AGENT, false) {
            Some(meant) => format!("the CloudWatch agent does not know {key}; did you mean {meant}?"),
            None if is_among(key, "measurement collect_list resources") && !value.starts_with(['[', '<']) => {
                format!("the CloudWatch agent needs a list for {key}; put it in [ ]")
            }
            None if key.ends_with("_interval") && value.starts_with('"') => {
                // stringified-content reports a number that is written without quotes.
                if structure.is_some_and(|map| map.any(&|node| node.kind() == Some(Kind::Stringified))) {
                    continue;
                }
                let advice = if structure.is_some() { "write the content as JSON text" } else { "remove the quotes" };
                format!("the CloudWatch agent needs a number for {key}; {advice}")
            }
            None => continue,
        };
        lint.report(&content.at(before.len()), message);
    }
}

fn problem(path: &str, line: &str) -> Option<String> {
    let line = line.trim();
    if line.is_empty() || line.starts_with(['#', ';', '[']) || !path.starts_with("/etc/") {
        return None;
    } else if path == "/etc/fstab" {
        return of_fstab(line).map(str::to_owned);
    } else if path.starts_with("/etc/sudoers") {
        return of_sudoers(line).map(str::to_owned);
    }
    let reader = settings::READERS.iter().find(|reader| path.starts_with(reader.path))?;
    let key = line.trim_start_matches(['<', '/']).split([' ', '\t', '=', '>']).next()?;
    let value = line.split_once(key)?.1.trim();
    if let Some(meant) = settings::meant_by(key, reader.keys, reader.ignores_case) {
        return Some(format!("{} does not know {key}; did you mean {meant}?", reader.name));
    }
    if (path == "/etc/ssh/sshd_config" || path.ends_with(".conf"))
        && reader.name == "sshd"
        && settings::is_unknown_to_sshd(key)
    {
        return Some(format!("sshd does not know {key}, so it does not start; see sshd_config(5)"));
    }
    let (_, choices) = settings::CHOICES.iter().find(|(keys, _)| is_among(key, keys))?;
    let word = value.trim_start_matches(['=', ' ']).split([' ', '\t', '=']).next().filter(|word| is_known(word))?;
    (!is_among(&word.trim_matches('"').to_lowercase(), choices))
        .then(|| format!("{} does not take {word} for {key}; write one of: {choices}", reader.name))
}

fn of_fstab(line: &str) -> Option<&'static str> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let is_open = fields.first().is_some_and(|first| first.starts_with("<unknown:") && fields.len() < 3)
        || line.contains("<unknown:$") && fields.len() < 4;
    let is_list_or_path = |kind: &str| kind.contains([',', '/']) && !kind.starts_with("udf");
    Some(match fields[..] {
        _ if is_open => return None,
        [_, _, kind, ..] if is_known(kind) && (is_list_or_path(kind) || is_among(kind, "defaults 0 tls _netdev")) => {
            "the third field of a line in /etc/fstab is the type of the file system"
        }
        [source, _, "nfs" | "nfs4", ..]
            if !source.contains(':') || source.ends_with('>') && !source.contains(">:") && !source.contains('$') =>
        {
            "an NFS source is HOST:/PATH"
        }
        [source, _, "nfs" | "nfs4", options, ..]
            if options.split(',').any(|option| is_among(option, "tls iam"))
                || source.starts_with("fs-") && !source.contains('.') =>
        {
            "only the type efs takes tls, iam or the bare id of a file system"
        }
        [_, _, kind, ..] if is_among(kind, "esf efs4 nsf nsf4 nfsv4 xsf etx4") => {
            "there is no such type of file system"
        }
        [_, target, ..] if is_known(target) && !target.starts_with('/') && !is_among(target, "none swap") => {
            "the second field of a line in /etc/fstab is an absolute path"
        }
        [_, _, _, _, dump, ..] if is_known(dump) && dump.parse::<u8>().is_err() && !dump.starts_with('#') => {
            "the options in /etc/fstab are joined by commas, with no spaces"
        }
        [_] | [_, _] => "a line in /etc/fstab needs a source, a directory and a type",
        _ => return None,
    })
}

fn of_sudoers(line: &str) -> Option<&'static str> {
    let is_wrong = line.contains("NOPASSWORD")
        || line.contains("NOPASSWD ALL")
        || line.matches('(').count() != line.matches(')').count() && line.contains("ALL")
        || line.contains("ALL (ALL");
    is_wrong.then_some("sudo cannot read this line; write it like USER ALL=(ALL) NOPASSWD:ALL")
}
