//! Terraform's files as FILE. Terraform 1.15 and the AWS provider 6.46 made the plan among the fixtures.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::machine::{Machine, fixture};

const ASKS: &str = "#!/bin/sh\ndate\ndnf install nginx\n";
const STACK: &str = "Parameters:
  Word: {Type: String, Default: default-word}
  Phrase: {Type: String, AllowedValues: [open sesame]}
Resources:
  Server:
    Type: AWS::EC2::Instance
    Metadata: {AWS::CloudFormation::Init: {config: {files: {/etc/a: {content: !Sub '${Word}, ${Phrase}, ${AWS::StackName}'}}}}}
";

fn with_real_plan() -> Machine {
    let m = Machine::new();
    m.write_bytes("plan.json", fixture("terraform/plan.json").as_bytes());
    m
}

fn resource(address: &str, values: Value, sensitive: Value) -> Value {
    let (mode, kind) = address.strip_prefix("data.").map_or(("managed", address), |rest| ("data", rest));
    json!({"address": address, "mode": mode, "type": kind.split('.').next(), "values": values, "sensitive_values": sensitive})
}

fn state(resources: &[Value]) -> String {
    let values = json!({"root_module": {"resources": resources}});
    json!({"format_version": "1.0", "terraform_version": "1.9.0", "values": values}).to_string()
}

fn stack(parameters: Value) -> String {
    let values = json!({"name": "web", "template_body": STACK, "parameters": parameters});
    state(&[resource("aws_cloudformation_stack.web", values, json!({"parameters": {"Phrase": true}}))])
}

/// Each finding as `RULE` and this field of it.
fn findings(m: &Machine, arguments: &str, pointer: &str) -> Vec<String> {
    let report = m.sh(&format!("cfn-boot check --ignore shellcheck --format json {arguments}")).json();
    let show = |finding: &Value| format!("{} {}", finding["rule"], finding.pointer(pointer).unwrap()).replace('"', "");
    report["findings"].as_array().unwrap().iter().map(show).collect()
}

#[test]
fn each_kind_of_resource_in_a_real_plan_is_checked_and_named() {
    let m = with_real_plan();
    let expected = [
        "not-examined aws_cloudformation_stack.app",
        "prompt aws_cloudformation_stack.app",
        "prompt aws_instance.counted[1]",
        "prompt aws_launch_configuration.literal",
        "imdsv1 aws_launch_template.tokens",
        r"prompt module.web[\blue\].aws_launch_template.packed",
        "not-examined aws_instance.later",
        "missing-base64 aws_launch_template.not_encoded",
    ];
    // PowerShell saves what a program prints as UTF-16.
    m.sh("gzip <plan.json >packed; iconv -t UTF-16 <plan.json >wide; mkdir dir; cp plan.json dir").exits(0);
    for arguments in ["plan.json", "- <plan.json", "packed", "wide", "dir"] {
        assert_eq!(findings(&m, arguments, "/path/0"), expected, "{arguments}");
    }
    m.sh("cfn-boot check plan.json")
        .exits(1)
        .says("(line 3 of its user data; the same in aws_launch_configuration.hashed, aws_spot_instance_request.spot)")
        .says("3 | dnf install nginx")
        .says(" in 1 file");
}

#[test]
fn plan_takes_the_resource_that_the_flags_name() {
    let m = with_real_plan();
    let plan = |flags: &str| m.sh(&format!("cfn-boot plan --fresh plan.json {flags}"));
    plan("").exits(1).says("choose one with -r: aws_cloudformation_stack.app, aws_instance.steps");
    plan("-r aws_instance.steps").exits(0).says("Plan for aws_instance.steps").never_says("plain words");
    plan("-r aws_instance.steps --show-secrets").exits(0).says("hello plain words");
    plan("-r aws_instance.later").exits(1).says("known only after apply");
    plan("--stack other").exits(1).says("no user data or template for other");
    for flags in ["--stack app", "-r Server", "-r aws_cloudformation_stack.app"] {
        // Terraform will give Disk a value, so its default does not count.
        plan(&format!("{flags} -p Word=mine"))
            .exits(0)
            .says("mine <unknown:Phrase> app us-west-2")
            .says("<unknown:Disk>");
    }
}

#[test]
fn the_object_that_user_data_applies_is_checked_and_planned() {
    let m = Machine::new();
    let good =
        "AWS::CloudFormation::Init:\n  configSets: {web: [a]}\n  a:\n    files: {/etc/a: {content: swordfish}}\n";
    let bad = good.replace("swordfish", "swordfish, ownr: root");
    let write = |key: &str, mut object: Value, marks: Value| {
        let script = format!("#!/bin/sh\ncfn-boot run 's3://b/{key}' -c web --no-signal\n");
        (object["bucket"], object["key"]) = (json!("b"), json!("init.yaml"));
        let instance = resource("aws_instance.web", json!({"user_data": script}), json!({}));
        let page = resource("aws_s3_object.page", json!({"content": "See AWS::CloudFormation::Init."}), json!({}));
        m.write("plan.json", &state(&[instance, resource("aws_s3_object.init", object, marks), page]));
    };
    for object in [json!({"content": bad}), json!({"content_base64": BASE64_STANDARD.encode(&bad)})] {
        write("init.yaml", object, json!({}));
        assert_eq!(findings(&m, "plan.json", "/path/0"), ["unknown-key aws_s3_object.init"]);
    }
    write("init.yaml", json!({"content": bad}), json!({"content": true}));
    m.sh("cfn-boot check --strict plan.json").exits(1).says("line 4 of its sensitive content").never_says("swordfish");
    m.sh("cfn-boot plan --fresh plan.json").exits(0).never_says("swordfish");

    write("init.yaml", json!({"content": good}), json!({}));
    for flags in ["", "-r aws_instance.web", "-r aws_s3_object.init"] {
        let planned = m.sh(&format!("cfn-boot plan --fresh plan.json {flags}"));
        planned.exits(0).says("Plan for aws_s3_object.init, config set web").says("+swordfish");
    }
    write("other.yaml", json!({"content": bad}), json!({}));
    let expected = ["unknown-key aws_s3_object.init", "not-examined aws_instance.web"];
    assert_eq!(findings(&m, "plan.json", "/path/0"), expected);
    write("init.yaml", json!({"source": "init.yaml"}), json!({}));
    m.sh("cfn-boot check plan.json").exits(0).says("1 part not fully checked");
    m.sh("cfn-boot plan --fresh plan.json").exits(1).says("the source file of aws_s3_object.init");
}

/// A state with one object, and for each name an instance that applies it with these arguments.
fn sharing_an_object(instances: &[(&str, &str)]) -> String {
    let content = "AWS::CloudFormation::Init:\n  configSets: {default: [a], worker: [a]}\n  a: {commands: {a: {command: date}}}\n";
    let object = json!({"bucket": "b", "key": "init.yaml", "content": content});
    let mut all = vec![resource("aws_s3_object.init", object, json!({}))];
    for (name, arguments) in instances {
        let script = format!("#!/bin/sh\ncfn-boot run s3://b/init.yaml --no-signal {arguments}\n");
        all.push(resource(&format!("aws_instance.{name}"), json!({"user_data": script}), json!({})));
    }
    state(&all)
}

#[test]
fn an_update_compares_the_user_data_that_applies_an_object() {
    let m = Machine::new();
    m.write("old.json", &sharing_an_object(&[("web", "")])).write("none.json", &sharing_an_object(&[]));
    m.write("new.json", &sharing_an_object(&[("web", "-c worker")]));
    m.sh("cfn-boot plan old.json --from old.json --exit-code").exits(0).says("configured the same");
    for flags in ["", "-r aws_instance.web"] {
        let planned = m.sh(&format!("cfn-boot plan new.json --from old.json {flags}"));
        planned.exits(0).says("the user data differs").says("-c worker shows them").never_says("the same");
    }
    m.sh("cfn-boot plan none.json --from old.json").exits(0).says("may differ").never_says("the same");
    m.write("old.json", &sharing_an_object(&[("a", ""), ("b", "-c worker")]));
    m.write("new.json", &sharing_an_object(&[("a", "-c worker"), ("b", "")]));
    m.sh("cfn-boot plan new.json --from old.json").exits(0).says("the user data differs");
}

#[test]
fn instances_that_share_an_object_keep_their_own_user_data() {
    let m = Machine::new();
    m.write("plan.json", &sharing_an_object(&[("web", "-- echo first"), ("worker", "-- echo second")]));
    m.sh("cfn-boot plan --fresh plan.json -r aws_instance.web").exits(0).says("echo first").never_says("echo second");
    m.sh("cfn-boot plan --fresh plan.json -r aws_instance.worker")
        .exits(0)
        .says("echo second")
        .never_says("echo first");
    let alone = m.sh("cfn-boot plan --fresh plan.json");
    alone.exits(0).says("-r: aws_instance.web, aws_instance.worker").never_says("echo ");
}

#[test]
fn the_config_sets_that_user_data_runs_of_an_object_are_named() {
    let m = Machine::new();
    m.write("plan.json", &sharing_an_object(&[("worker", "-c worker\ncfn-boot run s3://b/other.yaml -c other")]));
    m.sh("cfn-boot plan --fresh plan.json").exits(0).says("config set default").says("-c worker shows them");
    m.sh("cfn-boot plan --fresh plan.json -c worker").exits(0).never_says("other config sets");
}

#[test]
fn a_config_set_that_user_data_runs_must_be_in_the_object() {
    let m = Machine::new();
    let good = [("a", ""), ("b", "-c worker,default"), ("c", "-c \"$(cat /etc/role)\"")];
    m.write("plan.json", &sharing_an_object(&good)).sh("cfn-boot check plan.json").exits(0);
    let plan = sharing_an_object(&[("web", "\ncfn-boot run s3://b/other.yaml -c other"), ("worker", "-c swordfish")]);
    let checked = m.write("plan.json", &plan).sh("cfn-boot check plan.json").exits(1).never_says("set other");
    checked.says("no config set swordfish for the user data of aws_instance.worker").says("from: default, worker");

    let mut plan: Value = serde_json::from_str(&plan).unwrap();
    plan["values"]["root_module"]["resources"][2]["sensitive_values"] = json!({"user_data": true});
    m.write("plan.json", &plan.to_string());
    m.sh("cfn-boot check plan.json").exits(1).says("no config set").never_says("swordfish");
}

#[test]
fn a_stack_gets_its_parameters() {
    let m = Machine::new();
    m.write("old.json", &stack(json!({"Phrase": "open sesame"})));
    m.write("new.json", &stack(json!({"Word": "teapots", "Phrase": "open sesame"})));
    m.write(".cfn-boot.yaml", "parameters: {Word: from-project}");
    m.sh("cfn-boot plan --fresh new.json").exits(0).says("+teapots, ****, web");
    m.sh("cfn-boot plan new.json --from old.json").exits(0).says("1 to update").says("+teapots, ****");
    let piece =
        stack(json!({"Phrase": "open sesame"})).replace("!Sub '", "!Select [1, !Split [' ', !Ref Phrase]]}}}}} #");
    m.write("piece.json", &piece).sh("cfn-boot plan --fresh piece.json").exits(0).says("+****").never_says("sesame");
    m.write("bad.json", &stack(json!({"Wrod": "a"}))).sh("cfn-boot check bad.json").exits(1).says("did you mean Word?");
    m.write("bad.json", &stack(json!({"Phrase": "wrong words"})));
    m.sh("cfn-boot check bad.json").exits(1).says("Phrase cannot be").never_says("wrong words");
    m.write("bad.json", &stack(json!({"Phrase": "q7"})));
    m.sh("cfn-boot check bad.json").exits(1).says("Phrase cannot be").never_says("q7");
    m.write("bad.json", &stack(json!({}))).sh("cfn-boot check bad.json").exits(1).says("Phrase has no value");
    m.sh("cfn-boot check bad.json -p 'Phrase=open sesame'").exits(0);
}

/// The provider calls `parameters` unknown then.
#[test]
fn a_stack_that_sets_no_parameters_keeps_its_defaults() {
    let (m, address) = (Machine::new(), "aws_cloudformation_stack.web");
    let after =
        json!({"name": "web", "template_body": STACK.replace("AllowedValues: [open sesame]", "Default: other")});
    let change = json!({"actions": ["create"], "after": after, "after_unknown": {"parameters": true}});
    let plan = json!({
        "format_version": "1.2",
        "resource_changes": [{"address": address, "type": "aws_cloudformation_stack", "change": change}],
        "configuration": {"root_module": {"resources": [{"address": address, "expressions": {"name": {}}}]}},
    });
    m.write("plan.json", &plan.to_string()).sh("cfn-boot plan --fresh plan.json").exits(0).says("+default-word, other");
    m.sh("cfn-boot check plan.json").exits(0).never_says("only after apply");
}

#[test]
fn an_empty_home_is_a_warning_where_another_command_gets_it() {
    let m = Machine::new();
    for (line, severity) in [
        ("echo $HOME $${JAVA_HOME:-}", "note"),
        ("echo $HOME | xargs ls", "warning"),
        ("ls \"$(echo $HOME )/a\"", "warning"),
        ("echo $HOME; ls $${HOME}/a", "warning"),
    ] {
        m.write("a.tftpl", &format!("#!/bin/sh\n{line}\n"));
        assert_eq!(findings(&m, "a.tftpl", "/severity"), [format!("unset-variable {severity}")], "{line}");
    }
}

#[test]
fn sensitive_values_are_in_no_output() {
    let m = Machine::new();
    let script = "#!/bin/sh\ndnf install swordfish\nswordfish=1\nmkdir $swordfsh/a\n";
    let document =
        "AWS::CloudFormation::Init:\n  config:\n    files: {/etc/a: {content: swordfish, mode: swordfish}}\n";
    let instance =
        |text: &str, sensitive| resource("aws_instance.a", json!({"user_data": text}), json!({"user_data": sensitive}));
    let stored =
        resource("data.aws_ssm_parameter.a", json!({"value": r#"{"password": "swordfish"}"#}), json!({"value": true}));
    // cloudinit_config does not pass the mark of a part on to what it renders.
    let part = resource(
        "data.cloudinit_config.a",
        json!({"part": [{"content": script}]}),
        json!({"part": [{"content": true}]}),
    );
    let message = format!(
        "Content-Type: multipart/mixed; boundary=B\r\n\r\n--B\r\nContent-Type: text/plain\r\n\r\n{script}\r\n--B--\r\n"
    );
    for resources in [
        vec![instance(script, true)],
        vec![instance(document, true)],
        vec![instance(&document.replace("/etc/a", "/etc/swordfish"), true)],
        vec![instance(&format!("{document}    packages: {{yum: {{swordfish: []}}}}\n"), true)],
        vec![instance(
            &format!("{document}    commands: {{swordfish: {{command: dnf install a, env: {{swordfish: a}}}}}}\n"),
            true,
        )],
        vec![instance("AWS::CloudFormation::Init: [swordfish", true)],
        vec![instance(script, false), stored.clone()],
        vec![instance(&document.replace("/etc/a", "/etc/swordfish"), false), stored],
        vec![instance(&BASE64_STANDARD.encode(message), false), part],
    ] {
        m.write("state.json", &state(&resources));
        for format in ["text", "json", "sarif", "github"] {
            m.sh(&format!("cfn-boot check --strict --format {format} state.json"))
                .exits(1)
                .says("aws_instance.a")
                .never_says("swordfish");
        }
        m.write("state.json", &state(&resources).replace(", mode: swordfish", ""));
        for flags in ["--fresh", "--fresh --json", "--from state.json"] {
            m.sh(&format!("cfn-boot plan state.json {flags}")).says("aws_instance.a").never_says("swordfish");
        }
    }
    let whole = state(&[instance(script, true)]);
    m.write("cut.json", &whole[..whole.len() - 30]).sh("cfn-boot check cut.json").exits(1).never_says("swordfish");
}

#[test]
fn what_is_destroyed_is_left_out_and_what_cannot_be_read_is_named() {
    let m = Machine::new();
    let change = |name: &str, actions: Value, after: Value| {
        let change = json!({"actions": actions, "before": {"user_data": ASKS}, "after": after});
        json!({"address": name, "mode": "managed", "type": name.split('.').next(), "change": change})
    };
    let changes = [
        change("aws_instance.gone", json!(["delete"]), Value::Null),
        change("aws_instance.replaced", json!(["delete", "create"]), json!({"user_data": ASKS})),
        change("aws_instance.hashed", json!(["create"]), json!({"user_data": "0123456789".repeat(4)})),
        change(
            "aws_instance.empty",
            json!(["create"]),
            json!({"user_data": "da39a3ee5e6b4b0d3255bfef95601890afd80709"}),
        ),
        change("aws_instance.unmarked", json!(["create"]), json!({"user_data": "dnf install -y nginx"})),
        change(
            "aws_spot_fleet_request.a",
            json!(["create"]),
            json!({"launch_specification": [{"user_data": "echo a"}]}),
        ),
        change("aws_cloudformation_stack.far", json!(["create"]), json!({"template_url": "https://example.com/t"})),
        change("aws_lightsail_instance.other", json!(["create"]), json!({"user_data": ASKS})),
    ];
    m.write("plan.json", &json!({"format_version": "1.2", "resource_changes": changes}).to_string());
    let expected = [
        "prompt aws_instance.replaced",
        "shebang aws_instance.unmarked",
        "shebang aws_spot_fleet_request.a",
        "not-examined aws_cloudformation_stack.far",
        "not-examined aws_instance.hashed",
        "not-examined aws_lightsail_instance.other",
    ];
    assert_eq!(findings(&m, "plan.json", "/path/0"), expected);
    m.write("empty.json", r#"{"format_version":"1.0"}"#).sh("cfn-boot check empty.json").exits(0).says("0 resources");
    m.write("later.json", r#"{"format_version":"2.0"}"#).sh("cfn-boot check later.json").exits(1).says("version 2.0");
    m.write("raw", r#"{"version": 4, "terraform_version": "1.9.0", "lineage": "a"}"#);
    m.sh("cfn-boot check raw").exits(1).says("state file; give the output of terraform show -json");
}

#[test]
fn findings_in_a_terraform_template_have_its_lines() {
    let m = Machine::new();
    let script = "#!/bin/bash\n%{ for p in ports ~}\necho ${p} $${HOME}\n%{ endfor ~}\n%{ if a ~}\ndnf install -y a\n\
                  %{ else ~}\ndnf install b\n%{ endif ~}\ndnf install lib${c} d\n";
    let config = "#cloud-config\n%{ if os == \"a\" }\nruncmd: [date]\n%{ endif }\n${yamlencode(more)}\n\
                  %{ if os == \"b\" }\nruncmd: [dnf install b]\n%{ endif }\n";
    let document = "AWS::CloudFormation::Init:\n  config:\n    files:\n      ${dir}/a: {content: a, mode: \"${mode}\"}\n\
                    %{ if b ~}\n      /b: {content: b, ownr: root}\n%{ endif ~}\n";
    for (text, expected) in [
        (script, &["unset-variable 3", "prompt 8", "prompt 10"][..]),
        (config, &["not-examined 5", "prompt 7"]),
        (document, &["unknown-key 6"]),
        ("#cloud-config\n${yamlencode({\n  runcmd = all\n})}\n", &["not-examined 2"]),
        ("#!/bin/sh\n\necho ${PORT:-80}\n", &["syntax 3"]),
    ] {
        for saved in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            assert_eq!(findings(m.write("a.tftpl", &saved), "a.tftpl", "/line"), expected, "{saved}");
        }
    }
    assert_eq!(findings(m.write("a.sh.tpl", script), "a.sh.tpl", "/line")[1..], ["prompt 8", "prompt 10"]);
    m.sh("cfn-boot plan a.tftpl").exits(1).says("give the output of terraform show -json");
    m.write("dir/user_data.sh.tftpl", ASKS).write("dir/tool.sh.tftpl", ASKS).write("dir/init.tftpl", document);
    assert_eq!(findings(&m, "dir", "/file"), ["unknown-key dir/init.tftpl", "prompt dir/user_data.sh.tftpl"]);
    m.write("tf/boot.sh.tftpl", &format!("{ASKS}cfn-boot run 's3://b/${{key}}' --no-signal\n"));
    m.write("tf/policy.json.tftpl", r#"{"Resource": "${bucket}/cfn-boot/*"}"#);
    for arguments in ["tf", "--templates-only tf/*"] {
        assert_eq!(findings(&m, arguments, "/file"), ["prompt tf/boot.sh.tftpl", "not-examined tf/boot.sh.tftpl"]);
    }
}

#[test]
fn an_unknown_value_may_answer_a_prompt_if_the_command_can_spare_it() {
    let m = Machine::new();
    let script = "#!/bin/sh\ndnf install ${flags} git\ndnf upgrade ${flags}\ndnf install ${name}\ndnf install php${version} git\n";
    m.write("a.sh.tftpl", script);
    assert_eq!(findings(&m, "a.sh.tftpl", "/line"), ["prompt 4", "prompt 5"]);
}

#[test]
fn the_advice_for_double_base64_names_a_function_only_in_a_template() {
    let (m, once) = (Machine::new(), BASE64_STANDARD.encode(ASKS));
    let values = json!({"user_data": BASE64_STANDARD.encode(&once)});
    m.write("state.json", &state(&[resource("aws_launch_template.web", values, json!({}))]));
    m.write("a.sh.tftpl", &once);
    m.write(
        "t.yaml",
        &format!("Resources: {{A: {{Type: AWS::EC2::Instance, Properties: {{UserData: !Base64 {once}}}}}}}"),
    );
    for file in ["state.json", "a.sh.tftpl", "t.yaml"] {
        let found = findings(&m, file, "/message").join("\n");
        assert!(found.contains("encoded twice"), "{found}");
        assert_eq!(found.contains("Fn::Base64"), file == "t.yaml", "{found}");
    }
}
