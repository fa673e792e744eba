//! A finding quotes no secret from the file that it is about.

use crate::machine::Machine;

const SECRET: &str = "Zq81xk3";
const TEMPLATE: &str = r#"Parameters:
  Db: {Type: String, NoEcho: true, Default: Zq81xk3a, Default: Zq81xk3b}
Resources:
  Server:
    Type: AWS::EC2::Instance
    Metadata:
      AWS::CloudFormation::Authentication:
        login: {type: basic, username: deploy, pasword: dolphin}
      AWS::CloudFormation::Init:
        config:
          files:
            /etc/a: {content: "dolphin", mode: "000600", onwer: root}
            /etc/b: {contnet: "dolphin", mode: "000600"}
            /etc/c: {source: "https://me:Zq81xk3c@h/a?X-Amz-Signature=Zq81xk3d", onwer: root}
            /etc/systemd/system/d.service:
              mode: "000600"
              content: |
                [Service]
                Restart=Zq81xk3e
            /etc/e: {content: "open text", mode: "000644", gruop: root}
          commands:
            a: {command: date, env: {DB_PASSWORD: dolphin, LICENCE: Zq81xk3f}, cdw: /}
            b: {command: 'date; mysql -pZq81xk3h && tool --password dolphin', cdw: /}
    Properties:
      UserData:
        Fn::Base64: |
          #!/bin/sh
          DB_PASSWORD=Zq81xk3g; if [[ -n a ]]; then apt-get install x; fi
"#;

#[test]
fn no_format_quotes_a_secret_of_a_template() {
    let m = Machine::new();
    m.write("t.yaml", TEMPLATE);
    for command in
        ["check", "check --format json", "check --format sarif", "check --format github", "plan", "plan --json"]
    {
        m.sh(&format!("cfn-boot {command} t.yaml")).says("t.yaml").never_says(SECRET).never_says("dolphin");
    }
    let shown = m.sh("cfn-boot check t.yaml").says("open text").says("DB_PASSWORD=****");
    shown.says(&format!("/etc/a: {{content: ****, mode: \"000600\", onwer: root}}\n   | {}^", " ".repeat(52)));
}

#[test]
fn a_file_that_does_not_parse_is_quoted_without_what_may_be_secret() {
    let m = Machine::new();
    for broken in [
        r#"{"files": {"/a": {"content": "dolphin" "mode": "000600"}}}"#,
        "files:\n  /a:\n    content: |\n      one\n     dolphin\n    mode: '000600'\n",
        "files:\n  /a:\n    content: one\n      user: dolphin\n",
        "Parameters:\n  Db:\n    Default: dolphin: a\n",
        "login:\n  password: 'dolphin'dolphin'\n",
        "a:\n  b: c: Zq81xk3\n",
    ] {
        m.write("t.yaml", broken);
        for command in ["cfn-boot check", "cfn-boot plan", "cfn-boot run", "cfn-boot get-metadata", "cfn-init"] {
            m.sh(&format!("{command} t.yaml")).exits(1).says("[syntax]").never_says("dolphin").never_says(SECRET);
        }
    }
}

#[test]
fn no_value_of_a_parameter_is_quoted() {
    let m = Machine::new();
    m.write("t.yaml", TEMPLATE).write("broken.json", r#"{"Db": "dolphin"dolphin"}"#);
    m.write("list.json", r#"[{"ParameterKey": "Db", "ParameterValue": "dolphin"}]"#);
    for arguments in
        ["check t.yaml --parameters broken.json", "plan t.yaml --parameters broken.json", "check list.json"]
    {
        m.sh(&format!("cfn-boot {arguments}")).exits(1).says(".json:1:").never_says("dolphin");
    }
    m.write(".cfn-boot.yaml", "paths: [t.yaml]\nparameters:\n  Bd: dolphin\n");
    m.sh("cfn-boot check").exits(1).says("no template has a parameter").never_says("dolphin");
}

#[test]
fn a_secret_stays_masked_after_a_function_and_in_a_file_with_a_wrong_path() {
    let template = r#"Parameters:
  Login: {Type: String, NoEcho: true}
  List: {Type: CommaDelimitedList, NoEcho: true}
Resources:
  Server:
    Type: AWS::EC2::Instance
    Metadata:
      AWS::CloudFormation::Init:
        config:
          files:
            /etc/a: {content: a, mode: !Select [0, !Ref List]}
            /etc/b: {content: a, mode: !Select [1, !Split [":", !Ref Login]]}
            /etc/c: {content: a, mode: {"Fn::Base64": !Ref Login}}
            etc: {content: dolphin, mode: "000600"}
          commands:
            a: {command: "echo 'root:Zq81xk3c' | chpasswd", cdw: /}
"#;
    let m = Machine::new();
    m.write("t.yaml", template);
    let shown = m.sh("cfn-boot check t.yaml --parameter Login=app:Zq81xk3a --parameter List=Zq81xk3b,other");
    shown.says("is not octal").says("chpasswd").never_says(SECRET).never_says("YXBwOlpx").never_says("dolphin");
}

#[test]
fn a_tag_is_quoted_only_if_it_is_nearly_the_name_of_a_secret() {
    let m = Machine::new();
    let file = |name: &str, tag: &str| {
        format!("'@/{name}': {{content: 'password={{{{{tag}}}}}', secrets: {{PASSWORD: '@/source'}}}}")
    };
    let files = [file("right", "PASSWORD"), file("slip", "PASWORD"), file("other", "Zq81xk3dolphin")].join(", ");
    m.write("t.yaml", &format!("AWS::CloudFormation::Init: {{config: {{files: {{{files}}}}}}}"));
    for command in ["check", "plan --fresh", "run --no-signal"] {
        m.sh(&format!("cfn-boot {command} t.yaml"))
            .exits(1)
            .says("{{PASWORD}} is not filled in; did you mean {{PASSWORD}}?")
            .says("the content has no {{PASSWORD}}")
            .never_says("dolphin");
    }
}
