//! Who is signalled, when the answer is slow to come or AWS refuses.

use crate::machine::{FAILURE, Machine, SUCCESS, eventually};

const HANDLE: &str = "'@web/handle?Signature=a%2Bb'";
const WRONG_TYPE: &str = "ValidationError:Resource+Server+is+of+type+AWS::EC2::LaunchTemplate+and+cannot+be+signaled";
const NO_ACTION: &str = "ValidationError:No+active+Lifecycle+Action+found";
const REBOOTS: &str = "commands: {a: {command: 'true', waitAfterCompletion: forever}, b: {command: touch after}}";

fn machine() -> Machine {
    let m = Machine::new();
    m.write("aws/role", "yes").config("commands: {a: {command: echo ran >>calls}}");
    m
}

fn tag(m: &Machine) -> &Machine {
    m.write("aws/tags/aws:cloudformation:stack-name", "web").write("aws/tags/aws:cloudformation:logical-id", "Server")
}

#[test]
fn an_imds_outage_leaves_the_signal_pending() {
    let m = machine();
    tag(&m).write("aws/faults", "/latest/ 99999 reset").sh("cfn-boot run --timeout 1s --signal-timeout 1s").exits(124);
    m.sh("cfn-boot status").says("signal: pending for the stack");
    m.write("aws/faults", "").sh("cfn-boot resume").exits(124);
    assert_eq!(m.signals(), [FAILURE]);
}

#[test]
fn user_data_that_imds_is_slow_to_give_is_not_replaced_by_the_stack() {
    let m = machine();
    let document = "AWS::CloudFormation::Init: {config: {commands: {a: {command: echo user-data >>calls}}}}";
    tag(&m).write("aws/user-data", document).write("aws/faults", "user-data 99999 reset");
    let mut run = m.spawn("cfn-boot run");
    eventually("many tries", || m.requests("user-data").len() > 18);
    m.write("aws/faults", "");
    assert_eq!((run.code(), m.lines("calls"), m.signals()), (0, vec!["user-data".to_owned()], vec![]));
}

#[test]
fn a_wait_handle_is_signalled_after_a_reboot_without_imds() {
    let m = machine();
    m.config(REBOOTS).boot(&format!("--wait-handle {HANDLE}")).exits(0);
    m.sh("AWS_EC2_METADATA_DISABLED=true CFN_BOOT_BOOT_ID=second cfn-boot resume")
        .exits(0)
        .says("cannot confirm that the journal");
    assert!(m.signals()[0].contains(r#""Status":"SUCCESS""#) && m.signals()[0].contains("i-1"));
}

#[test]
fn a_resource_that_takes_no_signal_gives_way_to_the_group() {
    let m = machine();
    m.write("aws/faults", &format!("Signal 1 400:{WRONG_TYPE}")).boot("").exits(0).says("takes no signal");
    m.sh("cfn-boot status").says("delivered to web/Group");
    m.write("aws/faults", &format!("Signal 1 400:{WRONG_TYPE}")).boot("--signal-resource Server").exits(75);
    m.write("aws/faults", &format!("Signal 999 400:{WRONG_TYPE}")).write("aws/role", "powerless");
    m.boot("--signal-timeout 2s").exits(75).says("--signal-resource").never_says("is not waiting");
    assert_eq!(m.signals(), ["SUCCESS web/Group i-1"]);
}

#[test]
fn the_type_of_a_resource_decides_whatever_aws_answers() {
    const NOT_WAITING: &str = "400:ValidationError:Resource+is+in+CREATE_COMPLETE+state+and+cannot+be+signaled";
    let m = machine();
    m.write("aws/types/Server", "AWS::EC2::LaunchTemplate").boot("").exits(0);
    m.write("aws/faults", &format!("Signal 1 {NOT_WAITING}")).boot("init.yaml").exits(0).says("takes no signal");
    m.write("aws/faults", &format!("Signal 1 {NOT_WAITING}")).boot("init.yaml --signal-resource Server").exits(75);
    assert_eq!(m.signals(), ["SUCCESS web/Group i-1"; 2]);
    m.write("aws/types/Server", "AWS::AutoScaling::AutoScalingGroup");
    m.write("aws/faults", &format!("Signal 1 {NOT_WAITING}")).boot("").exits(0).says("is not waiting");
}

#[test]
fn answers_that_only_say_that_aws_is_behind_are_retried() {
    let m = machine();
    for (fault, line) in [
        ("Signal 4 403", "cfn-boot run -s web -r Server"),
        ("Signal 2 400:ValidationError:Resource+Wait+does+not+exist+for+stack+web", "cfn-boot run -s web -r Server"),
        ("DescribeStackResources 4 400:ValidationError:Stack+for+it+does+not+exist", "cfn-boot run -r Server"),
        ("DescribeStackResources 2 403:AccessDenied:no", "cfn-boot run -r Server"),
        ("Complete 2 403", "cfn-boot run init.yaml --lifecycle-hook launch"),
        (&format!("Complete 2 400:{NO_ACTION}"), "cfn-boot run init.yaml --lifecycle-hook launch"),
    ] {
        m.write("aws/signals", "").write("aws/faults", fault).sh(line).exits(0);
        assert_eq!(m.signals().len(), 1, "{fault}");
    }
}

#[test]
fn an_instance_that_is_left_waiting_has_an_undelivered_signal() {
    let m = machine();
    m.write("aws/faults", &format!("Complete 999 400:{NO_ACTION}"));
    m.boot("--lifecycle-hook lanuch --signal-timeout 3s").exits(75).says("check the hook's name");
}

#[test]
fn an_expired_handle_is_a_notice_to_a_run_and_an_error_to_cfn_signal() {
    let m = machine();
    m.write("aws/faults", "/handle 9 403:AccessDenied:Request+has+expired");
    m.boot(&format!("--wait-handle {HANDLE}")).exits(0).says("is not waiting");
    m.sh("cfn-boot resume").exits(0).says("nothing to resume");
    m.sh(&format!("cfn-signal {HANDLE}")).exits(1);
}

#[test]
fn a_bad_flag_is_signalled_whatever_the_other_flags_hold() {
    let m = machine();
    tag(&m).sh("cfn-boot run --timout 5m --report s3://private/boots/ --url @aws").exits(2);
    m.sh("cfn-boot run --lifecycle-hok launch").exits(2);
    assert_eq!(m.signals(), [FAILURE, "ABANDON web-group/launch"]);
    assert!(m.read("aws/uploads").contains("--timout"));
}

#[test]
fn a_bad_flag_leaves_a_suspended_run_and_whoever_waits_for_it_alone() {
    let m = machine();
    m.config(REBOOTS).boot("").exits(0);
    m.boot("--hlep").exits(2).says("left as it is");
    m.boot("--parameters missing.json").exits(1);
    m.boot("--lifecycle-hook launch --hlep").exits(2);
    m.sh("cfn-boot resume").exits(0);
    assert_eq!((m.has("after"), m.signals()), (true, vec!["ABANDON web-group/launch".to_owned(), SUCCESS.to_owned()]));
}

#[test]
fn a_suspended_run_in_an_image_does_not_silence_a_bad_flag() {
    let m = machine();
    m.config(REBOOTS).boot("").exits(0);
    m.write("aws/instance-id", "i-2").boot("--hlep").exits(2);
    assert_eq!(m.signals(), ["FAILURE web/Server i-2"]);
}

#[test]
fn json_applies_and_prints_the_status_alone() {
    let m = machine();
    let ran = m.boot("--json -- echo shown").exits(0).says("shown");
    assert_eq!(
        (&ran.json()["outcome"], &ran.json()["signals"][0]["receipt"]),
        (&"SUCCESS".into(), &"delivered".into())
    );
    assert_eq!(m.boot("--json --bad").exits(2).json()["outcome"], "FAILURE");
    assert_eq!(m.lines("calls"), ["ran"]);
}

#[test]
fn a_limit_on_file_sizes_stops_no_signal() {
    let m = machine();
    m.config("commands: {a: {command: exit 7}}");
    m.sh("ulimit -f 0; cfn-boot run -s web -r Server 2>err").exits(7);
    m.sh("ulimit -f 0; cfn-boot run -s web -r Server --bad 2>err").exits(2);
    assert_eq!(m.signals(), [FAILURE; 2]);
}

#[test]
fn a_state_directory_that_exists_keeps_its_mode() {
    let m = machine();
    m.sh("mkdir -m 755 state").exits(0);
    m.boot("").exits(0);
    assert_eq!((m.mode("state"), m.mode("state/journal.jsonl")), (0o755, 0o600));
}

#[test]
fn a_deadline_that_ends_a_retry_names_the_last_error() {
    let m = machine();
    m.write("aws/faults", "DescribeStackResource 999 throttle").boot("--timeout 3s").exits(124);
    m.sh("cfn-boot status").says("last waiting for CloudFormation").says("Rate exceeded");
}

#[test]
fn the_stand_in_drops_the_call_of_a_run_that_gave_up() {
    let m = machine();
    m.write("aws/latency-ms", "1800")
        .write("aws/faults", "Signal 999 500")
        .boot("--signal-timeout 1s -- false")
        .exits(1);
    m.write("aws/faults", "");
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert_eq!(m.signals(), [""; 0]);
}

#[test]
fn a_new_run_tries_a_pending_signal_once_more_unless_it_signals_the_same_target() {
    for (line, signals) in [("cfn-boot run init.yaml", [FAILURE]), ("cfn-boot run -s web -r Server", [SUCCESS])] {
        let m = machine();
        m.write("aws/faults", "Signal 999 500").boot("--signal-timeout 1s -- false").exits(1);
        m.write("aws/faults", "").sh(line).exits(0);
        assert_eq!(m.signals(), signals);
    }
}
