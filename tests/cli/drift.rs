//! `cfn-boot plan --exit-code`, and `plan` with no arguments on an instance.

use crate::machine::{Machine, RUN, fixture};

#[test]
fn a_changed_file_is_drift_and_what_always_happens_is_not() {
    let m = Machine::new();
    m.stub("systemctl", "[ $1 != is-active ] || [ ! -e @/stopped ]").config(
        "sources: {'@/site': '@web/site.tar'}\nfiles: {'@/a': {content: x}}\ncommands: {c: {command: 'true'}}\n\
         services: {systemd: {app: {ensureRunning: true, commands: [c], sources: ['@/site']}}}",
    );
    m.sh("mkdir -p aws/www && tar cf aws/www/site.tar init.yaml").exits(0);
    let plan = || m.sh("cfn-boot plan init.yaml --exit-code");
    plan().exits(3);
    m.sh("cfn-boot plan init.yaml").exits(0);
    m.sh("cfn-boot run init.yaml").exits(0);
    plan().exits(0).says("restart");
    for (harm, repair) in [("printf y >a", "printf x >a"), ("touch stopped", "rm stopped"), ("mv site s", "mv s site")]
    {
        m.sh(harm).exits(0);
        plan().exits(3);
        m.sh(repair).exits(0);
        plan().exits(0);
    }
}

#[test]
fn what_cannot_be_compared_is_said_and_an_error_is_not_drift() {
    let m = Machine::new();
    m.write("a", "x").config("files: {'@/a': {source: '@web/a'}}");
    m.sh("cfn-boot plan init.yaml --exit-code").exits(0).says("1 step could not be compared");
    m.config("files: {'@/b': {content: x}, '@/c': {}}").sh("cfn-boot plan init.yaml --exit-code").exits(1);
}

#[test]
fn an_instance_plans_its_own_resource() {
    let m = Machine::new();
    m.write("aws/tags/aws:cloudformation:stack-name", "web").write("aws/tags/aws:cloudformation:logical-id", "Server");
    m.config("files: {'@/a': {content: x}}");
    assert_eq!(m.sh("cfn-boot plan --json --exit-code").exits(3).steps("change"), ["a:create"]);
}

#[test]
fn an_instance_of_a_group_plans_what_its_user_data_applies() {
    let m = Machine::new();
    m.write("aws/tags/aws:cloudformation:stack-name", "web").write("aws/tags/aws:cloudformation:logical-id", "Group");
    m.write("aws/user-data", "#!/bin/sh\ncfn-init -s web -r Server -c two\ncfn-init -s web -r Server\n").metadata(
        "AWS::CloudFormation::Init:\n  configSets: {default: [a], two: [b]}\n  \
         a: {files: {'@/a': {content: x}}}\n  b: {files: {'@/b': {content: x}}}",
    );
    assert_eq!(m.sh("cfn-boot plan --json").exits(0).steps("change"), ["b:create", "a:create"]);
    assert_eq!(m.sh("cfn-boot plan --json -c two").exits(0).steps("change"), ["b:create"]);
}

#[test]
fn a_call_inside_a_document_in_user_data_selects_nothing() {
    let m = Machine::new();
    m.config("files:\n  '@/a':\n    content: |\n      action=cfn-init -s web -r Other -c update");
    m.write("aws/user-data", &m.read("init.yaml"));
    assert_eq!(m.sh("cfn-boot plan --json").exits(0).steps("change"), ["a:create"]);
}

#[test]
fn off_an_instance_a_file_is_asked_for() {
    Machine::new().sh("AWS_EC2_METADATA_DISABLED=true cfn-boot plan").exits(2).says("give a FILE");
}

const PLAN: &str = "cfn-boot plan -s web -r Server --exit-code";
const INIT: &str = "cfn-init -s web -r Server";

/// Serves `app.conf`, and two releases of an archive.
fn with_releases() -> Machine {
    let m = Machine::new();
    m.write("aws/www/app.conf", "port={{port}}\n").write("src/lib/a.py", "good\n").write("src/b.py", "good\n");
    m.sh("ln -s b.py src/link && tar -C src -cf aws/www/v1.tar . && cp aws/www/v1.tar aws/www/v2.tar").exits(0);
    m
}

fn with_sets(m: &Machine, one: &str, two: &str) {
    m.metadata(&format!(
        "AWS::CloudFormation::Init: {{configSets: {{one: [a], two: [b]}}, a: {{{one}}}, b: {{{two}}}}}"
    ));
}

const APP: &str = "sources: {'@/app': '@web/v1.tar'}, files: {'@/conf': {source: '@web/app.conf'}}";

#[test]
fn any_change_to_a_download_or_a_member_is_drift_until_a_run_repairs_it() {
    for apply in [INIT, RUN] {
        let m = with_releases();
        m.config(&format!("{{{APP}}}")).sh(apply).exits(0);
        assert_eq!(m.mode("state/applied.json"), 0o600);
        m.sh(&format!("touch -d 2001-01-01 app/b.py conf; echo new >app/extra; {PLAN}"))
            .exits(0)
            .never_says("could not be compared")
            .says("same URL is not detected");
        for (harm, words) in [
            ("echo edited >conf", "conf has been edited"),
            ("chmod 600 app/b.py", "b.py has mode 600, not 644"),
            ("cp -p app/b.py was; echo evil >app/b.py; touch -r was app/b.py", "b.py has been edited"),
            ("rm -r app/*", "a.py has been removed"),
            ("ln -sf lib app/link", "link links to another target"),
            ("rm app/b.py; mkfifo app/b.py", "another kind of file"),
        ] {
            m.sh(&format!("{harm}; {PLAN}")).exits(3).says(words);
            m.sh(&format!("{apply} && {PLAN}")).exits(0);
        }
    }
}

#[test]
fn what_later_steps_do_to_a_file_is_no_drift() {
    for apply in [INIT, RUN] {
        let m = with_releases();
        with_sets(
            &m,
            "sources: {'@/app': '@web/v1.tar'}, \
             files: {'@/app/b.py': {content: mine}, '@/conf': {source: '@web/app.conf'}, '@/x': {content: one}, \
                     '@/y': {content: one}, '@/setup': {content: x}}, \
             commands: {c: {command: 'echo best >app/lib/a.py; chmod 600 conf; printf two >x; rm setup app/link'}}",
            "files: {'@/y': {content: two}}",
        );
        m.sh(&format!("{apply} -c one,two && {PLAN} -c one,two")).exits(0).never_says("could not be compared");
        for harm in ["echo good >app/lib/a.py", "printf one >x", "printf one >y", "chmod 644 conf"] {
            m.sh(&format!("{harm}; {PLAN} -c one,two")).exits(3);
            m.sh(&format!("{apply} -c one,two && {PLAN} -c one,two")).exits(0);
        }
        // The machine does not have what this set alone would give it.
        m.sh(&format!("{PLAN} -c one")).exits(3);
    }
}

#[test]
fn a_release_that_was_never_applied_is_drift() {
    let m = with_releases();
    let release = "sources: {'@/app': '@web/v1.tar'}\n\
                   files: {'@/conf': {source: '@web/app.conf', context: {port: 80, on: true}}}\n\
                   commands: {a: {command: 'true', env: {N: one}}}\nwaitFor: {up: {file: '@/conf'}}";
    m.config(release).boot("").exits(0);
    // The document has a number where CloudFormation delivers a string.
    m.sh("cfn-boot plan init.yaml --exit-code").exits(0);
    for (old, new, step) in [
        ("v1.tar", "v2.tar", "app"),
        ("app.conf", "app.conf?v=2", "conf"),
        ("port: 80", "port: 81", "conf"),
        ("N: one", "N: two", "a"),
        ("commands: {", "commands: {b: {command: 'true'}, ", "b"),
        ("file: '@/conf'", "file: '@/app'", "up"),
    ] {
        let plan = m.config(&release.replace(old, new)).sh(&format!("{PLAN} --json")).exits(3).json();
        let steps = plan["steps"].as_array().unwrap().iter().filter(|step| step["drift"] != false);
        let names: Vec<_> = steps.map(|step| step["name"].as_str().unwrap().rsplit('/').next().unwrap()).collect();
        assert_eq!((names, &plan["drift"]["found"]), (vec![step], &true.into()));
    }
    m.config(&release.replace("v1.tar", "v2.tar")).boot("").exits(0);
    m.config(release).sh(PLAN).exits(3).says("another version");
}

#[test]
fn a_run_of_another_set_keeps_the_record_and_does_not_hide_drift() {
    let m = with_releases();
    with_sets(&m, APP, "commands: {c: {command: 'echo more >>app/b.py; chmod 600 conf'}}");
    m.sh(&format!("{INIT} -c one && {PLAN} -c one")).exits(0);
    m.sh(&format!("{PLAN} -c two")).exits(3).says("has not been applied");
    m.sh(&format!("{RUN} -c two && {PLAN} -c one,two")).exits(0);
    m.sh(&format!("echo edited >conf; {RUN} -c two && {PLAN} -c one")).exits(3).says("conf has been edited");
}

#[test]
fn nested_and_overlapping_runs_are_all_recorded() {
    let m = with_releases();
    with_sets(&m, APP, &format!("commands: {{a: {{command: '{INIT} -c one'}}, b: {{command: 'echo more >>conf'}}}}"));
    m.sh(&format!("{RUN} -c two && {PLAN} -c one,two")).exits(0).never_says("could not be compared");
    for n in 0..6 {
        let config = format!("{{\"commands\": {{\"a\": {{\"command\": \"true {n}\"}}}}}}");
        m.write(&format!("{n}.json"), &format!("{{\"AWS::CloudFormation::Init\": {{\"config\": {config}}}}}"));
    }
    m.sh(
        "for f in *.json; do cfn-init $f & done; wait; for f in *.json; do cfn-boot plan $f --exit-code || exit; done",
    )
    .exits(0)
    .never_says("could not be compared");
}

#[test]
fn an_unfinished_run_is_drift_and_its_archives_are_known_after_it_resumes() {
    let m = with_releases();
    let command = "echo more >>app/b.py; test -e ready || { echo $$ >ready; exec sleep 60; }";
    let run = m.config(&format!("{{{APP}, commands: {{c: {{command: '{command}'}}}}}}")).spawn(RUN);
    m.await_file("ready");
    run.cut_off();
    m.sh("kill $(cat ready)");
    m.sh(PLAN).exits(3).says("unfinished");
    m.sh(&format!("cfn-boot resume && {PLAN}")).exits(0).never_says("could not be compared");
    m.sh(&format!("rm app/lib/a.py; {PLAN}")).exits(3);
}

#[test]
fn a_failure_is_drift_until_its_own_steps_succeed() {
    for apply in [INIT, RUN] {
        let m = Machine::new();
        with_sets(&m, "commands: {c: {command: 'test ! -e fail'}}", "commands: {d: {command: 'true'}}");
        m.sh(&format!("{apply} -c one && touch fail && {apply} -c one")).exits(1);
        m.sh(&format!("{PLAN} -c one")).exits(3).says("failed");
        m.sh(&format!("{apply} -c two && {PLAN} -c one")).exits(3);
        m.sh(&format!("rm fail; {INIT} -c one && {PLAN} -c one")).exits(0);
    }
}

#[test]
fn a_repeat_that_was_killed_is_drift_after_other_runs_too() {
    let m = Machine::new();
    with_sets(&m, "commands: {c: {command: 'test ! -e die || kill -KILL $PPID'}}", "commands: {d: {command: 'true'}}");
    m.sh(&format!("{INIT} -c one; touch die; {RUN} -c one; {RUN} -c two && {PLAN} -c one")).exits(3).says("unfinished");
    m.sh(&format!("{PLAN} -c two")).exits(0);
}

#[test]
fn a_links_target_has_drifted_with_its_mode() {
    let m = Machine::new();
    let link = |mode| format!("files: {{'@/link': {{content: '@/target', mode: '120{mode}'}}}}");
    m.write("target", "x").config(&link(644)).sh(&format!("{INIT} && {PLAN}")).exits(0);
    m.sh(&format!("chmod 666 target; {PLAN}")).exits(3).says("a target with mode 666, not 644");
    m.sh(&format!("chmod 644 target; {PLAN}")).exits(0);
    m.config(&link(600)).sh(PLAN).exits(3);
    m.sh(&format!("{INIT} && {PLAN}")).exits(0);
    assert_eq!(m.mode("target"), 0o600);
}

#[test]
fn without_a_usable_record_steps_are_not_compared() {
    for (loss, why) in [
        ("rm state/applied.json", "no record"),
        (": >state/applied.json", "damaged"),
        ("touch state/applied.stale", "out of date"),
        ("printf i-2 >aws/instance-id", "another instance"),
    ] {
        let m = with_releases();
        with_sets(&m, &format!("{APP}, commands: {{c: {{command: 'true'}}}}"), "commands: {d: {command: 'true'}}");
        m.sh(&format!("{RUN} -c one; {loss}; {PLAN} -c one")).exits(0).says("3 steps could not be compared").says(why);
        // A record that begins later knows nothing of the sets that ran before it.
        m.sh(&format!("{RUN} -c two && {PLAN} -c one,two")).exits(0).says("3 steps could not be compared");
        m.sh(&format!("rm conf; {PLAN} -c one")).exits(3);
    }
}

#[test]
fn a_failure_in_the_image_is_not_this_instances() {
    let m = Machine::new();
    m.config("commands: {c: {command: 'false'}}").boot("").exits(1);
    m.write("aws/instance-id", "i-2").sh(PLAN).exits(0).says("1 step could not be compared");
}

#[test]
fn a_record_that_cannot_be_written_fails_no_boot_and_is_not_left_stale() {
    let m = with_releases();
    m.config(&format!("{{{APP}}}")).sh(INIT).exits(0);
    // The limit is 512 bytes, and the record is larger.
    m.config("files: {'@/conf': {source: '@web/app.conf?v=2'}}\ncommands: {c: {command: 'true'}}");
    m.sh(&format!("ulimit -f 1; {INIT}")).exits(0).says("cannot record what this run applies");
    m.sh(PLAN).exits(0).says("2 steps could not be compared");
    m.write("state/applied.json", "{\"format\": 99}").sh(&format!("{INIT} && {PLAN}")).exits(0).says("newer cfn-boot");
    assert_eq!(m.read("state/applied.json"), "{\"format\": 99}");
}

#[test]
fn the_record_holds_no_secret() {
    let m = with_releases();
    m.config(
        "sources: {'@/app': '@web/v1.tar?Signature=hunter2'}\nfiles: {'@/key': {content: hunter2, mode: '600'}}\n\
         commands: {c: {command: 'true hunter2', env: {PASSWORD: hunter2}}}",
    );
    m.sh(&format!("{INIT} && cat state/applied.json")).exits(0).says("b.py").never_says("hunter2");
    m.sh(&format!("echo x >key; rm app/b.py; {PLAN}")).exits(3).never_says("Signature");
}

#[test]
fn a_secret_that_has_changed_in_its_store_is_drift() {
    let m = Machine::new();
    m.write("secret", "first-value")
        .config("files: {'@/key': {content: '{{a}}', mode: '600', secrets: {a: '@/secret'}}}");
    m.sh(&format!("{INIT} && {PLAN}")).exits(0);
    m.write("secret", "other-value").sh(PLAN).exits(3).never_says("-value");
}

#[test]
fn a_record_of_format_1_is_compared_with() {
    let m = Machine::new();
    m.write("state/applied.json", &fixture("applied-1.json")).write("init.json", &fixture("applied-1-metadata.json"));
    let plan = m.sh("cfn-boot plan init.json --exit-code").exits(3).never_says("another version");
    plan.says("/opt/fixture/app/a.py has been removed").never_says("has not been applied");
}
