//! `cfn-boot plan`, and templates as input.

mod from;
mod mounts;
mod reach;

use crate::machine::{Machine, fixture};

#[test]
fn a_plan_reads_like_this_and_touches_nothing() {
    let m = Machine::new();
    m.stub("systemctl", "echo enabled")
        .write("app.conf", "port=80\nworkers=2\n")
        .write("same", "same")
        .write("t.yaml", &fixture("web.yaml"));
    m.sh("chmod 644 app.conf same").exits(0);
    let owner = m.sh("stat -c %U:%G same").stdout;
    let plan = m.sh("cfn-boot plan t.yaml -p Password=hunter2").exits(0).stdout;
    insta::assert_snapshot!(plan.replace(&m.expand("@/"), "/").replace(owner.trim(), "OWNER"));
    assert!(m.requests("").is_empty() && !m.has("state") && !m.has("tested") && !m.has("new.conf"));
}

#[test]
fn what_a_plan_predicts_is_what_a_run_does() {
    let fixtures = [
        ("true", "files: {'@/a': {content: x}, '@/d/b': {content: {k: 1}, mode: '600'}}"),
        (
            "printf x >a; printf y >b; printf x >c; chmod 600 c",
            "files: {'@/a': {content: x}, '@/b': {content: x}, '@/c': {content: x, mode: '640'}}",
        ),
        (
            "mkdir a; touch t; ln -s t b; ln -s t c",
            "files: {'@/a': {content: ''}, '@/b': {content: t, mode: '120644'}, '@/c': {content: ''}}",
        ),
        (
            "printf x >a",
            "files: {'@/a': {content: x}, '@/b': {content: x}}\nservices: {systemd: {one: {files: ['@/a']}, two: {files: ['@/b']}}}",
        ),
        (
            "printf new >aws/www/a; printf new >a",
            "files: {'@/a': {source: '@web/a', sha256: 11507a0e2f5e69d5dfa40a62a1bd7b6ee57e6bcd85c67c9b8431b36fff21c437}}",
        ),
    ];
    for (setup, config) in fixtures {
        let m = Machine::new();
        m.stub("systemctl", "").sh(setup).exits(0);
        m.write(
            "init.yaml",
            &format!(
                "AWS::CloudFormation::Init:\n  configSets: {{default: [c, c]}}\n  c:\n    {}",
                config.replace('\n', "\n    ")
            ),
        );
        let as_result = |step: String| {
            step.replace(":create", ":changed").replace(":update", ":changed").replace(":none", ":unchanged")
        };
        let predicted: Vec<_> =
            m.sh("cfn-boot plan init.yaml --json").steps("change").into_iter().map(as_result).collect();
        m.sh("cfn-boot run init.yaml").exits(0);
        assert_eq!(predicted, m.sh("cfn-boot status --json").steps("result"), "{config}");
        assert!(
            m.sh("cfn-boot run --dry-run --json init.yaml").steps("change").iter().all(|step| step.ends_with(":none")),
            "{config}"
        );
    }
}

#[test]
fn unknowns_are_marked_in_a_plan_and_refused_by_a_run() {
    let m = Machine::new();
    m.stub("systemctl", "").write("t.yaml", &fixture("web.yaml"));
    m.sh("cfn-boot plan t.yaml --json -p Password=hunter2")
        .exits(0)
        .says("<unknown:Db.Endpoint.Address>")
        .never_says("hunter2")
        .never_says("private words");
    m.sh("cfn-boot plan t.yaml --show-secrets -p Password=hunter2").says("hunter2").says("private words");
    m.sh("cfn-boot run t.yaml -p Password=x").exits(1).says("-p Db.Endpoint.Address=VALUE").says("--region");
    assert!(!m.has("new.conf"));
    m.write("p.json", r#"[{"ParameterKey": "Password", "ParameterValue": "hunter2"}]"#);
    m.sh("cfn-boot run t.yaml --parameters p.json -p Db.Endpoint.Address=db1 --region us-west-2").exits(0);
    assert_eq!(m.read("new.conf"), "db=db1\npassword=hunter2\n");
    m.sh("cfn-boot plan t.yaml -p Pasword=x").exits(1).says("did you mean Password?");
    m.sh("cfn-boot plan t.yaml -p Port=1").exits(1).says("80, 8080");
}

#[test]
fn the_resolved_document_gives_the_same_plan() {
    let m = Machine::new();
    let values = "-p Password=x1y2 -p Db.Endpoint.Address=db1 --region us-west-2";
    let expected = m
        .write("t.yaml", &fixture("web.yaml"))
        .sh(&format!("cfn-boot plan t.yaml {values} --json --show-secrets"))
        .json();
    for format in ["", "--yaml"] {
        let plan = m
            .sh(&format!(
                "cfn-boot get-metadata t.yaml {values} {format} | cfn-boot plan - -c setup --json --show-secrets"
            ))
            .exits(0);
        assert_eq!(plan.json()["steps"], expected["steps"]);
    }
}

#[test]
fn the_resource_must_be_chosen_when_there_are_several() {
    let m = Machine::new();
    let init = "{Metadata: {'AWS::CloudFormation::Init': {configSets: {x: [], y: []}}}}";
    m.write("t.yaml", &format!("Resources: {{A: {init}, B: {init}}}"))
        .sh("cfn-boot plan t.yaml")
        .exits(1)
        .says("-r: A, B");
    m.sh("cfn-boot plan t.yaml -r B").exits(1).says("-c from: x, y");
}

#[test]
fn windows_sections_are_shown_and_flagged() {
    let m = Machine::new();
    m.config(r"files: {'c:\app.conf': {content: x}}")
        .sh("cfn-boot plan init.yaml")
        .exits(0)
        .says(r"? file c:\app.conf")
        .says("not runnable");
}

#[test]
fn input_beyond_a_limit_is_refused_by_name() {
    let m = Machine::new();
    let sets: String =
        (1..40).map(|level| format!("s{level}: [{{ConfigSet: s{0}}}, {{ConfigSet: s{0}}}], ", level - 1)).collect();
    m.write(
        "t.yaml",
        &format!("AWS::CloudFormation::Init: {{configSets: {{{sets} s0: [], default: {{ConfigSet: s39}}}}}}"),
    );
    m.sh("cfn-boot plan t.yaml").exits(1).says("limit of 100,000 steps");
    m.sh("cfn-boot plan /dev/zero").exits(1).says("limit of 16 MiB");
}

#[test]
fn a_plan_says_if_user_data_runs_other_config_sets() {
    let m = Machine::new();
    let template = "Resources:
  Server:
    Type: AWS::EC2::Instance
    Metadata:
      AWS::CloudFormation::Init:
        configSets: {default: [a], all: [a, b]}
        a: {commands: {a: {command: 'true'}}}
        b: {commands: {b: {command: 'true'}}}
    Properties:
      UserData:
        Fn::Base64: |
          #!/bin/sh
          cfn-boot run --stack web --resource Server -c all
";
    m.write("t.yaml", template);
    m.sh("cfn-boot plan t.yaml --fresh").exits(0).says("-c all shows them");
    assert!(!m.sh("cfn-boot plan t.yaml --fresh -c all").exits(0).stderr.contains("other config sets"));
}
