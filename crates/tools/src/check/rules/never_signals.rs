use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::{Boot, Signal};
use cfn_boot_analysis::read::{
    HANDLE, INSTANCE, Image, Place, Run, Stack, WAIT_CONDITION, is_among, is_of_type, launch_data, named_in,
};
use cfn_boot_runtime::flags::Tool;
use cfn_boot_template::shell::{Join, When};
use cfn_boot_template::{Entry, Node, TRANSFORM_KEY};

pub const RULE: Definition = Definition {
    reason: "A resource that waits for a signal and gets none fails when its timeout ends. With no signal and no \
        wait, the stack succeeds whatever the boot did.",
    bad: Example::Script(
        "#!/bin/bash
/opt/aws/bin/cfn-init --stack ${AWS::StackName} --resource Server --region ${AWS::Region}",
    ),
    good: Example::Script(
        "#!/bin/bash
/opt/aws/bin/cfn-init --stack ${AWS::StackName} --resource Server --region ${AWS::Region}
/opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Server --region ${AWS::Region}",
    ),
    checks: &[Check::Boot(check), Check::Resource(without_user_data), Check::Template(unused_handles)],
};

const OTHER_WAYS: [&str; 4] = ["signal-resource", "complete-lifecycle-action", "signal_resource", "SignalResource"];

fn check(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let Some((owner, user_data)) =
        boot.owner.zip(boot.user_data).filter(|(_, each)| each.is_complete() && !boot.is_cut_short)
    else {
        return;
    };
    let signals = boot.signals(stack);
    let has_exit_trap = boot.has_exit_trap();
    let is_for_failure = |signal: &Signal| {
        let previous = signal.run.index.checked_sub(1).map(|index| Run { index, ..signal.run });
        let follows_failure = signal.run.follows == Some(Join::Or) && previous.is_some_and(|run| run.call().is_some());
        signal.is_always_failure() || follows_failure || (signal.event.when == When::InTrap && !has_exit_trap)
    };
    if let Some(last) = signals.last().filter(|last| signals.iter().all(is_for_failure) && last.waiter(stack).is_some())
        && !signals_from_a_file(boot)
        && !boot.mentions(&OTHER_WAYS)
    {
        return lint.report(
            &last.run.place(),
            "only FAILURE is ever sent, so a boot that works does not complete the stack; signal SUCCESS at the end",
        );
    }
    if !signals.is_empty() || may_signal_otherwise(boot, stack) {
        return;
    }
    let launched = stack.launched_from(owner);
    let mut candidates = launched.iter().copied().chain([owner]);
    let applying = boot.calls().find(|(_, call)| call.tool.applies());
    let place = applying.map_or_else(|| user_data.place.clone(), |(run, _)| run.place());
    if let Some(waiter) = candidates.clone().find(|resource| stack.waits(resource)) {
        // A script that is downloaded, or an image, may send it.
        if stack.metadata_of(&owner.key).is_some()
            || !boot.applied.is_empty()
            || (boot.image.is_stock && !boot.has_unseen())
        {
            let message = format!(
                "{} waits for a signal that nothing sends, so the stack will time out; use cfn-boot run, or add cfn-signal",
                waiter.key
            );
            lint.report(&place, message);
        }
    } else if applying.is_some_and(|(_, call)| call.tool == Tool::Init)
        && !candidates.any(|resource| stack.takes_signals(resource))
    {
        lint.report(
            &place,
            "nothing signals, so the stack succeeds even if the boot fails; use cfn-boot run, and add a CreationPolicy",
        );
    }
}

/// From a unit, a hook or a script file, with the AWS CLI, or by an upload to a handle.
fn may_signal_otherwise(boot: &Boot, stack: &Stack) -> bool {
    let has_handle = |node: &Node| {
        node.text().is_some_and(|text| {
            named_in(text)
                .any(|name| stack.document.resource(name).is_some_and(|resource| is_of_type(resource, HANDLE)))
        })
    };
    let own = boot.owner.and_then(|owner| stack.metadata_of(&owner.key));
    let passes_it_on = |run: Run| {
        !is_among(run.program(), "ln chmod echo cp")
            && run.arguments().iter().any(|word| has_signal(&format!("{} ", word.text)))
    };
    boot.mentions(&OTHER_WAYS)
        || boot.runs().any(passes_it_on)
        || signals_from_a_file(boot)
        || boot.user_data.is_some_and(|each| has_handle(&each.found.text))
        || boot
            .applied
            .iter()
            .copied()
            .chain(own)
            .any(|each| each.resolved.metadata.any(&|node| has_handle(node) || node.text().is_some_and(has_signal)))
}

/// With no user data at all, only the image could send it.
fn without_user_data(resource: &Entry, lint: &mut Lint) {
    let Some(data) = launch_data(resource).filter(|_| is_of_type(resource, INSTANCE)) else { return };
    let is_bare =
        data.get("UserData").is_none() && data.get("LaunchTemplate").is_none() && data.find(TRANSFORM_KEY).is_none();
    if let Some(policy) = resource
        .node
        .entry("CreationPolicy")
        .filter(|_| is_bare && lint.stack.waits(resource) && Image::of(resource, lint.stack).is_stock)
    {
        let message =
            "this instance waits for a signal, but has no user data to send one, so the stack will time out; add it";
        lint.report(&Place::in_resource(resource, policy), message);
    }
}

/// A handle that no resource but its wait condition mentions.
fn unused_handles(lint: &mut Lint) {
    let (stack, root) = (lint.stack, &lint.stack.document.root);
    let conditions = stack.document.resources().iter().filter(|resource| is_of_type(resource, WAIT_CONDITION));
    for condition in
        conditions.filter(|condition| stack.waits(condition) && !stack.document.is_left_out(condition)).take(20)
    {
        let Some((entry, handle)) = condition
            .node
            .get("Properties")
            .and_then(|properties| properties.entry("Handle"))
            .and_then(|entry| Some((entry, entry.node.get_text("Ref")?)))
        else {
            continue;
        };
        let mentions = root
            .scalars()
            .into_iter()
            .filter_map(Node::text)
            .filter(|text| *text == handle || text.contains(&format!("${{{handle}}}")));
        if mentions.count() == 1 && stack.document.resource(handle).is_some() && !stack.metadata.is_empty() {
            lint.report(
                &Place::in_resource(condition, entry),
                format!("nothing is given the handle {handle}, so the stack will time out; pass it to cfn-signal"),
            );
        }
    }
}

fn has_signal(text: &str) -> bool {
    ["cfn-signal ", "cfn-signal.exe", "cfn-boot signal"].iter().any(|call| text.contains(call))
}

fn signals_from_a_file(boot: &Boot) -> bool {
    boot.contents().files.iter().filter_map(|file| file.content.as_ref()).any(|content| has_signal(content.text()))
}
