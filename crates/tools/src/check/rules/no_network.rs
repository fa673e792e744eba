use std::collections::BTreeMap;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent};
use cfn_boot_analysis::read::{InstanceNetwork, Place, Stack, WrittenStep, is_among, is_of_type, launch_data};
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_template::Entry;
use cfn_boot_template::model::MountSource;

pub const RULE: Definition = Definition {
    reason: "cfn-init and cfn-signal need HTTPS to CloudFormation, and a stock image needs its package repositories. \
        The rule reports security groups that block this traffic, a subnet with no route out, and an instance in a \
        public subnet with no public address. An imported subnet counts as public if its name says so. The rule also \
        reports a file system or database that does not let the instance in, and a file system whose mount target may \
        not exist yet.",
    frame: Frame::Template,
    bad: "Resources:
  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties:
      SecurityGroupEgress: [{IpProtocol: tcp, FromPort: 80, ToPort: 80, CidrIp: 0.0.0.0/0}]
  Server:
    Type: AWS::EC2::Instance
    Properties:
      SecurityGroupIds: [!Ref Firewall]
      UserData: !Base64
        Fn::Sub: |
          #!/bin/sh
          /opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}",
    good: Good::Replace("80, ToPort: 80,", "443, ToPort: 443,"),
    checks: &[ForEach::Boot(check), ForEach::Boot(mount_target), ForEach::Boot(awaited_target), ForEach::Boot(proxy)],
};

/// CloudFormation takes no more. Each instance looks at all users of its subnet, so more would be slow.
const MOST_RESOURCES: usize = 500;

fn check(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let Some((owner, data)) = boot.owner.and_then(|owner| Some((owner, launch_data(owner)?))) else { return };
    let calls_stack = boot.calls().any(|(_, call)| call.has(Flag::Stack) || call.tool == Tool::Signal);
    // A package file may have come another way, and another image may have a mirror of its own.
    let installs = |managers| {
        let mut all = boot.seen_events().filter_map(BootEvent::installation);
        let is_name = |package: &&str| !package.contains(['/', '.']);
        boot.image.is_stock && all.any(|each| is_among(each.manager, managers) && each.packages.iter().any(is_name))
    };
    let (uses_http, uses_https) = (installs("apt apt-get"), installs("yum dnf pip pip3"));
    let effect = if calls_stack { "CloudFormation cannot be reached" } else { "no package can be installed" };
    let needs_way_out = calls_stack || uses_http || uses_https;
    if !needs_way_out && file_systems(boot, stack).next().is_none()
        || stack.document.resources().len() > MOST_RESOURCES
        || stack.document.may_add("")
        || boot.mentions(&["_proxy", "_PROXY", "-proxy "])
    {
        return;
    }
    let network = InstanceNetwork::of(owner, data, stack);
    let cut_off = |entry, problem: &str, advice: &str, lint: &mut Lint| {
        lint.report(&Place::in_resource(owner, entry), format!("{problem}, so {effect}; {advice}"))
    };
    if let Some(entry) = network.groups_that_block(443).filter(|_| calls_stack || uses_https) {
        cut_off(entry, "these security groups allow no outbound HTTPS", "allow port 443 to 0.0.0.0/0", lint);
    } else if let Some(entry) = network.groups_that_block(80).filter(|_| uses_http) {
        let message = "these security groups allow no outbound HTTP, which apt uses; allow port 80";
        lint.report(&Place::in_resource(owner, entry), message);
    }
    let words = boot.runs().flat_map(|run| run.invocation().arguments()).filter(|word| !word.text.contains(".Arn>"));
    let named = words.filter_map(|word| stack.resource_in(&word.text));
    let named = named.chain(file_systems(boot, stack).map(|(_, system)| system));
    let named: BTreeMap<_, _> = named.map(|found| (&found.key, found)).collect();
    let closed = named.into_values().take(20).find_map(|server| network.closed_server(server));
    if let Some(entry) = network.subnets_without_route().filter(|_| needs_way_out) {
        let advice = "add a route to an internet or NAT gateway";
        cut_off(entry, "this subnet has no default route and no VPC endpoint", advice, lint);
    } else if let Some(entry) = network.public_subnets_without_address().filter(|_| needs_way_out) {
        let advice = "set AssociatePublicIpAddress to true";
        cut_off(entry, "the instance is in a public subnet but has no public address", advice, lint);
    }
    if let Some((target, entry, port)) = closed {
        let message =
            format!("these security groups do not let {} in on port {port}, which its boot needs; allow it", owner.key);
        lint.report(&Place::in_resource(target, entry), message);
    }
}

/// A reference to a file system waits only for the file system, which is complete long before it can be mounted.
fn mount_target(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let Some(owner) = boot.user_data.map(|user_data| user_data.owner) else { return };
    let mut mounts = boot.runs().filter(|run| run.is_one_of("mount mount.efs mount.nfs4"));
    let Some(mount) = mounts.next().filter(|_| stack.document.resources().len() <= MOST_RESOURCES) else { return };
    let mut words = boot
        .runs()
        .filter(|run| run.is_one_of("mount mount.efs mount.nfs4 echo printf"))
        .flat_map(|run| run.invocation().arguments());
    let is_source = |text: &str| text.contains(":/");
    let system = words
        .find_map(|word| stack.resource_of_type(&word.text, "AWS::EFS::FileSystem").filter(|_| is_source(&word.text)));
    let Some(system) = system.filter(|_| !boot.mentions(&["until ", "while ", "retry", "sleep "])) else { return };
    let targets: Vec<_> = stack.users_of(system).filter(|user| is_of_type(user, "AWS::EFS::MountTarget")).collect();
    let may_be_first = |launched: &&Entry| {
        stack.created_before(launched).is_some_and(|before| !targets.iter().any(|target| before.contains(&*target.key)))
    };
    if let Some(target) = targets.first()
        && let Some(launched) = stack.launched_from(owner).into_iter().take(10).find(may_be_first)
    {
        let message = format!(
            "{} can start before {} has a mount target, and this then fails; add DependsOn: {}",
            launched.key, system.key, target.key
        );
        lint.report(&mount.place(), message);
    }
}

/// The template's own file systems that `mounts` names.
fn file_systems<'a>(boot: &Boot<'a>, stack: &Stack<'a>) -> impl Iterator<Item = (&'a WrittenStep, &'a Entry)> {
    boot.mounts().filter_map(|(_, step, mount)| match &mount.source {
        MountSource::Efs(efs) => Some((step, stack.resource_of_type(&efs.id, "AWS::EFS::FileSystem")?)),
        MountSource::Volume(_) | MountSource::Device(_) | MountSource::InstanceStore(_) => None,
    })
}

/// `mounts` waits for a mount target, so it fails only if there is none, or none before the signal.
fn awaited_target(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let Some(owner) = boot.owner.filter(|_| !stack.document.may_add("")) else { return };
    for (step, system) in file_systems(boot, stack).take(10) {
        let targets: Vec<_> = stack.users_of(system).filter(|user| is_of_type(user, "AWS::EFS::MountTarget")).collect();
        let is_before_all = |waiter: &&Entry| {
            let is_later = |target: &&Entry| stack.created_before(target).is_some_and(|it| it.contains(&*waiter.key));
            stack.waits(waiter) && targets.iter().all(is_later)
        };
        let is_given_away = || {
            let is_stack = |user: &Entry| is_of_type(user, "AWS::CloudFormation::Stack");
            stack.users_of(system).any(is_stack)
        };
        let message = match (targets.first(), stack.launched_from(owner).into_iter().take(10).find(is_before_all)) {
            (None, _) if is_given_away() => continue,
            (None, _) => {
                format!("{} has no mount target; add an AWS::EFS::MountTarget in the instance's zone", system.key)
            }
            (Some(target), Some(waiter)) => format!(
                "{} is made only after {} has signalled, and this waits for it; reverse that dependency",
                target.key, waiter.key
            ),
            (Some(_), None) => continue,
        };
        lint.report(&step.place_of("efs"), message);
    }
}

/// The tools do not read the settings of other programs, so a boot that sets a proxy for those has to tell the tools too.
fn proxy(boot: &Boot, lint: &mut Lint) {
    let sets_proxy = |text: &str| text.starts_with("proxy=") || text.starts_with("Acquire::http::Proxy");
    let texts = boot.runs().filter_map(|run| run.invocation().printed_text());
    let has_proxy =
        boot.mentions(&["proxy=", "::Proxy"]) && texts.into_iter().any(|printed| printed.text.lines().any(sets_proxy));
    if !has_proxy
        || lint.stack.has_endpoint
        || boot.has_unseen()
        || boot.mentions(&["-proxy ", "-proxy=", "https_proxy", "HTTPS_PROXY"])
    {
        return;
    }
    if let Some((run, _)) = boot.calls().find(|(_, call)| call.has(Flag::Stack)) {
        let message = format!(
            "the packages come through a proxy, but {} is not configured to use it; pass --https-proxy to each tool, or export https_proxy",
            run.program()
        );
        lint.report(&run.place(), message);
    }
}
