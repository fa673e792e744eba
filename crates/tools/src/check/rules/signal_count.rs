use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{GROUP, INSTANCE, Place, WAIT_CONDITION, is_of_type};
use cfn_boot_runtime::flags::Flag;
use cfn_boot_template::{Entry, KeyPath};

pub const RULE: Definition = Definition {
    reason: "Each instance counts once. A group starts `DesiredCapacity` instances, or else `MinSize`.",
    frame: Frame::Template,
    bad: "Resources:
  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    CreationPolicy: {ResourceSignal: {Count: 3, Timeout: PT10M}}
    Properties: {MinSize: 2, MaxSize: 4}",
    good: Good::Replace("3,", "2,"),
    checks: &[ForEach::Resource(check), ForEach::Boot(wait_conditions)],
};

fn check(resource: &Entry, lint: &mut Lint) {
    let stack = lint.stack;
    let Some(policy) = resource.node.entry("CreationPolicy") else { return };
    let Some(signal) = stack.value(resource, &["CreationPolicy", "ResourceSignal"]) else { return };
    let size =
        if resource.node.at(&["Properties", "DesiredCapacity"]).is_some() { "DesiredCapacity" } else { "MinSize" };
    let instances = if is_of_type(resource, GROUP) {
        stack.number(resource, &["Properties", size])
    } else {
        is_of_type(resource, INSTANCE).then_some(1)
    };
    let count = signal.get("Count").map_or(Some(1), |count| count.text()?.parse::<u64>().ok());
    // A script can send several signals, each with an id of its own.
    let names_id = |text: &str| text.contains("--id ") || text.contains("--unique-id");
    let has_ids = || resource.node.any(&|node| node.text().is_some_and(names_id));
    if let Some((count, instances)) = count.zip(instances).filter(|(count, instances)| count > instances && !has_ids())
    {
        let place = signal.get("Count").map_or_else(
            || Place::in_resource(resource, policy),
            |count| Place::new(count, KeyPath::of(&[&resource.key])),
        );
        lint.report(&place, format!("Count is {count}, but the number of instances is {instances}, so the stack will time out; make them equal"));
    }
}

fn wait_conditions(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let Some(instance) = boot.owner.filter(|owner| is_of_type(owner, INSTANCE)) else { return };
    let signals = boot.signals(stack);
    let Some(signal) = signals.first().filter(|_| signals.iter().all(|signal| !signal.call.has(Flag::Id))) else {
        return;
    };
    let Some(condition) = signal.waiter(stack).filter(|waiter| is_of_type(waiter, WAIT_CONDITION)) else { return };
    let count = stack.count_of(condition);
    let may_signal = |other: &Entry| other.key != instance.key && other.node.find("UserData").is_some();
    if let Some(count) = count.filter(|count| *count > 1 && !stack.document.resources().iter().any(may_signal)) {
        let message = format!(
            "{} waits for {count} signals, but only this instance sends one; set its Count to 1",
            condition.key
        );
        lint.report(&signal.run.place(), message);
    }
}
