//! Oddly written metadata that boots with AWS's tools, and so must boot here.

use crate::machine::Machine;

/// A machine with a running service `app`, whose restarts are listed in `calls`.
fn with_service() -> Machine {
    let m = Machine::new();
    m.stub("systemctl", "case $1 in *restart) echo restart >>@/calls;; is-active) echo active;; esac");
    m
}

#[test]
fn an_empty_command_runs_and_restarts_its_service() {
    let m = with_service();
    m.config("commands: {a: {command: ''}}\nservices: {systemd: {app: {commands: [a]}}}").boot("").exits(0);
    assert_eq!(m.lines("calls"), ["restart"]);
    m.sh("cfn-boot check init.yaml --strict").exits(0);
}

#[test]
fn an_empty_command_or_test_overrides_its_defaults() {
    let m = Machine::new();
    m.write("defaults", r#"{"command": "touch @/ran", "test": "false"}"#);
    m.config("commands: {a: {command: '', test: 'true', defaults: cat @/defaults}}").boot("").exits(0);
    assert!(!m.has("ran"));
    m.config("commands: {a: {test: '', defaults: cat @/defaults}}").boot("").exits(0);
    assert!(m.has("ran"));
}

#[test]
fn a_command_that_surely_fails_is_still_refused_before_the_first_step() {
    let m = Machine::new();
    for entry in ["{}", "{command: []}", "{cwd: /}", "{command: [[a]]}", "{command: a, env: [b]}"] {
        m.config(&format!("commands: {{a: {{command: touch @/ran}}, b: {entry}}}")).boot("").exits(1);
        assert!(!m.has("ran"), "{entry}");
    }
    m.config("commands: {a: {command: [], test: 'false'}}").boot("").exits(0);
}

#[test]
fn what_cfn_init_ignores_is_a_warning() {
    for body in [
        "commands: {a: {command: 'true', retries: none}}",
        "groups: {root: 'true'}",
        "groups: {root: [a]}",
        "services: {systemd: {Comment: a note}}",
        "services: {systemd: {app: {packages: [nginx]}}}",
        "services: {systemd: {app: {packages: nginx}}}",
        "services: {systemd: {app: {sources: [[/opt]]}}}",
    ] {
        let m = with_service();
        m.config(body).boot("").exits(0).says("the value is ignored");
        m.sh("cfn-boot check init.yaml").exits(0).says("warning[unknown-key]");
        assert!(!m.has("calls"), "{body}");
    }
}

#[test]
fn a_bad_trigger_does_not_lose_the_others() {
    let m = with_service();
    m.config("commands: {a: {command: 'true'}}\nservices: {systemd: {app: {commands: [[b], a]}}}").boot("").exits(0);
    assert_eq!(m.lines("calls"), ["restart"]);
}

#[test]
fn a_map_stands_for_its_keys_and_pairs_for_a_map() {
    let m = with_service();
    m.config(
        "commands: {a: {command: echo $A >@/env, env: [[A, one]]}}\nservices: {systemd: {app: {commands: {a: ''}}}}",
    );
    m.boot("").exits(0);
    assert_eq!((m.read("env").as_str(), m.read("calls").as_str()), ("one\n", "restart\n"));
}

#[test]
fn content_is_decoded_and_rendered_as_by_python() {
    let m = Machine::new();
    for (attributes, expected) in [
        ("content: 'aGl=', encoding: base64", "hi"),
        ("content: 'YQ==Yg==', encoding: base64", "a"),
        ("content: '=a-G=Vs*bG8=', encoding: base64", "hello"),
        ("content: 'a{{x}}', context: ''", "a"),
        ("content: 'b{{x}}', context: []", "b"),
    ] {
        m.config(&format!("files: {{'@/f': {{{attributes}}}}}")).boot("").exits(0);
        assert_eq!(m.read("f"), expected, "{attributes}");
    }
    for broken in ["a", "not base64!", "!!!"] {
        m.config(&format!("files: {{'@/f': {{content: '{broken}', encoding: base64}}}}")).boot("").exits(1);
    }
}

#[test]
fn a_plan_does_not_run_a_service_name_that_is_a_path() {
    let m = Machine::new();
    m.stub("service", "touch @/ran").stub("systemctl", "touch @/ran");
    m.config("services: {sysvinit: {'../..@/bin/service': {enabled: true, ensureRunning: true}}}");
    m.sh("cfn-boot plan init.yaml").exits(0).says("start");
    assert!(!m.has("ran"));
}

const FIRST_STEP: &str = "first: {commands: {a: {command: touch @/ran}}}";

/// Whether cfn-init boots this metadata with a warning, and everything about `cfn-boot run` refuses it.
fn assert_only_run_refuses(metadata: &str, advice: &str) {
    let m = with_service();
    m.write("source", "new").metadata(metadata).write("init.yaml", metadata);
    m.boot("").exits(1).says("no step has run").says(advice);
    assert!(!m.has("ran") && m.signals()[0].contains("FAILURE"), "{metadata}");
    m.sh("cfn-boot run --dry-run --stack web --resource Server").exits(1).says(advice);
    m.sh("cfn-boot plan --fresh init.yaml").exits(1);
    m.sh("cfn-boot check init.yaml --ignore unknown-key,unused-config").exits(1).says("cfn-boot run refuses this");
    m.sh("cfn-boot init --stack web --resource Server").exits(0).says(advice).never_says("refuses");
}

#[test]
fn run_refuses_a_safeguard_that_cannot_act() {
    let secret = "{PASSWORD: '@/source'}";
    let file = |attributes: &str| format!("files: {{'@/f': {{{attributes}}}}}");
    let command = |attributes: &str| format!("commands: {{b: {{command: 'true', {attributes}}}}}");
    for (config, advice) in [
        ("waitfor: {up: {file: /}}".to_owned(), "did you mean waitFor?"),
        ("wait_until: {up: {file: /}}".to_owned(), "did you mean waitFor?"),
        ("waitFor: null, up: {file: /}".to_owned(), "one level down, under waitFor"),
        ("services: {waitFor: {up: {file: /}}}".to_owned(), "waitFor belongs in a config"),
        ("services: {systemd: {waitFor: {up: {file: /}}}}".to_owned(), "waitFor belongs in a config"),
        ("services: {systemd: {app: {timeout: 5}}}".to_owned(), "timeout belongs in a command"),
        ("waitFor: {up: {file: /, contain: a}}".to_owned(), "did you mean contains?"),
        ("waitFor: {up: {file: /, contains: a}}".to_owned(), "it goes with url only"),
        ("waitFor: {up: {file: /, timeout: soon}}".to_owned(), "write it like 90s"),
        (format!("secrets: {secret}"), "secrets belongs in a file or a command"),
        (file("source: '@/source', sha265: a"), "did you mean sha256?"),
        (file("source: '@/source', SHA-512: a"), "did you mean sha256?"),
        (file("content: '@/source', mode: '120644', sha256: a"), "a link has no content"),
        (file("content: '@/source', mode: '120644', validate: cat %s"), "a link has no content"),
        (file("content: a, validate: 'false'"), "without %s"),
        (file("content: a, validate: {command: cat %s}"), "expected text or a list"),
        (file("content: a, validateCmd: cat %s"), "did you mean validate?"),
        (file("content: a, context: {validate: cat %s}"), "one level up"),
        (file("content: a, context: {secrets: {A: 'ssm:a'}}"), "one level up"),
        (file("content: a, secrets: 'ssm:a'"), "expected {NAME: LOCATION}"),
        (file(&format!("content: a, secret: {secret}")), "did you mean secrets?"),
        (file(&format!("content: '{{{{PW}}}}', context: {{}}, secrets: {secret}")), "has no {{PASSWORD}}"),
        (file(&format!("content: '{{{{PASSWORD}}}} {{{{PASWORD}}}}', secrets: {secret}")), "{{PASWORD}} is not"),
        (file(&format!("content: '{{{{PASWORD}}}}', secrets: {secret}")), "{{PASWORD}} is not"),
        (file(&format!("content: '{{{{password}}}}', secrets: {secret}")), "{{password}} is not"),
        (command(&format!("test: 'echo {{{{PASSWORD}}}}', secrets: {secret}")), "as $PASSWORD"),
        (command("validate: cat %s"), "validate belongs in a file"),
        (command("timeout: '0'"), "must be more than zero"),
        (command("Timeout: 5"), "did you mean timeout?"),
        (command("waitAfterCompletion: forver"), "did you mean forever?"),
        (command("waitAfterComplete: forever"), "did you mean waitAfterCompletion?"),
    ] {
        let init = format!("configSets: {{default: [first, next]}}, {FIRST_STEP}, next: {{{config}}}");
        assert_only_run_refuses(&format!("AWS::CloudFormation::Init: {{{init}}}"), advice);
    }
    let config = FIRST_STEP.replace("first", "config");
    for metadata in
        [format!("{{{config}, waitFor: {{up: {{file: /}}}}}}"), format!("{{{config}}}\nwaitFor: {{up: {{file: /}}}}")]
    {
        assert_only_run_refuses(&format!("AWS::CloudFormation::Init: {metadata}"), "waitFor belongs in a config");
    }
}

#[test]
fn run_refuses_metadata_whose_steps_are_all_ignored() {
    for (metadata, advice) in [
        ("AWS::CloudFormation::init: {config: {STEPS}}", "did you mean AWS::CloudFormation::Init?"),
        ("AWS::CFN::Init: {config: {STEPS}}", "did you mean AWS::CloudFormation::Init?"),
        ("Metadata: {Other: {INIT: {config: {STEPS}}}}", "directly under Metadata"),
        ("INIT: {}\nconfig: {STEPS}", "one level down"),
        ("STEPS", "a section belongs in a config"),
        ("INIT: {STEPS}", "a section belongs one level down"),
        ("INIT: {Config: {STEPS}}", "did you mean config?"),
        ("INIT: {install: {STEPS}}", "rename it or add a set"),
        ("INIT: {configsets: {default: [install]}, install: {STEPS}}", "did you mean configSets?"),
        ("INIT: {configsets: {default: [config, more]}, config: {STEPS}, more: {STEPS}}", "did you mean configSets?"),
        ("INIT: {config: {install: {STEPS}}}", "one level up"),
        ("INIT: {config: {comands: {a: {command: date}}}}", "did you mean commands?"),
    ] {
        let metadata = metadata.replace("INIT", "AWS::CloudFormation::Init");
        assert_only_run_refuses(&metadata.replace("STEPS", "commands: {a: {command: touch @/ran}}"), advice);
    }
}

#[test]
fn run_boots_with_other_unknown_keys_and_with_mistakes_in_other_configs() {
    let m = Machine::new();
    m.write("secret", "hunter2-hunter2");
    for next in [
        "{comands: {a: {command: date}}, Comment: a note, waitfor: {}}",
        "{commands: {a: {command: date, container: a, retrys: 2, waitAfterCompletion: 0, waitAfterComplete: 0}}}",
        "{files: {'@/f': {content: a, user: root, checksum: b, sha256: ''}}}",
        "{files: {'@/f': {content: '{{#tls}}{{KEY}}{{/tls}}{{key}}', context: {key: a}, secrets: {KEY: '@/secret'}}}}",
        "{commands: {a: {command: 'echo | sed s/{{KEY}}/$KEY/', secrets: {KEY: '@/secret'}}}}",
        "{files: {'@/f': {content: '{{KEY}}', secrets: {KEY: '@/secret', SHARED: '@/secret'}}}}",
        "{}, unchosen: {waitfor: {up: {file: /}}}, validate: {commands: {a: {command: date}}}",
        "{}, commands: {a: {command: date}}",
    ] {
        let init = format!("configSets: {{default: [first, next]}}, {FIRST_STEP}, next: {next}");
        let metadata = format!("AWS::CloudFormation::Init: {{{init}}}\ntimeout: 5");
        m.metadata(&metadata).write("init.yaml", &metadata).boot("").exits(0);
        m.sh("cfn-boot check init.yaml").exits(0);
    }
    for metadata in ["cfn-lint: {config: {ignore_checks: [a]}}", "AWS::CloudFormation::Init: {config: {Comment: a}}"] {
        m.metadata(metadata).boot("").exits(0);
    }
}

#[test]
fn a_misspelled_placeholder_in_a_download_fails_its_step_under_run() {
    let m = Machine::new();
    m.write("secret", "hunter2-hunter2").write("template", "pw={{PW}}");
    for context in ["", ", context: {}"] {
        m.config(&format!("files: {{'@/f': {{source: '@/template', secrets: {{PASSWORD: '@/secret'}}{context}}}}}"));
        m.boot("").exits(1).says("has no {{PASSWORD}}");
        assert!(!m.has("f"));
    }
    m.sh("cfn-boot init init.yaml").exits(0).says("has no {{PASSWORD}}");
    assert_eq!(m.read("f"), "pw=");
}

#[test]
fn check_and_plan_are_as_strict_as_the_command_in_user_data() {
    let m = Machine::new();
    for (script, code) in [
        ("cfn-init -s web -r Server -c bad", 0),
        ("cfn-init -s web -r $(cat /name) -c bad", 0),
        ("cfn-boot run -c good", 0),
        ("cfn-boot run -c good,bad", 1),
        ("/opt/unseen", 1),
    ] {
        let init = "{configSets: {good: [], bad: [a]}, a: {waitfor: {up: {file: /}}}}";
        let properties = format!("{{UserData: {{'Fn::Base64': \"#!/bin/sh\\n{script}\"}}}}");
        m.write(
            "t.yaml",
            &format!(
                "Resources: {{Server: {{Metadata: {{'AWS::CloudFormation::Init': {init}}}, Properties: {properties}}}}}"
            ),
        );
        m.sh("cfn-boot check t.yaml").exits(code).says("did you mean waitFor?");
        let set = if script.ends_with("good") { "good" } else { "bad" };
        m.sh(&format!("cfn-boot plan --fresh t.yaml -c {set}")).exits(code);
        m.sh("cfn-boot run --dry-run t.yaml -c bad").exits(1).says("did you mean waitFor?");
    }
}

#[test]
fn a_misspelled_safeguard_in_defaults_fails_its_step_under_run() {
    let m = Machine::new();
    m.write("defaults", r#"{"command": "touch @/ran", "timout": "5"}"#);
    m.config("commands: {a: {defaults: cat @/defaults}}").boot("").exits(1).says("did you mean timeout?");
    assert!(!m.has("ran"));
    m.sh("cfn-boot init init.yaml").exits(0).says("did you mean timeout?");
    assert!(m.has("ran"));
}

const DIGEST: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

#[test]
fn run_refuses_a_safeguard_under_another_name_or_in_a_context() {
    let file = |attributes: &str| format!("files: {{'@/f': {{{attributes}}}}}");
    let command = |text: &str| format!("commands: {{b: {{command: '{text}', secrets: {{PASSWORD: '@/source'}}}}}}");
    for (config, advice) in [
        (file("content: '{{PW}}', context: {secret: {PW: 'ssm:a'}}"), "one level up"),
        (file(&format!("content: a, context: {{sha256: {DIGEST}}}")), "one level up"),
        (file("source: '@/source', context: {secrets: {PW: 'ssm:a'}}"), "one level up"),
        (file("source: '@/source', context: {validate: cat %s}"), "one level up"),
        (file(&format!("source: '@/source', checksum: {DIGEST}")), "did you mean sha256?"),
        (file("content: a, verify: 'false %s'"), "did you mean validate?"),
        (file("content: '{{PASS}} {{PAS}}', secrets: {PASS: '@/source'}"), "{{PAS}} is not"),
        (command("echo PASSWORD=$PASWORD"), "did you mean $PASSWORD?"),
        (command("echo {{PASWORD}}"), "did you mean $PASSWORD?"),
        ("waitFor: {up: {file: /, content: a}}".to_owned(), "did you mean contains?"),
        ("waitUntil: {file: /}".to_owned(), "did you mean waitFor?"),
        ("waitFor: null, file: /".to_owned(), "in a named check"),
    ] {
        let init = format!("configSets: {{default: [first, next]}}, {FIRST_STEP}, next: {{{config}}}");
        assert_only_run_refuses(&format!("AWS::CloudFormation::Init: {{{init}}}"), advice);
    }
}

#[test]
fn run_refuses_steps_and_checks_outside_any_config_that_runs() {
    for (metadata, advice) in [
        ("AWS::Init: {setup: {STEPS}}", "did you mean AWS::CloudFormation::Init?"),
        ("Init: {Config: {STEPS}}", "did you mean AWS::CloudFormation::Init?"),
        ("INIT: {setup: [{STEPS}]}", "rename it or add a set"),
        ("INIT: {configSets: '', default: [config, a], config: {STEPS}, a: {STEPS}}", "under configSets"),
        ("INIT: {config: {STEPS}, wait: {up: {file: /}}}", "waitFor belongs in a config"),
        ("INIT: {config: {STEPS}}\nwaitFor: {file: /}", "waitFor belongs in a config"),
    ] {
        let metadata = metadata.replace("INIT", "AWS::CloudFormation::Init");
        assert_only_run_refuses(&metadata.replace("STEPS", "commands: {a: {command: touch @/ran}}"), advice);
    }
}

#[test]
fn run_boots_with_names_that_only_look_like_mistakes() {
    let m = Machine::new();
    m.write("secret", "hunter2-hunter2").write("template", "{{sha256}}");
    for config in [
        "files: {'@/f': {content: '{{PASSWORD}} {{ password }}', secrets: {PASSWORD: '@/secret'}}}",
        "files: {'@/f': {content: '{{TOKEN1}} {{TOKEN2}} {{TOKEN}}', secrets: {TOKEN1: '@/secret'}}}",
        "files: {'@/f': {content: '{{KEY}} {{KEYS}} {{KEN}}', secrets: {KEY: '@/secret'}}}",
        "files: {'@/f': {content: '{{secrets.a}}', context: {secrets: {a: 'ssm:a'}, validate: true}}}",
        "files: {'@/f': {source: '@/template', context: {sha256: DIGEST}, comment: DIGEST}}",
        "commands: {a: {command: 'password=a; echo $password', secrets: {PASSWORD: '@/secret'}}}",
        "commands: {a: {command: 'echo $PATH $TOKENS', env: {TOKENS: a}, secrets: {PAT: '@/secret', TOKEN: '@/secret'}}}",
    ] {
        m.config(&config.replace("DIGEST", DIGEST)).boot("").exits(0);
        m.sh("cfn-boot check init.yaml").exits(0);
    }
}

#[test]
fn a_digest_in_the_context_of_a_download_that_does_not_use_it_fails_its_step_under_run() {
    let m = Machine::new();
    m.write("template", "a")
        .config(&format!("files: {{'@/f': {{source: '@/template', context: {{sha256: {DIGEST}}}}}}}"));
    m.boot("").exits(1).says("one level up");
    assert!(!m.has("f"));
    m.sh("cfn-boot init init.yaml").exits(0).says("one level up");
}

#[test]
fn a_file_cannot_grow_past_the_limit_through_its_secrets() {
    let (m, content) = (Machine::new(), "{{KEY}}".repeat(70_000));
    m.write("secret", &"Zq81xk3Lm0".repeat(100));
    m.config(&format!("files: {{'@/f': {{content: '{content}', secrets: {{KEY: '@/secret'}}}}}}"));
    m.boot("").exits(1).says("limit of 64 MiB");
    assert!(!m.has("f"));
}

#[test]
fn values_reach_a_template_inside_a_mime_file() {
    let m = Machine::new();
    let template = "Parameters: {Mode: {Type: String}}
Resources:
  Server:
    Metadata:
      AWS::CloudFormation::Init:
        config: {files: {/etc/a: {content: x, mode: !Ref Mode}}}";
    let part = format!("Content-Type: text/x-cfn-init\n\n{template}");
    m.write("u.mime", &format!("Content-Type: multipart/mixed; boundary=b\n\n--b\n{part}\n--b--\n"));
    m.sh("cfn-boot check u.mime -p Mode=000644").exits(0);
    m.sh("cfn-boot check u.mime -p Mode=rw").exits(1).says("invalid");
}

#[test]
fn nested_mime_parts_are_checked_or_refused() {
    let m = Machine::new();
    let write = |levels: usize| {
        let script = "Content-Type: text/x-shellscript\n\n#!/bin/bash\nif true; then\n".to_owned();
        let message = (0..levels).fold(script, |inner, level| {
            format!("Content-Type: multipart/mixed; boundary=b{level}\n\n--b{level}\n{inner}\n--b{level}--\n")
        });
        let server =
            serde_json::json!({"Type": "AWS::EC2::Instance", "Properties": {"UserData": {"Fn::Base64": message}}});
        m.write("t.json", &serde_json::json!({"Resources": {"Server": server}}).to_string());
    };
    write(3);
    m.sh("cfn-boot check t.json").exits(1).says("shell-syntax");
    write(20);
    m.sh("cfn-boot check t.json").exits(1).says("shell-syntax");
    write(600);
    for command in ["check", "plan --fresh", "get-metadata"] {
        m.sh(&format!("cfn-boot {command} t.json")).exits(1).says("limit of 500");
    }
}
