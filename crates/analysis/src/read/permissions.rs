//! What the template allows an instance's role to do. Any policy that cannot be read may allow anything.

use super::{INSTANCE, Stack, is_of_type, launch_data, managed_policies, named_in};
use cfn_boot_template::shell::is_known;
use cfn_boot_template::{Entry, Node, UNKNOWN_MARK};

#[derive(Clone, Copy)]
pub enum Profile<'a> {
    Missing,
    Role(&'a Entry),
    /// Made elsewhere.
    Unknown,
}

/// One action on one resource.
#[derive(Default)]
pub struct IamRequest<'a> {
    pub action: &'a str,
    /// The resource of this template that it is about, and the name that it has in AWS.
    pub resource: Option<&'a Entry>,
    pub name: &'a str,
    /// Of an object in S3. Empty if it is not known.
    pub key: &'a str,
}

impl<'a> Profile<'a> {
    pub fn of(owner: &'a Entry, stack: &Stack<'a>) -> Self {
        let holders = [owner].into_iter().chain(stack.launched_from(owner));
        let Some(written) = holders.filter_map(launch_data).find_map(|data| data.get("IamInstanceProfile")) else {
            let has_template = launch_data(owner).is_none_or(|data| {
                data.get("LaunchTemplate").is_some() || data.entries().iter().any(|entry| entry.key.starts_with("Fn::"))
            });
            let is_whole = is_of_type(owner, INSTANCE) || !stack.launched_from(owner).is_empty();
            return if is_whole && !has_template { Self::Missing } else { Self::Unknown };
        };
        let only_resource = |node: Node| stack.resource_in(node.scalars().first()?.text()?);
        let profile = stack.document.value(written).and_then(only_resource);
        let role = profile.and_then(|profile| stack.value(profile, &["Properties", "Roles"])).and_then(only_resource);
        role.filter(|role| is_of_type(role, "AWS::IAM::Role")).map_or(Self::Unknown, Self::Role)
    }
}

impl IamRequest<'_> {
    pub fn may_be_allowed(&self, role: &Entry, stack: &Stack) -> bool {
        let managed = stack.value(role, &["Properties", "ManagedPolicyArns"]);
        let may_allow = |arn: &Node| {
            let actions = arn.text().and_then(managed_policies::actions_of);
            actions.is_none_or(|mut actions| actions.any(|action| matches(action, self.action)))
        };
        if managed.is_some_and(|arns| !arns.is_empty() && arns.one_or_many().iter().any(may_allow)) {
            return true;
        }
        // A policy that names the role, and the policy of the bucket or secret, count too.
        let of_resource = self.resource.into_iter().flat_map(|resource| stack.users_of(resource));
        let holders = [role].into_iter().chain(stack.users_of(role)).chain(of_resource.filter(is_resource_policy));
        holders
            .filter_map(|holder| holder.node.get("Properties"))
            .any(|properties| self.is_granted_in(properties, stack))
    }

    /// Whether a policy of the role names the bucket. That shows that the role reaches it only through its policies.
    pub fn has_bucket_named_by(&self, role: &Entry, stack: &Stack) -> bool {
        let names_it = |node: &Node| {
            let path = node.text().and_then(|arn| arn.split_once(":s3:::")).map(|(_, path)| path);
            path.is_some_and(|path| path.split('/').next() == Some(self.name))
        };
        let holders = [role].into_iter().chain(stack.users_of(role));
        holders.filter_map(|holder| stack.value(holder, &["Properties"])).any(|properties| properties.any(&names_it))
    }

    fn is_granted_in(&self, node: &Node, stack: &Stack) -> bool {
        let is_opaque = |entry: &Entry| {
            matches!(&*entry.key, "NotAction" | "Fn::Transform")
                || (matches!(&*entry.key, "PolicyDocument" | "Statement")
                    && (entry.node.text().is_some() || entry.node.get("Ref").is_some()))
        };
        let Some(actions) = node.get("Action") else {
            return node.entries().iter().any(is_opaque)
                || node.children().any(|child| self.is_granted_in(child, stack));
        };
        let texts = |node: &Node| {
            let value = stack.document.value(node)?;
            Some(value.scalars().into_iter().filter_map(Node::text).map(str::to_owned).collect::<Vec<_>>())
        };
        let has_action = texts(actions)
            .is_none_or(|actions| actions.iter().any(|action| !is_known(action) || matches(action, self.action)));
        let arns = || node.get("Resource").and_then(texts);
        let has_resource = || arns().is_none_or(|arns| arns.iter().any(|arn| self.may_be_covered_by(arn, stack)));
        node.get_text("Effect") != Some("Deny") && has_action && has_resource()
    }

    /// Only S3's objects are distinguished: their ARN needs the right bucket, and a key after it.
    fn may_be_covered_by(&self, arn: &str, stack: &Stack) -> bool {
        // These actions cannot be limited to a resource.
        let is_for_all = ["ec2:Describe", "autoscaling:Describe", "elasticloadbalancing:Describe"];
        if is_for_all.iter().any(|start| self.action.starts_with(start)) && !self.action.ends_with("Attribute") {
            return !arn.starts_with("arn:") || arn.ends_with(":*") && !arn.contains('/');
        } else if !matches!(self.action, "s3:GetObject" | "s3:PutObject") || arn == "*" {
            return true;
        }
        let is_bucket = |resource: &&Entry| is_of_type(resource, "AWS::S3::Bucket");
        let bucket = named_in(arn).filter_map(|name| stack.document.resource(name)).find(is_bucket);
        let has_key = arn.contains(['/', '*']) || (bucket.is_none() && !arn.contains(":s3:::"));
        // CloudFormation makes up the name of such a bucket, so only a reference or a pattern can give it.
        let is_unnamed = self.resource.is_some_and(|wanted| wanted.node.at(&["Properties", "BucketName"]).is_none());
        let written = arn.split_once(":s3:::").and_then(|(_, rest)| rest.split('/').next());
        let has_own_name = written.is_some_and(|name| !name.contains('*') && !name.starts_with('<'));
        let is_other =
            bucket.zip(self.resource).map_or(is_unnamed && has_own_name, |(named, wanted)| named.key != wanted.key);
        let written = written.filter(|name| is_known(name) && is_known(self.name));
        let is_other_key = arn.split_once('/').is_some_and(|(_, pattern)| !may_match_key(pattern, self.key));
        has_key && !is_other && !is_other_key && written.is_none_or(|pattern| matches(pattern, self.name))
    }
}

fn is_resource_policy(resource: &&Entry) -> bool {
    is_of_type(resource, "AWS::S3::BucketPolicy") || is_of_type(resource, "AWS::SecretsManager::ResourcePolicy")
}

/// Where either has a placeholder, a variable or an escape, only the text before it is compared.
fn may_match_key(pattern: &str, key: &str) -> bool {
    let plain_start = |text: &str| {
        let known = text.split(UNKNOWN_MARK).next().unwrap_or_default();
        known.split(['%', '+', '$', '{', '*', '?']).next().unwrap_or_default().to_lowercase()
    };
    let (allowed, wanted) = (plain_start(pattern), plain_start(key));
    let goes_on = |start: &str, whole: &str| whole.is_empty() || start != whole.to_lowercase();
    allowed == wanted
        || goes_on(&allowed, pattern) && wanted.starts_with(&allowed)
        || goes_on(&wanted, key) && allowed.starts_with(&wanted)
}

/// Whether an IAM pattern may match. Whatever follows the first wildcard is taken to match.
fn matches(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.to_lowercase(), text.to_lowercase());
    pattern.split_once(['*', '?']).map_or(pattern == text, |(start, _)| text.starts_with(start))
}
