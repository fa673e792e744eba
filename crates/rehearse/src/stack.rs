//! The stack that a rehearsal pretends to be in.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::waiting::{self, Waiting};
use cfn_boot_template::model::Location;
use cfn_boot_template::{Document, Entry, Finding, Inputs, JsonStyle, Node, Rule};

pub const INSTANCE_ID: &str = "i-0123456789abcdef0";
/// The default for `AWS::AccountId`.
const MADE_UP_ACCOUNT: &str = "123456789012";
const INSTANCE: &str = "AWS::EC2::Instance";
const GROUP: &str = "AWS::AutoScaling::AutoScalingGroup";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Stack {
    pub name: String,
    pub id: String,
    /// Whether the flags gave the name. If not, user data may have the real name written out.
    pub is_named: bool,
    pub region: String,
    /// The same for the region.
    pub is_region_named: bool,
    pub account: String,
    /// Whether the template uses an account id that the flags do not give.
    pub is_account_made_up: bool,
    /// The resource that the instance is, or belongs to.
    pub own: String,
    /// Without a template, there is only the instance's own.
    pub resources: BTreeMap<String, Resource>,
    pub has_template: bool,
    pub others_waiting: Waiting,
    /// Whether the instance has only IMDSv2.
    pub requires_token: bool,
    /// The values that stand for those of a deployment.
    pub invented: Inputs,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Resource {
    /// JSON text.
    pub metadata: Option<String>,
    /// Why the metadata cannot be resolved.
    pub problems: BTreeSet<String>,
    /// Whether CloudFormation waits for a signal to it.
    pub waits: bool,
    pub timeout_seconds: Option<u64>,
    /// How many signals it waits for, if this one instance has to send them all.
    pub signals_wanted: Option<usize>,
    /// Whether it is an instance or a group, whose signals have an instance id as their id.
    pub has_instances: bool,
}

impl Stack {
    /// Gives a plausible value to each pseudo parameter that `inputs` lacks. `name` is the default for the stack's.
    pub fn new(inputs: &mut Inputs, name: &str, template: &str) -> Self {
        waiting::replace_real_handles(inputs);
        let is_named = inputs.contains_key("AWS::StackName");
        let is_region_named = inputs.contains_key("AWS::Region");
        let is_account_made_up = !inputs.contains_key("AWS::AccountId") && template.contains("AWS::AccountId");
        let mut value =
            |key: &str, default: &str| inputs.entry(key.to_owned()).or_insert_with(|| default.to_owned()).clone();
        let (name, region) = (value("AWS::StackName", name), value("AWS::Region", "us-east-1"));
        let (account, partition) =
            (value("AWS::AccountId", MADE_UP_ACCOUNT), cfn_boot_template::partition_of(&region).0);
        let id = format!(
            "arn:{partition}:cloudformation:{region}:{account}:stack/{name}/00000000-0000-0000-0000-000000000000"
        );
        value("AWS::NotificationARNs", "");
        Self {
            id: value("AWS::StackId", &id),
            name,
            is_named,
            is_region_named,
            region,
            account,
            is_account_made_up,
            own: "Instance".to_owned(),
            ..Self::default()
        }
    }

    /// `owner` is the resource that has the user data or the metadata. Returns the secrets in the metadata.
    pub fn read_resources(&mut self, template: &Document, owner: &str) -> BTreeSet<String> {
        let mut secrets = BTreeSet::new();
        for entry in template.resources().iter().filter(|entry| !template.is_left_out(entry)) {
            let policy = |path: &[&str]| template.value(entry.node.at(path)?);
            let rolls = policy(&["UpdatePolicy", "AutoScalingRollingUpdate", "WaitOnResourceSignals"]);
            let timeout = policy(&["CreationPolicy", "ResourceSignal", "Timeout"]);
            let timeout = timeout.and_then(|time| time.text()?.parse::<jiff::SignedDuration>().ok());
            let count = policy(&["CreationPolicy", "ResourceSignal", "Count"]);
            let count = count.and_then(|count| count.text()?.parse().ok());
            let (wants_none, kind) = (count == Some(0), entry.node.get_text("Type"));
            let mut resource = Resource {
                waits: (entry.node.at(&["CreationPolicy", "ResourceSignal"]).is_some() && !wants_none)
                    || rolls.is_some_and(|waits| waits.is_true()),
                timeout_seconds: timeout.and_then(|time| time.as_secs().try_into().ok()),
                signals_wanted: count.filter(|_| kind == Some(INSTANCE)),
                has_instances: matches!(kind, Some(GROUP | INSTANCE)),
                ..Resource::default()
            };
            match entry.node.get("Metadata").map(|_| template.metadata(Some(entry))) {
                Some(Ok(resolved)) => {
                    resource.problems = problems_in(&resolved.findings);
                    resource.metadata = Some(resolved.metadata.to_json(JsonStyle::Verbatim));
                    secrets.extend(resolved.secrets);
                }
                Some(Err(finding)) => _ = resource.problems.insert(finding.message),
                None => {}
            }
            self.resources.insert(entry.key.to_string(), resource);
        }
        let launcher = template.resources().iter().find(|entry| launches(entry, owner) && !template.is_left_out(entry));
        self.own = launcher.map_or(owner, |entry| &entry.key).to_owned();
        self.has_template = true;
        self.others_waiting = Waiting::read(template);
        let tokens = template.resource(owner).and_then(|owner| owner.node.get("Properties")?.find("HttpTokens"));
        let tokens = tokens.and_then(|entry| template.value(&entry.node));
        self.requires_token = tokens.is_some_and(|value| value.text() == Some("required"));
        secrets
    }

    pub fn is_called(&self, name: &str) -> bool {
        let could_be =
            !self.is_named && !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        name == self.name || name == self.id || could_be
    }

    /// Whether its name has the made-up account in it. If it exists, it is somebody else's.
    pub fn has_made_up(&self, location: &Location) -> bool {
        self.is_account_made_up && location.to_string().contains(&self.account)
    }

    pub fn waiting(&self) -> Vec<&str> {
        self.resources.iter().filter(|(_, resource)| resource.waits).map(|(name, _)| name.as_str()).collect()
    }
}

/// Whether the resource starts instances from the launch template or configuration `name`.
pub fn launches(resource: &Entry, name: &str) -> bool {
    let properties = resource.node.get("Properties").map(Node::entries).unwrap_or_default();
    let is_launch = |key: &str| key.starts_with("Launch") || key == "MixedInstancesPolicy";
    matches!(resource.node.get_text("Type"), Some(GROUP | INSTANCE))
        && properties
            .iter()
            .any(|entry| is_launch(&entry.key) && entry.node.any(&|node| node.get_text("Ref") == Some(name)))
}

/// Each missing value and each broken function, once.
pub fn problems_in(findings: &[Finding]) -> BTreeSet<String> {
    let stops = |rule| matches!(rule, Rule::UnknownValue | Rule::UndecidedCondition | Rule::Function);
    findings.iter().filter(|finding| stops(finding.rule)).map(|finding| finding.message.clone()).collect()
}
