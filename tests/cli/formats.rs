//! What a release stored must open in every later one. Never edit a fixture: add one for each new format.

use crate::machine::{Machine, SUCCESS, fixture};

#[test]
fn a_journal_of_format_1_is_resumed() {
    let m = Machine::new();
    m.stub("systemctl", "echo \"$*\" >>@/calls").write("state/journal.jsonl", &fixture("journal-1.jsonl"));
    assert_eq!(
        m.sh("cfn-boot status --json").exits(3).steps("result"),
        ["conf:changed", "a:changed", "b:not-run", "app:not-run"]
    );
    m.sh("cfn-boot resume").exits(0);
    assert_eq!(m.lines("calls"), ["b kept", "daemon-reload", "reload-or-restart app"]);
    assert_eq!(m.signals(), [SUCCESS]);
}

#[test]
fn a_journal_from_before_mounts_is_resumed_without_them() {
    for mounts in [r#"{"note":"ours"}"#, r#"{"/srv/a":{"device":"/dev/sdzz","timeout":"1s"}}"#] {
        let (m, files) = (Machine::new(), r#"\"files\":{"#);
        let with_mounts = format!(r#"\"mounts\":{},{files}"#, mounts.replace('"', "\\\""));
        let journal = fixture("journal-1.jsonl").replace(files, &with_mounts);
        assert!(journal.contains("mounts"));
        m.stub("systemctl", "echo \"$*\" >>@/calls").write("state/journal.jsonl", &journal);
        m.sh("cfn-boot resume").exits(0);
        assert_eq!(m.lines("calls"), ["b kept", "daemon-reload", "reload-or-restart app"]);
        assert_eq!(m.signals(), [SUCCESS]);
    }
}

#[test]
fn an_ended_journal_of_format_1_is_shown() {
    let m = Machine::new();
    m.write("state/journal.jsonl", &fixture("journal-1-ended.jsonl"))
        .sh("cfn-boot status")
        .exits(7)
        .says("| it is locked")
        .says("delivered to web/Server");
}

#[test]
fn a_newer_format_is_refused_and_left_alone() {
    let m = Machine::new();
    m.write("state/journal.jsonl", "{\"type\":\"started\",\"format\":99}\n")
        .sh("cfn-boot resume")
        .exits(1)
        .says("newer cfn-boot");
    assert!(m.has("state/journal.jsonl"));
}

#[test]
fn hup_state_of_format_1_is_read() {
    let m = crate::hup::with_hook(".Metadata.App", "post.update", "echo $CFN_OLD_METADATA >calls");
    m.write("state/cfn-hup/state.json", &fixture("hup-state-1.json"))
        .metadata("App: two")
        .sh(crate::hup::POLL)
        .exits(0);
    assert_eq!(m.read("calls"), "one\n");
}

#[test]
fn an_install_record_of_format_1_is_undone() {
    let m = Machine::new();
    m.write("image/var/lib/cfn-boot/install.json", &fixture("install-1.json")).write("image/usr/bin/cfn-boot", "ours");
    m.write("image/opt/aws/bin/cfn-init.before-cfn-boot", "original")
        .sh("ln -s /usr/bin/cfn-boot image/opt/aws/bin/cfn-init; cfn-boot uninstall --root image")
        .exits(0);
    assert_eq!(
        m.sh("find image | xargs; cat image/opt/aws/bin/*").stdout,
        "image image/opt image/opt/aws image/opt/aws/bin image/opt/aws/bin/cfn-init\noriginal"
    );
}

#[test]
fn a_first_boot_marker_of_format_1_is_honoured() {
    let m = Machine::new();
    m.write("state/first-boot.json", &fixture("first-boot-1.json"))
        .sh("cfn-boot run --once")
        .exits(0)
        .says("first-boot run has already happened");
}

#[test]
fn owed_restarts_of_format_1_are_made() {
    let m = Machine::new();
    m.stub("systemctl", "echo \"$*\" >>@/calls").write("state/restarts.json", &fixture("restarts-1.json"));
    m.config("services: {systemd: {app: {}}}").boot("").exits(0).says("package app, file /etc/app.conf");
    assert_eq!(m.lines("calls"), ["daemon-reload", "restart app"]);
}
