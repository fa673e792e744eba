use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent, Recipient, SentSignal};
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_template::Fact;

pub const RULE: Definition = Definition {
    reason: "CloudFormation counts the first signal of an instance. If that is SUCCESS, a failure after it is \
        never seen.",
    frame: Frame::Script,
    bad: "#!/bin/bash
/opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}
/opt/aws/bin/cfn-init --stack ${AWS::StackName} --resource Server --region ${AWS::Region}",
    good: Good::Text(
        "#!/bin/bash
/opt/aws/bin/cfn-init --stack ${AWS::StackName} --resource Server --region ${AWS::Region}
/opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}",
    ),
    checks: &[ForEach::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    let signals = boot.signals(lint.stack);
    let mut sure = signals
        .iter()
        .filter(|signal| signal.event.runs == Fact::Yes && !signal.call.has(Flag::Id) && !signal.run.is_tested);
    let Some(first) = sure.next() else { return };
    let name = |signal: &SentSignal| match signal.target {
        Recipient::Resource(entry) | Recipient::Handle(entry) => Some(entry.key.clone()),
        Recipient::Unknown => None,
    };
    let Some(target) = name(first) else { return };
    let later_init =
        boot.events[first.index + 1..].iter().filter_map(BootEvent::call).find(|(_, call)| call.tool == Tool::Init);
    let is_later_result = |signal: &SentSignal| {
        signal.index > first.index && !signal.is_always_failure() && name(signal).as_ref() == Some(&target)
    };
    if first.is_always_failure() && signals.iter().any(is_later_result) {
        let message =
            "this sends FAILURE on every boot, before the real result; send it from a trap on ERR, or after ||";
        lint.report(&first.run.place(), message);
    } else if let Some(second) = sure.find(|second| name(second).as_ref() == Some(&target)) {
        let message =
            format!("{target} has been signalled already, so this result is ignored; signal once, at the end");
        lint.report(&second.run.place(), message);
    } else if later_init.is_some()
        && signals.len() == 1
        && !boot.events[..=first.index].iter().filter_map(BootEvent::call).any(|(_, call)| call.tool.applies())
    {
        let message = "this signals before cfn-init has run, so a failed step does not fail the stack; signal after it";
        lint.report(&first.run.place(), message);
    }
}
