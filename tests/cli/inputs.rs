//! Every command reads every kind of FILE in the same way.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::machine::Machine;

const BAD_SCRIPT: &str = "#!/bin/sh\ndate\ndnf install nginx\n";
const SETS: &str = "AWS::CloudFormation::Init:
  configSets: {web: [site], db: [data]}
  site: {commands: {serve: {command: touch served}}}
  data: {commands: {migrate: {command: 'false'}}}
";

fn message(boundary: &str, parts: &[&str]) -> String {
    let parts: String = parts.iter().map(|part| format!("--{boundary}\nContent-Type: {part}\n")).collect();
    format!("Content-Type: multipart/mixed; boundary={boundary}\n\n{parts}--{boundary}--\n")
}

fn template(user_data: &str, metadata: &str) -> String {
    let metadata = metadata.replace('\n', "\n      ");
    format!(
        "Resources:\n  Server:\n    Type: AWS::EC2::Instance\n    Properties:\n      UserData: !Base64 {user_data:?}\n    \
         Metadata:\n      {metadata}"
    )
}

/// Each finding of `check` as `LINE RULE`.
fn findings(m: &Machine, arguments: &str) -> Vec<String> {
    let report = m.sh(&format!("cfn-boot check --format json {arguments}")).json();
    let show = |finding: &serde_json::Value| format!("{} {}", finding["line"], finding["rule"].as_str().unwrap());
    report["findings"].as_array().unwrap().iter().map(show).collect()
}

#[test]
fn findings_in_user_data_have_the_lines_of_the_file() {
    let m = Machine::new();
    let script = format!("text/x-shellscript\n\n{BAD_SCRIPT}");
    let encoded =
        format!("text/x-shellscript\nContent-Transfer-Encoding: base64\n\n{}", BASE64_STANDARD.encode(BAD_SCRIPT));
    let document = "text/x-cfn-init\n\nAWS::CloudFormation::Init:\n  config:\n    comands: {}";
    let nested = message("B", &[&script]).replacen("Content-Type: ", "", 1);
    for (text, expected) in [
        (BAD_SCRIPT.to_owned(), &["3 prompt"][..]),
        (BAD_SCRIPT.replace('\n', "\r\n"), &["3 prompt"]),
        ("#cloud-config\nruncmd:\n  - date\n  - [dnf, install, nginx]\n".to_owned(), &["4 prompt"]),
        (message("A", &[&script, document]), &["8 prompt", "15 unknown-key"]),
        (message("A", &[&nested]), &["11 prompt"]),
        (message("A", &[&encoded]), &["7 prompt"]),
        (message("A", &[&script]).replace("=A", "=Other"), &["1 shebang"]),
    ] {
        m.write("file", &text).sh("gzip <file >packed").exits(0);
        for arguments in ["file", "- <file", "packed", "- <packed"] {
            assert_eq!(findings(&m, arguments), expected, "{arguments}: {text}");
        }
    }
}

#[test]
fn a_file_of_user_data_is_not_blamed_for_having_no_stack() {
    let m = Machine::new();
    let flags = "--stack web --resource Server --region eu-west-1";
    m.write("a.sh", &format!("#!/bin/sh -e\ncfn-init {flags}\ncfn-signal -e $? {flags}\n"));
    m.write("b.sh", "#!/bin/sh\ncfn-boot run\n").sh("cfn-boot check --strict a.sh b.sh").exits(0).says("2 scripts");
    m.write("large", &format!("#!/bin/sh\n{}", "date\n".repeat(4000))).sh("gzip <large >packed").exits(0);
    assert_eq!(findings(&m, "large packed --ignore shellcheck"), ["1 user-data-size"]);
    assert_eq!(findings(m.write("c.sh", "dnf install -y nginx\n"), "c.sh"), ["1 shebang"]);
}

#[test]
fn every_command_names_what_keeps_user_data_from_running() {
    let m = Machine::new();
    let indented = |text: &str| format!("  {}", text.replace('\n', "\n  "));
    let with_steps = format!("MIME-Version: 1.0\n{}", message("A", &[&format!("text/x-cfn-init\n\n{SETS}")]));
    let once = BASE64_STANDARD.encode(BAD_SCRIPT);
    for (text, cause) in [
        (indented(BAD_SCRIPT), "indented"),
        (indented(&message("A", &["text/x-shellscript\n\n#!/bin/sh"])), "indented"),
        (indented(&with_steps), "indented"),
        (format!("\u{feff}{}", with_steps.replacen("MIME-Version: 1.0\n", "", 1)), "byte order mark"),
        (BASE64_STANDARD.encode(&once), "in base64"),
        (once, "in base64"),
        (format!("\u{feff}{BAD_SCRIPT}"), "byte order mark"),
    ] {
        m.write("file", &text).write("t.yaml", &template(&text, "{}")).write("aws/user-data", &text);
        for command in ["check", "plan --fresh", "run --no-signal", "rehearse", "rehearse --full", "get-metadata"] {
            m.sh(&format!("cfn-boot {command} file")).exits(1).says(cause);
        }
        m.sh("cfn-boot run --user-data --no-signal").exits(1).says(cause);
        if cause != "byte order mark" {
            m.sh("cfn-boot plan --fresh t.yaml").exits(1).says(cause);
            m.sh("cfn-boot check --strict t.yaml").exits(1).says(cause);
        }
    }
}

#[test]
fn a_script_has_no_steps_to_plan_or_run() {
    let m = Machine::new();
    m.write("file", "#!/bin/sh\ntouch ran\n");
    for command in ["plan file", "plan file --from file", "run --no-signal - <file"] {
        m.sh(&format!("cfn-boot {command}")).exits(1).says("is user data with no AWS::CloudFormation::Init");
    }
    assert!(!m.has("ran"));
}

#[test]
fn config_sets_are_read_by_the_real_parser_in_any_user_data() {
    let m = Machine::new();
    let encoded = BASE64_STANDARD.encode("#!/bin/sh\ncfn-init -c web -r Server\n");
    for user_data in [
        "#!/bin/sh\ncfn-init -vc web -r Server",
        "#!/bin/sh\ncfn-init -vrServer --configsets=web",
        "#!/bin/sh\ncfn-init -vr Other -c db\ncfn-init --con web --res Server",
        "#cloud-config\nruncmd: [[cfn-init, -vc, web, -r, Server]]",
        &message("A", &[&format!("text/x-shellscript\nContent-Transfer-Encoding: base64\n\n{encoded}")]),
    ] {
        m.write("t.yaml", &template(user_data, SETS));
        m.sh("cfn-boot plan --fresh t.yaml").exits(0).says("command serve").never_says("migrate");
    }
    let script = "text/x-shellscript\n\n#!/bin/sh\ncfn-boot run --user-data -vc web -- nginx -t";
    m.write("file", &message("A", &[script, &format!("text/x-cfn-init\n\n{SETS}")])).sh("gzip file").exits(0);
    m.sh("cfn-boot plan --fresh file.gz").exits(0).says("command serve").says("nginx -t");
}

#[test]
fn a_config_set_that_user_data_runs_must_be_in_its_own_document() {
    let m = Machine::new();
    for (flags, missing) in [
        ("-c web,db", None),
        ("-c \"$(cat /etc/role)\"", None),
        ("s3://b/other.yaml -c other", None),
        ("--stack other --resource Other -c other", None),
        ("--user-data -c web,bd", Some("bd")),
        ("", Some("default")),
    ] {
        let script = format!("text/x-shellscript\n\n#!/bin/sh\ncfn-boot run --no-signal {flags}");
        let user_data = message("A", &[&script, &format!("text/x-cfn-init\n\n{SETS}")]);
        m.write("file", &user_data).write("t.yaml", &template(&user_data, "{}"));
        for name in ["file", "t.yaml"] {
            let checked = m.sh(&format!("cfn-boot check {name}"));
            match missing {
                Some(set) => checked.exits(1).says(&format!("no config set {set} for user data")).says("from: web, db"),
                None => checked.exits(0),
            };
        }
    }
}

#[test]
fn cdk_out_stands_for_the_template_of_a_stack() {
    let m = Machine::new();
    let write = |path: &str, name: &str| {
        let init = json!({"AWS::CloudFormation::Init": {"config": {"commands": {name: {"command": "true"}}}}});
        m.write(path, &json!({"Resources": {"Server": {"Metadata": init}}}).to_string());
    };
    write("cdk.out/Web.template.json", "serve");
    write("old/Web.template.json", "before");
    m.write("cdk.out/Network.template.json", r#"{"Resources": {}}"#);
    for command in ["plan --fresh", "plan --from old", "get-metadata", "run --no-signal"] {
        m.sh(&format!("cfn-boot {command} cdk.out")).exits(0).says("serve");
    }
    write("cdk.out/Db.template.json", "migrate");
    m.sh("cfn-boot plan --fresh cdk.out").exits(1).says("choose one with --stack: Db, Web");
    m.sh("cfn-boot plan --fresh cdk.out --stack Db").exits(0).says("migrate");
}

#[test]
fn a_directory_gives_the_user_data_that_is_named_so() {
    let m = Machine::new();
    for name in ["user-data", "web/user_data.sh", "UserData.txt", "deploy.sh", "user-data.sh.tpl"] {
        m.write(&format!("project/{name}"), BAD_SCRIPT);
    }
    assert_eq!(findings(&m, "project"), ["3 prompt"; 3]);
    assert_eq!(findings(&m, "--templates-only project/user-data project/deploy.sh"), ["3 prompt"]);
}

#[test]
fn hook_files_are_read_as_cfn_hup_reads_them() {
    let m = Machine::new();
    let hook = "[reload] ; the only one\npath=Resources.Server.Metadata\naction=date\n";
    let check = |defaults: &str| {
        let files = json!({
            "/etc/cfn/cfn-hup.conf": {"content": "[DEFAULT]\nregion=eu-west-1\n[main]\nSTACK: web\n"},
            "/etc/cfn/hooks.conf": {"content": defaults},
            "/etc/cfn/hooks.d/a.conf": {"content": hook},
            "/etc/cfn/hooks.d/a.conf.bak": {"content": "not a hook"},
        });
        m.write("m.json", &json!({"AWS::CloudFormation::Init": {"config": {"files": files}}}).to_string());
        m.sh("cfn-boot check --strict m.json")
    };
    check("[DEFAULT]\ntriggers=post.update\n").exits(0);
    check("[reload]\ntriggers=post.update\n").exits(0);
    check("[DEFAULT]\nrunas=root\n").exits(1).says("[reload] has no triggers");
    check("[DEFAULT]\ntriggers=post-update\n").exits(1).says("never fires");
}

#[test]
fn a_message_with_a_byte_order_mark_is_refused_but_on_the_instance() {
    let m = Machine::new();
    let text = format!("\u{feff}MIME-Version: 1.0\n{}", message("A", &[&format!("text/x-cfn-init\n\n{SETS}")]));
    let in_template = json!({"Resources": {"Server": {"Type": "AWS::EC2::Instance", "Properties": {"UserData": {"Fn::Base64": text}}}}});
    m.write("file", &text).write("aws/user-data", &text).write("t.json", &in_template.to_string());
    for command in ["check --strict", "plan --fresh -c web", "run --no-signal -c web"] {
        for file in ["file", "t.json"] {
            m.sh(&format!("cfn-boot {command} {file}")).exits(1).says("byte order mark");
        }
    }
    m.sh("cfn-boot run --user-data --no-signal -c web").exits(0).says("serve");
}

#[test]
fn one_stack_of_cdk_never_stands_for_another() {
    let m = Machine::new();
    let init = json!({"AWS::CloudFormation::Init": {"config": {"commands": {"serve": {"command": "true"}}}}});
    let artifacts = json!({
        "A": {"properties": {"templateFile": "A.template.json", "stackName": "prod-a"}},
        "B": {"properties": {"templateFile": "B.template.json"}},
    });
    m.write("out/manifest.json", &json!({"artifacts": artifacts}).to_string());
    m.write("out/A.template.json", &json!({"Resources": {"Server": {"Metadata": init}}}).to_string());
    for damage in ["true", "touch out/B.template.json", "echo '{\"Resour' >out/B.template.json"] {
        m.sh(damage).exits(0);
        for command in ["check", "plan --fresh --stack B", "run --no-signal --stack B"] {
            m.sh(&format!("cfn-boot {command} out")).exits(1).says("B.template.json");
        }
        m.sh("cfn-boot plan --fresh out").exits(1).says("--stack: A, B");
    }
    m.sh("cfn-boot plan --fresh out --stack prod-a").exits(0).says("serve");
    m.sh("cfn-boot plan --fresh out --stack C").exits(1).says("has no stack C");
}

#[test]
fn only_the_calls_of_a_good_boot_are_planned() {
    let m = Machine::new();
    for (lines, times) in [
        ("cfn-init -c web || cfn-init -c web", 1),
        ("cfn-init -c web || { sleep 5; cfn-init -c web; }", 1),
        ("if ! cfn-init -c web; then cfn-init -c web; fi", 1),
        ("for try in 1 2 3; do cfn-init -c web && break; done", 1),
        ("cfn-init -c web || cfn-init -c db", 1),
        ("cfn-boot run --dry-run -c db; cfn-boot run -c web", 1),
        ("cfn-init -c web && cfn-init -c web", 2),
        ("cfn-init -c web || true; cfn-init -c web", 2),
    ] {
        m.write("t.yaml", &template(&format!("#!/bin/sh\n{lines}\n"), SETS));
        m.sh("cfn-boot plan --fresh t.yaml >plan; cat plan").never_says("migrate");
        m.sh(&format!("test $(grep -c 'command serve' plan) = {times} # {lines}")).exits(0);
    }
}

#[test]
fn a_call_of_cfn_boot_needs_a_subcommand_and_a_config_set_that_exist() {
    let m = Machine::new();
    let check =
        |line: &str| m.write("t.yaml", &template(&format!("#!/bin/sh\n{line}\n"), SETS)).sh("cfn-boot check t.yaml");
    check("cfn-boot run -c nope").exits(1).says("has no config set nope");
    check("cfn-boot rnu -c web").exits(1).says("no subcommand rnu; did you mean run?");
    m.sh("{ echo '#!/bin/sh'; cfn-boot --help | sed -n 's/^  \\([a-z-]*[a-z]\\)  .*/cfn-boot \\1 --help/p'; } >all.sh");
    m.sh("grep rehearse all.sh && cfn-boot check all.sh").exits(0).never_says("no subcommand");
}

#[test]
fn check_refuses_the_settings_that_cfn_hup_refuses() {
    let m = Machine::new();
    let check = |settings: &str| {
        let files = json!({"/etc/cfn/cfn-hup.conf": {"content": settings}});
        m.write("m.json", &json!({"AWS::CloudFormation::Init": {"config": {"files": files}}}).to_string());
        m.write("hup/cfn-hup.conf", settings).sh("cfn-boot check --strict m.json")
    };
    check("\u{feff}[main]\nstack=web\n").exits(0);
    for line in ["umask=999", "interval=5m", "region=us_west_2", "region=us-west-2 # Oregon", "role=a b"] {
        let key = format!("the {}", line.split('=').next().unwrap());
        check(&format!("[main]\nstack=web\n{line}\n")).exits(1).says(&key);
        m.sh("cfn-boot hup --no-daemon --config hup").exits(1).says(&key);
    }
}
