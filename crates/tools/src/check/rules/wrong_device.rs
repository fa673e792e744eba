use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, DeviceAccess, DeviceUse};
use cfn_boot_analysis::read::{DeviceName, DiskKind, INSTANCE, Stack, System, Systems, is_of_type};
use cfn_boot_template::model::{MountSet, MountSource};
use cfn_boot_template::shell::{When, readable};
use cfn_boot_template::{Entry, Fact, Node, Rule, Severity};

pub const RULE: Definition = Definition {
    reason: "On Nitro types, such as t3, m5 and all later ones, each volume is an NVMe device. On Xen types, such as t2 \
        and m4, it is /dev/xvd*. Amazon Linux adds a link with the name in the block device mapping, and Ubuntu and \
        RHEL do not. `mounts` finds a disk under any of these names, but only if the instance has it.",
    frame: Frame::Server,
    bad: "Properties:
  ImageId: '{{resolve:ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64}}'
  InstanceType: t3.small
  BlockDeviceMappings: [{DeviceName: /dev/sdf, Ebs: {VolumeSize: 20}}]
  UserData: !Base64 |
    #!/bin/sh
    mkfs.xfs /dev/xvdf",
    good: Good::Replace("/dev/xvdf", "/dev/sdf"),
    checks: &[ForEach::Boot(names), ForEach::Boot(entries), ForEach::Boot(conflicts)],
};

/// A boot with one of these may give its disks more names.
const LINKERS: [&str; 5] = ["udev", "ec2-utils", "nvme-mapping", "ebsnvme", "mknod"];

fn names(boot: &Boot, lint: &mut Lint) {
    let (uses, stack) = (&boot.disks.uses, lint.stack);
    let has_links = !uses.is_empty() && may_link(boot);
    let may_get_others = LazyCell::new(|| may_get_others(boot, stack));
    // Metadata that no user data applies starts with unseen code, which is only a guess.
    let first_unseen = boot.events.iter().skip(1).position(|event| event.is_unseen()).map_or(usize::MAX, |at| at + 1);
    for each in uses.iter().filter(|each| !may_be_absent(each, boot)) {
        let Some(name) = each.device() else { continue };
        let is_as_launched = boot.image.is_stock && each.index < first_unseen && !has_links;
        let not_attached = || not_attached(each, name, boot, stack).filter(|_| !*may_get_others);
        let problem = match name {
            DeviceName::Nvme => without_nvme(boot),
            _ if each.access == DeviceAccess::Mounts => as_instance_store(each, boot).or_else(not_attached),
            _ if is_as_launched => {
                as_instance_store(each, boot).or_else(|| other_name(each, name, boot)).or_else(not_attached)
            }
            _ => None,
        };
        if let Some(problem) = problem {
            let topic = format!("{} {:?}", boot.owner.map_or("", |owner| &owner.key), name);
            lint.report_once(topic, Severity::Warning, &each.place, format!("there is no {}: {problem}", each.name));
        }
    }
}

/// Whether the boot looks for it first, or tries several names.
fn may_be_absent(own: &DeviceUse, boot: &Boot) -> bool {
    let event = &boot.events[own.index];
    let is_choice = |other: &DeviceUse| match other.access {
        DeviceAccess::Probes => other.name == own.name || event.when != When::Always,
        DeviceAccess::Awaits => own.access == DeviceAccess::Awaits && other.device() != own.device(),
        _ => false,
    };
    let may_fail = own.is_from_loop || own.access != DeviceAccess::Awaits && !event.runs_on_any_system();
    own.access != DeviceAccess::Mounts && (may_fail || boot.disks.uses.iter().any(is_choice))
}

fn may_link(boot: &Boot) -> bool {
    boot.mentions(&LINKERS) || boot.runs().any(|run| run.program() == "ln" && run.mentions("/dev/"))
}

fn without_nvme(boot: &Boot) -> Option<String> {
    let own = boot.disks.instance.instance_type.as_ref().filter(|it| !it.has_nvme)?;
    Some(format!("{} is a Xen type, whose disks are /dev/xvd*; write that name, or use a Nitro type", own.name))
}

/// A Nitro type ignores the mapping of an instance store.
fn as_instance_store(each: &DeviceUse, boot: &Boot) -> Option<String> {
    let disks = &boot.disks.instance;
    let own = disks.instance_type.as_ref().filter(|it| it.is_nitro)?;
    disks.find(&each.name).filter(|disk| disk.kind == DiskKind::InstanceStore)?;
    Some(match own.has_instance_store {
        Fact::No => format!("{} has no instance store; choose a type that has one, such as m6id", own.name),
        _ => format!("on {} an instance store has only an NVMe name; use mounts with instanceStore", own.name),
    })
}

fn other_name(each: &DeviceUse, name: DeviceName, boot: &Boot) -> Option<String> {
    let (image, own) = (&boot.image, boot.disks.instance.instance_type.as_ref()?);
    let has_no_links = matches!(image.system, Some(System::Ubuntu | System::RedHat));
    let mapped = boot.disks.instance.find(&each.name).map(|disk| &disk.device);
    let is_mapped_as_sd = mapped.is_some_and(|device| matches!(DeviceName::of(device), Some(DeviceName::Sd(_))));
    Some(match name {
        _ if own.is_nitro && has_no_links => format!(
            "on {} each disk is an NVMe device, and {image} makes no link with this name; \
             find the volume by its id under /dev/disk/by-id, or use mounts",
            own.name
        ),
        DeviceName::Xvd(_) if own.is_nitro && is_mapped_as_sd && image.is_one_of(Systems::Amazon) => {
            format!("on {}, {image} links only the name that the disk is attached as; write {}", own.name, mapped?)
        }
        // cloud-init tries the other spelling for its own mounts.
        DeviceName::Sd(letters) if has_no_links && !is_for_cloud_init(each, boot) => {
            format!("on {}, {image} names this disk /dev/xvd{letters}; write that", own.name)
        }
        _ => return None,
    })
}

fn is_for_cloud_init(each: &DeviceUse, boot: &Boot) -> bool {
    boot.disks.fstab.iter().any(|line| line.is_from_cloud_init && line.source == each.name)
}

fn not_attached(each: &DeviceUse, name: DeviceName, boot: &Boot, stack: &Stack) -> Option<String> {
    let disks = &boot.disks.instance;
    // An image can map the instance stores of a Xen type, and one for containers can have a second volume.
    let may_be_store = disks.instance_type.as_ref().is_none_or(|it| !it.is_nitro && it.has_instance_store != Fact::No);
    let may_be_of_image = !boot.image.is_stock
        || name.is_root()
        || name.letters() == Some("cz")
        || may_be_store && name.letters().is_some_and(|letters| letters <= "e");
    // A loop with no end may wait for someone to attach a disk by hand.
    let is_open_wait = each.access == DeviceAccess::Awaits && disks.attached.is_empty();
    if may_be_of_image || is_open_wait || disks.find(&each.name).is_some() {
        return None;
    }
    let names = Vec::from_iter(disks.attached.iter().map(|disk| &*disk.device)).join(", ");
    Some(match (&*names, spare_volume(boot, stack)) {
        ("", None) => "the template attaches no such disk; add it to BlockDeviceMappings".to_owned(),
        ("", Some(volume)) => format!("nothing attaches {volume} to this instance; list it under Volumes"),
        (_, None) => format!("the template attaches only {names}; correct one of the names"),
        (_, Some(volume)) => {
            format!("the template attaches only {names}; correct a name, or list {volume} under Volumes")
        }
    })
}

/// A volume that nothing attaches. Only an instance can list one, and not a launch template.
fn spare_volume<'a>(boot: &Boot, stack: &Stack<'a>) -> Option<&'a str> {
    boot.owner.filter(|owner| is_of_type(owner, INSTANCE))?;
    let attaches = |user: &Entry| is_of_type(user, INSTANCE) || is_of_type(user, "AWS::EC2::VolumeAttachment");
    let volumes = stack.document.resources().iter().filter(|it| is_of_type(it, "AWS::EC2::Volume"));
    let mut spare = volumes.filter(|it| !stack.document.is_left_out(it) && !stack.users_of(it).any(attaches));
    spare.next().map(|volume| &*volume.key)
}

/// Whether the instance may get a disk that the template does not list, as from a function.
fn may_get_others(boot: &Boot, stack: &Stack) -> bool {
    let attaches =
        |node: &Node| node.text().is_some_and(|it| it.contains("AttachVolume") || it.contains("attach_volume"));
    !boot.disks.instance.is_complete || boot.may_attach_volumes() || stack.document.root.any(&attaches)
}

/// The sources of `mounts` that have no name in /dev.
fn entries(boot: &Boot, lint: &mut Lint) {
    let disks = &boot.disks.instance;
    for (_, step, mount) in boot.mounts() {
        match (&mount.source, &disks.instance_type) {
            (MountSource::InstanceStore(_), Some(own)) if own.has_instance_store == Fact::No => {
                let message = format!("{} has no instance store; choose a type that has one, such as m6id", own.name);
                lint.report(&step.place_of("instanceStore"), message);
            }
            (MountSource::Volume(id), Some(own)) if !own.is_nitro => {
                let mapped = disks.find(id).filter(|disk| disk.kind != DiskKind::InstanceStore);
                let device = mapped.map_or("/dev/sdf".to_owned(), |disk| readable(&disk.device));
                let message =
                    format!("{} is a Xen type, whose disks do not show their ids; write device: {device}", own.name);
                lint.report(&step.place_of("volume"), message);
            }
            (MountSource::Volume(id), _) if disks.find(id).is_none() => {
                let volume = lint.stack.resource_in(id).filter(|it| is_of_type(it, "AWS::EC2::Volume"));
                if let Some(volume) = volume.filter(|_| !may_get_others(boot, lint.stack)) {
                    let message = format!("nothing attaches {} to this instance; list it under Volumes", volume.key);
                    lint.report(&step.place_of("volume"), message);
                }
            }
            _ => {}
        }
    }
}

/// What a boot refuses once it has chosen its configs, and knows the ids of its volumes.
fn conflicts(boot: &Boot, lint: &mut Lint) {
    let (mut mounts, mut directories) = (MountSet::default(), BTreeMap::new());
    for (_, step, mount) in boot.mounts().filter(|(index, ..)| boot.events[*index].is_certain()) {
        let volume = match &mount.source {
            MountSource::Volume(id) => Some(id.as_str()),
            MountSource::Device(path) => {
                boot.disks.instance.find(&path.to_string_lossy()).and_then(|it| it.volume.as_deref())
            }
            MountSource::InstanceStore(_) | MountSource::Efs(_) => None,
        };
        let volume = volume.and_then(|id| lint.stack.resource_of_type(id, "AWS::EC2::Volume"));
        let twice = volume.and_then(|volume| {
            let first = *directories.entry(&volume.key).or_insert(&mount.directory);
            let advice = "give each directory its own disk";
            (*first != mount.directory)
                .then(|| format!("{} is already mounted on {}; {advice}", volume.key, first.display()))
        });
        if let Some(why) = mounts.add(&mount.directory, &mount.source).err().or(twice) {
            lint.findings.push(step.place.finding(Rule::Invalid, why));
        }
    }
}
