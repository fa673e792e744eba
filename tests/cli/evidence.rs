//! What a failed run leaves behind: the excerpt, the report with its log, and the stream in CloudWatch Logs.

use crate::machine::{FAILURE, Machine, RUN, SUCCESS, eventually};
use crate::why::{WHY, failed_server};

const STREAM: &str = "aws/streams/boots/i-1";
const KEY: &str = "files: {'@/key': {content: tr0ub4dor-and-3, mode: '000600'}}\n";

fn with_role() -> Machine {
    let m = Machine::new();
    m.write("aws/role", "yes");
    m
}

#[test]
fn the_report_has_the_first_error_and_only_this_runs_masked_log() {
    let m = with_role();
    m.stub(
        "migrate",
        "echo 'first line'; echo \"FATAL: $(cat @/key) is wrong\"; grep --color=always b4 @/key; seq 5000; exit 7",
    );
    m.config(&format!("{KEY}commands: {{a: {{command: 'echo foreign-$((6*7)) >>@/state/cfn-init.log; migrate'}}}}"));
    m.boot("--report s3://bucket/boots").exits(7).says("| FATAL: **** is wrong\n  | ...\n  | 4981\n");
    let [report, log] = &m.lines("aws/uploads")[..] else { panic!("{}", m.read("aws/uploads")) };
    assert!(log.contains("first line") && log.contains("2500") && log.contains("BUILD FAILED"));
    assert!(!log.contains("or-and-3") && !log.contains("foreign-42"), "{log}");
    let shown = m.write("report.json", report).sh("cfn-boot status report.json").exits(7).says("FATAL: ****");
    shown
        .says("stack     web")
        .says("resource  Server")
        .says("us-west-2a")
        .says("ami-1")
        .says("t3.micro")
        .says("Z.log");

    m.config("commands: {a: {command: 'true'}}").boot("--report s3://bucket/boots").exits(0);
    assert_eq!(m.lines("aws/uploads").len(), 3);
}

#[test]
fn the_stream_follows_a_running_step_goes_on_after_a_crash_and_tells_why() {
    let m = with_role();
    m.stub(
        "migrate",
        "echo \"early $(cat @/key)\"; until test -e @/go; do sleep 0.1; done; seq 30000; echo FATAL: late; exit 7",
    );
    m.config(&format!("{KEY}commands: {{a: {{command: migrate}}}}"));
    failed_server(&m, "i-1", "Failed to receive 1 resource signal(s)");
    let run = m.spawn(&format!("{RUN} --log-group boots"));
    eventually("the first output", || m.read(STREAM).contains("early ****"));
    run.cut_off();
    m.sh(&format!("{WHY} web --log-group boots")).exits(0).says("command \"a\" had not finished").says("| early ****");

    m.write("go", "").sh("cfn-boot resume").exits(7);
    assert_eq!(m.signals(), [FAILURE]);
    let lines = m.lines(STREAM);
    assert!(lines.iter().filter_map(|line| line.parse::<u32>().ok()).eq(1..=30_000));
    assert!(!m.read(STREAM).contains("tr0ub4dor") && m.read(STREAM).contains("signalled FAILURE"));
    m.sh(&format!("{WHY} web --log-group boots"))
        .exits(0)
        .says("FATAL: late")
        .says("exit code: 7")
        .says("log stream of i-1");
}

#[test]
fn a_refusal_or_an_outage_of_the_log_group_is_only_a_warning() {
    let m = with_role();
    m.config("commands: {a: {command: 'true'}}").write("aws/denied", "CreateLogGroup");
    m.boot("--log-group boots").exits(0).says("allow logs:CreateLogGroup").never_says("has not taken");
    m.write("aws/denied", "").write("aws/faults", "PutLogEvents 99 hang");
    m.boot("--log-group boots").exits(0).says("has not accepted the last lines of the log within 5 s");
    m.write("aws/faults", "PutLogEvents 1 500").boot("--log-group boots").exits(0);
    assert!(m.read(STREAM).contains("Starting build"));
    assert_eq!(m.signals(), [SUCCESS; 3]);
}
