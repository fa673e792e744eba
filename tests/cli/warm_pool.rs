//! A launch hook that fires again when the instance leaves a warm pool.

use crate::machine::{Machine, Ran, SUCCESS, eventually, fixture};

const CONTINUE: &str = "CONTINUE web-group/launch";
const FLAGS: &str = "--lifecycle-hook launch --timeout 1m";

fn machine() -> Machine {
    let m = Machine::new();
    m.write("aws/role", "yes").write("up", "").config(
        "files: {'@/key': {content: private words, mode: '000600'}}
commands: {a: {command: echo step >>calls}}
waitFor: {app: {command: 'echo check >>calls; cat key; test -e up', timeout: 1s}}",
    );
    m
}

fn enter<'a>(m: &'a Machine, state: &str, target: &str) -> &'a Machine {
    m.write("aws/lifecycle-state", state).write("aws/target-lifecycle-state", target)
}

fn is_armed(m: &Machine) -> bool {
    m.read("state/pending.jsonl").contains("next_launch")
}

fn resume(boot: u32) -> String {
    format!("env CFN_BOOT_BOOT_ID={boot} cfn-boot resume")
}

#[test]
fn a_stopped_instance_repeats_its_checks_and_signals_once_more() {
    let m = machine();
    enter(&m, "Warmed:Pending:Wait", "Warmed:Stopped")
        .boot(&format!("{FLAGS} --signal-resource Server -- true"))
        .exits(0);
    assert!(!m.read("state/pending.jsonl").contains("private words"));
    m.sh(&resume(2)).exits(0).says("nothing to resume");
    m.sh("cfn-boot run --no-signal init.yaml -c none; cfn-boot run --no-signal init.yaml && : >calls").exits(0);
    enter(&m, "Pending:Wait", "InService").sh(&resume(3)).exits(0).says("leaving its warm pool");
    m.sh(&resume(3)).exits(0).says("nothing to resume");
    assert_eq!(m.lines("calls"), ["check"]);
    assert_eq!(m.signals(), [SUCCESS, CONTINUE, SUCCESS, CONTINUE]);
}

#[test]
fn a_check_that_fails_on_leaving_abandons_the_instance() {
    let m = machine();
    enter(&m, "Warmed:Pending:Wait", "Warmed:Stopped").boot(FLAGS).exits(0);
    enter(&m, "Pending:Wait", "InService")
        .sh(&format!("rm up; {}", resume(2)))
        .exits(124)
        .says("****")
        .never_says("private words");
    assert_eq!((m.signals(), is_armed(&m)), (vec![CONTINUE.into(), "ABANDON web-group/launch".into()], false));
}

#[test]
fn a_running_pool_is_watched_through_imds() {
    let m = machine();
    enter(&m, "Warmed:Pending:Wait", "Warmed:Running").boot(FLAGS).exits(0);
    let mut watcher = m.write("aws/requests", "").spawn("cfn-boot resume");
    eventually("a second look", || m.requests("target-lifecycle-state").len() >= 2);
    assert!(m.requests("DescribeAutoScalingInstances").is_empty());
    enter(&m, "Pending:Wait", "InService");
    assert_eq!((watcher.code(), m.signals()), (0, vec![CONTINUE.to_owned(); 2]));
}

#[test]
fn an_instance_that_went_straight_into_service_stays_armed_only_if_its_group_reuses_instances() {
    for (reuses, signals) in [("false", 1), ("true", 2)] {
        let m = machine();
        enter(&m, "Pending:Wait", "InService").write("aws/reuses-instances", reuses).boot(FLAGS).exits(0);
        m.sh("cfn-boot resume").exits(0).says("nothing to resume");
        m.sh(&resume(2)).exits(0);
        assert_eq!(m.signals().len(), signals);
    }
}

#[test]
fn an_image_of_a_pooled_instance_completes_no_hook() {
    let m = machine();
    enter(&m, "Warmed:Pending:Wait", "Warmed:Stopped").boot(FLAGS).exits(0);
    enter(&m, "Pending:Wait", "InService").write("aws/instance-id", "i-2").sh(&resume(2)).exits(0);
    assert_eq!((m.signals().len(), is_armed(&m)), (1, false));
}

#[test]
fn a_stored_record_of_format_1_opens_and_its_timeout_starts_anew() {
    let m = machine();
    m.write("state/next-launch.json", &fixture("next-launch-1.json")).sh("cfn-boot resume").exits(0);
    assert_eq!((m.lines("calls"), m.signals()), (vec!["check".to_owned()], vec![CONTINUE.to_owned()]));
    assert!(!m.has("state/next-launch.json"));
    m.write("state/pending.jsonl", r#"{"format": 2}"#).sh("cfn-boot resume").exits(1).says("newer cfn-boot");
}

#[test]
fn only_a_refusal_counts_as_a_group_that_reuses_no_instances() {
    for (fault, is_armed) in [("throttle", true), ("500", true), ("403", false)] {
        let m = machine();
        enter(&m, "Pending:Wait", "InService").write("aws/faults", &format!("DescribeWarmPool 9 {fault}"));
        m.boot(FLAGS).exits(0);
        assert_eq!(m.sh("cfn-boot status").stdout.contains("warm pool"), is_armed, "{fault}");
        m.sh(&resume(2)).exits(0);
        assert_eq!(m.signals().len(), 1 + usize::from(is_armed), "{fault}");
    }
}

#[test]
fn an_instance_that_leaves_as_soon_as_it_has_entered_completes_both_hooks() {
    let m = machine();
    enter(&m, "Warmed:Pending:Wait", "InService").write("aws/state-after-hook", "Pending:Wait").boot(FLAGS).exits(0);
    m.sh("cfn-boot resume").exits(0);
    assert_eq!(m.signals(), [CONTINUE; 2]);
}

const ABANDON: &str = "ABANDON web-group/launch";
const UPDATES: [&str; 2] = ["cfn-boot run -s web -r Server --no-signal", "cfn-init -s web -r Server"];

fn in_pool(flags: &str) -> Machine {
    let m = machine();
    enter(&m, "Warmed:Pending:Wait", "Warmed:Running").boot(&format!("{FLAGS} {flags}")).exits(0);
    enter(&m, "Warmed:Running", "Warmed:Running").write("aws/signals", "").write("calls", "");
    m
}

fn leave(m: &Machine) -> Ran {
    enter(m, "Pending:Wait", "InService").sh(&resume(2))
}

#[test]
fn an_instance_whose_last_update_failed_is_abandoned() {
    for update in UPDATES {
        let m = in_pool("");
        m.config("commands: {a: {command: 'echo it is locked; false'}}").sh(update).exits(1);
        m.write("other.yaml", "AWS::CloudFormation::Init: {config: {commands: {a: {command: 'true'}}}}");
        m.sh("cfn-boot run other.yaml").exits(0);
        leave(&m).exits(1).says("the last update of this instance failed").says("| it is locked");
        assert_eq!(m.signals(), [ABANDON]);
    }
}

#[test]
fn an_update_that_succeeds_makes_good_a_failure_and_brings_its_own_checks() {
    for update in UPDATES {
        let m = in_pool("");
        m.config("commands: {a: {command: 'false'}}").sh(update).exits(1);
        m.config("waitFor: {new: {command: echo new >>calls}}").sh(update).exits(0);
        leave(&m).exits(0);
        assert_eq!((m.lines("calls"), m.signals()), (vec!["new".to_owned(); 2], vec![CONTINUE.to_owned()]));
    }
}

#[test]
fn an_update_of_one_config_leaves_the_checks_of_the_others() {
    let m = in_pool("");
    m.metadata(
        "AWS::CloudFormation::Init: {configSets: {x: [extra]}, extra: {waitFor: {b: {command: echo b >>calls}}}}",
    );
    m.sh(&format!("{} -c x", UPDATES[1])).exits(0);
    leave(&m).exits(0);
    assert_eq!(m.lines("calls"), ["b", "check", "b"]);
}

#[test]
fn the_hook_gets_heartbeats_while_an_update_is_under_way() {
    for update in UPDATES {
        let m = in_pool("");
        m.config("commands: {a: {command: 'echo >started; until test -e go; do sleep 0.05; done; false'}}");
        let mut updater = m.spawn(update);
        m.await_file("started");
        let mut watcher = enter(&m, "Pending:Wait", "InService").spawn("cfn-boot resume");
        eventually("a heartbeat", || !m.requests("RecordLifecycleActionHeartbeat").is_empty());
        assert!(m.signals().is_empty());
        m.write("go", "");
        assert_eq!((updater.code(), watcher.code(), m.signals()), (1, 1, vec![ABANDON.to_owned()]));
    }
}

#[test]
fn an_update_that_the_stop_cut_off_is_finished_or_counts_as_failed() {
    for (update, signal) in UPDATES.into_iter().zip([CONTINUE, ABANDON]) {
        let m = in_pool("");
        m.config("commands: {a: {command: 'echo >started; until test -e go; do sleep 0.05; done'}}");
        let updater = m.spawn(update);
        m.await_file("started");
        updater.cut_off();
        leave(m.write("go", ""));
        assert_eq!(m.signals(), [signal]);
    }
}

#[test]
fn a_pending_stack_signal_does_not_hide_the_hook() {
    for stays_down in [false, true] {
        let m = machine();
        enter(&m, "Warmed:Pending:Wait", "Warmed:Running").write("aws/faults", "Signal 9999 500");
        m.boot(&format!("{FLAGS} --signal-resource Server --signal-timeout 4s")).exits(75);
        let mut watcher =
            enter(&m, "Warmed:Running", "Warmed:Running").write("aws/requests", "").spawn("cfn-boot resume");
        eventually("a retry", || !m.requests("Signal").is_empty());
        if !stays_down {
            m.write("aws/faults", "");
        }
        enter(&m, "Pending:Wait", "InService");
        assert_eq!(watcher.code(), if stays_down { 75 } else { 0 });
        assert_eq!(m.signals().iter().filter(|signal| *signal == CONTINUE).count(), 2);
    }
}

#[test]
fn a_success_from_before_the_pool_does_not_answer_the_next_hook() {
    let m = machine();
    enter(&m, "Warmed:Pending:Wait", "Warmed:Stopped").write("aws/faults", "Complete 9999 500");
    m.boot(&format!("{FLAGS} --signal-timeout 1s")).exits(75);
    m.write("aws/faults", "").sh("rm up").exits(0);
    leave(&m).exits(124);
    assert_eq!(m.signals(), [ABANDON]);
}

#[test]
fn a_run_that_the_pool_interrupted_gets_its_time_again_and_repeats_its_checks() {
    let m = machine();
    m.metadata(
        "AWS::CloudFormation::Init:
  configSets: {default: [first, second]}
  first: {waitFor: {app: {command: echo check >>calls}}}
  second: {commands: {a: {command: 'true', waitAfterCompletion: forever}, b: {command: echo step >>calls}}}",
    );
    enter(&m, "Warmed:Pending:Wait", "Warmed:Stopped").boot(FLAGS).exits(0).says("suspended");
    m.sh(r#"sed -i '1s/"at":[0-9.]*/"at":1000.0/' state/journal.jsonl"#).exits(0);
    leave(&m).exits(0);
    assert_eq!((m.read("calls"), m.signals()), ("check\nstep\ncheck\n".into(), vec![CONTINUE.to_owned()]));
}

#[test]
fn a_failed_instance_that_got_into_the_pool_is_abandoned_when_it_leaves() {
    let m = machine();
    enter(&m, "Warmed:Stopped", "Warmed:Stopped");
    m.write("aws/faults", "Complete 1 400:ValidationError:No+active+Lifecycle+Action+found");
    m.boot(&format!("{FLAGS} -c missing")).exits(1).says("is not waiting");
    leave(&m).exits(1);
    assert_eq!(m.signals(), [ABANDON]);
}

#[test]
fn a_run_with_a_hook_has_a_deadline_by_default() {
    let m = machine();
    m.config("commands: {a: {command: 'true', waitAfterCompletion: forever}, b: {command: 'true'}}");
    m.boot("--lifecycle-hook launch").exits(0);
    m.sh(r#"sed -i '1s/"at":[0-9.]*/"at":1000.0/' state/journal.jsonl"#).exits(0);
    m.sh(&resume(2)).exits(124).says("--timeout 60 min");
    assert_eq!(m.signals(), [ABANDON]);
}

#[test]
fn a_failed_update_that_an_earlier_release_recorded_abandons_the_instance() {
    let m = machine();
    m.write("state/next-launch.json", &fixture("next-launch-1.json"));
    leave(m.write("state/journal.jsonl", &fixture("journal-1-ended.jsonl"))).exits(7).says("| it is locked");
    assert_eq!(m.signals(), [ABANDON]);
}

#[test]
fn a_failed_update_is_made_good_only_by_its_own_configs() {
    let release = |m: &Machine, app: &str| {
        m.metadata(&format!(
            "AWS::CloudFormation::Init:
  configSets: {{default: [app, logs], app: [app], logs: [logs]}}
  app: {app}
  logs: {{commands: {{a: {{command: 'true'}}}}}}"
        ));
    };
    let (failing, refused) = ("{commands: {a: {command: 'false'}}}", "{files: {relative: {content: x}}}");
    for (first, set, then, second, signal) in [
        (refused, "app", refused, "cfn-init -s web -r Server -c logs", ABANDON),
        (refused, "app", "{}", "cfn-init -s web -r Server", CONTINUE),
        ("{}", "mistyped", "{}", "cfn-init -s web -r Server -c logs", CONTINUE),
        (failing, "app", "{}", "cfn-init -s web -r Server -c app", CONTINUE),
        (
            failing,
            "default",
            failing,
            "echo powerless >aws/role; cfn-boot run --no-signal -- true; echo yes >aws/role",
            ABANDON,
        ),
    ] {
        let m = in_pool("");
        release(&m, first);
        m.sh(&format!("{} -c {set}", UPDATES[1])).exits(1);
        release(&m, then);
        m.sh(second).exits(0);
        leave(&m);
        assert_eq!(m.signals(), [signal], "{first} {set} {second}");
    }
}

#[test]
fn neither_another_resource_nor_a_usage_error_changes_what_is_checked() {
    let m = machine();
    m.write("aws/tags/aws:cloudformation:stack-name", "web").write("aws/tags/aws:cloudformation:logical-id", "Server");
    enter(&m, "Warmed:Pending:Wait", "Warmed:Running").sh(&format!("cfn-boot run {FLAGS}")).exits(0);
    m.write(
        "aws/metadata/Shared",
        r#"{"AWS::CloudFormation::Init": {"config": {"commands": {"a": {"command": "true"}}}}}"#,
    );
    m.sh("cfn-init -s web -r Shared && ! cfn-init && cfn-boot status && : >calls").exits(0);
    leave(&m).exits(0);
    assert_eq!(m.lines("calls"), ["check"]);
}

#[test]
fn an_update_does_not_send_a_success_from_before_the_pool() {
    let m = machine();
    enter(&m, "Warmed:Pending:Wait", "Warmed:Stopped").write("aws/faults", "Complete 9999 500");
    m.boot(&format!("{FLAGS} --signal-timeout 1s")).exits(75);
    m.write("aws/faults", "").config("commands: {a: {command: 'false'}}");
    enter(&m, "Pending:Wait", "InService").sh(UPDATES[0]).exits(1);
    leave(&m).exits(1);
    assert_eq!(m.signals(), [ABANDON]);
}

#[test]
fn the_next_launch_follows_a_state_directory_that_an_update_replaces() {
    for update in UPDATES {
        let m = in_pool("");
        m.config("commands: {a: {command: mv state old}}").sh(update).exits(0);
        leave(&m).exits(0);
        assert_eq!(m.signals(), [CONTINUE]);
    }
}

#[test]
fn a_service_that_an_update_has_dropped_is_not_looked_at() {
    let m = in_pool("");
    m.stub("systemctl", "echo \"$*\" >>@/asked");
    for name in ["old", "new"] {
        m.metadata(&format!(
            "AWS::CloudFormation::Init: {{configSets: {{x: [app]}}, app: {{services: {{systemd: {{{name}: {{ensureRunning: true}}}}}}}}}}"
        ));
        m.sh(&format!("{} -c x", UPDATES[1])).exits(0);
    }
    leave(m.write("asked", "")).exits(0);
    assert!(m.read("asked").contains("new") && !m.read("asked").contains("old"));
}
