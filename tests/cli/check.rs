//! `cfn-boot check`: each rule fires on its mistake, and not on the look-alikes.

#[path = "check/mistakes.rs"]
mod mistakes;
#[path = "check/respellings.rs"]
mod respellings;
#[path = "check/stack.rs"]
mod stack;
#[path = "check/values.rs"]
mod values;

use crate::machine::{Machine, fixture};

const INIT: &str = "cfn-init -s ${AWS::StackName} -r Server --region ${AWS::Region}";
const SIGNAL: &str = "cfn-signal --stack ${AWS::StackName} --resource Server --region ${AWS::Region}";
const RUN: &str = "cfn-boot run -s ${AWS::StackName} -r Server";
const POLICY: &str = "CreationPolicy: {ResourceSignal: {Timeout: PT10M}}";

fn rules(m: &Machine, init: &str, script: &str, policy: &str) -> String {
    let script = if script.starts_with("cfn-") { format!("#!/bin/sh\n{script}") } else { script.to_owned() };
    let script = script.replace('\n', "\n          ");
    m.write(
        "t.yaml",
        &format!(
            "Parameters: {{Secret: {{NoEcho: true}}, Flag: {{}}}}
Conditions: {{On: !Equals [!Ref Flag, x]}}
Resources:
  Server:
    Type: AWS::EC2::Instance
    {policy}
    Metadata: {{'AWS::CloudFormation::Init': {init}}}
    Properties:
      UserData:
        Fn::Base64: !Sub |
          {script}"
        ),
    );
    let findings = m.sh("cfn-boot check t.yaml --format json").json();
    let serious = findings["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] != "note");
    serious.map(|finding| finding["rule"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn rules_about_metadata() {
    let m = Machine::new();
    for (config, expected) in [
        ("commands: {b: {command: x}, a: {command: x}}", "command-order"),
        ("commands: {01_b: {command: x}, 02_a: {command: x}}", ""),
        ("comands: {}", "unknown-key"),
        ("services: {app: {enabled: true}}", "unknown-key"),
        ("files: {a: {content: x}}", "invalid"),
        ("files: {/a: {content: x}, /a: {content: y}}", "duplicate-key"),
        ("files: {/a: {content: !Ref Nothing}}", "function"),
        ("files: {/a: {content: x, mode: 000400}}", "unquoted-mode"),
        ("files: {/a: {content: x, mode: 644}, /b: {content: x, mode: '000400'}}", ""),
        ("files: {/a: {content: /b, mode: '120000'}}", "symlink-mode"),
        ("files: {/a: {content: /usr/bin/b, mode: '120644'}}", "symlink-mode"),
        ("files: {/a: {content: /b, mode: '120600'}, /b: {content: x, mode: '600'}}", ""),
        ("files: {/a: {content: {port: 80}}}", "stringified-content"),
        ("files: {/a: {content: {port: '80'}}}", ""),
        ("commands: {a: {command: make, env: {A: b}}}", ""),
        ("commands: {a: {command: make, env: {PATH: '$PATH:/a'}}}", "env-drops-path"),
        ("commands: {a: {command: echo $A >/a, env: {A: b}}, b: {command: make, env: {PATH: /bin}}}", ""),
        ("files: {/a: {content: '{{resolve:ssm:a}}'}}", "dynamic-reference"),
        ("files: {/a: {content: '{{a}}{{B}}', context: {a: b}, secrets: {B: 'ssm:b'}}}", "no-access"),
        ("files: {/a: {content: !Ref Secret}}", "secret-in-metadata"),
        ("services: {systemd: {a: {files: [/a]}}}", "dead-trigger"),
        ("files: {/a: !If [On, !Ref 'AWS::NoValue', {content: x}]}, services: {systemd: {a: {files: [/a]}}}", ""),
        ("waitfor: {a: {tcp: 1}}", "unknown-key"),
        ("waitFor: {a: {url: 'http://a', tcp: 1}}", "invalid"),
    ] {
        assert_eq!(
            rules(&m, &format!("{{config: {{{config}}}}}"), &format!("{RUN} --timeout 9m"), POLICY),
            expected,
            "{config}"
        );
    }
    for (init, expected) in [
        ("{config: {}, other: {}}", "unused-config"),
        ("{configSets: {default: [!If [On, a, b]]}, a: {}, b: {}}", ""),
        ("{commands: {a: {command: x}}}", "unknown-key"),
        ("{configSets: {setup: []}}", "wrong-resource"),
    ] {
        assert_eq!(rules(&m, init, &format!("{RUN} --timeout 9m"), POLICY), expected, "{init}");
    }
}

#[test]
fn rules_about_user_data() {
    let m = Machine::new();
    for (script, policy, expected) in [
        (format!("#!/bin/bash\n{INIT}"), "", ""),
        (format!("#!/bin/bash\n{INIT}"), POLICY, "never-signals"),
        (format!("#!/bin/bash\n{INIT}\n{SIGNAL} -e $?"), POLICY, ""),
        (format!("#!/bin/bash\n{INIT}\n{SIGNAL} -e $?"), "", "nobody-waits"),
        (format!("#!/bin/bash -xe\n{INIT}\n{SIGNAL} -e $?"), POLICY, "failure-never-signalled"),
        (format!("#!/bin/bash\nset -euo pipefail\n{INIT}\n{SIGNAL} -e $?"), POLICY, "failure-never-signalled"),
        (format!("#!/bin/bash\n{INIT} && {SIGNAL}"), POLICY, "failure-never-signalled"),
        (format!("#!/bin/bash\n{INIT}\nsleep 1\n{SIGNAL} -e $?"), POLICY, "failure-never-signalled"),
        (format!("#!/bin/bash -e\ntrap '{SIGNAL} -e 1' ERR\n{INIT}\n{SIGNAL} -e 0"), POLICY, ""),
        (format!("#!/bin/bash -e\nset +e\n{INIT}\ncode=$?\n{SIGNAL} -e $code"), POLICY, ""),
        (format!("#!/bin/bash -e\n{INIT} || fail 'no cfn-init luck'\n{SIGNAL}"), POLICY, ""),
        (format!("{RUN} --timeout 9m -c typo"), POLICY, "wrong-resource"),
        (format!("{RUN}s --timeout 9m"), POLICY, "wrong-resource"),
        ("cfn-boot run -s other-stack -r Elsewhere".to_owned(), POLICY, ""),
        (format!("#!/bin/bash -e\ntrap '{SIGNAL} -e 1' ERR\n{INIT}"), POLICY, "never-signals"),
        (format!("#!/bin/bash -e\ntrap '{SIGNAL}' EXIT\n{INIT}"), POLICY, "failure-never-signalled"),
        (format!("#!/bin/bash\n{INIT} | tee /var/log/a\n{SIGNAL} -e $?"), POLICY, "failure-never-signalled"),
        (RUN.to_owned(), POLICY, "no-deadline"),
        (format!("{RUN} --timeout=10m"), POLICY, "no-deadline"),
        ("cfn-boot run".to_owned(), POLICY, "no-deadline"),
        (format!("{RUN} --timeout 9m\n# {}", "x".repeat(17_000)), POLICY, "user-data-size"),
    ] {
        assert_eq!(rules(&m, "{config: {}}", &script, policy), expected, "{script:.200}");
    }
}

#[test]
fn a_rule_can_be_silenced_by_flag_comment_or_metadata_but_an_error_cannot() {
    let m = Machine::new();
    let document = "AWS::CloudFormation::Init:\n  config:\n    comands: {}";
    m.write("t.yaml", document).sh("cfn-boot check t.yaml").exits(0).says("t.yaml:3:5: warning[unknown-key]");
    m.sh("cfn-boot check --strict t.yaml").exits(1);
    m.sh("cfn-boot check --strict t.yaml --ignore unknown-key").exits(0);
    for silenced in [
        format!("{document} # cfn-boot: ignore unknown-key"),
        format!("{document}\ncfn-boot: {{ignore: [unknown-key]}}"),
    ] {
        m.write("t.yaml", &silenced).sh("cfn-boot check --strict t.yaml").exits(0);
    }
    m.config("files: {a: {}}").sh("cfn-boot check init.yaml --ignore invalid").exits(1);
}

#[test]
fn a_syntax_error_shows_its_line_and_the_other_files_are_still_checked() {
    let m = Machine::new();
    m.write("a.json", "{\n  \"a\": 1\n  \"b\": 2\n}").write("t.yaml", &fixture("web.yaml"));
    m.sh("cfn-boot check a.json missing t.yaml")
        .exits(1)
        .says("a.json:3:3: error[syntax]")
        .says("3 |   \"b\": 2\n  |   ^")
        .says("secret-in-metadata");
    let sarif = m.sh("cfn-boot check a.json --format sarif").json();
    assert_eq!(sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["region"]["startLine"], 3);
}

#[test]
fn look_alikes_in_scripts_are_not_reported() {
    let m = Machine::new();
    for line in [
        "yes | yum install nginx; apt-get update; echo 'cfn-init failed'",
        "nohup python3 -m http.server &",
        "while IFS= read -r line; do echo \"$line\"; done </etc/hosts",
        "cat >/etc/a.json <<EOF\n{\"a\": \"$(date)\", \"b\": $RANDOM}\nEOF",
        "echo '{' >/etc/b.json; echo '}' >>/etc/b.json",
        "curl -o /tmp/a.sh https://example.com/a.sh; chmod +x /tmp/*.sh; /tmp/a.sh",
        "id app || useradd app; chown app /srv",
        "FLAGS='-v --region eu-west-1'; cfn-get-metadata $FLAGS -s a -r b; . /etc/app; cfn-hup $OTHER_FLAGS",
    ] {
        assert_eq!(
            rules(&m, "{config: {}}", &format!("#!/bin/bash\n{line}\n{RUN} --timeout 9m"), POLICY),
            "",
            "{line}"
        );
    }
}

#[test]
fn mistakes_are_followed_through_variables_functions_and_written_files() {
    let m = Machine::new();
    for (line, expected) in [
        ("S=cfn-signal; f() { $S \"$@\"; }; f --exitcode 1 --stack a --resource b", "tool-flags"),
        ("cat >/tmp/a.sh <<'EOF'\n#!/bin/sh\nyum install a\nEOF\n/tmp/a.sh", "prompt not-executable"),
        ("sudo -u app bash -c 'if true; then date'", "shell-syntax"),
        ("cd /srv/app; mkdir /srv/app", "made-later"),
        ("echo ${HOSTNAME}", "function"),
        ("echo ${Server.PrivateIp}", "wrong-resource"),
        ("sudo cd /tmp", "not-a-command"),
        ("mkdir $HOME/app", "unset-variable"),
        ("pip3 install https://example.com/aws-cfn-bootstrap-latest.tar.gz", "missing-tool"),
    ] {
        assert_eq!(
            rules(&m, "{config: {}}", &format!("#!/bin/bash\n{line}\n{RUN} --timeout 9m"), POLICY),
            expected,
            "{line}"
        );
    }
    let other_branch = "{config: {commands: {a: {command: !If [On, date, 'echo \"a']}}}}";
    assert_eq!(rules(&m, other_branch, &format!("{RUN} --timeout 9m"), POLICY), "shell-syntax");
}

#[test]
fn a_directory_is_searched_and_a_value_goes_to_the_files_that_take_it() {
    let m = Machine::new();
    let include = "{'Fn::Transform': {Name: 'AWS::Include', Parameters: {Location: part.yaml}}}";
    m.sh("mkdir -p out/asset.1").exits(0);
    m.write(
        "out/a.yaml",
        &format!(
            "Parameters: {{Stage: {{}}}}\nResources: {{A: {{Metadata: {{'AWS::CloudFormation::Init': {include}}}}}}}"
        ),
    )
    .write("out/part.yaml", "config: {commands: {a: {command: 'yum install a'}}}")
    .write("out/b.template.json", r#"{"Resources": {"B": {"Type": "A::B::C::MODULE"}}}"#)
    .write("out/asset.1/c.yaml", "Resources: [AWS::")
    .write("out/manifest.json", "{");
    m.sh("cfn-boot check out -p Stage=dev --stack web")
        .exits(0)
        .says("warning[prompt]")
        .says("in 2 files; checked 1 resource, 1 script and 1 step; 1 part not fully checked");
    m.sh("cfn-boot check out -p Stag=dev").exits(1).says("did you mean Stage?");
    m.sh("cfn-boot plan out/a.yaml").exits(0).says("yum install a");
    m.sh("cfn-boot check --explain prompt").exits(0).says("dnf install -y nginx");
}

#[test]
fn a_finding_shows_its_line_and_the_errors_of_the_linter_fail_no_plan_or_run() {
    let m = Machine::new();
    m.config("commands: {a: {command: 'true; fi', ignoreErrors: true}}");
    m.sh("cfn-boot check init.yaml").says("[shell-syntax]").says("{a: {command: 'true; fi'");
    m.sh("cfn-boot check init.yaml --ignore shell-syntax --strict").exits(0);
    m.sh("cfn-boot plan init.yaml").exits(0).says("warning[shell-syntax]");
    #[cfg(all(feature = "agent", target_os = "linux"))]
    m.sh("cfn-boot run init.yaml").exits(0);
}

#[test]
fn a_document_in_user_data_is_checked_and_planned_where_it_stands() {
    let message = "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/x-cfn-init\n\n\
                   AWS::CloudFormation::Init:\n  config:\n    comands: {}\n    waitFor:\n      db:\n        tcp: ${Db}\n--B--\n";
    let template = format!(
        "Resources:\n  Db: {{}}\n  Server:\n    Properties:\n      UserData:\n        Fn::Base64: !Sub |\n          {}",
        message.replace('\n', "\n          ")
    );
    let m = Machine::new();
    m.write("t.yaml", &template).write("message", &message.replace("${Db}", "db:1"));
    m.sh("cfn-boot check t.yaml").exits(0).says("t.yaml:14:15: warning[unknown-key]").says("0 errors and 1 warning");
    m.sh("cfn-boot plan t.yaml -p Db=db:5432").exits(0).says("db:5432 to accept");
    #[cfg(all(feature = "agent", target_os = "linux"))]
    m.sh("cfn-boot run t.yaml").exits(1).says("pass -p Db=VALUE");
    m.sh("cfn-boot check message").says("message:8:5: warning[unknown-key]");
    m.sh("cfn-boot plan message").exits(0).says("db:1 to accept");
}

#[test]
fn a_missing_resource_gets_a_suggestion_that_fits_the_tool() {
    let m = Machine::new();
    m.write(
        "web.yaml",
        "Resources:
  Fleet: {Type: AWS::AutoScaling::AutoScalingGroup, CreationPolicy: {ResourceSignal: {Count: 1}}}
  Other: {Metadata: {'AWS::CloudFormation::Init': {}}}
  Launch82bc19628fe1e4ce:
    Type: AWS::AutoScaling::LaunchConfiguration
    Metadata: {'AWS::CloudFormation::Init': {}}
    Properties:
      UserData:
        Fn::Base64: !Sub |
          #!/bin/sh
          cfn-init --stack ${AWS::StackName} --resource Launch
          cfn-signal -e $? --stack ${AWS::StackName} --resource WebServerGroup",
    );
    m.sh("cfn-boot check web.yaml")
        .exits(1)
        .says("no resource Launch; did you mean Launch82bc19628fe1e4ce?")
        .says("no resource WebServerGroup; did you mean Fleet?");
}

#[test]
fn every_finding_is_shown_but_only_the_first_thousand_with_their_lines() {
    let files: String = (0..1005).map(|number| format!("      /f{number}: {{content: x, mod: a}}\n")).collect();
    let m = Machine::new();
    m.write_bytes("many.yaml", format!("AWS::CloudFormation::Init:\n  config:\n    files:\n{files}").as_bytes());
    let shown = m.sh("cfn-boot check many.yaml").stdout;
    assert_eq!((shown.matches("[unknown-key]").count(), shown.matches('^').count()), (1005, 1000));
}

#[test]
fn a_misspelled_key_that_a_step_needs_gives_one_finding() {
    let m = Machine::new();
    for (section, advice) in [
        ("commands: {a: {comand: date}}", "comand is not a key here; did you mean command?"),
        ("files: {/a: {contnet: a}}", "contnet is not a key here; did you mean content?"),
        ("waitFor: {a: {ulr: 'http://localhost/'}}", "ulr is not a key here; did you mean url?"),
        ("files: {/a: {context: {a: b}}}", "neither content nor source"),
    ] {
        m.write("t.yaml", &format!("AWS::CloudFormation::Init: {{config: {{{section}}}}}"));
        m.sh("cfn-boot check t.yaml").exits(1).says(advice).says("1 error and 0 warnings");
    }
}

#[test]
fn a_finding_that_ends_a_command_says_its_severity_once() {
    let m = Machine::new();
    m.write("t.yaml", "Resources: {Server: {Metadata: {AWS::CloudFormation::Init: {config: {}}}}}").write("bad", "[");
    for (flags, line) in [("-p Db.X=x", "error: t.yaml:1:1: [parameter]: "), ("--parameters bad", "error: bad:")] {
        m.sh(&format!("cfn-boot plan --fresh t.yaml {flags}")).exits(1).says(line).never_says("error[");
    }
}
