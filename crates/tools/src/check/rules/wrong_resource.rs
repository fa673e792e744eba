use super::{Definition, ForEach, Frame, Good, Lint, suggestion};
use crate::check::chosen_sets::MissingSets;
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{Call, CommandRun, Place, ReadUserData, Role, WrittenFile};
use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_template::shell::is_known;
use cfn_boot_template::{Entry, INIT_KEY, Severity, TRANSFORM_KEY, UNKNOWN_MARK, nearest};

pub const RULE: Definition = Definition {
    reason: "A tool or a cfn-hup hook names a resource or config set that does not exist, or applies a resource \
        that has no Init metadata.",
    frame: Frame::Script,
    bad: "#!/bin/bash
cfn-boot run --stack ${AWS::StackName} --resource Sever --timeout 8m",
    good: Good::Replace("Sever", "Server"),
    checks: &[
        ForEach::Call(call),
        ForEach::File(hooks),
        ForEach::UserData(itself),
        ForEach::Boot(other_stack),
        ForEach::Boot(own_resource),
    ],
};

/// CloudFormation's own limit, which keeps the search for a suggestion linear.
const MAX_RESOURCES: usize = 500;

fn call(run: CommandRun, lint: &mut Lint) {
    let Some(call) = run.call().filter(|_| lint.stack.document.is_template()) else { return };
    if !call.names_own_stack(&lint.stack.own_names) {
        return;
    }
    let (place, first) = (run.place(), lint.findings.len());
    if let Some(name) = call.text(Flag::SignalResource) {
        named(name, Purpose::Signal, &place, lint);
    }
    let purpose = if call.tool == Tool::Signal { Purpose::Signal } else { Purpose::Metadata };
    let is_from_document = call.tool != Tool::Signal && call.has_document();
    let resource =
        call.text(Flag::Resource).filter(|_| !is_from_document).and_then(|name| named(name, purpose, &place, lint));
    if let Some(resource) = resource.filter(|_| call.tool.applies()) {
        applied(resource, call, &place, lint);
    }
    if matches!(run.script.role, Role::Hook | Role::File) {
        lint.downgrade_errors(first);
    }
}

/// These are warnings, since cfn-hup may be set to watch another stack.
fn hooks(file: &WrittenFile, lint: &mut Lint) {
    let first = lint.findings.len();
    for (path, place) in
        file.hooks.iter().filter_map(|hook| hook.path.as_ref()).filter(|_| lint.stack.document.is_template())
    {
        let ["Resources", name, rest @ ..] = &path.splitn(4, '.').collect::<Vec<_>>()[..] else { continue };
        let Some(resource) = named(name, Purpose::Metadata, place, lint) else { continue };
        let ["Metadata", keys @ ..] = rest else { continue };
        let metadata = resource.node.get("Metadata");
        let key =
            keys.first().and_then(|keys| keys.split('.').next()).filter(|key| is_known(key) && !key.ends_with('\\'));
        let is_there = metadata.is_some_and(|metadata| {
            key.is_none_or(|key| metadata.find(key).is_some() || metadata.find(TRANSFORM_KEY).is_some())
        });
        if !is_there {
            let message = format!(
                "{name} has no {}, so this hook never fires; watch the resource that has it",
                key.unwrap_or("Metadata")
            );
            lint.report(place, message);
        }
    }
    lint.downgrade_errors(first);
}

fn itself(user_data: &ReadUserData, lint: &mut Lint) {
    let text = user_data.found.text.text().unwrap_or_default();
    let Some(owner) = lint.stack.document.resource(&user_data.owner.key).filter(|_| !is_known(text)) else { return };
    let place_of = |resource: &Entry| {
        let offset = ['>', '.'].iter().find_map(|end| text.find(&format!("{UNKNOWN_MARK}{}{end}", resource.key)))?;
        Some(user_data.place.with(&user_data.found.text).at(offset))
    };
    for launched in lint.stack.launched_from(owner).into_iter().chain([owner]) {
        let name = &launched.key;
        if let Some(place) = place_of(launched) {
            let message = format!(
                "{name} is launched with this user data, so to refer to it is a circular dependency; write its logical id, or ask the metadata service"
            );
            return lint.report(&place, message);
        }
        // Its reference may be in a branch that is not taken.
        if let Some((user, place)) =
            lint.stack.users_of(launched).take(50).find_map(|user| Some((user, place_of(user)?)))
        {
            let message = format!(
                "{} refers to {name}, so to use it here is a circular dependency; remove one reference",
                user.key
            );
            return lint.report_as(Severity::Warning, &place, message);
        }
    }
}

/// `cfn-boot run` needs no --resource.
fn own_resource(boot: &Boot, lint: &mut Lint) {
    for (run, call) in boot.calls().filter(|(_, call)| !call.has(Flag::Resource)) {
        if let Some(resource) = boot.metadata_for(call, lint.stack).and_then(|metadata| metadata.resource) {
            applied(resource, call, &run.place(), lint);
        }
    }
}

/// One call names this stack, and another names a resource of this template in some other stack.
fn other_stack(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let is_own =
        |name: &str| name.contains("AWS::Stack") || nearest(name, stack.own_names.iter().map(String::as_str)).is_some();
    if !boot.calls().any(|(_, call)| call.text(Flag::Stack).is_some_and(is_own)) {
        return;
    }
    for (run, call) in boot.calls().filter(|(_, call)| !call.names_own_stack(&stack.own_names)) {
        if let Some(resource) = call.text(Flag::Resource).and_then(|name| stack.document.resource(name)) {
            let message = format!(
                "{} is in this template, but --stack names another stack; write ${{AWS::StackName}}",
                resource.key
            );
            lint.report_as(Severity::Warning, &run.place(), message);
        }
    }
}

#[derive(Clone, Copy)]
enum Purpose {
    Signal,
    Metadata,
}

/// The resource, or a finding if the template surely has none of that name.
fn named<'a>(name: &str, purpose: Purpose, place: &Place, lint: &mut Lint<'a>) -> Option<&'a Entry> {
    let document = lint.stack.document;
    let is_literal = is_known(name) && !name.contains(['$', '{']);
    if let Some(resource) = lint.stack.resource_in(name) {
        let message =
            format!("this gives the physical id of {0}; write its logical id, {0}, as plain text", resource.key);
        lint.report(place, message);
    } else if is_literal && document.resource(name).is_none() && !document.may_add(name) {
        let advice = suggestion(meant_by(name, purpose, lint), "write a logical id from Resources");
        lint.report(place, format!("there is no resource {name}; {advice}"));
    }
    document.resource(name)
}

fn meant_by<'a>(name: &str, purpose: Purpose, lint: &mut Lint<'a>) -> Option<&'a str> {
    let (stack, resources) = (lint.stack, lint.stack.document.resources());
    let fits = |resource: &&Entry| match purpose {
        Purpose::Signal => stack.waits(resource),
        Purpose::Metadata => stack.metadata_of(&resource.key).is_some(),
    };
    let fitting: Vec<_> = resources.iter().take(MAX_RESOURCES).filter(fits).map(|resource| &*resource.key).collect();
    // CDK adds a hash to the id of a resource with Init metadata.
    let without_hash = fitting.iter().copied().find(|id| id.starts_with(name));
    without_hash
        .or_else(|| lint.nearest(name, resources.iter().map(|resource| &*resource.key)))
        .or(fitting.first().copied())
}

fn applied(resource: &Entry, call: &Call, place: &Place, lint: &mut Lint) {
    let Some(init) = resource.node.get("Metadata").and_then(|metadata| metadata.find(INIT_KEY)) else {
        let others = lint.stack.metadata.iter().take(8).filter_map(|other| Some(&*other.resource?.key));
        let others: Vec<_> = others.filter(|other| *other != &*resource.key).collect();
        let is_hidden = resource.node.find(TRANSFORM_KEY).is_some() || lint.stack.document.may_add("");
        if call.command.is_none() && !is_hidden && (resource.node.get("Metadata").is_none() || !others.is_empty()) {
            let advice =
                if others.is_empty() { "add it".to_owned() } else { format!("did you mean {}?", others.join(" or ")) };
            lint.report(place, format!("{} has no {INIT_KEY} to apply; {advice}", resource.key));
        }
        return;
    };
    let MissingSets { names, advice } = MissingSets::of(init, call);
    for set in names {
        lint.report(place, format!("{} has no config set {set}; {advice}", resource.key));
    }
}
