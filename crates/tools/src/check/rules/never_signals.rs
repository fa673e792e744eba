use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, SentSignal};
use cfn_boot_analysis::read::{
    CommandRun, HANDLE, INSTANCE, Image, Place, Stack, WAIT_CONDITION, is_of_type, launch_data, named_in,
};
use cfn_boot_runtime::flags::Tool;
use cfn_boot_template::shell::{Join, When};
use cfn_boot_template::{Entry, Node, Severity, TRANSFORM_KEY};

pub const RULE: Definition = Definition {
    reason: "A resource that waits for a signal and gets none fails when its timeout ends. With no signal and no \
        wait, the stack succeeds whatever the boot did, which is a note.",
    frame: Frame::Script,
    bad: "#!/bin/bash
/opt/aws/bin/cfn-init --stack ${AWS::StackName} --resource Server --region ${AWS::Region}",
    good: Good::Replace(
        "${AWS::Region}",
        "${AWS::Region}\n/opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}",
    ),
    checks: &[ForEach::Boot(check), ForEach::Waiter(without_user_data), ForEach::Template(unused_handles)],
};

const OTHER_WAYS: [&str; 4] = ["signal-resource", "complete-lifecycle-action", "signal_resource", "SignalResource"];

fn check(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let Some(user_data) = boot.complete_user_data() else { return };
    let (owner, signals) = (user_data.owner, boot.signals(stack));
    let has_exit_trap = boot.has_exit_trap();
    let is_for_failure = |signal: &SentSignal| {
        let previous = signal.run.index.checked_sub(1).map(|index| CommandRun { index, ..signal.run });
        let follows_failure = signal.run.follows == Some(Join::Or) && previous.is_some_and(|run| run.call().is_some());
        signal.is_always_failure() || follows_failure || (signal.event.when == When::InTrap && !has_exit_trap)
    };
    if let Some(last) = signals.last().filter(|last| signals.iter().all(is_for_failure) && last.waiter(stack).is_some())
        && !signals_from_a_file(boot)
        && !boot.mentions(&OTHER_WAYS)
    {
        let message =
            "only FAILURE is ever sent, so a boot that works does not complete the stack; signal SUCCESS at the end";
        let is_sure = !boot.has_unseen() && signals.iter().all(SentSignal::is_always_failure);
        return lint.report_sure_if(is_sure, &last.run.place(), message);
    }
    if !signals.is_empty() || may_signal_otherwise(boot, stack) {
        return;
    }
    let launched = stack.launched_from(owner);
    let mut candidates = launched.iter().copied().filter(|each| !stack.document.is_left_out(each)).chain([owner]);
    let applying = boot.calls().find(|(_, call)| call.tool.applies());
    let place = applying.map_or_else(|| user_data.place.clone(), |(run, _)| run.place());
    if let Some(waiter) = candidates.clone().find(|resource| stack.waits(resource)) {
        // A script that is downloaded, an image or another resource may send it.
        let is_own_work = !boot.applied.is_empty() || boot.image.is_stock && !boot.has_unseen();
        let has_steps = stack.metadata_of(&owner.key).is_some() && boot.runs().next().is_some();
        if (is_own_work || has_steps) && !lint.signals.has_other_senders(waiter, Some(owner), stack) {
            let at_creation = stack.value(waiter, &["CreationPolicy", "ResourceSignal"]).is_some();
            let message = format!(
                "{} waits for a signal that nothing sends, so {} will time out; use cfn-boot run, or add cfn-signal",
                waiter.key,
                if at_creation { "the stack" } else { "a rolling update" }
            );
            lint.report_sure_if(is_own_work && at_creation && !boot.has_unseen(), &place, message);
        }
    } else if applying.is_some_and(|(_, call)| call.tool == Tool::Init)
        && !candidates.any(|resource| stack.takes_signals(resource))
    {
        let message =
            "nothing signals, so the stack succeeds even if the boot fails; use cfn-boot run, and add a CreationPolicy";
        lint.report_as(Severity::Note, &place, message);
    }
}

/// From a unit, a hook or a script file, with the AWS CLI, or by an upload to a handle.
fn may_signal_otherwise(boot: &Boot, stack: &Stack) -> bool {
    let is_handle = |name: &str| stack.document.resource(name).is_some_and(|resource| is_of_type(resource, HANDLE));
    let has_handle = |node: &Node| node.text().is_some_and(|text| named_in(text).any(is_handle));
    let may_signal = |node: &Node| has_handle(node) || node.text().is_some_and(has_signal);
    let own = boot.owner.and_then(|owner| stack.metadata_of(&owner.key));
    let passes_it_on = |run: CommandRun| {
        !run.is_one_of("ln chmod echo cp") && run.arguments().iter().any(|word| has_signal(&format!("{} ", word.text)))
    };
    boot.mentions(&OTHER_WAYS)
        || boot.runs().any(passes_it_on)
        || signals_from_a_file(boot)
        || boot.user_data.is_some_and(|each| has_handle(&each.found.text))
        || boot.applied.iter().copied().chain(own).any(|each| each.resolved.metadata.any(&may_signal))
}

/// With no user data at all, only the image could send it.
fn without_user_data(resource: &Entry, lint: &mut Lint) {
    let Some(data) = launch_data(resource).filter(|_| is_of_type(resource, INSTANCE)) else { return };
    let is_bare =
        data.get("UserData").is_none() && data.get("LaunchTemplate").is_none() && data.find(TRANSFORM_KEY).is_none();
    let Some(policy) = resource.node.entry("CreationPolicy") else { return };
    if is_bare
        && lint.stack.waits(resource)
        && Image::of(resource, lint.stack).is_stock
        && !lint.signals.has_other_senders(resource, None, lint.stack)
    {
        let message =
            "this instance waits for a signal, but has no user data to send one, so the stack will time out; add it";
        lint.report_as(Severity::Error, &Place::in_resource(resource, policy), message);
    }
}

/// A handle that no resource but its wait condition mentions.
fn unused_handles(lint: &mut Lint) {
    let (stack, root) = (lint.stack, &lint.stack.document.root);
    let conditions = stack.document.resources().iter().filter(|resource| is_of_type(resource, WAIT_CONDITION));
    for condition in
        conditions.filter(|condition| stack.waits(condition) && !stack.document.is_left_out(condition)).take(20)
    {
        let Some(entry) = condition.node.get("Properties").and_then(|all| all.entry("Handle")) else { continue };
        let Some(handle) = entry.node.get_text("Ref") else { continue };
        let texts = root.scalars().into_iter().filter_map(Node::text);
        let mentions = texts.filter(|text| *text == handle || text.contains(&format!("${{{handle}}}")));
        if mentions.count() == 1
            && stack.document.resource(handle).is_some()
            && !stack.metadata.is_empty()
            && !stack.document.may_add("")
        {
            let message =
                format!("nothing is given the handle {handle}, so the stack will time out; pass it to cfn-signal");
            lint.report_as(Severity::Error, &Place::in_resource(condition, entry), message);
        }
    }
}

fn has_signal(text: &str) -> bool {
    ["cfn-signal ", "cfn-signal.exe", "cfn-boot signal"].iter().any(|call| text.contains(call))
}

fn signals_from_a_file(boot: &Boot) -> bool {
    boot.contents().files.iter().filter_map(|file| file.content.as_ref()).any(|content| has_signal(content.text()))
}
