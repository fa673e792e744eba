//! `cfn-boot plan NEW --from OLD`: whether the change gets to running instances.

use crate::machine::{Machine, Ran};

const METADATA: &str = r#"
    Metadata:
      Note: one
      AWS::CloudFormation::Init:
        configSets: {install: [base, app], update: [app]}
        base:
          files:
            /etc/base: {content: base1}
            /etc/cfn/cfn-hup.conf: {content: !Sub "[main]\nstack=${AWS::StackId}\ninterval=5"}
            /etc/cfn/hooks.d/reload.conf:
              content: !Sub |
                [reload]
                triggers=post.update
                path=Resources.Server.Metadata.AWS::CloudFormation::Init
                action=/opt/aws/bin/cfn-init --stack ${AWS::StackName} -r Server -c update
          services: {systemd: {cfn-hup: {enabled: true, ensureRunning: true}}}
        app:
          files: {/etc/app: {content: app1}}"#;
const LAUNCH: &str = r##"{ImageId: ami-1, InstanceType: t3.micro,
      UserData: {Fn::Base64: !Sub "#!/bin/sh\n# boot1\ncfn-init --stack ${AWS::StackName} -r Server -c install\n"}}"##;
const ROLLING: &str = "AutoScalingRollingUpdate: {MaxBatchSize: 1}";
const APP: Edit = ("app1", "app2");
const USER_DATA: Edit = ("boot1", "boot2");
const IMAGE: Edit = ("ami-1", "ami-2");
const NO_HOOK: Edit = ("/etc/cfn/hooks.d/", "/opt/");

type Edit<'a> = (&'a str, &'a str);

fn instance() -> String {
    format!("Resources:\n  Server:\n    Type: AWS::EC2::Instance{METADATA}\n    Properties: {LAUNCH}\n")
}

fn group(policy: &str) -> String {
    format!(
        "Resources:\n  Server:\n    Type: AWS::EC2::LaunchTemplate{METADATA}\n    Properties: {{LaunchTemplateData: {LAUNCH}}}\n  \
         Group:\n    Type: AWS::AutoScaling::AutoScalingGroup\n    UpdatePolicy: {{{policy}}}\n    Properties:\n      \
         VPCZoneIdentifier: [subnet-1]\n      \
         LaunchTemplate: {{LaunchTemplateId: !Ref Server, Version: !GetAtt Server.LatestVersionNumber}}\n"
    )
}

fn edited(template: &str, edits: &[Edit]) -> String {
    edits.iter().fold(template.to_owned(), |text, (from, to)| {
        assert!(text.contains(from), "no {from} in {text}");
        text.replace(from, to)
    })
}

fn plan(old: &str, edits: &[Edit], flags: &str) -> Ran {
    let m = Machine::new();
    m.write("old.yaml", old).write("new.yaml", &edited(old, edits));
    m.sh(&format!("cfn-boot plan new.yaml --from old.yaml {flags}"))
}

/// The one route is `route`, and its reasons have these words.
#[track_caller]
fn expect(old: &str, edits: &[Edit], route: &str, words: &str) {
    let reach = plan(old, edits, "--json").exits(0).json()["reach"].clone();
    assert_eq!(reach.as_array().unwrap().len(), 1, "{reach:#}");
    assert!(reach[0]["route"] == route && reach[0]["reasons"].to_string().contains(words), "{reach:#}");
}

#[test]
fn a_resource_that_the_launch_refers_to_is_replaced_as_its_schema_says() {
    let subnet =
        "  Net: {Type: AWS::EC2::Subnet, Properties: {CidrBlock: v4, Ipv6CidrBlock: v6, MapPublicIpOnLaunch: 'no'}}\n";
    let old = edited(&instance(), &[("ImageId:", "SubnetId: !Ref Net, ImageId:")]) + subnet;
    expect(&old, &[("v4", "other")], "replacement", "SubnetId changes");
    expect(&old, &[("v6,", "other,")], "unknown", "Net changes, which may replace it");
    expect(&old, &[("'no'", "'yes'")], "unchanged", "");
}

#[test]
fn an_instance_is_replaced_only_for_some_properties() {
    let old = edited(&instance(), &[NO_HOOK]);
    expect(&old, &[], "unchanged", "");
    expect(&old, &[APP], "never", "metadata replaces no instance");
    expect(&old, &[APP, IMAGE], "replacement", "ImageId changes");
    expect(
        &old,
        &[("ImageId:", "AvailabilityZoneId: usw2-az1, ImageId:")],
        "replacement",
        "AvailabilityZoneId changes",
    );
    expect(&old, &[("ImageId:", "SecurityGroupIds: [sg-1], ImageId:")], "unchanged", "");
    expect(&old, &[APP, USER_DATA], "never", "stops and starts");
    expect(&old, &[USER_DATA], "never", "only on the first boot");
    expect(&old, &[("t3.micro", "t3.large")], "unchanged", "InstanceType changes");
    expect(&old, &[APP, ("Server", "Web")], "replacement", "Server is deleted and Web is created");
    expect(&edited(&old, &[("# boot1", "cloud-init clean # boot1")]), &[USER_DATA], "unknown", "each start");
    let old = edited(
        &old,
        &[("ImageId", "BlockDeviceMappings: [{Ebs: {VolumeSize: 8, DeleteOnTermination: true}}], ImageId")],
    );
    expect(&old, &[("Size: 8", "Size: 9")], "replacement", "BlockDeviceMappings");
    expect(&old, &[("Termination: true", "Termination: false")], "unchanged", "");
    assert_eq!([&[][..], &[USER_DATA], &[IMAGE]].map(|edits| plan(&old, edits, "--exit-code").code), [0, 3, 3]);
}

#[test]
fn a_group_replaces_instances_only_with_a_policy_and_a_new_launch_template() {
    let without_hook = |policy| edited(&group(policy), &[NO_HOOK]);
    let old = without_hook(ROLLING);
    expect(&old, &[APP], "never", "metadata replaces no instance");
    expect(&old, &[USER_DATA], "replacement", "AutoScalingRollingUpdate");
    expect(&old, &[("subnet-1", "subnet-2")], "replacement", "VPCZoneIdentifier");
    expect(&old, &[("Server", "Web")], "replacement", "LaunchTemplate changes");
    expect(&old, &[USER_DATA, (ROLLING, "")], "never", "no UpdatePolicy");
    expect(
        &edited(&old, &[("!GetAtt Server.LatestVersionNumber", "'1'")]),
        &[IMAGE],
        "never",
        "Version does not change",
    );
    expect(&without_hook(""), &[IMAGE], "never", "no UpdatePolicy");
    expect(&without_hook(""), &[("subnet-1", "subnet-2")], "unknown", "subnets");
    expect(
        &without_hook(""),
        &[("VPCZone", "AutoScalingGroupName: a\n      VPCZone")],
        "replacement",
        "replaces the group",
    );
    expect(
        &without_hook("AutoScalingReplacingUpdate: {WillReplace: true}"),
        &[IMAGE],
        "replacement",
        "ReplacingUpdate",
    );
    expect(&without_hook("AutoScalingReplacingUpdate: {WillReplace: false}"), &[IMAGE], "never", "no UpdatePolicy");
    expect(
        &without_hook("AutoScalingInstanceRefresh: {Strategy: Rolling}"),
        &[IMAGE],
        "replacement",
        "InstanceRefresh",
    );
    let specification = "{LaunchTemplateId: !Ref Server, Version: !GetAtt Server.LatestVersionNumber}";
    let used = format!("LaunchTemplate: {specification}");
    let mixed = format!("MixedInstancesPolicy: {{LaunchTemplate: {{LaunchTemplateSpecification: {specification}}}}}");
    expect(&edited(&old, &[(&used, &mixed)]), &[IMAGE], "replacement", "AutoScalingRollingUpdate");
    let nested = format!("{{LaunchTemplateData: {LAUNCH}}}");
    let to_configuration = [
        ("EC2::LaunchTemplate", "AutoScaling::LaunchConfiguration"),
        (&nested, LAUNCH),
        (&used, "LaunchConfigurationName: !Ref Server"),
    ];
    expect(&edited(&old, &to_configuration), &[USER_DATA], "replacement", "LaunchConfigurationName");
    expect(&edited(&old, &to_configuration), &[APP], "never", "no hook");
    expect(&edited(&old, &[(&used, "")]), &[IMAGE], "unknown", "no instance or Auto Scaling group");
}

#[test]
fn values_from_the_deployment_are_not_guessed() {
    let with_image = |image: &str, rest: &str| edited(&instance(), &[NO_HOOK, ("ami-1", image)]) + rest;
    let mapped =
        with_image("!FindInMap [Images, !Ref 'AWS::Region', Id]", "Mappings: {Images: {us-east-1: {Id: ami-1}}}");
    expect(&mapped, &[IMAGE], "unknown", "the mapping Images changes");
    plan(&mapped, &[IMAGE], "--region us-east-1").says("are replaced");
    let latest =
        with_image("!Ref Image", "Parameters: {Image: {Type: 'AWS::SSM::Parameter::Value<String>', Default: /a}}");
    expect(&latest, &[APP], "never", "Image comes from Parameter Store, which this plan does not read");
    expect(&latest, &[("Default: /a", "Default: /b")], "unknown", "another parameter");
    let chosen = with_image("!If [Big, ami-0, ami-1]", "Parameters: {P: {}}\nConditions: {Big: !Equals [!Ref P, a]}");
    expect(&chosen, &[IMAGE], "unknown", "condition");
    expect(&chosen, &[APP], "never", "no hook");
    let selected =
        with_image("ami-1, SubnetId: !Select [0, !Ref Subnets]", "Parameters: {Subnets: {Type: CommaDelimitedList}}");
    expect(&selected, &[("[0,", "[1,")], "unknown", "SubnetId may change");
    let looked_up = with_image("!GetAtt Finder.Id", "  Finder: {Type: Custom::Image, Properties: {Name: ami-1}}");
    expect(&looked_up, &[IMAGE], "unknown", "Finder changes");
    let guarded = edited(&group(ROLLING), &[("InstanceType", "SecurityGroupIds: [!Ref Firewall], InstanceType")])
        + "  Firewall: {Type: AWS::EC2::SecurityGroup, Properties: {GroupDescription: web, Tags: [old]}}";
    expect(&guarded, &[("[old]", "[new]")], "unchanged", "");
    expect(&guarded, &[(": web", ": app")], "replacement", "LaunchTemplate changes");
}

#[test]
fn cfn_hup_needs_a_daemon_and_a_hook_that_is_triggered() {
    let old = instance();
    let with = |edit: Edit| edited(&old, &[edit]);
    expect(&old, &[APP], "cfn-hup", "applies config set update within 5");
    expect(&group(""), &[APP, USER_DATA], "cfn-hup", "the new one does not run");
    expect(&group(ROLLING), &[APP, USER_DATA], "replacement", "");
    expect(&old, &[("Note: one", "Note: two")], "unchanged", "");
    expect(&with(NO_HOOK), &[APP, ("/opt/reload", "/etc/cfn/hooks.d/reload")], "never", "no hook");
    expect(&with(("ensureRunning: true", "")), &[APP], "never", "does not start cfn-hup");
    expect(
        &edited(&old, &[("ensureRunning: true", ""), ("# boot1", "systemctl enable --now cfn-hup")]),
        &[APP],
        "cfn-hup",
        "",
    );
    expect(&with(("enabled: true,", "")), &[APP, USER_DATA], "unknown", "start again");
    expect(&with(("cfn-hup.conf", "other.conf")), &[APP], "never", "cfn-hup.conf");
    expect(&with(("stack=${AWS::StackId}", "stack=other")), &[APP], "unknown", "--stack");
    expect(&with(("Resources.Server", "Resources.Sever")), &[APP], "never", "no such resource");
    expect(&with(("[reload]", "[reload")), &[APP], "never", "no hook can be read");
    expect(&with(("[reload]", "[reload] ; a comment")), &[APP], "cfn-hup", "set update");
    expect(&with(("# boot1", "curl https://x | sh")), &[("base1", "base2")], "never", "none of the changed steps");
    expect(&with(("post.update", "post.remove")), &[APP], "never", "no hook is triggered");
    expect(&with(("Metadata.AWS::CloudFormation::Init", "Metadata.Note")), &[APP], "never", "no hook is triggered");
    expect(&with(("Metadata.AWS::CloudFormation::Init", "Metadata.Note")), &[APP, (": one", ": two")], "cfn-hup", "");
    expect(&with((".Metadata.AWS::CloudFormation::Init", "")), &[APP], "cfn-hup", "");
    expect(&with(("-r Server -c update", "-r Other")), &[APP], "never", "no hook that runs applies");
    expect(&with(("action=", "action=/opt/update #")), &[APP], "unknown", "not known to apply");
    expect(&edited(&old, &[NO_HOOK, ("# boot1", "curl https://x | sh")]), &[APP], "unknown", "unless");
    expect(&old, &[APP, ("update: [app]", "refresh: [app]")], "never", "lacks that config set");
    let script =
        "/opt/update: {content: \"#!/bin/sh\\ncfn-init -s $STACK -r Server -c update\"}\n            /etc/base";
    expect(
        &edited(&old, &[("action=", "action=/opt/update #"), ("/etc/base", script)]),
        &[APP],
        "cfn-hup",
        "set update",
    );
}

#[test]
fn the_hook_chooses_the_config_sets() {
    let base = ("base1", "base2");
    let both = plan(&instance(), &[APP, base], "--json");
    assert_eq!(both.steps("change"), ["app:update"]);
    assert_eq!(
        (&both.json()["not_applied"][0]["name"], &both.json()["dropped"]),
        (&"/etc/base".into(), &serde_json::json!([]))
    );
    expect(&instance(), &[base], "never", "none of the changed steps");
    plan(&instance(), &[base], "--exit-code").exits(3).says("only new instances get these");
    plan(&instance(), &[base], "-c install").says("+base2");
    plan(&instance(), &[base, IMAGE], "").says("config set install").says("+base2");
}

#[test]
fn a_new_resource_has_no_instances_and_a_bare_document_does_not_tell() {
    let bucket = "Resources:\n  Bucket: {Type: AWS::S3::Bucket}\n";
    expect(bucket, &[("Resources:\n", &instance())], "new", "");
    let bare = "AWS::CloudFormation::Init: {config: {files: {/a: {content: app1}}}}";
    expect(bare, &[APP], "unknown", "whole templates");
    let user_data = format!("{{UserData: {{Fn::Base64: \"#!/usr/bin/cfn-boot run\\n{bare}\"}}}}");
    let embedded = format!("Resources:\n  Server: {{Type: AWS::EC2::Instance, Properties: {user_data}}}");
    expect(&embedded, &[APP], "never", "only on the first boot");
    plan(&embedded, &[APP], "").says("+app2");
}

#[test]
fn a_hook_that_may_not_work_is_not_promised() {
    let with = |edit| edited(&instance(), &[edit]);
    expect(&with(("interval=5", "interval=5m")), &[APP], "never", "not a number");
    expect(&with(("[reload]", "[reload]\n                runas=app")), &[APP], "unknown", "as app");
    expect(&with((LAUNCH, "{ImageId: ami-1}")).replace("install:", "default:"), &[APP], "unknown", "no user data");
    let elsewhere = with(("interval=5", "region=ap-south-1"));
    plan(&elsewhere, &[APP], "--region us-east-1").says("never get the change").says("another region");
    plan(&elsewhere, &[APP], "--region ap-south-1").says("get the change from cfn-hup");
}

#[test]
fn the_verdict_is_about_the_sets_of_the_hook_whichever_are_shown() {
    for flags in ["", "-c install"] {
        plan(&instance(), &[("base1", "base2")], flags).says("never get the change");
        plan(&instance(), &[("base1", "base2"), APP], flags).says("from cfn-hup").says("leaves out 1 changed step");
    }
    expect(&instance(), &[("/etc/base: {content: base1}", "")], "never", "only removed");
}

#[test]
fn a_change_behind_an_undecided_condition_is_a_change() {
    let conditions = "Conditions: {East: !Equals [!Ref AWS::Region, us-east-1]}\n";
    let old = conditions.to_owned() + &edited(&instance(), &[("app1", "!If [East, one, two]")]);
    plan(&old, &[], "--exit-code").exits(0).says("= file /etc/app");
    for edit in [("us-east-1", "eu-west-1"), ("two]", "three]")] {
        plan(&old, &[edit], "--exit-code").exits(3).says("? file /etc/app");
    }
}
