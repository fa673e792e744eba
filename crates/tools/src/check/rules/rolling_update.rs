use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::Place;
use cfn_boot_template::{Entry, Node};

pub const RULE: Definition = Definition {
    reason: "With `WaitOnResourceSignals` and no `PauseTime`, each batch gets 5 minutes, whatever the \
        CreationPolicy allows. `MinInstancesInService` has to be below `MaxSize`.",
    frame: Frame::Template,
    bad: "Resources:
  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    CreationPolicy: {ResourceSignal: {Timeout: PT15M}}
    UpdatePolicy: {AutoScalingRollingUpdate: {WaitOnResourceSignals: true}}",
    good: Good::Replace("true}}", "true, PauseTime: PT15M}}"),
    checks: &[ForEach::Resource(check)],
};

fn check(resource: &Entry, lint: &mut Lint) {
    let stack = lint.stack;
    let Some(entry) = resource.node.entry("UpdatePolicy") else { return };
    let Some(policy) = stack.value(resource, &["UpdatePolicy", "AutoScalingRollingUpdate"]) else { return };
    let place_of = |key| Place::in_resource(resource, policy.entry(key).unwrap_or(entry));
    if policy.get("WaitOnResourceSignals").is_some_and(Node::is_true) {
        match policy.get_text("PauseTime") {
            None => lint.report(&place_of("WaitOnResourceSignals"), "with no PauseTime, an update waits only 5 minutes for each signal; set it to the time that a boot may take"),
            Some("PT0S" | "PT0M") => lint.report(&place_of("PauseTime"), "an update waits no time for the signals, so it fails; set the time that a boot may take"),
            Some(_) => {}
        }
    }
    let in_service = policy.get_text("MinInstancesInService").and_then(|number| number.parse::<u64>().ok());
    let Some((least, most)) = in_service.zip(stack.number(resource, &["Properties", "MaxSize"])) else { return };
    if least >= most && least > 0 {
        let message = format!(
            "{least} is not below the MaxSize of {most}, so no instance can be replaced; lower it, or raise MaxSize"
        );
        lint.report(&place_of("MinInstancesInService"), message);
    }
}
