//! `cfn-boot plan NEW --from OLD`: the steps. `reach.rs` tests whether they get to running instances.

use crate::machine::{Machine, Ran};

const PLAN: &str = "cfn-boot plan new.yaml --from old.yaml";

fn document(body: &str) -> String {
    format!("AWS::CloudFormation::Init:\n  config:\n    {}\n", body.replace('\n', "\n    "))
}

fn template(parameters: &str, body: &str) -> String {
    let metadata = document(body).replace('\n', "\n      ");
    format!(
        "Parameters: {{{parameters}}}\nResources:\n  Server:\n    Type: AWS::EC2::Instance\n    Metadata:\n      {metadata}"
    )
}

fn plan(old: &str, new: &str, flags: &str) -> Ran {
    Machine::new().write("old.yaml", old).write("new.yaml", new).sh(&format!("{PLAN} {flags}"))
}

#[test]
fn it_predicts_what_a_run_of_the_new_version_does_after_the_old() {
    let service = "services: {systemd: {one: {files: ['@/a']}, two: {files: ['@/b']}}}";
    let pairs = [
        (
            "{'@/a': {content: x}, '@/b': {content: x}}",
            "{'@/a': {content: y}, '@/b': {content: x}, '@/c': {content: x}}",
        ),
        (
            "{'@/a': {content: x, mode: '600'}, '@/b': {content: x}}",
            "{'@/a': {content: x}, '@/b': {content: x, mode: '600'}}",
        ),
        ("{'@/a': {content: eA==, encoding: base64}}", "{'@/a': {content: x}, '@/b': {content: a, mode: '120644'}}"),
        ("{'@/a': {content: x}, '@/b': {content: a, mode: '120644'}}", "{'@/b': {content: a}}"),
    ];
    for (old, new) in pairs {
        let m = Machine::new();
        let [old, new] = [old, new].map(|files| document(&format!("files: {files}\n{service}")));
        m.stub("systemctl", "").write("old.yaml", &old).write("new.yaml", &new);
        let as_result = |step: String| {
            step.replace(":create", ":changed").replace(":update", ":changed").replace(":none", ":unchanged")
        };
        let predicted: Vec<_> = m.sh(&format!("{PLAN} --json")).steps("change").into_iter().map(as_result).collect();
        m.sh("cfn-boot run old.yaml && cfn-boot run new.yaml").exits(0);
        assert_eq!(predicted, m.sh("cfn-boot status --json").steps("result"), "{new}");
    }
}

#[test]
fn it_reads_like_this_and_never_looks_at_this_machine() {
    let old = "packages: {apt: {nginx: [], vim: []}}\nusers: {app: {groups: [a]}}\nsources: {/srv: 'https://x/1.tgz'}\n\
        files: {/etc/passwd: {content: \"port=80\\n\"}, /etc/gone: {content: x}, /etc/far: {source: 'https://x/f'}}\n\
        commands: {a: {command: migrate 1}, b: {command: warm}, c: {command: cleanup}}\n\
        services: {systemd: {app: {enabled: true, ensureRunning: true, files: [/etc/passwd]}, old: {enabled: true}}}";
    let new = old
        .replace("vim", "jq")
        .replace("[a]", "[a, b]")
        .replace("1.tgz", "2.tgz")
        .replace("=80", "=8080")
        .replace("/etc/gone", "/etc/hosts")
        .replace("migrate 1", "migrate 2")
        .replace("c: {command: cleanup}", "d: {command: report}")
        .replace(", old: {enabled: true}", "");
    let m = Machine::new();
    m.write("old.yaml", &document(old)).write("new.yaml", &document(&new));
    for tool in ["systemctl", "dpkg-query", "getent"] {
        m.stub(tool, "touch @/asked");
    }
    insta::assert_snapshot!(m.sh("cfn-boot plan new.yaml --from - <old.yaml").exits(0).stdout);
    assert!(m.requests("").is_empty() && !m.has("asked") && !m.has("state"));
    let json = m.sh(&format!("{PLAN} --json")).json();
    assert_eq!((&json["machine"], &json["from"]["file"]), (&"old".into(), &"old.yaml".into()));
    assert_eq!(json["dropped"][1], serde_json::json!({"config": "config", "section": "files", "name": "/etc/gone"}));
}

#[test]
fn the_exit_code_tells_a_change_from_what_only_runs_again() {
    let old = "sources: {/srv: 'https://x/1.tgz'}\nfiles: {/a: {source: 'https://x/a'}, /b: {content: !Ref AWS::Region}}\n\
        commands: {c: {command: one}}\nservices: {systemd: {app: {commands: [c], sources: [/srv]}}}";
    let code = |from, to| plan(&template("", old), &template("", &old.replace(from, to)), "--exit-code").code;
    assert_eq!(code("", ""), 0);
    for (from, to) in [("one", "two"), ("1.tgz", "2.tgz"), ("x/a", "x/b"), ("/a: {source: 'https://x/a'}, ", "")] {
        assert_eq!(code(from, to), 3, "{from}");
    }
    assert_eq!(code("{command: one}", "{}"), 1);
}

#[test]
fn a_placeholder_is_the_same_value_unless_its_source_changes() {
    let version = |size: u32, port: &str, line: &str| {
        let files = format!(
            "files:\n  /db: {{content: !GetAtt Db.Endpoint.Address}}\n  /name: {{content: !Sub \"${{Name}}\\n{line}\"}}\n  \
             /port: {{content: !Sub 'port={port}'}}"
        );
        template("Name: {}, Port: {}", &files)
            + &format!("\n  Db: {{Type: AWS::RDS::DBInstance, Properties: {{Size: {size}}}}}\n")
    };
    let old = version(1, "80", "a");
    let same = plan(&old, &old, "--json");
    assert_eq!(same.steps("change"), ["db:none", "name:none", "port:none"]);
    assert_eq!(same.json()["assumed"], serde_json::json!(["Name"]));
    let changed = plan(&old, &version(2, "${Port}", "b"), "--json").says("Db changes").says("\"-a\"");
    assert_eq!(changed.steps("change"), ["db:unknown", "name:update", "port:unknown"]);
}

#[test]
fn each_version_gets_the_parameters_that_it_has() {
    let version = |own: &str| {
        template(
            &format!("Port: {{}}, {own}: {{}}"),
            &format!("files: {{/a: {{content: !Sub '${{Port}} ${{{own}}}'}}}}"),
        )
    };
    let (old, new) = (version("Before"), version("After"));
    plan(&old, &new, "-p Port=2 -p Before=b -p After=a --from-parameter Port=1").exits(0).says("-1 b").says("+2 a");
    plan(&old, &new, "-p Prot=2").exits(1).says("did you mean Port?");
}

#[test]
fn the_secrets_of_both_versions_are_masked() {
    let body = |text: &str, private: &str| {
        format!(
            "files: {{/a: {{content: !Sub '{text}'}}, /private: {{content: {private}, mode: '600'}}}}\n\
             commands: {{c: {{command: !Sub 'login {text}', env: {{API_TOKEN: {private}}}}}}}"
        )
    };
    let old = template(
        "Key: {NoEcho: true}, Gone: {NoEcho: true, Default: s3cret-0}",
        &body("${Key} ${Gone} s3cret-1", "s3cret-2"),
    );
    let new = template("Key: {NoEcho: true}", &body("${Key}", "s3cret-3"));
    let flags = "-p Key=s3cret-4 --from-parameter Key=s3cret-5";
    for format in ["", "--json"] {
        plan(&old, &new, &format!("{flags} {format}")).exits(0).says("****").never_says("s3cret");
        plan(&old, &new, format).exits(0).never_says("s3cret");
    }
    let plain = template("Key: {}", &body("none", "x"));
    plan(&old.replace(" s3cret-1", ""), &plain, flags).exits(0).says("-**** ****").never_says("s3cret");
    plan(&old, &new, &format!("{flags} --show-secrets")).says("s3cret-5").says("s3cret-2");
}

#[test]
fn a_no_echo_default_in_user_data_is_masked() {
    let version = |verb: &str| {
        format!(
            "Parameters: {{Key: {{NoEcho: true, Default: s3cret}}}}
Resources:
  Server:
    Type: AWS::EC2::Instance
    Properties:
      UserData:
        Fn::Base64: !Sub |
          #!/usr/bin/cfn-boot run --stack web --resource Server
          AWS::CloudFormation::Init: {{config: {{commands: {{c: {{command: '{verb} ${{Key}}'}}}}}}}}"
        )
    };
    plan(&version("login"), &version("enter"), "").exits(0).says("enter ****").never_says("s3cret");
}

#[test]
fn a_download_is_compared_by_its_sha256_or_by_its_name_in_cdk() {
    let version = |digit: &str| {
        let hash = digit.repeat(64);
        template(
            "",
            &format!(
                "files:\n  /asset: {{source: !Sub 'https://s3.${{AWS::URLSuffix}}/cdk-hnb659fds-assets-${{AWS::AccountId}}/{hash}.sh'}}\n  \
             /pinned: {{source: 'https://x/a', sha256: '{hash}'}}\n  /plain: {{source: 'https://x/{hash}'}}"
            ),
        )
    };
    assert_eq!(
        plan(&version("a"), &version("a"), "--json").steps("change"),
        ["asset:none", "pinned:none", "plain:unknown"]
    );
    assert_eq!(
        plan(&version("a"), &version("b"), "--json").steps("change"),
        ["asset:update", "pinned:update", "plain:unknown"]
    );
    let shown = plan(&version("a"), &version("b"), "").says("download https://x/a, with sha256 bbbbbbbb...");
    assert_eq!(shown.stdout.matches("with sha256").count(), 1, "an asset's name is not its digest");
}

#[test]
fn an_id_that_cannot_change_is_pointed_out() {
    let version = |uid| document(&format!("users: {{app: {{uid: '{uid}'}}}}"));
    plan(&version(501), &version(502), "").exits(0).says("would fail").says("uid 501, not 502");
}

#[test]
fn an_old_version_that_cannot_be_used_is_named() {
    let new = document("files: {/a: {content: x}}");
    plan("", &new, "").exits(1).says("old.yaml");
    plan("a: 1", &new, "").exits(1).says("old.yaml is not a template");
    plan(&document("files: {/a: {}}"), &new, "").exits(0).says("would not have booted").says("old.yaml:3");
    plan(&new, &new, "--fresh").exits(2);
    Machine::new().sh("cfn-boot plan - --from -").exits(2).says("only one");
}
