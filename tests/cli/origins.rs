//! Where the document comes from, and where the signal goes.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::machine::{FAILURE, Machine, SUCCESS};

const HANDLE: &str = "'@web/handle?Signature=a%2Bb'";
const TOUCHES: &str = "commands: {a: {command: echo ran >>calls}}";

fn tagged(m: &Machine, resource: &str) {
    m.write("aws/tags/aws:cloudformation:stack-name", "web").write("aws/tags/aws:cloudformation:logical-id", resource);
}

#[test]
fn with_no_arguments_the_tags_name_the_resource() {
    let m = Machine::new();
    tagged(&m, "Server");
    m.write("aws/user-data", "#!/bin/sh\ncfn-boot run\n").config(TOUCHES).sh("cfn-boot run").exits(0);
    m.sh("cfn-boot run --timout 1m").exits(2);
    tagged(&m, "Group");
    m.sh("cfn-boot run --resource Server").exits(0);
    m.boot("--signal-resource Other").exits(0);
    assert_eq!(m.signals(), [SUCCESS, FAILURE, "SUCCESS web/Group i-1", "SUCCESS web/Other i-1"]);
}

#[test]
fn without_tags_the_role_finds_the_group() {
    let m = Machine::new();
    m.write("aws/role", "powerless")
        .sh("cfn-boot run --signal-timeout 1s")
        .exits(1)
        .says("--stack")
        .says("cloudformation:DescribeStackResources");
    m.write("aws/role", "yes").config(TOUCHES).sh("cfn-boot run -r Server").exits(0);
    assert_eq!(m.signals(), ["SUCCESS web/Group i-1"]);
}

#[test]
fn a_document_may_come_from_anywhere_and_then_no_stack_is_signalled() {
    let m = Machine::new();
    tagged(&m, "Server");
    let document = m.write("aws/role", "yes").config(TOUCHES).read("init.yaml");
    let mime = format!(
        "Content-Type: multipart/mixed; boundary=B\n\n--B\nContent-Type: text/x-cfn-init\nContent-Transfer-Encoding: base64\n\n{}\n--B--\n",
        BASE64_STANDARD.encode(&document)
    );
    m.write("mime", &mime).write("aws/www/private/a b.yaml", &document).write("aws/www/a", &document);
    let ways = [
        "cp init.yaml aws/user-data; cfn-boot run",
        "gzip <mime >aws/user-data; cfn-boot run --user-data",
        "cfn-boot run 's3://private/a b.yaml'",
        "cfn-boot run @web/a",
        "cfn-boot run - <init.yaml",
        "{ echo '#!@/bin/cfn-boot run --timeout 1m'; cat init.yaml; } >part; chmod +x part; ./part",
    ];
    ways.iter().for_each(|way| _ = m.sh(way).exits(0));
    assert_eq!((m.lines("calls").len(), m.signals()), (ways.len(), vec![]));
    m.write("aws/user-data", "#!/bin/sh").sh("cfn-boot run --user-data").exits(1).says("contains no document");
    m.write("wrong.yaml", "a: b").sh("cfn-boot run wrong.yaml").exits(1).says("has no AWS::CloudFormation::Init");
}

#[test]
fn a_handle_or_a_hook_replaces_the_stack_and_all_can_be_combined() {
    let m = Machine::new();
    m.write("aws/role", "yes").config("commands: {migrate: {command: 'echo private words; exit 7'}}");
    m.boot(&format!("--wait-handle {HANDLE}")).exits(7).never_says("a%2Bb");
    let reason = "config config, command migrate failed with exit code 7";
    assert_eq!(m.signals(), [format!(r#"{{"Status":"FAILURE","Reason":"{reason}","UniqueId":"i-1","Data":""}}"#)]);
    m.write("aws/signals", "")
        .boot(&format!("--wait-handle {HANDLE} --lifecycle-hook launch --signal-resource Server"))
        .exits(7);
    assert_eq!(
        (m.signals().len(), m.signals()[2].as_str()),
        (3, "ABANDON web-group/launch"),
        "ABANDON ends the instance, so it goes last"
    );
    m.write("aws/signals", "")
        .write("aws/metadata/Group", "{}")
        .sh("cfn-boot run --lifecycle-hook launch -- true")
        .exits(0);
    assert_eq!(m.signals(), ["CONTINUE web-group/launch"]);
}

#[test]
fn resume_delivers_only_what_is_pending() {
    let m = Machine::new();
    m.write("aws/role", "powerless").config(TOUCHES);
    m.boot("--lifecycle-hook launch --signal-resource Server --signal-timeout 3s")
        .exits(75)
        .says("autoscaling:DescribeAutoScalingInstances");
    m.write("aws/role", "yes").sh("cfn-boot resume").exits(0);
    assert_eq!(m.signals(), [SUCCESS, "CONTINUE web-group/launch"]);
}

#[test]
fn the_report_goes_before_the_signal_and_cannot_stop_it() {
    let m = Machine::new();
    m.config("commands: {a: {command: 'echo table $((6*7)); exit 7'}}")
        .boot("--report s3://private/boots")
        .exits(7)
        .says("s3:PutObject");
    m.write("aws/role", "yes").write("aws/requests", "").boot("--report s3://private/boots").exits(7);
    let requests = m.requests("");
    assert!(
        requests[requests.len() - 2].starts_with("PUT /private/boots/i-1/20")
            && m.read("aws/uploads").contains("table 42")
    );
    assert_eq!(m.signals(), [FAILURE; 2]);
}

#[test]
fn once_means_once_for_each_instance() {
    let m = Machine::new();
    tagged(&m, "Server");
    m.config(TOUCHES);
    for (instance, boot, runs) in [("i-1", 1, 1), ("i-1", 2, 1), ("i-2", 3, 2)] {
        m.write("aws/instance-id", instance).sh(&format!("CFN_BOOT_BOOT_ID={boot} cfn-boot run --once")).exits(0);
        assert_eq!(m.lines("calls").len(), runs);
    }
    m.write("aws/instance-id", "i-3")
        .sh("cfn-boot run init.yaml && cfn-boot run --once")
        .exits(0)
        .says("has already run on this instance");
    assert_eq!(m.lines("calls").len(), 3);
}

#[test]
fn doctor_follows_user_data_to_the_metadata_and_reads_its_secrets() {
    let m = Machine::new();
    let body = "files: {/a: {content: '{{A}}', secrets: {A: 'ssm:one'}}}, commands: {b: {command: b, secrets: {B: 'ssm:two'}}}";
    m.write("aws/www/private/init.yaml", &format!("AWS::CloudFormation::Init: {{config: {{{body}}}}}"));
    m.write("aws/role", "yes").write("aws/secrets/one", "first-value");
    m.write("aws/user-data", "#!/bin/sh\ncfn-boot run s3://private/init.yaml --no-signal\n");
    m.sh("cfn-boot doctor").exits(1).says("ok    secret: ssm:one").says("FAIL  secret").says("ssm:two");
    m.write("aws/secrets/two", "second-value");
    m.sh("cfn-boot doctor s3://private/init.yaml").exits(0).says("not checked: ").never_says("-value");
    m.sh("cfn-boot plan").exits(0).says("Plan for s3://private/init.yaml");
}

#[test]
fn doctor_names_the_broken_link_and_writes_nothing() {
    let m = Machine::new();
    m.config("files: {/a: {source: '@web/a'}}")
        .sh("cfn-boot doctor -s web -r Server")
        .exits(0)
        .says("ok    HTTP to localhost")
        .says("ok    metadata");
    m.config("files: {/a: {source: 'http://localhost:1/a'}}")
        .sh("cfn-boot doctor -s web -r Server")
        .exits(1)
        .says("FAIL  TCP to localhost port 1")
        .says("NAT gateway");
    m.write("aws/imds-v1", "")
        .sh("cfn-boot doctor -s web -r Typo")
        .exits(1)
        .says("HttpPutResponseHopLimit")
        .says("Typo does not exist");
    assert!(!m.has("state") && m.signals().is_empty());
}
