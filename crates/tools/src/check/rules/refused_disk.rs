use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent};
use cfn_boot_analysis::read::{AttachedDisk, CommandRun, DeviceName, DiskKind, System, Systems};
use cfn_boot_template::model::MountSource;
use cfn_boot_template::shell::readable;

pub const RULE: Definition = Definition {
    reason: "`mounts` never uses the root disk, which is /dev/xvda or /dev/sda1. It formats a blank disk only if the \
        entry has `format`, and fails otherwise. The finding is only a warning if the disk may already have a file \
        system, from a baked image or from an earlier instance.",
    frame: Frame::Config,
    bad: "mounts: {/srv/data: {device: /dev/xvda, format: xfs}}",
    good: Good::Replace("/dev/xvda", "/dev/sdf"),
    checks: &[ForEach::Boot(root), ForEach::Boot(blank)],
};

/// With one of these, cloud-init or systemd may format a disk.
const OTHER_FORMATTERS: [&str; 2] = ["fs_setup", "makefs"];

fn root(boot: &Boot, lint: &mut Lint) {
    let own_root = match boot.image.system {
        _ if !boot.image.is_stock => None,
        _ if boot.image.is_one_of(Systems::Amazon) => Some("xvda"),
        Some(System::Ubuntu | System::RedHat) => Some("sda1"),
        _ => None,
    };
    for (index, step, mount) in boot.mounts() {
        let MountSource::Device(path) = &mount.source else { continue };
        let path = path.to_string_lossy();
        let name = path.trim_start_matches("/dev/");
        // A mapping with the root's name on other images adds a second disk.
        let may_be_second = own_root != Some(name) && boot.disks.instance.root_names.iter().any(|it| it == name);
        if DeviceName::of(name).is_some_and(DeviceName::is_root) && !(may_be_second && own_root.is_some()) {
            let message =
                format!("{path} names the root disk, which mounts refuses; attach another volume, such as /dev/sdf");
            lint.report_sure_if(!may_be_second && boot.events[index].is_certain(), &step.place_of("device"), message);
        }
    }
}

fn blank(boot: &Boot, lint: &mut Lint) {
    let disks = &boot.disks.instance;
    for (index, step, mount) in boot.mounts().filter(|(.., mount)| mount.format.is_none()) {
        let Some(disk) = disks.source_of(mount).filter(|disk| disk.kind == DiskKind::BlankVolume) else { continue };
        let mut earlier = boot.mounts().take_while(|(other, ..)| *other < index);
        let is_repeated = earlier.any(|(.., other)| disks.source_of(other).is_some_and(|it| std::ptr::eq(it, disk)));
        // Metadata that no user data applies starts with unseen code, which is only a guess.
        let mut before = boot.events[..index].iter().skip(usize::from(boot.user_data.is_none()));
        if is_repeated || boot.mentions(&OTHER_FORMATTERS) || before.any(|event| may_format(event, disk, boot)) {
            continue;
        }
        // An image can have a snapshot for a mapping, and a volume of its own outlives an instance.
        let is_new = boot.image.is_stock && disk.volume.is_none() && boot.user_data.is_some();
        let message = format!(
            "the template makes {} blank, and mounts refuses a blank disk without format; add format: xfs or format: ext4",
            readable(&disk.device)
        );
        lint.report_sure_if(is_new && boot.events[index].is_certain(), &step.place, message);
    }
}

fn may_format(event: &BootEvent, disk: &AttachedDisk, boot: &Boot) -> bool {
    let is_formatter = |run: &CommandRun| run.program().starts_with("mkfs") || run.is_one_of("mke2fs dd");
    let is_for_another = |run: CommandRun| {
        let mut named = run.arguments().iter().filter_map(|word| boot.disks.instance.find(&word.text));
        named.next().is_some_and(|named| !std::ptr::eq(named, disk))
    };
    // A service or a program in another language may run it.
    let content = event.file().and_then(|file| file.content.as_ref());
    event.is_unseen()
        || event.run().filter(is_formatter).is_some_and(|run| !is_for_another(run))
        || content.is_some_and(|content| content.text().contains("mkfs"))
}
