use super::{Check, Definition, Example};
use crate::check::lint::Lint;
use cfn_boot_analysis::boot::Boot;
use cfn_boot_analysis::read::{Call, Format, Image, Metadata, Place};
use cfn_boot_template::INIT_KEY;
use cfn_boot_template::shell::When;

pub const RULE: Definition = Definition {
    reason: "Metadata does nothing by itself. User data has to call cfn-init or `cfn-boot run`, with the config \
        sets that should run.",
    bad: Example::Server(
        "Metadata:
  AWS::CloudFormation::Init: {config: {packages: {yum: {nginx: []}}}}
Properties:
  UserData: !Base64
    Fn::Sub: |
      #!/bin/sh
      date",
    ),
    good: Example::Server(
        "Metadata:
  AWS::CloudFormation::Init: {config: {packages: {yum: {nginx: []}}}}
Properties:
  UserData: !Base64
    Fn::Sub: |
      #!/bin/sh
      /opt/aws/bin/cfn-init --stack ${AWS::StackName} --resource Server --region ${AWS::Region}",
    ),
    checks: &[Check::Boot(check), Check::Metadata(without_user_data)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    let stack = lint.stack;
    let Some((owner, user_data)) =
        boot.owner.zip(boot.user_data).filter(|(_, each)| each.is_complete() && !boot.is_cut_short)
    else {
        return;
    };
    let mut holders = [owner].into_iter().chain(stack.launched_from(owner));
    let Some(holder) =
        holders.find(|holder| stack.metadata_of(&holder.key).is_some_and(|metadata| metadata.steps().next().is_some()))
    else {
        return;
    };
    let contents = user_data.contents();
    let mut calls = contents
        .scripts
        .iter()
        .flat_map(|script| script.calls())
        .filter(|run| run.when != When::Never)
        .filter_map(|run| Some((run, run.call()?)))
        .filter(|(_, call)| call.tool.applies());
    let is_other = |call: &Call| {
        boot.applied_by(call, stack).is_some_and(|name| name != &*holder.key && stack.metadata_of(name).is_some())
    };
    match calls.clone().next() {
        Some((run, _)) if calls.all(|(_, call)| is_other(call)) => {
            lint.report(&run.place(), format!("this applies the metadata of another resource, and nothing here applies that of {}; check --resource", holder.key));
        }
        Some(_) => {}
        None if contents
            .files
            .iter()
            .filter_map(|file| file.content.as_ref())
            .any(|content| content.text().contains("cfn-init")) => {}
        None if boot.has_unseen() && boot.signals(stack).is_empty()
            || user_data.parts.iter().any(|part| matches!(part.format, Format::Data))
                && !user_data.found.script().is_empty() => {}
        None => lint.report(
            &user_data.place,
            format!("nothing applies the Init metadata of {}; call cfn-boot run or cfn-init here", holder.key),
        ),
    }
}

/// An image can apply it by itself, but a vendor's plain image does not.
fn without_user_data(metadata: &Metadata, lint: &mut Lint) {
    let Some(resource) = metadata
        .resource
        .filter(|resource| resource.node.find("UserData").is_none() && resource.node.find("LaunchTemplate").is_none())
    else {
        return;
    };
    if let Some(init) = metadata
        .written
        .and_then(|written| written.entry(INIT_KEY))
        .filter(|_| Image::of(resource, lint.stack).is_stock)
    {
        lint.report(
            &Place::in_resource(resource, init),
            "there is no user data, so nothing applies this; add user data that calls cfn-boot run or cfn-init",
        );
    }
}
