use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::read::{GROUP, INSTANCE, Place, WAIT_CONDITION, is_among, is_for_launches};
use cfn_boot_template::{AUTHENTICATION_KEY, Entry, INIT_KEY, KeyPath, Node, nearest};

pub const RULE: Definition = Definition {
    reason: "`Metadata`, `CreationPolicy` and `UpdatePolicy` go beside `Properties`, and `UserData` inside it. A \
        CreationPolicy belongs to the instance or the group, not to a launch template.",
    frame: Frame::Server,
    bad: "Properties:
  ImageId: ami-0123
  CreationPolicy: {ResourceSignal: {Timeout: PT10M}}",
    good: Good::Text(
        "Properties:
  ImageId: ami-0123
CreationPolicy: {ResourceSignal: {Timeout: PT10M}}",
    ),
    checks: &[ForEach::Resource(check), ForEach::Template(at_the_top)],
};

const ATTRIBUTES: [&str; 3] = ["Metadata", "CreationPolicy", "UpdatePolicy"];
const KEYS: [(&[&str], &[&str]); 4] = [
    (&["CreationPolicy"], &["ResourceSignal", "AutoScalingCreationPolicy"]),
    (&["CreationPolicy", "ResourceSignal"], &["Count", "Timeout"]),
    (&["UpdatePolicy"], &["AutoScalingRollingUpdate", "AutoScalingReplacingUpdate", "AutoScalingScheduledAction"]),
    (
        &["UpdatePolicy", "AutoScalingRollingUpdate"],
        &[
            "WaitOnResourceSignals",
            "PauseTime",
            "MaxBatchSize",
            "MinInstancesInService",
            "MinSuccessfulInstancesPercent",
            "MinActiveInstancesPercent",
            "SuspendProcesses",
        ],
    ),
];

fn check(resource: &Entry, lint: &mut Lint) {
    let kind = resource.node.get_text("Type").unwrap_or_default();
    let is_launch_template = is_for_launches(resource);
    if !is_launch_template && ![INSTANCE, GROUP, WAIT_CONDITION].contains(&kind) {
        return;
    }
    let mut report = |entry: &Entry, advice: &str| {
        // CloudFormation refuses a resource with an attribute that it does not know, unless a macro takes it away.
        let is_refused = resource.node.entry(&entry.key).is_some_and(|own| own.position == entry.position)
            && !ATTRIBUTES.contains(&&*entry.key)
            && !lint.stack.document.may_add("");
        let effect = if is_refused { "is refused" } else { "has no effect" };
        lint.report_sure_if(
            is_refused,
            &Place::in_resource(resource, entry),
            format!("{} {effect} here; {advice}", entry.key),
        )
    };
    let misspelled = |entry: &Entry, known: &[&str]| {
        let meant = nearest(&entry.key, known.iter().copied()).filter(|meant| *meant != &*entry.key)?;
        Some(format!("did you mean {meant}?"))
    };
    for entry in resource.node.entries() {
        match &*entry.key {
            "UserData" => report(entry, "move it into Properties"),
            INIT_KEY | AUTHENTICATION_KEY => report(entry, "move it into Metadata"),
            "CreationPolicy" | "UpdatePolicy" if is_launch_template => {
                report(entry, "move it to the group or the instance")
            }
            _ => misspelled(entry, &ATTRIBUTES).into_iter().for_each(|advice| report(entry, &advice)),
        }
    }
    let (properties, data) = (resource.node.get("Properties"), resource.node.at(&["Properties", "LaunchTemplateData"]));
    for entry in [properties, data].into_iter().flatten().flat_map(Node::entries) {
        match &*entry.key {
            key if ATTRIBUTES.contains(&key) || key == INIT_KEY => report(entry, "it belongs beside Properties"),
            "UserData" if data.is_some_and(|data| data.get("UserData").is_none()) => {
                report(entry, "move it into LaunchTemplateData")
            }
            _ => misspelled(entry, &["UserData"]).into_iter().for_each(|advice| report(entry, &advice)),
        }
    }
    let entries_at = |path: &[&str]| resource.node.at(path).into_iter().flat_map(Node::entries);
    for entry in entries_at(&["Metadata"])
        .filter(|entry| is_among(&entry.key, "CreationPolicy UpdatePolicy UserData Properties"))
    {
        report(entry, "move it out of Metadata");
    }
    for (path, known) in KEYS {
        for entry in entries_at(path).filter(|entry| !known.contains(&&*entry.key)) {
            let is_too_high =
                KEYS.iter().any(|(deeper, keys)| deeper.len() > path.len() && keys.contains(&&*entry.key));
            let advice = misspelled(entry, known).or(is_too_high.then(|| format!("it belongs under {}", known[0])));
            advice.into_iter().for_each(|advice| report(entry, &advice));
        }
    }
}

/// The template's own `Metadata` is not any resource's.
fn at_the_top(lint: &mut Lint) {
    let document = lint.stack.document;
    let init = document.root.get("Metadata").and_then(|metadata| metadata.entry(INIT_KEY));
    if let Some(init) = init.filter(|_| document.is_template() && lint.stack.metadata.is_empty()) {
        let message = "cfn-init does not read the template's own Metadata; move this into the instance's";
        lint.report(&Place::of_key(init, KeyPath::default()), message);
    }
}
