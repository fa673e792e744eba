use std::sync::LazyLock;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{CommandRun, WrittenFile};

pub const RULE: Definition = Definition {
    reason: "A misspelled path fails when it is read. When it is written, the file is created and no program reads it.",
    frame: Frame::Script,
    bad: "#!/bin/bash
echo ECS_CLUSTER=web >>/etc/ecs/ecs.conf",
    good: Good::Replace(">>/etc/ecs/ecs.conf", ">>/etc/ecs/ecs.config"),
    checks: &[ForEach::Command(command), ForEach::File(file)],
};

/// With those that look like another one of the list.
const KNOWN: &str = "/etc/fstab /etc/mtab /etc/environment /etc/profile.d /etc/sudoers.d /etc/sysctl.d /etc/sysctl.conf \
    /etc/ssh/sshd_config /etc/ssh/ssh_config /etc/ssh/sshd_config.d /etc/ssh/ssh_config.d /etc/yum.repos.d \
    /etc/apt/sources.list.d /etc/systemd/system /lib/systemd/system /usr/lib/systemd/system /etc/init.d /etc/cron.d \
    /etc/logrotate.d /etc/ecs/ecs.config /etc/docker/daemon.json /etc/httpd/conf/httpd.conf /etc/httpd/conf.d \
    /etc/nginx/nginx.conf /etc/nginx/conf.d /etc/php.ini /etc/php.d /etc/awslogs/awslogs.conf /etc/awslogs/awscli.conf \
    /etc/awslogs/config /etc/cfn/cfn-hup.conf /etc/cfn/hooks.d /var/www/html /var/lib/jenkins/secrets/initialAdminPassword \
    /usr/share/nginx/html /usr/local/bin /usr/local/sbin /usr/local/lib /home/ec2-user /home/ubuntu /dev/null \
    /opt/aws/amazon-cloudwatch-agent/bin/amazon-cloudwatch-agent-ctl /opt/aws/amazon-cloudwatch-agent/etc";
/// Slips of more than one letter.
const CONFUSED: [(&str, &str); 6] = [
    ("/etc/ecs/ecs.conf", "/etc/ecs/ecs.config"),
    ("/etc/ecs.config", "/etc/ecs/ecs.config"),
    ("/etc/ecs/config", "/etc/ecs/ecs.config"),
    ("/etc/ssh/sshd.conf", "/etc/ssh/sshd_config"),
    ("/etc/ssh/sshd_conf", "/etc/ssh/sshd_config"),
    ("/etc/httpd/httpd.conf", "/etc/httpd/conf/httpd.conf"),
];

/// The starts of the known paths, from those with two parts on.
static BY_DEPTH: LazyLock<[Vec<&str>; 6]> = LazyLock::new(|| {
    std::array::from_fn(|depth| KNOWN.split(' ').filter_map(|known| up_to(known, depth + 2)).collect())
});

fn command(run: CommandRun, lint: &mut Lint) {
    for word in
        run.words.iter().take(1).chain(run.values()).chain(run.outputs.iter().map(|output| &output.path)).take(20)
    {
        problem(&word.text).into_iter().for_each(|message| lint.report(&run.place_of(word), message));
    }
}

fn file(file: &WrittenFile, lint: &mut Lint) {
    problem(&file.path).into_iter().for_each(|message| lint.report(&file.declared, message));
}

fn problem(path: &str) -> Option<String> {
    if !path.starts_with('/') || path.contains(['*', '?', ' ', '{']) {
        return None;
    }
    let ends = path.match_indices('/').map(|(end, _)| end).skip(2).chain([path.len()]).take(6);
    let message = |start: &str, meant: &str| format!("{start} is not a usual path; did you mean {meant}?");
    if let Some((_, meant)) = CONFUSED.iter().find(|(wrong, _)| *wrong == path) {
        return Some(message(path, meant));
    }
    ends.map(|end| &path[..end]).enumerate().find_map(|(depth, start)| {
        let usual = BY_DEPTH.get(depth).filter(|usual| !usual.contains(&start))?;
        let is_typo = |known: &&str| {
            // A backup or a second copy has a mark or a digit at its end.
            let is_variant = start.strip_prefix(known).is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
            let is_long = known.rsplit('/').next().is_some_and(|name| name.len() > 4 || is_own_word(name));
            is_long && !is_variant && is_one_edit_apart(start, known)
        };
        let mut near = usual.iter().copied().filter(|known| start.len().abs_diff(known.len()) <= 1);
        let meant = near.find(is_typo)?;
        Some(message(start, meant))
    })
}

/// Nearly all pairs differ in many bytes, which is much quicker to see than their distance.
fn is_one_edit_apart(one: &str, other: &str) -> bool {
    let same_start = one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let same_end = one.bytes().rev().zip(other.bytes().rev()).take_while(|(a, b)| a == b).count();
    same_start + same_end + 2 >= one.len().min(other.len()) && strsim::osa_distance(one, other) == 1
}

/// Short names that no other real name is near.
fn is_own_word(name: &str) -> bool {
    name == "html" || name == "null"
}

/// The first parts of a path, if it has that many.
fn up_to(path: &str, parts: usize) -> Option<&str> {
    path.match_indices('/').map(|(end, _)| end).chain([path.len()]).nth(parts).map(|end| &path[..end])
}
