use std::collections::BTreeSet;

use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, Recipient};
use cfn_boot_analysis::read::{CommandRun, Role, is_for_launches};
use cfn_boot_runtime::flags::{Flag, Tool};

pub const RULE: Definition = Definition {
    reason: "CloudFormation ignores a signal for a resource that has no CreationPolicy, or for a wait handle that no \
        wait condition uses. Signal the Auto Scaling group, not its launch template.",
    frame: Frame::Server,
    bad: "Properties:
  UserData: !Base64
    Fn::Sub: |
      #!/bin/sh
      cfn-boot run --stack ${AWS::StackName} --resource Server --timeout 8m -- true",
    good: Good::Replace("Properties:", "CreationPolicy: {ResourceSignal: {Timeout: PT10M}}\nProperties:"),
    checks: &[ForEach::Boot(check), ForEach::Call(in_file)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let (signals, mut reported) = (boot.signals(stack), BTreeSet::new());
    let launched = boot.owner.map(|owner| stack.launched_from(owner)).unwrap_or_default();
    let is_alone = !boot.has_unseen() && !signals.iter().any(|signal| signal.may_be_awaited(stack));
    for signal in &signals {
        let mut is_sure = false;
        let message = match signal.target {
            Recipient::Handle(handle) if signal.waiter(stack).is_none() => {
                format!("no wait condition uses {}, so a failed boot will not fail the stack; add one", handle.key)
            }
            Recipient::Resource(resource) if signal.run.script.role == Role::File && is_for_launches(resource) => {
                continue;
            }
            Recipient::Resource(resource) if !stack.takes_signals(resource) => {
                let mut users = launched.iter().copied().chain(stack.users_of(resource));
                match (users.find(|user| stack.waits(user)), launched.first().filter(|_| is_for_launches(resource))) {
                    (Some(waiter), _) => {
                        is_sure = is_alone
                            && launched.iter().any(|own| own.key == waiter.key)
                            && waiter.node.get("CreationPolicy").is_some()
                            && !lint.signals.has_other_senders(waiter, boot.owner, stack);
                        format!(
                            "{} waits for no signal; signal {}, which does, and times out without it",
                            resource.key, waiter.key
                        )
                    }
                    (None, group) => format!(
                        "{} waits for no signal, so a failed boot will not fail the stack; {} a CreationPolicy with a ResourceSignal",
                        resource.key,
                        group.map_or("give it".to_owned(), |group| format!("signal {}, and give that", group.key))
                    ),
                }
            }
            _ => continue,
        };
        if reported.insert(message.clone()) {
            lint.report_sure_if(is_sure, &signal.run.place(), message);
        }
    }
}

/// A unit or cron may run the script, which the boot's events do not show.
fn in_file(run: CommandRun, lint: &mut Lint) {
    let stack = lint.stack;
    let call = run.call().filter(|call| call.tool == Tool::Signal && call.names_own_stack(&stack.own_names));
    let resource = call.and_then(|call| stack.document.resource(call.text(Flag::Resource)?));
    if let Some(resource) = resource.filter(|found| run.script.role == Role::File && is_for_launches(found)) {
        lint.report(&run.place(), format!("{} cannot wait for a signal; signal the group that uses it", resource.key));
    }
}
