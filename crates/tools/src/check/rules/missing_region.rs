use super::{Definition, ForEach, Frame, Good, Lint};
use cfn_boot_analysis::boot::{Boot, BootEvent};
use cfn_boot_analysis::known::aws_cli::GLOBAL_SERVICES;
use cfn_boot_analysis::read::{Call, System, is_among};
use cfn_boot_runtime::flags::Flag;

pub const RULE: Definition = Definition {
    reason: "Without a region, AWS's cfn-init, cfn-signal and cfn-hup ask us-east-1, where the stack does not \
        exist, and version 1 of the AWS CLI refuses most commands. cfn-boot finds the region by itself.",
    frame: Frame::Script,
    bad: "#!/bin/bash
/opt/aws/bin/cfn-signal -e $? --stack ${AWS::StackName} --resource Server",
    good: Good::Replace("Server", "Server --region ${AWS::Region}"),
    checks: &[ForEach::Boot(check), ForEach::Boot(aws_cli)],
};

fn check(boot: &Boot, lint: &mut Lint) {
    if boot.user_data.is_none() || boot.mentions(&["cfn-boot install", "cfn-boot/install"]) {
        return;
    }
    let contents = boot.contents();
    let lacks_region = |call: &Call| {
        let has_region = call.has(Flag::Region) || call.has(Flag::Url) || call.is_open;
        call.has(Flag::Stack) && call.operands.is_empty() && !has_region
    };
    for run in contents.calls().filter(|run| run.program() != "cfn-boot") {
        if run.call().is_some_and(lacks_region) {
            let message = format!(
                "without --region, AWS's {} looks for the stack in us-east-1; add --region ${{AWS::Region}}",
                run.program()
            );
            lint.report(&run.place(), message);
        }
    }
    let regions = || boot.calls().filter_map(|(run, call)| Some((run, call.get(Flag::Region)?)));
    if regions().any(|(_, region)| region.text.contains("AWS::Region")) {
        for (run, region) in regions().filter(|(_, region)| region.known().is_some()) {
            let message = format!(
                "this works only for a stack in {}, unlike the other calls; write ${{AWS::Region}}",
                region.text
            );
            lint.report(&run.place_of(region), message);
        }
    }
    for file in contents.files.iter().filter(|file| file.is_hup_main()) {
        let has = |key| file.settings.as_ref().is_some_and(|main| main.is_open || main.get("main", key).is_some());
        if has("stack") && !has("region") && !has("url") {
            let message = "without a region, AWS's cfn-hup looks for the stack in us-east-1; add region=${AWS::Region}";
            lint.report(&file.declared, message);
        }
    }
}

fn aws_cli(boot: &Boot, lint: &mut Lint) {
    // Version 2 asks the metadata service.
    let from_apt = |event: &BootEvent| {
        event
            .installation()
            .is_some_and(|each| is_among(each.manager, "apt apt-get pip pip3") && each.packages.contains(&"awscli"))
    };
    let is_in_image =
        matches!(boot.image.system, Some(System::AmazonLinux1 | System::AmazonLinux2 | System::AmazonLinux))
            && boot.image.is_stock;
    let is_configured = ["AWS_DEFAULT_REGION", "AWS_REGION", "aws configure", ".aws/config", "awscli-exe", "awscliv2"];
    if boot.user_data.is_none() || !(is_in_image || boot.events.iter().any(from_apt)) || boot.mentions(&is_configured) {
        return;
    }
    for run in
        boot.seen_events().filter_map(BootEvent::run).filter(|run| run.family() == "aws" && !run.has(&["--region"]))
    {
        let is_regional = run.operands().next().is_some_and(|service| !is_among(&service.text, GLOBAL_SERVICES));
        let may_hide_it = run.operands().any(|word| word.is_computed());
        if is_regional && !may_hide_it {
            let message = "version 1 of the AWS CLI refuses to run without a region; add --region ${AWS::Region}";
            lint.report(&run.place(), message);
        }
    }
}
