use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::instances_of;
use cfn_boot_analysis::read::{GROUP, INSTANCE, Place, WAIT_CONDITION, is_of_type};
use cfn_boot_template::{Entry, KeyPath};

pub const RULE: Definition = Definition {
    reason: "CloudFormation counts one signal for each ID, which is the instance ID unless you pass `--id`. An Auto \
        Scaling group starts `DesiredCapacity` instances, or `MinSize` if that is not set. The finding is only a \
        warning if code outside the template could send more signals.",
    frame: Frame::Template,
    bad: "Resources:
  Group:
    Type: AWS::AutoScaling::AutoScalingGroup
    CreationPolicy: {ResourceSignal: {Count: 3, Timeout: PT10M}}
    Properties: {MinSize: 2, MaxSize: 4}",
    good: Good::Replace("3,", "2,"),
    checks: &[ForEach::Resource(broken_functions), ForEach::Waiter(check)],
};

/// Where it is written how many signals are awaited, and for how long.
const SETTINGS: [&[&str]; 7] = [
    &["CreationPolicy"],
    &["UpdatePolicy"],
    &["Properties", "Count"],
    &["Properties", "Handle"],
    &["Properties", "Timeout"],
    &["Properties", "DesiredCapacity"],
    &["Properties", "MinSize"],
];

fn broken_functions(resource: &Entry, lint: &mut Lint) {
    let stack = lint.stack;
    for node in SETTINGS.iter().filter_map(|path| resource.node.at(path)).filter(|_| stack.takes_signals(resource)) {
        let broken = stack.document.broken_functions(node).into_iter();
        lint.findings.extend(broken.map(|finding| finding.under(KeyPath::of(&[&resource.key]))));
    }
}

fn check(waiter: &Entry, lint: &mut Lint) {
    let stack = lint.stack;
    let is_condition = is_of_type(waiter, WAIT_CONDITION);
    let has_policy = stack.value(waiter, &["CreationPolicy", "ResourceSignal"]).is_some();
    let Some(entry) = waiter.node.entry("CreationPolicy").filter(|_| has_policy).or(is_condition.then_some(waiter))
    else {
        return;
    };
    let written = stack.value(waiter, &["CreationPolicy", "ResourceSignal", "Count"]);
    let written = written.or_else(|| stack.value(waiter, &["Properties", "Count"]).filter(|_| is_condition));
    let Some(count) = written.as_ref().map_or(Some(1), |count| count.text()?.trim().parse::<u64>().ok()) else {
        return;
    };
    let senders = lint.signals.senders_to(waiter);
    let has_others = || lint.signals.has_other_senders(waiter, None, stack);
    let own =
        (is_of_type(waiter, GROUP) || is_of_type(waiter, INSTANCE)).then(|| instances_of(waiter, stack)).flatten();
    let Some(most) = senders.map_or(own, |senders| senders.most_signals()) else { return };
    let shared_id = senders.and_then(|senders| senders.shared_id.clone());
    let percent = ["CreationPolicy", "AutoScalingCreationPolicy", "MinSuccessfulInstancesPercent"];
    let is_enough = |percent: u64| most.saturating_mul(100) >= count.saturating_mul(percent);
    if most >= count
        || stack.document.is_left_out(waiter)
        || stack
            .value(waiter, &percent)
            .is_some_and(|percent| percent.text().and_then(|text| text.parse().ok()).is_none_or(is_enough))
        || has_others()
    {
        return;
    }
    let is_sure = most > 0 && senders.is_some_and(|senders| !senders.has_unseen);
    let (place, problem) = match shared_id {
        Some(id) => (
            id,
            format!(
                "all instances send this id, which counts once, but {} waits for {count} signals, so the stack will time out; remove it",
                waiter.key
            ),
        ),
        None => {
            let place = written.map_or_else(
                || Place::in_resource(waiter, entry),
                |count| Place::new(&count, KeyPath::of(&[&waiter.key])),
            );
            let limit = if own == Some(most) {
                format!("the number of instances is {most}")
            } else {
                format!("only {most} can come")
            };
            (place, format!("Count is {count}, but {limit}, so the stack will time out; make them equal"))
        }
    };
    lint.report_sure_if(is_sure, &place, problem);
}
