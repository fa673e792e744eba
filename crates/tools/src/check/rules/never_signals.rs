use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent, SentSignal};
use cfn_boot_analysis::read::{
    CommandRun, HANDLE, INSTANCE, Image, Place, Stack, WAIT_CONDITION, WrittenFile, is_of_type, launch_data, named_in,
};
use cfn_boot_runtime::flags::Tool;
use cfn_boot_template::shell::{Join, When};
use cfn_boot_template::{Entry, Fact, Node, Severity, TRANSFORM_KEY};

pub const RULE: Definition = Definition {
    reason: "A resource that waits for a signal and gets none fails when its timeout ends. If nothing signals and \
        nothing waits, the stack succeeds even when the boot fails. That case is a note.",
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
/// Nothing runs a file in these just because it is there.
const QUIET_DIRECTORIES: [&str; 6] = ["/opt/", "/tmp/", "/root/", "/home/", "/srv/", "/usr/local/bin/"];
/// Each search for the users of a file reads the whole boot.
const MOST_FILES: usize = 8;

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
        let is_sure = !boot.may_signal_unseen() && signals.iter().all(SentSignal::is_always_failure);
        return lint.report_sure_if(is_sure, &last.run.place(), message);
    }
    let for_success: Vec<_> = signals.iter().filter(|signal| !is_for_failure(signal)).collect();
    in_dead_branch(&for_success, boot, lint);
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
            let is_written = signals_in_metadata(boot, stack) || !signal_files(boot).is_empty();
            let advice = if is_written {
                "run the file or the config that has cfn-signal"
            } else {
                "use cfn-boot run, or add cfn-signal"
            };
            let message = format!(
                "{} waits for a signal that nothing sends, so {} will time out; {advice}",
                waiter.key,
                if at_creation { "the stack" } else { "a rolling update" }
            );
            lint.report_sure_if(
                is_own_work && at_creation && !is_written && !boot.may_signal_unseen(),
                &place,
                message,
            );
        }
    } else if applying.is_some_and(|(_, call)| call.tool == Tool::Init)
        && !candidates.any(|resource| stack.takes_signals(resource))
    {
        let message =
            "nothing signals, so the stack succeeds even if the boot fails; use cfn-boot run, and add a CreationPolicy";
        lint.report_as(Severity::Note, &place, message);
    }
}

/// Other values of the parameters may choose the branch, so this is a warning.
fn in_dead_branch(signals: &[&SentSignal], boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let is_dead = |signal: &&SentSignal| signal.event.runs == Fact::No && signal.event.when != When::InTrap;
    let Some(last) = signals.last().filter(|_| signals.iter().all(is_dead)) else { return };
    let Some((waiter, owner)) = last.waiter(stack).zip(boot.owner) else { return };
    // ends-before-signal reports that.
    let ends_script = |run: CommandRun| {
        let is_exit = run.program() == "exit" || run.wrappers.first().is_some_and(|first| first == "exec");
        is_exit && run.when == When::Always && std::ptr::eq(run.script, last.run.script)
    };
    if stack.launched_from(owner).iter().any(|launched| launched.key == waiter.key)
        && !boot.events[..last.index].iter().filter_map(BootEvent::run).any(ends_script)
        && !boot.may_signal_unseen()
        && !boot.mentions(&OTHER_WAYS)
        && !lint.signals.has_other_senders(waiter, Some(owner), stack)
    {
        let message = format!(
            "this signal is in a branch that is not taken, so {} will time out; signal in every branch",
            waiter.key
        );
        lint.report(&last.run.place(), message);
    }
}

/// From a unit, a hook or a script file, with the AWS CLI, or by an upload to a handle.
fn may_signal_otherwise(boot: &Boot, stack: &Stack) -> bool {
    let is_handle = |name: &str| stack.document.resource(name).is_some_and(|resource| is_of_type(resource, HANDLE));
    let has_handle = |node: &Node| node.text().is_some_and(|text| named_in(text).any(is_handle));
    let passes_it_on = |run: CommandRun| {
        !run.is_one_of("ln chmod echo cp") && run.arguments().iter().any(|word| has_signal(&format!("{} ", word.text)))
    };
    boot.mentions(&OTHER_WAYS)
        || boot.runs().any(passes_it_on)
        || signals_from_a_file(boot)
        || boot.user_data.is_some_and(|each| has_handle(&each.found.text))
        || any_in_metadata(boot, stack, &has_handle)
        || signals_in_metadata(boot, stack) && may_reach_signal_in_metadata(boot)
}

fn any_in_metadata(boot: &Boot, stack: &Stack, test: &impl Fn(&Node) -> bool) -> bool {
    let own = boot.owner.and_then(|owner| stack.metadata_of(&owner.key));
    boot.applied.iter().copied().chain(own).any(|each| each.resolved.metadata.any(test))
}

fn signals_in_metadata(boot: &Boot, stack: &Stack) -> bool {
    any_in_metadata(boot, stack, &|node| node.text().is_some_and(has_signal))
}

/// Whether a step that runs has it, or something that was not followed may apply another config set.
fn may_reach_signal_in_metadata(boot: &Boot) -> bool {
    let may_apply = |text: &str| text.contains("cfn-init") || text.contains("cfn-boot");
    let mut unread = boot.steps().filter(|step| step.file.as_ref().is_none_or(|file| file.content.is_none()));
    let passes_it_on =
        |run: CommandRun| run.call().is_none() && run.arguments().iter().any(|word| may_apply(&word.text));
    boot.applied.is_empty()
        || boot.may_signal_unseen()
        || unread.any(|step| step.entry.node.any(&|node| node.text().is_some_and(has_signal)))
        || boot.runs().any(passes_it_on)
        || boot.contents().files.iter().any(|file| may_apply(text_of(file)))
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

fn text_of(file: &WrittenFile) -> &str {
    file.content.as_ref().map_or("", Place::text)
}

fn signal_files<'a>(boot: &Boot<'a>) -> Vec<&'a WrittenFile> {
    boot.contents().files.into_iter().filter(|file| has_signal(text_of(file))).collect()
}

fn signals_from_a_file(boot: &Boot) -> bool {
    let files = signal_files(boot);
    files.len() > MOST_FILES || files.iter().any(|file| may_run(file, boot))
}

/// Whether anything names the file or its directory, apart from what puts it in place.
fn may_run(file: &WrittenFile, boot: &Boot) -> bool {
    let names_it = |run: CommandRun| {
        let is_preparation = run.is_one_of("chmod chown mkdir") || run.file().is_some_and(|own| own.path == file.path);
        let mut words = run.words.iter().chain(&run.input_text).chain(&run.input_file).map(|word| &word.text);
        !is_preparation
            && words.any(|text| text.contains(file.name()) || text.trim_end_matches(['/', '*']) == file.directory())
    };
    let contents = boot.contents();
    !QUIET_DIRECTORIES.iter().any(|start| file.path.starts_with(start))
        || file.path.contains("/.")
        || boot.may_signal_unseen()
        || contents.commands().any(names_it)
        || contents.files.iter().any(|other| other.path != file.path && text_of(other).contains(file.name()))
}
