use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, DeviceAccess, DeviceUse, final_signal};
use cfn_boot_analysis::read::{AttachedDisk, DeviceName, Stack};
use cfn_boot_runtime::flags::Tool;
use cfn_boot_template::shell::{When, readable};
use cfn_boot_template::{Entry, Fact};

pub const RULE: Definition = Definition {
    reason: "CloudFormation starts a `VolumeAttachment` only when its instance is complete. With a `CreationPolicy`, \
        that happens after the signal, so a boot that needs the disk never gets it. Without a `CreationPolicy`, the \
        disk appears some time after the boot has begun. Volumes in the instance's own `Volumes` property are \
        attached without waiting for the signal.",
    frame: Frame::Template,
    bad: "Resources:
  Data: {Type: AWS::EC2::Volume, Properties: {Size: 20, AvailabilityZone: us-east-1a}}
  Server:
    Type: AWS::EC2::Instance
    CreationPolicy: {ResourceSignal: {Timeout: PT10M}}
    Metadata:
      AWS::CloudFormation::Init:
        config: {mounts: {/srv/data: {volume: !Ref Data, format: xfs}}}
    Properties:
      UserData: !Base64 |
        #!/bin/sh
        cfn-boot run --timeout 8m
  Link: {Type: AWS::EC2::VolumeAttachment, Properties: {Device: /dev/sdf, InstanceId: !Ref Server, VolumeId: !Ref Data}}",
    good: Good::Replace(
        "Link: {Type: AWS::EC2::VolumeAttachment, Properties: {Device: /dev/sdf, InstanceId: !Ref Server, VolumeId: !Ref Data}}",
        "    Volumes: [{Device: /dev/sdf, VolumeId: !Ref Data}]",
    ),
    checks: &[ForEach::Boot(check)],
};

const MOST_ATTACHMENTS: usize = 30;

fn check(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let attached = boot.disks.instance.attached.iter().filter_map(|disk| Some((disk, disk.attachment?)));
    for (disk, attachment) in attached.filter(|_| !boot.may_attach_volumes()).take(MOST_ATTACHMENTS) {
        let mut uses = boot.disks.uses.iter().filter(|each| is_about(each, disk, boot));
        // A boot that looks first can do without the disk.
        let is_needed = |each: &&DeviceUse| !matches!(each.access, DeviceAccess::Lists | DeviceAccess::Probes);
        let is_optional = uses.clone().any(|each| each.access == DeviceAccess::Probes);
        let Some(first) = uses.find(is_needed).filter(|it| !is_optional || it.access != DeviceAccess::Uses) else {
            continue;
        };
        let (link, name, event) = (&attachment.key, readable(&first.name), &boot.events[first.index]);
        let before = stack.created_before(attachment).unwrap_or_default();
        let waiter = held_back_by(first, boot, stack).filter(|waiter| before.contains(&*waiter.key));
        if let Some(waiter) = waiter {
            let message = format!(
                "{link} attaches {name} only after {} has its signal, and the boot needs the disk before it signals; \
                 list the volume under the instance's Volumes instead",
                waiter.key
            );
            lint.report_sure_if(first.access == DeviceAccess::Mounts && event.is_certain(), &first.place, message);
        } else if first.access == DeviceAccess::Uses && !boot.mentions(&["sleep", "wait"]) {
            let message = format!(
                "{link} attaches {name} while the boot runs, so it may not be there yet; wait for it, or use mounts"
            );
            lint.report(&first.place, message);
        }
    }
}

fn is_about(each: &DeviceUse, disk: &AttachedDisk, boot: &Boot) -> bool {
    let disks = &boot.disks.instance;
    if each.is_by_volume_id() {
        return disk.volume.as_ref().is_some_and(|id| boot.mentions(&[id]));
    } else if each.device() == Some(DeviceName::Nvme) {
        let has_no_store = disks.instance_type.as_ref().is_some_and(|it| it.has_instance_store == Fact::No);
        return has_no_store
            && !each.name.starts_with("/dev/nvme0")
            && disks.volumes().all(|it| it.attachment.is_some());
    }
    disks.find(&each.name).is_some_and(|found| std::ptr::eq(found, disk))
}

/// The resource whose signal is sent only after this use.
fn held_back_by<'a>(each: &DeviceUse, boot: &Boot<'a>, stack: &Stack<'a>) -> Option<&'a Entry> {
    let (signals, event) = (boot.signals(stack), &boot.events[each.index]);
    let Some(signal) = final_signal(&signals) else {
        return boot.owner.filter(|owner| stack.waits(owner) && !event.is_detached);
    };
    // `cfn-boot run` signals after its steps, which follow it among the events, and a trap at the end of the script.
    let is_own_step = || boot.events[signal.index + 1..=each.index].iter().all(|event| event.step.is_some());
    let is_before = match each.index > signal.index {
        true if signal.call.tool == Tool::Run => is_own_step(),
        true => signal.event.when == When::InTrap && !event.is_detached,
        false => !event.is_detached,
    };
    signal.waiter(stack).filter(|_| is_before)
}
