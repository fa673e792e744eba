use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, Recipient};
use cfn_boot_analysis::read::{CommandRun, Role, is_for_launches};
use cfn_boot_runtime::flags::{Flag, Tool};

pub const RULE: Definition = Definition {
    reason: "CloudFormation ignores a signal for a resource that has no CreationPolicy, or for a handle that no \
        wait condition uses. A group waits, not its launch template.",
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
    for signal in boot.signals(stack) {
        let message = match signal.target {
            Recipient::Handle(handle) if signal.waiter(stack).is_none() => {
                format!("no wait condition uses {}, so a failed boot will not fail the stack; add one", handle.key)
            }
            Recipient::Resource(resource) if signal.run.script.role == Role::File && is_for_launches(resource) => {
                continue;
            }
            Recipient::Resource(resource) if !stack.takes_signals(resource) => {
                let launched = boot.owner.map(|owner| stack.launched_from(owner)).unwrap_or_default();
                let advice = match launched.into_iter().chain(stack.users_of(resource)).find(|user| stack.waits(user)) {
                    Some(group) => format!("signal {}, which does", group.key),
                    None => "give it a CreationPolicy with a ResourceSignal".to_owned(),
                };
                format!("{} waits for no signal, so a failed boot will not fail the stack; {advice}", resource.key)
            }
            _ => continue,
        };
        lint.report(&signal.run.place(), message);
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
