use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::{Boot, Target};
use cfn_boot_analysis::read::{Role, Run, is_of_type};
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_template::Entry;

pub const RULE: Definition = Definition {
    reason: "CloudFormation ignores a signal for a resource that has no CreationPolicy, or for a handle that no \
        wait condition uses. A group waits, not its launch template.",
    bad: Example::Server(
        "Properties:
  UserData: !Base64
    Fn::Sub: |
      #!/bin/sh
      cfn-boot run --stack ${AWS::StackName} --resource Server --timeout 8m -- true",
    ),
    good: Example::Server(
        "CreationPolicy: {ResourceSignal: {Timeout: PT10M}}
Properties:
  UserData: !Base64
    Fn::Sub: |
      #!/bin/sh
      cfn-boot run --stack ${AWS::StackName} --resource Server --timeout 8m -- true",
    ),
    checks: &[Check::Boot(check), Check::Call(in_file)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    for signal in boot.signals(stack) {
        let message = match signal.target {
            Target::Handle(handle) if signal.waiter(stack).is_none() => {
                format!("no wait condition uses {}, so a failed boot will not fail the stack; add one", handle.key)
            }
            Target::Resource(resource) if signal.run.script.role == Role::File && is_for_launches(resource) => continue,
            Target::Resource(resource) if !stack.takes_signals(resource) => {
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
fn in_file(run: Run, lint: &mut Lint) {
    let stack = lint.stack;
    let call = run.call().filter(|call| call.tool == Tool::Signal && call.names_own_stack(&stack.own_names));
    let resource = call.and_then(|call| stack.document.resource(call.text(Flag::Resource)?));
    if let Some(resource) = resource.filter(|found| run.script.role == Role::File && is_for_launches(found)) {
        lint.report(&run.place(), format!("{} cannot wait for a signal; signal the group that uses it", resource.key));
    }
}

fn is_for_launches(resource: &Entry) -> bool {
    ["AWS::EC2::LaunchTemplate", "AWS::AutoScaling::LaunchConfiguration"].iter().any(|name| is_of_type(resource, name))
}
