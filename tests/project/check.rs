//! The project file, and `check` as a commit hook and in GitHub Actions.

use crate::machine::Machine;

const WEB: &str = "Parameters: {Stage: {AllowedValues: [dev, prod]}}
Resources:
  Server:
    Type: AWS::EC2::Instance
    Metadata:
      AWS::CloudFormation::Init:
        config: {files: {/stage: {content: !Sub 'stage-${Stage} in ${AWS::Region}'}}}
";
const UNORDERED: &str = "AWS::CloudFormation::Init: {config: {commands: {b: {command: date}, a: {command: date}}}}";
const INVALID: &str = "AWS::CloudFormation::Init: {config: {files: {relative: {content: x}}}}";

/// `FILE:LINE:COLUMN RULE` for each error and warning.
fn findings(m: &Machine, command: &str) -> Vec<String> {
    let report = m.sh(&format!("{command} --format json")).json();
    let serious = report["findings"].as_array().unwrap().iter().filter(|each| each["severity"] != "note");
    serious
        .map(|each| format!("{}:{}:{} {}", each["file"], each["line"], each["column"], each["rule"]).replace('"', ""))
        .collect()
}

#[test]
fn paths_start_at_the_project_file_and_give_way_to_arguments() {
    let m = Machine::new();
    m.write("p/stacks/a.yaml", UNORDERED).write("p/other/deep/b.yaml", INVALID);
    m.sh("cd p && cfn-boot check").exits(2).says(".cfn-boot.yaml");
    m.write("p/.cfn-boot.yaml", "paths: [stacks, ./stacks/a.yaml]");
    assert_eq!(findings(&m, "cd p && cfn-boot check").len(), 1);
    m.sh("cd p/other/deep && cfn-boot check --strict")
        .exits(1)
        .says("../../stacks/a.yaml:1:")
        .says("../../.cfn-boot.yaml");
    m.sh("cd p/other/deep && cfn-boot check b.yaml").exits(1).never_says("a.yaml");
    m.sh("cd p && cfn-boot check --no-project").exits(2);
    // The nearest file counts, and without paths it stands for its directory.
    m.write("p/other/.cfn-boot.yml", "# Nothing yet.\n");
    m.sh("cd p/other && cfn-boot check").exits(1).says("deep/b.yaml:1:").never_says("a.yaml");
    m.write("p/other/.cfn-boot.yaml", "").sh("cd p/other && cfn-boot check").exits(1).says("keep one of them");
}

#[test]
fn rules_are_ignored_as_with_the_flag() {
    let m = Machine::new();
    m.write("a.yaml", UNORDERED).write("b.yaml", INVALID).write(".cfn-boot.yaml", "ignore: [command-order, invalid]");
    m.sh("cfn-boot check --strict a.yaml --ignore crlf").exits(0);
    m.sh("cfn-boot check --strict a.yaml --no-project").exits(1);
    m.sh("cfn-boot check b.yaml").exits(1);
    for plan in ["cfn-boot plan --fresh", "cfn-boot plan --fresh --json", "cfn-boot plan --from a.yaml"] {
        m.sh(&format!("{plan} a.yaml")).exits(0).never_says("command-order");
        m.sh(&format!("{plan} a.yaml --no-project")).exits(0).says("command-order");
        m.sh(&format!("{plan} b.yaml")).exits(1);
    }
}

#[test]
fn a_mistake_in_the_project_file_has_a_position() {
    let m = Machine::new();
    m.write("web.yaml", WEB);
    for (project, position, words) in [
        ("paths: [web.yaml]\nignored: [crlf]", "2:1", "did you mean ignore?"),
        ("ignore:\n  - crlf\n  - comand-order", "3:5", "did you mean command-order?"),
        ("ignore: {crlf: true}", "1:9", "but this is a map"),
        ("ignore: [crlf]\nignore: []", "2:1", "given twice"),
        ("- web.yaml", "1:1", "expected a map"),
        ("paths: [web.yaml, 'stacks/*.yaml']", "1:19", "patterns are not expanded"),
        ("paths: gone", "1:8", "there is no gone"),
        ("parameters:\n  Stag: dev", "2:3", "did you mean Stage?"),
        ("parameters:\n  Stage: {a: b}", "2:10", "expected a map of names"),
        ("parameters:\n  Stage:", "2:3", "Stage has no value"),
        ("parameters: gone.json", "1:13", "cannot read gone.json"),
        ("paths: []\n\tignore: []", "2:1", "error[syntax]"),
    ] {
        m.write(".cfn-boot.yaml", project);
        m.sh("cfn-boot check").exits(1).says(&format!(".cfn-boot.yaml:{position}: error")).says(words);
    }
    m.sh("cfn-boot plan web.yaml").exits(1).says("error: .cfn-boot.yaml:2:1: [syntax]");
    m.sh("cfn-boot check --format github").exits(1).says("::error file=.cfn-boot.yaml,line=2,col=1,");
}

#[test]
fn parameters_go_to_the_files_that_take_them_and_flags_win() {
    let m = Machine::new();
    m.write("web.yaml", WEB)
        .write("a.yaml", UNORDERED)
        .write("prod.json", r#"[{"ParameterKey": "Stage", "ParameterValue": "prod"}]"#);
    m.write(".cfn-boot.yaml", "parameters: {Stage: dev, Elsewhere: x, 'AWS::Region': eu-west-1}");
    m.sh("cfn-boot plan --fresh web.yaml").exits(0).says("stage-dev in eu-west-1").says(".cfn-boot.yaml has defaults");
    m.sh("cfn-boot plan --fresh web.yaml -p Stage=prod --region us-east-2").says("stage-prod in us-east-2");
    m.sh("cfn-boot plan --fresh web.yaml --parameters prod.json").says("stage-prod");
    m.sh("cfn-boot plan --fresh web.yaml --no-project").says("<unknown:Stage>");
    m.sh("cfn-boot plan --fresh a.yaml && cfn-boot check a.yaml web.yaml").exits(0);
    m.sh("cfn-boot check a.yaml -p Elsewhere=x").exits(1);
    m.write(".cfn-boot.yaml", "parameters: {Stage: test}");
    m.sh("cfn-boot check").exits(1).says("Stage cannot be \"test\"");
    m.sh("cfn-boot check -p Stage=dev").exits(0);
    m.write(".cfn-boot.yaml", "parameters: prod.json");
    m.sh("cd bin && cfn-boot plan --fresh ../web.yaml").says("stage-prod");
}

#[test]
fn a_boot_never_reads_the_project_file() {
    let m = Machine::new();
    m.write("web.yaml", &WEB.replace("/stage", "@/stage").replace("AllowedValues: [dev, prod]", "Default: own"));
    for project in ["parameters: {Stage: dev}", "}{"] {
        m.write(".cfn-boot.yaml", project);
        m.sh("rm -f stage; cfn-boot run --dry-run web.yaml --region r").exits(0).says("stage-own");
        m.sh("cfn-boot get-metadata web.yaml --region r").exits(0).says("stage-own");
        m.sh("cfn-boot run web.yaml --region r").exits(0).never_says(".cfn-boot.yaml");
        assert_eq!(m.read("stage"), "stage-own in r");
    }
}

#[test]
fn templates_only_tells_broken_templates_from_other_broken_files() {
    let m = Machine::new();
    let embedded = "data:\n  stack: |\n    Resources:\n      A: {Type: AWS::S3::Bucket}\n";
    for other in [
        "",
        "a: [",
        "{\"a\": 1,}}",
        "- a\n- b",
        r#"{"Resources": {"Title": "Hello", "Title": "Hi"}}"#,
        "{\n  // AWS::CloudFormation::Init\n  \"yaml.schemas\": {},,\n}",
        "# Resources: see AWS::EC2::Instance\nkey: [",
        &format!("kind: Namespace\n---\nkind: ConfigMap\n{embedded}"),
        &format!("{{{{- if .Values.stack }}}}\nkind: ConfigMap\n{embedded}{{{{- end }}}}"),
    ] {
        m.write("d/x.yaml", other)
            .sh("cfn-boot check --strict --templates-only d/x.yaml d -p A=b")
            .exits(0)
            .says("in 0 files");
    }
    for broken in [
        "AWSTemplateFormatVersion: [",
        "AWSTemplateFormatVersion: 2010-09-09\nResourcs: {A: {Type: 'AWS::S3::Bucket'}}",
        "---\n# A stack\nResources:\n  A:\n    Type: AWS::S3::Bucket\n   Properties: {}",
        "Description: x\n Resources:\n  A:\n    Type: AWS::S3::Bucket",
        "x-anchors: {}\nAWS::CloudFormation::Init:\n\tconfig: {}",
        "{\n  \"_note\": \"\"\n  \"Resources\": {\"A\": {\"Type\": \"AWS::S3::Bucket\"}}\n}",
        r#"{"Resources":{"A":{"Type":"AWS::S3::Bucket"}}"#,
        INVALID,
    ] {
        m.write("d/x.yaml", broken).sh("cfn-boot check --templates-only d/x.yaml").exits(1).says("d/x.yaml:");
    }
    m.sh("cfn-boot check --templates-only gone.yaml").exits(1).says("cannot read gone.yaml");
}

#[test]
fn github_annotations_are_escaped_and_name_files_from_the_workspace() {
    let m = Machine::new();
    m.write("d/a,b:c%\n.yaml", "AWS::CloudFormation::Init:\n  config:\n    \"100%0A\\n::error::x\": 1");
    let ran = m.sh("cd d && GITHUB_WORKSPACE=@/ cfn-boot check . --format github").exits(0);
    let start = "::warning file=d/a%2Cb%3Ac%25%0A.yaml,line=3,col=5,title=cfn-boot (unknown-key)::\
                 d/a,b:c%25\\n.yaml:3:5: config: 100%250A\\n::error::x is ignored";
    assert!(ran.stdout.starts_with(start) && ran.stdout.lines().count() == 1, "{}", ran.stdout);
    m.write("b.yaml", INVALID)
        .sh("cfn-boot check ./b.yaml --format github")
        .exits(1)
        .says("::error file=b.yaml,line=1,");
}
