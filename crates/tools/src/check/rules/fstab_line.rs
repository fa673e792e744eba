use std::cell::LazyCell;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, DISK_TYPES, FstabLine};
use cfn_boot_analysis::read::{CommandRun, DeviceName, DiskKind, is_among};
use cfn_boot_template::model::safeguards::is_one_typo_from;
use cfn_boot_template::shell::{is_known, readable};
use cfn_boot_template::{Fact, Severity};

pub const RULE: Definition = Definition {
    reason: "If systemd cannot mount a local file system that lacks `nofail`, the boot stops in emergency mode, with \
        no SSH. systemd knows that NFS needs the network, but treats EFS and S3 as local unless they have `_netdev`. \
        An instance store is blank after a stop. A volume without `nofail` is only a note, because it fails only \
        after the volume is detached.",
    frame: Frame::Script,
    bad: "#!/bin/bash
echo 'fs-0123456789abcdef0:/ /mnt efs tls 0 0' >>/etc/fstab",
    good: Good::Replace("efs tls", "efs _netdev,nofail,tls"),
    checks: &[ForEach::Boot(check), ForEach::Boot(replaced)],
};

/// Network file systems that are not in systemd's `fstype_is_network`.
const NEED_NETDEV: &str = "efs fuse.s3fs mount-s3 s3files";
const COMMON_OPTIONS: [&str; 6] = ["defaults", "nofail", "_netdev", "noatime", "nodiratime", "discard"];
const MOST_COMMANDS: usize = 100;
const FORMATTERS: [&str; 7] = ["mkfs", "mke2fs", "fs_setup", "makefs", "dd ", "pvcreate", "format"];

fn check(boot: &Boot, lint: &mut Lint) {
    let is_relevant = |run: &CommandRun| (run.program() == "ln" || format_of(*run).is_some()) && run.mentions("/dev/");
    let commands = LazyCell::new(|| Vec::from_iter(boot.runs().filter(is_relevant).take(MOST_COMMANDS)));
    for line in boot.disks.fstab.iter().filter(|line| !is_among(&line.directory, "/ /boot /boot/efi none swap")) {
        let (source, directory) = (readable(&line.source), readable(&line.directory));
        let is_remote = is_among(&line.kind, NEED_NETDEV) || line.source.starts_with("s3fs#");
        if let Some((option, meant)) = misspelled_option(line).filter(|_| line.is_for_disk() || is_remote) {
            let message = format!("{directory} cannot be mounted with the option {option}; did you mean {meant}?");
            lint.report(&line.place, message);
        } else if is_remote && !line.may_have("_netdev noauto x-systemd.automount") {
            let effect = if line.has("nofail") { "stays unmounted" } else { "the boot stops" };
            let message = format!(
                "without _netdev, the next boot mounts {directory} before the network is up, and {effect}; \
                 add _netdev,nofail to the options"
            );
            lint.report(&line.place, message);
        } else if line.is_required() {
            match why_unmountable(line, boot, &commands) {
                Some(why) => lint.report(&line.place, format!("this line can stop the next boot: {source} {why}")),
                None if line.source.starts_with("/dev/") || line.source.contains('=') => {
                    let message = format!("a boot without {source} will stop; add nofail to the options");
                    let topic = boot.owner.map_or(String::new(), |owner| owner.key.to_string());
                    lint.report_once(topic, Severity::Note, &line.place, message);
                }
                None => {}
            }
        }
    }
}

fn misspelled_option(line: &FstabLine) -> Option<(&str, &'static str)> {
    let mut options = line.options.split(',').filter(|option| is_known(option) && !COMMON_OPTIONS.contains(option));
    options.find_map(|option| Some((option, COMMON_OPTIONS.into_iter().find(|it| is_one_typo_from(option, it))?)))
}

/// `commands` are those that format a device, or make a link.
fn why_unmountable(line: &FstabLine, boot: &Boot, commands: &[CommandRun]) -> Option<String> {
    let (disks, source) = (&boot.disks.instance, line.source.as_str());
    let kind = disks.find(source).map(|disk| disk.kind);
    let has_store = disks.instance_type.as_ref().is_some_and(|it| it.has_instance_store == Fact::Yes);
    let has_only_stores =
        has_store && disks.is_complete && disks.volumes().next().is_none() && !boot.may_attach_volumes();
    let is_of_a_disk = source.starts_with("/dev/") || source.contains('=') || !is_known(source);
    let is_link = |run: &CommandRun| run.program() == "ln" && run.operand(1) == source && source.starts_with("/dev/");
    let formats = Vec::from_iter(commands.iter().copied().filter(|run| run.has(&[source])).filter_map(format_of));
    Some(match formats[..] {
        _ if is_known(source) && source.contains(['$', '`']) => {
            "is written as it is, since nothing expands it; use double quotes in a shell command".to_owned()
        }
        _ if source == "UUID=" => "names no file system; give the UUID that blkid prints".to_owned(),
        _ if kind == Some(DiskKind::InstanceStore) || has_only_stores && is_of_a_disk && boot.image.is_stock => {
            "is on an instance store, which is blank after a stop; add nofail, or use mounts with instanceStore"
                .to_owned()
        }
        _ if commands.iter().any(is_link) => {
            "is a link that a reboot removes; name the file system by UUID=".to_owned()
        }
        _ if DeviceName::of(source) == Some(DeviceName::Nvme)
            && disks.instance_type.as_ref().is_none_or(|it| it.is_nitro) =>
        {
            "may be another disk by then; name the file system by UUID=, and add nofail".to_owned()
        }
        // The driver of ext4 mounts its forerunners too.
        [made] if line.kind != "auto" && line.kind != made && !(line.kind == "ext4" && made.starts_with("ext")) => {
            format!("is formatted as {made}, and not as {}; write {made}", line.kind)
        }
        [] if kind == Some(DiskKind::BlankVolume) && boot.is_fully_known() && !boot.mentions(&FORMATTERS) => {
            "is a new volume that nothing formats; run mkfs first, or use mounts with format".to_owned()
        }
        _ => return None,
    })
}

fn format_of(run: CommandRun<'_>) -> Option<&str> {
    let kind = match run.invocation().program() {
        "mkfs" => &run.value_of(&["-t", "--type"])?.text,
        program => program.strip_prefix("mkfs.")?,
    };
    is_among(kind, DISK_TYPES).then_some(kind)
}

/// `mounts` keeps its lines in /etc/fstab, which `files` then replaces.
fn replaced(boot: &Boot, lint: &mut Lint) {
    let Some((index, _, mount)) = boot.mounts().next() else { return };
    let mut files = boot.events[index..].iter().filter_map(|event| event.file());
    if let Some(file) = files.find(|file| file.path == "/etc/fstab") {
        let message = format!(
            "this replaces the line that mounts wrote for {}, so the next boot does not mount it; append to the file",
            mount.directory.display()
        );
        lint.report(&file.declared, message);
    }
}
