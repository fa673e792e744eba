use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, Recipient, handle_for_curl};
use cfn_boot_analysis::read::{GROUP, HANDLE, INSTANCE, WAIT_CONDITION, is_of_type};
use cfn_boot_runtime::flags::Tool;
use cfn_boot_template::shell::Argument;
use cfn_boot_template::{Entry, Node};

pub const RULE: Definition = Definition {
    reason: "User data that was copied from another resource still names that one. The instance's own resource \
        then waits until its timeout. A wait condition is signalled through its handle, unless it has a \
        CreationPolicy.",
    frame: Frame::Template,
    bad: "Resources:
  Web:
    Type: AWS::EC2::Instance
    CreationPolicy: {ResourceSignal: {Timeout: PT10M}}
  Worker:
    Type: AWS::EC2::Instance
    CreationPolicy: {ResourceSignal: {Timeout: PT10M}}
    Properties:
      UserData: !Base64
        Fn::Sub: |
          #!/bin/sh
          /opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Web --region ${AWS::Region}",
    good: Good::Replace("--resource Web", "--resource Worker"),
    checks: &[ForEach::Boot(check)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let mut launched =
        boot.owner.filter(|_| boot.user_data.is_some()).map(|owner| stack.launched_from(owner)).unwrap_or_default();
    launched.sort_by_key(|resource| stack.document.is_left_out(resource));
    let signals = boot.signals(stack);
    let is_own = |resource: &Entry| launched.iter().any(|own| own.key == resource.key);
    let signals_own = signals.iter().any(|signal| match signal.target {
        Recipient::Resource(resource) => is_own(resource),
        target => matches!(target, Recipient::Unknown),
    });
    let boots = |resource: &Entry| is_of_type(resource, INSTANCE) || is_of_type(resource, GROUP);
    for signal in &signals {
        let url = signal.call.operands.first().filter(|_| signal.call.tool == Tool::Signal);
        let operand = url.and_then(|url| stack.resource_in(&url.text));
        let message = match (signal.target, launched.first()) {
            (Recipient::Resource(other), Some(own)) if !is_own(other) && boots(other) && stack.takes_signals(other) => {
                format!("this instance belongs to {}, but signals for {}; name its own resource", own.key, other.key)
            }
            (Recipient::Resource(other), _)
                if is_of_type(other, WAIT_CONDITION)
                    && other.node.get("CreationPolicy").is_none()
                    && other.node.at(&["Properties", "Handle"]).is_some() =>
            {
                format!("{} waits on a handle; give cfn-signal the handle's URL in place of --resource", other.key)
            }
            (Recipient::Handle(handle), Some(own)) if stack.waits(own) && !signals_own => {
                format!(
                    "this signals {}, but {} waits for a signal too and gets none; signal it, or remove its CreationPolicy",
                    handle.key, own.key
                )
            }
            (_, own) => match (own.zip(signal.waiter(stack)), operand) {
                (Some((own, waiter)), _) if depends_on(own, waiter) => {
                    format!(
                        "{} starts only after {}, which waits for this signal; reverse the DependsOn",
                        own.key, waiter.key
                    )
                }
                (_, Some(other)) if is_of_type(other, WAIT_CONDITION) => {
                    format!("{} is a wait condition; give cfn-signal its handle", other.key)
                }
                _ => continue,
            },
        };
        let is_left_waiting = |own: &&Entry| {
            own.node.get("CreationPolicy").is_some()
                && stack.waits(own)
                && !stack.document.is_left_out(own)
                && lint.signals.senders_to(own).is_none()
                && !lint.signals.has_other_senders(own, boot.owner, stack)
        };
        let is_sure = !signals_own && !boot.has_unseen() && launched.iter().any(is_left_waiting);
        lint.report_sure_if(is_sure, &signal.run.place(), message);
    }
    for run in boot.runs().filter(|run| {
        run.call().is_some_and(|call| call.tool == Tool::Signal) || handle_for_curl(*run, stack).is_some()
    }) {
        let is_bare_handle =
            |word: &&Argument| !word.has_quotes && stack.resource_of_type(&word.text, HANDLE).is_some();
        // Fn::Base64 around a handle leaves nothing that the shell would split.
        let encodes = |node: &Node| node.at(&["Fn::Base64", "Ref"]).is_some();
        let is_encoded = || boot.owner.is_some_and(|owner| owner.node.any(&encodes));
        if let Some(word) =
            run.arguments().iter().find(is_bare_handle).filter(|_| run.script.is_shell() && !is_encoded())
        {
            lint.report(
                &run.place_of(word),
                "a handle's URL has & in it, so without quotes the shell cuts it short; put it in single quotes",
            );
        }
    }
}

fn depends_on(resource: &Entry, other: &Entry) -> bool {
    let names = resource.node.get("DependsOn");
    names.is_some_and(|names| names.one_or_many().iter().any(|name| name.text() == Some(&other.key)))
}
