//! Whether CloudFormation replaces the instances of one resource.

use super::properties::{RESTARTING, ROLLING, replacing};
use super::values::{Comparison, Difference, Side, deployed};
use cfn_boot_analysis::read::{GROUP, INSTANCE, LAUNCH_TEMPLATE, is_of_type, named_in};
use cfn_boot_template::{Entry, Node};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Replaced,
    MayBeReplaced,
    /// Stopped and started.
    Restarted,
    /// Only instances that are launched later get the new properties.
    Outdated,
    Untouched,
}

pub struct Consequence {
    pub fate: Fate,
    pub reasons: Vec<String>,
}

/// The property that differs most, among some of one resource.
#[derive(Default)]
struct Changed {
    property: &'static str,
    difference: Difference,
}

impl Changed {
    fn among(comparison: &Comparison, resource: &str, properties: &'static str) -> Self {
        let each = properties
            .split(' ')
            .map(|property| Self { property, difference: comparison.property(resource, property) });
        each.fold(Self::default(), Self::or)
    }

    fn or(self, other: Self) -> Self {
        if other.difference > self.difference { other } else { self }
    }

    /// `None` if nothing differs. `effect` is what a change does.
    fn outcome(&self, fate: Fate, effect: &str) -> Option<Consequence> {
        let property = self.property;
        let (fate, reason) = match &self.difference {
            Difference::None | Difference::LookedUp(_) => return None,
            Difference::Certain => (fate, format!("{property} changes, {effect}")),
            Difference::Possible(why) => (
                if fate == Fate::Replaced { Fate::MayBeReplaced } else { fate },
                format!("{property} may change, {effect} ({why})"),
            ),
        };
        Some(Consequence { fate, reasons: vec![reason] })
    }

    /// A warning that a value from Parameter Store could still replace the instances.
    fn caveat(&self) -> Option<String> {
        let Difference::LookedUp(name) = &self.difference else { return None };
        Some(format!(
            "{name} comes from Parameter Store, which this plan does not read; \
             if the value there has changed since the last deployment, the update replaces the instances"
        ))
    }
}

/// `old` is an instance, a group, or a launch template whose users are not in the template. `new` has the same name.
pub fn outcome(comparison: &Comparison, old: &Entry, new: &Entry) -> Consequence {
    let name = &*new.key;
    let resource_type = new.node.get_text("Type").unwrap_or_default();
    let unknown = |reason: String| Consequence { fate: Fate::MayBeReplaced, reasons: vec![reason] };
    if !is_of_type(old, resource_type) {
        return unknown("its Type changes, which CloudFormation refuses; give it a new logical id".to_owned());
    }
    match resource_type {
        INSTANCE => instance(comparison, name),
        GROUP => group(comparison, new),
        _ if comparison.in_resource(name, &["Properties"]).is_none() => untouched(),
        _ => unknown("its properties change, and no instance or Auto Scaling group in the template uses it".to_owned()),
    }
}

fn untouched() -> Consequence {
    Consequence { fate: Fate::Untouched, reasons: Vec::new() }
}

fn instance(comparison: &Comparison, name: &str) -> Consequence {
    let tenancy = comparison.property(name, "Tenancy").at_most_possible("that depends on the two tenancies");
    let replacing = Changed::among(comparison, name, replacing(INSTANCE).unwrap_or_default().always)
        .or(Changed { property: "BlockDeviceMappings", difference: block_devices(comparison, name) })
        .or(Changed { property: "Tenancy", difference: tenancy });
    if let Some(outcome) = replacing.outcome(Fate::Replaced, "which replaces the instance") {
        return outcome;
    }
    let effect = "which stops and starts the instance (or replaces it, if its root volume is not on EBS)";
    let mut outcome =
        Changed::among(comparison, name, RESTARTING).outcome(Fate::Restarted, effect).unwrap_or_else(untouched);
    outcome.reasons.extend(pinned_version(comparison, name).into_iter().chain(replacing.caveat()));
    outcome
}

/// `DeleteOnTermination` is the only setting that can change in place.
fn block_devices(comparison: &Comparison, name: &str) -> Difference {
    fn stripped(node: &Node) -> Node {
        let kept = node.entries().iter().filter(|entry| &*entry.key != "DeleteOnTermination");
        let kept = kept.map(|entry| Entry { node: stripped(&entry.node), ..entry.clone() });
        match node.items() {
            Some(items) => Node::list(items.iter().map(stripped).collect(), node.position),
            None if node.is_map() => Node::map(kept.collect(), node.position),
            None => node.clone(),
        }
    }
    let [old, new] =
        comparison.sides(name, &["Properties", "BlockDeviceMappings"]).map(|side| side.value.as_ref().map(stripped));
    match comparison.property(name, "BlockDeviceMappings") {
        Difference::Certain => comparison.values(old.as_ref(), new.as_ref()),
        other => other,
    }
}

fn group(comparison: &Comparison, group: &Entry) -> Consequence {
    let name = &*group.key;
    let identity = Changed::among(comparison, name, replacing(GROUP).unwrap_or_default().always);
    let mixed = ["Properties", "MixedInstancesPolicy", "LaunchTemplate", "LaunchTemplateSpecification"];
    let rest_of_mixed = comparison
        .property(name, mixed[1])
        .at_most_possible("AWS does not document which of its settings replace instances");
    let launch = Changed::among(comparison, name, ROLLING)
        .or(Changed { property: "LaunchTemplate", difference: comparison.in_resource(name, &mixed) })
        .or(Changed { property: mixed[1], difference: rest_of_mixed });
    let policy = Side::new(comparison.new, (Some(&group.node), &["UpdatePolicy"]));
    let by_policy = match policy.value.as_ref().and_then(replacing_policy) {
        _ if policy.is_undecided || policy.value.as_ref().is_some_and(is_policy_unknown) => launch
            .outcome(Fate::MayBeReplaced, "and the UpdatePolicy depends on a value that is not known; pass it with -p"),
        Some(policy) => launch.outcome(Fate::Replaced, &format!("so {policy} replaces the instances")),
        None => Changed::among(comparison, name, "VPCZoneIdentifier")
            .outcome(Fate::MayBeReplaced, "and Auto Scaling replaces the instances that are in the wrong subnets")
            .or_else(|| launch.outcome(Fate::Outdated, "but the group has no UpdatePolicy that replaces instances")),
    };
    let outcomes = [identity.outcome(Fate::Replaced, "which replaces the group"), by_policy];
    let first = outcomes.into_iter().flatten().min_by_key(|outcome| outcome.fate != Fate::Replaced);
    first.unwrap_or_else(|| {
        let caveat = launch.caveat().filter(|_| policy.value.as_ref().and_then(replacing_policy).is_some());
        let pinned = pinned_version(comparison, name);
        let fate = if pinned.is_some() { Fate::Outdated } else { Fate::Untouched };
        Consequence { fate, reasons: pinned.into_iter().chain(caveat).collect() }
    })
}

fn replacing_policy(policy: &Node) -> Option<&'static str> {
    let replaces_group = policy.at(&["AutoScalingReplacingUpdate", "WillReplace"]).is_some_and(Node::is_true);
    let others = ["AutoScalingRollingUpdate", "AutoScalingInstanceRefresh"];
    replaces_group.then_some("AutoScalingReplacingUpdate").or(others.into_iter().find(|key| policy.get(key).is_some()))
}

fn is_policy_unknown(policy: &Node) -> bool {
    let is_open = |part: &Node| part.any(&Node::is_unknown) && replacing_policy(policy).is_none();
    policy.is_unknown() || policy.get("AutoScalingReplacingUpdate").is_some_and(is_open)
}

/// The launch template gets a new version, and this resource goes on using another.
fn pinned_version(comparison: &Comparison, name: &str) -> Option<String> {
    let [_, properties] = comparison.sides(name, &["Properties"]);
    let properties = properties.value?;
    let id = properties.find("LaunchTemplateId").or(properties.find("LaunchTemplateName"))?.node.text()?;
    let template = named_in(id).find_map(|name| deployed(comparison.new, name))?;
    let is_changed = comparison.property(&template.key, "LaunchTemplateData") == Difference::Certain;
    let name = &template.key;
    (is_changed && is_of_type(template, LAUNCH_TEMPLATE)).then(|| {
        format!("{name} gets a new version, but Version does not change; use Fn::GetAtt {name}.LatestVersionNumber")
    })
}
