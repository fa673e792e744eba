use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, HiddenFile, HidingMount};
use cfn_boot_template::shell::readable;

pub const RULE: Definition = Definition {
    reason: "A mount hides the files in its directory. Within a config, the order is `mounts`, then `sources` and \
        `files`, then `commands`. So a mount in a command hides the files of its own config. cloud-init runs \
        `write_files` before its own `mounts`. cfn-boot copies a directory's content only to a disk that its `mounts` \
        section formats.",
    frame: Frame::Config,
    bad: "files: {/srv/app.conf: {content: x}}
commands: {mount: {command: mount /dev/sdf /srv}}",
    good: Good::Replace("commands: {mount: {command: mount /dev/sdf /srv}}", "mounts: {/srv: {device: /dev/sdf}}"),
    checks: &[ForEach::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    for HiddenFile { path, place, directory, by } in boot.hidden_files() {
        let (when, advice) = match by {
            HidingMount::Command => ("a later command mounts", "mount it first"),
            HidingMount::Entry => ("a later config mounts", "move the mount to this config or an earlier one"),
            HidingMount::CloudInit => ("cloud-init then mounts", "add defer: true to the file, or write it in runcmd"),
            HidingMount::NextBoot => ("the next boot mounts", "run mount -a first, after the line is in /etc/fstab"),
        };
        let what = path.strip_suffix('/').map_or(path.clone(), |path| format!("what this puts at {path}"));
        lint.report(&place, readable(&format!("{what} is hidden when {when} {directory}; {advice}")));
    }
}
