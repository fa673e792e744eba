use std::collections::BTreeMap;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent};
use cfn_boot_analysis::read::{InstanceNetwork, Place, is_among, launch_data};
use cfn_boot_runtime::flags::{Flag, Tool};

pub const RULE: Definition = Definition {
    reason: "cfn-init and cfn-signal need HTTPS to CloudFormation, and a plain image needs its repositories. \
        This is reported when the template's own security groups allow none, when its subnet has no route out, and when an instance in a public subnet has \
        no public address. A file system or a database has to let the instance in. An imported subnet counts as public if its name says so.",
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
    checks: &[ForEach::Boot(check)],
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
    if !(calls_stack || uses_http || uses_https)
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
    let named: BTreeMap<_, _> =
        words.filter_map(|word| stack.resource_in(&word.text)).map(|found| (&found.key, found)).collect();
    let closed = named.into_values().take(20).find_map(|server| network.closed_server(server));
    if let Some(entry) = network.subnets_without_route() {
        let advice = "add a route to an internet or NAT gateway";
        cut_off(entry, "this subnet has no default route and no VPC endpoint", advice, lint);
    } else if let Some(entry) = network.public_subnets_without_address() {
        let advice = "set AssociatePublicIpAddress to true";
        cut_off(entry, "the instance is in a public subnet but has no public address", advice, lint);
    }
    if let Some((target, entry, port)) = closed {
        let message =
            format!("these security groups do not let {} in on port {port}, which its boot needs; allow it", owner.key);
        lint.report(&Place::in_resource(target, entry), message);
    }
}
