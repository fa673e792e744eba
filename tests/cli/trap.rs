//! The real outcome is signalled, no matter how a run ends.

use nix::sys::signal::Signal;

use crate::machine::{FAILURE, Machine, RUN, SUCCESS, eventually};

const HANGS: &str = "commands: {stuck: {command: 'echo last words; setsid sleep 600 & echo $! >pid; wait'}}";

#[test]
fn a_failed_step_gives_its_code_its_output_and_failure() {
    let m = Machine::new();
    m.config("commands: {a: {command: 'true'}, b: {command: 'echo table $((6*7)) is locked; exit 7'}, c: {command: touch too-far}}");
    m.boot("")
        .exits(7)
        .says("error: config \"config\", command \"b\" exited with 7 after")
        .says("  | table 42 is locked");
    assert_eq!(m.signals(), [FAILURE]);
    m.sh("cfn-boot status")
        .exits(7)
        .says("table 42 is locked")
        .says("slowest: command ")
        .says("signal: delivered to web/Server");
    let status = m.sh("cfn-boot status --json").exits(7);
    assert_eq!(status.steps("result"), ["a:changed", "b:failed", "c:not-run"]);
    assert_eq!((&status.json()["outcome"], &status.json()["exit_code"]), (&"FAILURE".into(), &7.into()));
}

#[test]
fn a_run_that_cannot_start_still_signals() {
    let m = Machine::new();
    m.boot("").exits(1).says("does not specify any metadata");
    m.config("{}").boot("-c nowhere").exits(1);
    m.boot("--timout 5m").exits(2);
    m.boot("--timeout soon").exits(2);
    m.boot("--wait-handle nonsense").exits(2);
    m.boot("--parameters missing.json").exits(1);
    m.boot("--access-key wrong --secret-key wrong").exits(1);
    assert_eq!(m.signals(), [FAILURE; 7]);
    m.boot("--no-signal --bad").exits(2);
    m.boot("--dry-run --bad").exits(2);
    assert_eq!(m.signals().len(), 7);
}

#[test]
fn the_command_runs_last_is_signalled_and_needs_no_metadata() {
    let m = Machine::new();
    m.boot("-- sh <<'E'\necho shown; test ! -e aws/signals\nE").exits(0).says("shown");
    m.config("commands: {a: {command: echo config >calls}}").boot("-- sh -c 'echo script >>calls; exit 5'").exits(5);
    assert_eq!(m.lines("calls"), ["config", "script"]);
    assert_eq!(m.signals(), [SUCCESS, FAILURE]);
}

#[test]
fn the_deadline_ends_the_whole_step_and_spares_earlier_daemons() {
    let m = Machine::new();
    m.config(
        "commands:
  a: {command: '(while test -d bin -a ! -e go; do sleep 0.05; done; echo yes >alive) >/dev/null 2>&1 &'}
  stuck: {command: 'trap \"\" TERM; echo last words; (setsid sleep 600 & echo $! >pid); sleep 600'}",
    );
    m.boot("--timeout 3s").exits(124).says("command \"stuck\" had not finished").says("last words");
    assert_eq!(m.signals(), [FAILURE]);
    m.await_death("pid");
    m.write("go", "").await_file("alive");
}

#[test]
fn the_deadline_covers_the_fetch() {
    let m = Machine::new();
    m.write("aws/faults", "Describe 9 hang").boot("--timeout 1s").exits(124).says("fetching the metadata");
    assert_eq!(m.signals(), [FAILURE]);
}

#[test]
fn a_signal_is_a_failure_and_leaves_no_process() {
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT] {
        let m = Machine::new();
        let mut run = m.config(HANGS).spawn(RUN);
        m.await_file("pid");
        run.signal(signal);
        assert_eq!((run.code(), m.signals()), (128 + signal as i32, vec![FAILURE.to_owned()]));
        assert!(m.read("stderr").contains("last words"));
        m.await_death("pid");
    }
}

#[test]
fn a_killed_step_or_worker_is_a_failure_and_leaves_no_process() {
    for victim in ["$$", "$PPID"] {
        let m = Machine::new();
        m.config(&format!("commands: {{a: {{command: 'setsid sleep 600 & echo $! >pid; kill -9 {victim}; wait'}}}}"))
            .boot("")
            .exits(137);
        assert_eq!(m.signals(), [FAILURE]);
        m.await_death("pid");
    }
}

#[test]
fn a_closed_or_stuck_reader_does_not_block_the_run() {
    let m = Machine::new();
    let many: Vec<_> = (0..2000).map(|index| format!("'@/out/{index:050}': {{content: x}}")).collect();
    m.config(&format!("files: {{{}}}", many.join(", ")));
    m.sh(&format!("{RUN} 2>&1 | true")).exits(0);
    m.sh(&format!("{RUN} 2>&1 | until test $(wc -l <aws/signals) = 2; do sleep 0.1; done")).exits(0);
    assert_eq!(m.signals(), [SUCCESS; 2]);
}

#[test]
fn with_nowhere_to_keep_state_the_outcome_is_still_signalled() {
    let m = Machine::new();
    m.write("state", "a file")
        .config("commands: {a: {command: 'echo why; exit 3'}}")
        .boot("")
        .exits(3)
        .says("cannot write the journal")
        .says("| why");
    assert_eq!(m.signals(), [FAILURE]);
}

#[test]
fn an_undelivered_outcome_stays_pending_and_never_changes() {
    let m = Machine::new();
    m.write("aws/faults", "Signal 9999 reset").config("commands: {a: {command: echo a >>calls}}");
    m.boot("--signal-timeout 3s --url @web").exits(75).says("has not reached the stack").says("TCP to localhost");
    m.sh("cfn-boot status").exits(75).says("signal: pending");
    m.write("aws/faults", "Signal 1 reset").sh("cfn-boot resume").exits(0);
    m.sh("cfn-boot resume").exits(0).says("nothing to resume");
    assert_eq!((m.signals(), m.read("calls")), (vec![SUCCESS.to_owned()], "a\n".to_owned()));
}

#[test]
fn a_stack_that_is_not_waiting_is_a_notice() {
    let m = Machine::new();
    m.write("aws/stack-status", "UPDATE_COMPLETE").config("{}").boot("").exits(0).says("UPDATE_COMPLETE");
    m.sh("cfn-boot resume").exits(0).says("nothing to resume");
}

#[test]
fn a_second_run_is_refused_but_the_old_tools_work_inside_a_step() {
    let m = Machine::new();
    m.metadata(&format!(
        "AWS::CloudFormation::Init:
           configSets: {{default: outer, inner: inner}}
           outer: {{commands: {{a: {{command: 'cfn-init -s web -r Server -c inner && ! {RUN} 2>refused; cfn-boot status --json >status; echo $? >code'}}}}}}
           inner: {{commands: {{a: {{command: touch inner}}}}}}"
    ));
    m.boot("").exits(0);
    assert!(
        m.has("inner") && m.read("refused").contains("already in progress") && m.read("status").contains("\"RUNNING\"")
    );
    assert_eq!((m.signals(), m.read("code")), (vec![SUCCESS.to_owned()], "3\n".to_owned()));
}

#[test]
fn status_waits_for_the_end() {
    let m = Machine::new();
    let _run = m.config("commands: {a: {command: 'echo yes >started; sleep 0.5; exit 4'}}").spawn(RUN);
    m.await_file("started");
    m.sh("cfn-boot status --wait").exits(4).says("delivered");
}

#[test]
fn a_long_step_says_so_and_keeps_its_lifecycle_hook_alive() {
    let m = Machine::new();
    m.write("aws/role", "yes").config("waitFor: {slow: {file: '@/go'}}");
    let mut run = m.spawn("cfn-boot run init.yaml --lifecycle-hook launch");
    eventually("a heartbeat", || {
        m.read("stderr").contains("waitFor check \"slow\" is still running after 30 s, waiting for")
    });
    m.write("go", "");
    assert_eq!((run.code(), m.requests("RecordLifecycleActionHeartbeat").is_empty()), (0, false));
}
