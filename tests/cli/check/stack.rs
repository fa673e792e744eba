//! `cfn-boot check` on whole stacks: conditions, signals, the order of cloud-init, and severities.

use crate::machine::Machine;

const TO: &str = "--stack ${AWS::StackName} --region ${AWS::Region} --resource";
const UBUNTU: &str =
    "'{{resolve:ssm:/aws/service/canonical/ubuntu/server/24.04/stable/current/amd64/hvm/ebs-gp3/ami-id}}'";

/// The errors and warnings, as `severity[rule]: message`.
fn findings(template: &str) -> Vec<String> {
    let report = Machine::new().write("t.yaml", template).sh("cfn-boot check t.yaml --format json").json();
    let serious = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "note");
    let texts = serious.map(|finding| ["severity", "rule", "message"].map(|key| finding[key].as_str().unwrap()));
    texts.map(|[severity, rule, message]| format!("{severity}[{rule}]: {message}")).collect()
}

#[track_caller]
fn assert_finds(template: &str, expected: &[&str]) {
    let found = findings(template);
    let fits = |(found, expected): (&String, &&str)| expected.split(" ... ").all(|part| found.contains(part));
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(fits), "{found:#?} in\n{template}");
}

fn user_data(text: &str) -> String {
    format!("{{'Fn::Base64': !Sub {text:?}}}")
}

fn signalling(target: &str) -> String {
    user_data(&format!("#!/bin/sh\nsync\ncfn-signal -e $? {target}\n"))
}

fn instance(name: &str, attributes: &str, user_data: &str) -> String {
    format!("  {name}: {{Type: AWS::EC2::Instance, {attributes} Properties: {{UserData: {user_data}}}}}\n")
}

fn fleet(policy: &str, sizes: &str, user_data: &str) -> String {
    format!(
        "Resources:
  Fleet:
    Type: AWS::AutoScaling::AutoScalingGroup
    CreationPolicy: {{{policy}}}
    Properties: {{{sizes}, LaunchConfigurationName: !Ref Launch}}
  Launch: {{Type: AWS::AutoScaling::LaunchConfiguration, Properties: {{UserData: {user_data}}}}}\n"
    )
}

#[test]
fn each_branch_is_checked_with_values_that_lead_to_it() {
    let head = "Parameters: {Tier: {Type: String, Default: small, AllowedValues: [small, medium, large]}}
Conditions: {Small: !Equals [!Ref Tier, small], Large: !Equals [!Ref Tier, large], Paid: !Not [!Condition Small]}\n";
    let with = |count: &str, size: &str| {
        let policy = format!("ResourceSignal: {{Count: {count}}}");
        head.to_owned() + &fleet(&policy, &format!("MinSize: {size}"), &signalling(&format!("{TO} Fleet")))
    };
    assert_finds(&with("!If [Small, 1, 3]", "!If [Paid, 3, 1]"), &[]);
    assert_finds(&with("!If [Large, 3, 1]", "!If [Small, 1, 3]"), &[]);
    assert_finds(&with("!If [Large, !If [Small, 9, 1], 1]", "1"), &[]);
    assert_finds(&with("!If [Large, 4, 1]", "!If [Small, 1, 3]"), &["warning[signal-count] ... (when Large is true)"]);
    assert_finds(&with("!If [Small, 1, !If [Large, 1, 2]]", "1"), &["warning[signal-count] ... Count is 2"]);
}

#[test]
fn conditions_without_a_value_do_not_contradict_each_other() {
    let head = "Parameters: {Name: {Type: String}}
Conditions: {Unnamed: !Equals [!Ref Name, ''], Named: !Not [!Condition Unnamed]}\n";
    let group = fleet(
        "ResourceSignal: {Count: !If [Named, 2, 1]}",
        "MinSize: !If [Unnamed, 1, 2]",
        &signalling(&format!("{TO} Fleet")),
    );
    assert_finds(&(head.to_owned() + &group), &[]);
}

#[test]
fn many_conditions_do_not_multiply_the_work() {
    let each = |line: &dyn Fn(usize) -> String| (0..60).map(line).collect::<String>();
    let lines = each(&|n| format!("!If [C{n}, \"date\\n\", \"{}\\n\"], ", if n == 41 { "fi" } else { "id" }));
    let template = format!(
        "Parameters:\n{}Conditions:\n{}Resources:\n{}",
        each(&|n| format!("  P{n}: {{Type: String, Default: a}}\n")),
        each(&|n| format!("  C{n}: !Equals [!Ref P{n}, a]\n")),
        instance("Server", "", &format!("{{'Fn::Base64': !Join ['', [\"#!/bin/sh\\n\", {lines}]]}}"))
    );
    assert_finds(&template, &["warning[shell-syntax] ... (when C41 is false)"]);
}

#[test]
fn the_signals_of_a_group_are_counted() {
    let (three, own) = ("ResourceSignal: {Count: 3}", signalling(&format!("{TO} Fleet")));
    assert_finds(&fleet(three, "MinSize: 1, DesiredCapacity: 3", &own), &[]);
    assert_finds(&fleet(three, "MinSize: 2, DesiredCapacity: !Ref AWS::NoValue", &own), &["error[signal-count]"]);
    let half = format!("{three}, AutoScalingCreationPolicy: {{MinSuccessfulInstancesPercent: 50}}");
    assert_finds(&fleet(&half, "MinSize: 2", &own), &[]);
    let same_id = signalling(&format!("{TO} Fleet --id web"));
    assert_finds(&fleet(three, "MinSize: 3", &same_id), &["error[signal-count] ... counts once"]);
    assert_finds(&fleet("ResourceSignal: {Count: !Ref Size}", "MinSize: 3", &own), &["error[function] ... Size"]);
    assert_finds(
        &fleet(three, "MinSize: 3", &signalling(&format!("{TO} Launch"))),
        &["error[nobody-waits] ... signal Fleet"],
    );
}

#[test]
fn the_signals_of_all_instances_to_a_wait_condition_are_added_up() {
    let with = |count: u8, more: &str| {
        let senders = ["A", "B"].map(|name| instance(name, "", &signalling("'${Handle}'"))).concat();
        format!(
            "Resources:\n{senders}  Handle: {{Type: AWS::CloudFormation::WaitConditionHandle}}
  Ready: {{Type: AWS::CloudFormation::WaitCondition, Properties: {{Handle: !Ref Handle, Count: {count}, Timeout: 600}}}}\n{more}"
        )
    };
    assert_finds(&with(2, ""), &[]);
    assert_finds(&with(3, ""), &["error[signal-count] ... only 2 can come"]);
    assert_finds(&with(3, "Outputs: {Approval: {Value: !Ref Handle}}"), &[]);
}

#[test]
fn cloud_init_runs_its_modules_in_a_fixed_order() {
    let with = |text: &str| {
        let data = user_data(&format!("#cloud-config\n{text}"));
        format!(
            "Resources: {{Server: {{Type: AWS::EC2::Instance, Properties: {{ImageId: {UBUNTU}, UserData: {data}}}}}}}"
        )
    };
    let file = "write_files: [{path: /etc/app.conf, owner: app}]";
    assert_finds(&with(&format!("users: [{{name: app}}]\n{file}")), &["error[cloud-config] ... add defer: true"]);
    assert_finds(&with(&format!("runcmd: [useradd app]\n{file}")), &["error[cloud-config] ... run chown"]);
    assert_finds(&with(&format!("{file}\nbootcmd: [useradd app]")), &[]);
    assert_finds(&with("users: [{name: app}]\nwrite_files: [{path: /a, owner: app, defer: true}]"), &[]);
    assert_finds(&with("write_files: [{path: /a, permissions: 644}]"), &["warning[cloud-config] ... '0644'"]);
    let script = "write_files: [{path: /opt/go.sh, permissions: '0755', content: '#!/bin/sh'}]";
    assert_finds(&with(&format!("{script}\nruncmd: [/opt/go.sh]")), &[]);
    assert_finds(&with(&format!("{script}\nbootcmd: [/opt/go.sh]")), &["[made-later]"]);
}

#[test]
fn a_later_part_of_cloud_config_replaces_a_list() {
    let part = |text| format!("--B\nContent-Type: text/cloud-config\n\n{text}\n");
    let with = |second| {
        let message =
            format!("Content-Type: multipart/mixed; boundary=B\n\n{}{}--B--\n", part("runcmd: [date]"), part(second));
        format!("Resources:\n{}", instance("Server", "", &user_data(&message)))
    };
    assert_finds(&with("runcmd: [id]"), &["warning[cloud-config] ... replaces the runcmd"]);
    assert_finds(&with("runcmd: [id]\nmerge_how: list(append)+dict(recurse_array)"), &[]);
}

#[test]
fn a_file_system_needs_its_mount_target_first() {
    let with = |attributes| {
        let script = user_data("#!/bin/sh\nmount -t nfs4 ${Share}.efs.${AWS::Region}.amazonaws.com:/ /mnt");
        format!(
            "Resources:\n  Share: {{Type: AWS::EFS::FileSystem}}
  Target: {{Type: AWS::EFS::MountTarget, Properties: {{FileSystemId: !Ref Share}}}}\n{}",
            instance("Server", attributes, &script)
        )
    };
    assert_finds(&with(""), &["warning[no-network] ... DependsOn: Target"]);
    assert_finds(&with("DependsOn: [Target],"), &[]);
}

#[test]
fn the_tools_need_the_proxy_that_packages_use() {
    let with = |flag: &str| {
        let script =
            format!("#!/bin/sh\necho proxy=http://gate:3128 >>/etc/yum.conf\nsync\ncfn-signal -e $? {TO} Fleet {flag}");
        fleet("ResourceSignal: {Count: 1}", "MinSize: 1", &user_data(&script))
    };
    assert_finds(&with(""), &["warning[no-network] ... --https-proxy"]);
    assert_finds(&with("--https-proxy http://gate:3128"), &[]);
}

#[test]
fn one_mistake_gives_one_finding_with_advice_that_fits() {
    let with = |script: &str| format!("Resources:\n{}", instance("Server", "", &user_data(script)));
    for (script, advice) in [
        ("\"#!/bin/sh\"\ndate", "remove them"),
        ("#/bin/sh\ndate", "first two characters"),
        ("# cloud-config\nruncmd: [date]", "exactly #cloud-config"),
        ("cat >/a <<END\n#!/bin/sh\nEND", "start it with"),
    ] {
        assert_finds(&with(script), &[&format!("error[shebang] ... {advice}")]);
    }
    let misspelled = user_data(&format!("#!/bin/sh\ncfn-singal -e 0 {TO} Fleet"));
    let image = format!("ImageId: {UBUNTU}, UserData");
    let group = fleet("ResourceSignal: {Count: 1}", "MinSize: 1", &misspelled).replace("UserData", &image);
    assert_finds(&group, &["error[not-a-command]"]);
    let split = signalling(&format!("\n  {TO} Fleet"));
    assert_finds(&fleet("ResourceSignal: {Count: 1}", "MinSize: 1", &split), &["error[lost-backslash]"]);
}

#[test]
fn a_new_error_can_be_silenced_and_fails_no_plan() {
    let attributes = "CreationPolicy: {ResourceSignal: {Count: 2}}, \
        Metadata: {'AWS::CloudFormation::Init': {config: {commands: {a: {command: date}}}}},";
    let m = Machine::new();
    m.write(
        "t.yaml",
        &format!("Resources:\n{}", instance("Server", attributes, &user_data(&format!("cfn-boot run {TO} Server")))),
    );
    m.sh("cfn-boot check t.yaml").exits(1).says("error[shebang]").says("error[signal-count]");
    m.sh("cfn-boot check t.yaml --ignore shebang,signal-count").exits(0);
    m.sh("cfn-boot plan t.yaml").exits(0).says("warning[shebang]");
}

const WAITS: &str = "CreationPolicy: {ResourceSignal: {Timeout: PT9M}},";

fn on_ubuntu(attributes: &str, script: &str) -> String {
    let properties = format!("ImageId: {UBUNTU}, UserData: {}", user_data(script));
    format!("Resources:\n  Web: {{Type: AWS::EC2::Instance, {attributes} Properties: {{{properties}}}}}\n")
}

#[test]
fn software_that_the_template_does_not_show_may_signal() {
    let with = |command: &str| on_ubuntu(WAITS, &format!("#!/bin/sh\nsnap install docker\n{command}\n"));
    assert_finds(&with("sync"), &["error[never-signals]"]);
    assert_finds(&with("docker run -d shop"), &["warning[never-signals]"]);
    assert_finds(
        &with("curl -fo /tmp/a.deb https://example.com/a.deb\ndpkg -i /tmp/a.deb"),
        &["warning[never-signals]"],
    );
}

#[test]
fn a_nested_stack_that_knows_its_parent_may_signal_a_wait_condition() {
    let with = |value: &str| {
        format!(
            "Resources:
  Ready: {{Type: AWS::CloudFormation::WaitCondition, CreationPolicy: {{ResourceSignal: {{Count: 3, Timeout: PT9M}}}}}}
  Workers: {{Type: AWS::CloudFormation::Stack, Properties: {{Parameters: {{Owner: {value}}}}}}}\n{}",
            instance("Web", "", &signalling(&format!("{TO} Ready")))
        )
    };
    assert_finds(&with("!Ref AWS::StackId"), &[]);
    assert_finds(&with("shop"), &["error[signal-count]"]);
}

#[test]
fn a_signal_in_a_config_set_that_nothing_applies_does_not_count() {
    let with = |sets: &str| {
        let last = format!("{{commands: {{a: {{command: !Sub 'cfn-signal -e 0 {TO} Web'}}}}}}");
        let init =
            format!("configSets: {{main: [a], last: [b]}}, a: {{commands: {{a: {{command: sync}}}}}}, b: {last}");
        let attributes = format!("{WAITS} Metadata: {{'AWS::CloudFormation::Init': {{{init}}}}},");
        let script = format!("#!/bin/sh\ncfn-init -c {sets} {TO} Web\n");
        findings(&format!("Resources:\n{}", instance("Web", &attributes, &user_data(&script)))).join("\n")
    };
    assert!(with("main").contains("warning[never-signals]"));
    assert!(!with("main,last").contains("never-signals"));
}

#[test]
fn a_missing_package_manager_is_one_finding_and_an_error_if_it_ends_the_boot() {
    let with = |first: &str| on_ubuntu("", &format!("{first}\nyum makecache\nyum install -y git\n"));
    assert_finds(&with("#!/bin/sh -e"), &["error[wrong-image] ... has no yum"]);
    assert_finds(&with("#!/bin/sh"), &["warning[wrong-image] ... has no yum"]);
}

fn with_script(attributes: &str, script: &str) -> String {
    let script = script.replace("SIGNAL", &format!("cfn-signal -e $? {TO} Web"));
    format!("Resources:\n{}", instance("Web", attributes, &user_data(&script)))
}

#[test]
fn what_keeps_the_only_signal_from_being_sent_is_an_error() {
    for (script, expected) in [
        ("exit 0\nSIGNAL", &["error[ends-before-signal]"][..]),
        ("/opt/setup\nexit 0\nSIGNAL", &["warning[ends-before-signal]"]),
        ("python3 -m http.server\nSIGNAL", &["error[never-returns]"]),
        ("npm start\nSIGNAL", &["warning[never-returns]"]),
        ("(set -e; git fetch; sync)\nSIGNAL", &[]),
        ("sh -ec 'git fetch'\nSIGNAL", &[]),
        ("set -e\n(git fetch)\nSIGNAL", &["warning[ends-before-signal]"]),
        ("(set -e; git fetch; SIGNAL)", &["warning[ends-before-signal]"]),
    ] {
        assert_finds(&with_script(WAITS, &format!("#!/bin/bash\n{script}\n")), expected);
    }
}

#[test]
fn what_never_runs_is_not_reported() {
    let mime = "Content-Type: multipart/mixed; boundary=b\n\n--b\n\nContent-Type: text/x-shellscript\n\n#!/bin/sh\n";
    for (script, expected) in [
        ("#!/bin/sh\ntail -n 1 $0 >/etc/issue\nexit\nHello (again\n", &[][..]),
        ("#!/bin/sh\nexit\nHello (again\n", &["warning[shell-syntax]"]),
        ("echo a\ncat <<END\nb\n", &["error[shebang]"]),
        (&format!("{mime}# sync\n--b--\n"), &[]),
        (&format!("{mime}sync\n--b--\n"), &["error[shebang]"]),
    ] {
        assert_finds(&with_script("", script), expected);
    }
    let by_subnet = with_script("", "#!/bin/sh\ncase $1 in ${Net}) sync;; esac\n");
    assert_finds(&format!("Parameters: {{Net: {{Type: AWS::EC2::Subnet::Id, Default: ''}}}}\n{by_subnet}"), &[]);
}

#[test]
fn a_habit_is_reported_once_and_a_harmless_slip_is_a_note() {
    let parameters = "Parameters:
  Phrase: {Type: String, NoEcho: true}
  AccessKeyId: {Type: String, NoEcho: true}
  DbPassword: {Type: 'AWS::SSM::Parameter::Value<String>'}\n";
    let helper = r##"files: {/opt/a: {content: "#/bin/sh\nsync", mode: '000755'}}"##;
    for (config, expected) in [
        ("files: {/a: {content: x, mode: 0644}}", &[][..]),
        ("files: {/a: {content: x, mode: 0644, owner: daemon}}", &["takes a permission from the owner"]),
        ("files: {/a: {content: x, mode: 0644}, /b: {content: x, mode: 0400}}", &["unquoted 0400 ... all 2 such"]),
        ("services: {systemd: {a: {files: [/a, /b]}}}", &["dead-trigger ... 2 of its triggers"]),
        ("files: {/a: {content: x, user: root}}", &[]),
        ("files: {/a: {content: x, user: daemon}}", &["unknown-key"]),
        ("files: {/a: {content: !Ref AccessKeyId}}", &[]),
        ("commands: {a: {command: !Sub 'app ${DbPassword}'}}", &[]),
        (
            r#"commands: {a: {command: !Sub 'app ${Phrase}'}, b: {command: !Sub 'app "${Phrase}"'}}"#,
            &["changed-value", "secret-in-metadata"],
        ),
        ("commands: {a: {command: sleep infinity, test: 'false'}}", &[]),
        (helper, &[]),
        (&format!("{helper}, commands: {{a: {{command: /opt/a}}}}"), &["warning[shebang]"]),
    ] {
        let metadata = format!("Metadata: {{AWS::CloudFormation::Init: {{config: {{{config}}}}}}},");
        let template = parameters.to_owned() + &with_script(&metadata, &format!("#!/bin/sh\ncfn-init {TO} Web\n"));
        let found = findings(&template);
        let is_found =
            |expected: &&str| found.iter().any(|each| expected.split(" ... ").all(|part| each.contains(part)));
        assert!(found.len() == expected.len() && expected.iter().all(is_found), "{found:#?} in\n{template}");
    }
}

#[test]
fn a_signal_after_an_exit_is_one_finding() {
    let script = user_data(&format!("#!/bin/sh\nexit\ncfn-signal -e $? {TO} Web\n"));
    assert_finds(&format!("Resources:\n{}", instance("Web", WAITS, &script)), &["[ends-before-signal]"]);
}

#[test]
fn a_cause_is_reported_without_its_effects() {
    let no_target = with_script("", &format!("#!/bin/sh -e\ncfn-init {TO} Web\ncfn-signal -e $?\n{TO} Web\n"));
    assert!(!findings(&no_target).concat().contains("failure-never-signalled"));
    let files = r#"{/etc/cfn/cfn-hup.conf: {content: !Sub "[main]\nstack=${AWS::StackId}\nregion=${AWS::Region}"},
        /etc/cfn/hooks.conf: {content: "[a]\ntriggers=post.update\npath=Resources.Web.Metadata\naction=sync"}}"#;
    let services = "{cfn-hup: {ensureRunning: true}, systemd: {sshd: {enabled: true}}}";
    let metadata =
        format!("Metadata: {{AWS::CloudFormation::Init: {{config: {{files: {files}, services: {services}}}}}}},");
    assert_finds(&with_script(&metadata, &format!("#!/bin/sh\ncfn-init {TO} Web\n")), &["warning[unknown-key]"]);
    let request = "curl http://169.254.169.254/latest/meta-data/instance-id\n";
    let twice = with_script("", &format!("#!/bin/sh\n{request}{request}"));
    assert_finds(
        &twice.replace("Properties: {", "Properties: {MetadataOptions: {HttpTokens: required}, "),
        &["imdsv1"],
    );
}

#[test]
fn a_mime_part_that_cdk_encodes_is_read_with_its_deploy_time_values() {
    let message = |resource: &str| {
        let head = "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Transfer-Encoding: base64\n\n";
        let part = user_data(&format!("#!/bin/sh\necho ${{Queue}}\ncfn-signal -e $? {TO} {resource}\n"));
        let whole = format!("{{'Fn::Base64': !Join ['', [{head:?}, {part}, \"\\n--B--\\n\"]]}}");
        let server = instance("Server", "CreationPolicy: {ResourceSignal: {Timeout: PT10M}},", &whole);
        format!("Resources:\n  Queue: {{Type: AWS::SQS::Queue}}\n{server}")
    };
    assert_finds(&message("Server"), &[]);
    assert!(findings(&message("Sever")).iter().any(|finding| finding.contains("Sever")));
}

/// An instance with this config, beside these resources.
fn configured(resources: &str, config: &str, properties: &str) -> String {
    let script = user_data(
        "#!/bin/sh\ncfn-boot install\ncfn-boot run -s ${AWS::StackName} -r Server --no-signal --timeout 9m\n",
    );
    format!(
        "Parameters: {{Bucket: {{Type: String}}}}
Resources:
  {resources}
  Server:
    Type: AWS::EC2::Instance
    Metadata: {{'AWS::CloudFormation::Init': {{config: {{{config}}}}}}}
    Properties: {{ImageId: {UBUNTU}, InstanceType: t3.micro, UserData: {script}, {properties}}}\n"
    )
}

#[track_caller]
fn assert_says(template: &str, expected: &str) {
    let found = findings(template);
    assert!(found.iter().any(|finding| finding.ends_with(expected)), "{found:#?} in\n{template}");
}

#[test]
fn a_refused_download_names_its_object_and_its_directory() {
    let role = "Role: {Type: AWS::IAM::Role, Properties: {Policies: [{PolicyDocument: {Statement: [
    {Effect: Allow, Action: 's3:GetObject', Resource: !Sub 'arn:aws:s3:::${Bucket}/cfn-boot/*'}]}}]}}
  Profile: {Type: AWS::IAM::InstanceProfile, Properties: {Roles: [!Ref Role]}}";
    assert_says(
        &configured(role, "sources: {/opt/a: !Sub 's3://${Bucket}/app/a.tgz'}", "IamInstanceProfile: !Ref Profile"),
        "no policy of Role allows s3:GetObject on ${Bucket}/app/a.tgz; allow it on ${Bucket}/app/*",
    );
}

#[test]
fn a_missing_device_points_to_a_volume_that_nothing_attaches() {
    let (volume, mount) = ("Data: {Type: AWS::EC2::Volume}", "mounts: {/srv/a: {device: /dev/sdf}}");
    assert_says(&configured(volume, mount, ""), "nothing attaches Data to this instance; list it under Volumes");
    assert_says(&configured("", mount, ""), "add it to BlockDeviceMappings");
    let misnamed = "Volumes: [{Device: /dev/sdg, VolumeId: !Ref Data}]";
    assert_says(&configured(volume, mount, misnamed), "only /dev/sdg; correct one of the names");
}

#[test]
fn metadata_in_another_file_is_reported_as_not_read() {
    let m = Machine::new();
    for (calls, unread) in [
        ("cfn-boot run s3://b/a.yaml", 1),
        ("cfn-boot run ssm:init -c first\ncfn-boot run ssm:init -c second", 1),
        ("cfn-boot run https://example.com/a.yaml\ncfn-init /etc/b.json", 2),
        ("cfn-boot run --dry-run s3://b/a.yaml", 0),
    ] {
        let script = format!("#!/bin/sh\nset -e\n{calls}\n");
        m.write("t.yaml", &format!("Resources:\n{}", instance("Web", "", &user_data(&script))));
        for file in ["t.yaml", "user-data.sh", "user-data.tftpl"] {
            let ran = m
                .write("user-data.sh", &script)
                .write("user-data.tftpl", &script)
                .sh(&format!("cfn-boot check {file}"));
            assert_eq!(ran.exits(0).stdout.matches("was not read").count(), unread, "{file}: {calls}");
        }
    }
}
