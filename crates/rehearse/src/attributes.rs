//! Warnings about the values of resources: those that no deployment would have, and those that override nothing.

use cfn_boot_template::{Document, Inputs, Node};

/// A type, the start of some of its attributes, and all that can follow. AWS may add one, so any other is only a warning.
const ATTRIBUTES: &[(&str, &str, &str)] = &[
    ("AWS::DynamoDB::Table", "", "Arn, StreamArn"),
    ("AWS::EC2::EIP", "", "AllocationId, PublicIp"),
    ("AWS::EC2::SecurityGroup", "", "GroupId, Id, VpcId"),
    ("AWS::EFS::FileSystem", "", "Arn, FileSystemId"),
    ("AWS::IAM::InstanceProfile", "", "Arn"),
    ("AWS::IAM::Role", "", "Arn, RoleId"),
    ("AWS::KMS::Key", "", "Arn, KeyId"),
    ("AWS::Logs::LogGroup", "", "Arn"),
    ("AWS::RDS::DBCluster", "Endpoint.", "Address, Port"),
    ("AWS::RDS::DBCluster", "ReadEndpoint.", "Address"),
    ("AWS::RDS::DBInstance", "Endpoint.", "Address, HostedZoneId, Port"),
    ("AWS::SNS::Topic", "", "TopicArn, TopicName"),
    ("AWS::SQS::Queue", "", "Arn, QueueName, QueueUrl"),
];

/// About each of `invented` for which CloudFormation would refuse the template. `inputs` has them too.
pub fn impossible_values(root: Node, inputs: &Inputs, invented: &Inputs) -> Vec<String> {
    let Ok(document) = Document::new(root, inputs.clone()) else { return Vec::new() };
    let warning = |name: &String| {
        let (owner, attribute) = name.split_once('.').unwrap_or((name, ""));
        let resource = document.resource(owner)?;
        if document.is_left_out(resource) {
            let cause = format!("the Condition of {owner} is false");
            return Some(format!("{name} has no value in a deployment, since {cause}; use Fn::If"));
        }
        let kind = resource.node.get_text("Type").filter(|_| !attribute.is_empty())?;
        let (_, start, known) =
            ATTRIBUTES.iter().find(|(own, start, _)| *own == kind && attribute.starts_with(start))?;
        let known = Vec::from_iter(known.split(", ").map(|end| format!("{start}{end}")));
        let message = format!("{owner} has no attribute {attribute}; {kind} has {}", known.join(", "));
        known.iter().all(|it| it != attribute).then_some(message)
    };
    invented.keys().filter_map(warning).collect()
}

/// About each of `given` that is an attribute of a resource, and that none of the templates reads.
pub fn unused_values<'a>(roots: &[Node], given: impl Iterator<Item = &'a String>) -> Vec<String> {
    let is_unused = |name: &&String| {
        let reads_it = |node: &Node| {
            let parts = node.items().map(|items| Vec::from_iter(items.iter().filter_map(Node::text)).join("."));
            let text = parts.as_deref().or(node.text()).unwrap_or_default();
            text == *name || text.contains(&format!("${{{name}}}"))
        };
        let has_owner =
            |root: &Node| name.split_once('.').and_then(|(owner, _)| root.at(&["Resources", owner])).is_some();
        roots.iter().any(has_owner) && !roots.iter().any(|root| root.any(&reads_it))
    };
    given.filter(is_unused).map(|name| format!("the value for {name} was not used; check its spelling")).collect()
}
