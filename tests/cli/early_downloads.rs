//! Pinned downloads, which start while the commands before them run.

use std::io::{self, Read};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use cfn_boot_fake_aws::{Outgoing, server};

use crate::machine::{FAILURE, Machine, RUN, eventually};

/// Waits for up to 20 s until the stand-in has had a request for `a`.
const AWAIT_REQUEST: &str = "for i in $(seq 400); do grep -q '/a ' aws/requests && break; sleep 0.05; done";

/// Serves `/public/a` with so many bytes, and returns the `files` entry that pins it.
fn pinned(m: &Machine, length: usize) -> String {
    m.sh(&format!(
        "mkdir -p aws/www/public; seq 9999999 | head -c {length} >aws/www/public/a; cp aws/www/public/a wanted"
    ));
    format!("{{source: '@aws/public/a', sha256: '{}'}}", digest(m, "wanted"))
}

fn digest(m: &Machine, path: &str) -> String {
    m.sh(&format!("sha256sum {path}")).exits(0).stdout[..64].to_owned()
}

/// A config with the command, and then one with this body.
fn after<'a>(m: &'a Machine, command: &str, body: &str) -> &'a Machine {
    m.write("first.sh", &m.expand(command));
    configs(m, &["{commands: {a: {command: sh first.sh}}}", body])
}

fn configs<'a>(m: &'a Machine, bodies: &[&str]) -> &'a Machine {
    let names: Vec<_> = (0..bodies.len()).map(|number| format!("c{number}")).collect();
    let bodies: String = names.iter().zip(bodies).map(|(name, body)| format!("  {name}: {body}\n")).collect();
    m.metadata(&format!("AWS::CloudFormation::Init:\n  configSets: {{default: [{}]}}\n{bodies}", names.join(", ")))
}

fn log(m: &Machine) -> String {
    m.sh("find state -name cfn-init.log -exec cat {} +").stdout
}

#[test]
fn it_arrives_during_the_command_and_is_put_in_place_in_its_turn() {
    for length in [0, 100, 200_000, 3_000_000, 20_000_000] {
        let m = Machine::new();
        let entry = pinned(&m, length);
        let files = format!("{{files: {{'@/out/a': {entry}, '@/out/b': {{source: '@web/b'}}}}}}");
        // The object is gone afterwards, so only the early try can have brought it.
        let command =
            format!("{AWAIT_REQUEST}; sleep 1; rm aws/www/public/a; ! grep '/b ' aws/requests && ! test -e out");
        after(m.write("aws/www/b", "unpinned"), &format!("{command} && touch marker"), &files).boot("").exits(0);
        m.sh("cmp out/a wanted && ! test out/a -ot marker").exits(0);
        assert_eq!((m.sh("ls -A out").stdout, m.mode("out/a")), ("a\nb\n".to_owned(), m.mode("out/b")));
    }
}

#[test]
fn a_step_takes_over_one_that_is_still_under_way() {
    // The second directory is on another file system than the prefetch's file.
    let in_memory = tempfile::tempdir_in("/dev/shm").unwrap();
    for directory in ["@", in_memory.path().to_str().unwrap()] {
        let m = Machine::new();
        let entry = pinned(&m, 30_000_000);
        m.write("aws/bytes-per-second", "1500000");
        after(&m, &format!("{AWAIT_REQUEST}; sleep 0.3"), &format!("{{files: {{'{directory}/a': {entry}}}}}"));
        m.boot("").exits(0);
        m.sh(&m.expand(&format!("cmp {directory}/a wanted"))).exits(0);
        assert_eq!(m.requests("/public").len(), 1 + m.lines("aws/ranges").len());
    }
}

#[test]
fn an_archive_starts_early_too() {
    let m = Machine::new();
    pinned(&m, 12_000_000);
    m.sh("tar cf aws/www/public/a wanted").exits(0);
    let source = format!("{{source: '@aws/public/a', sha256: '{}'}}", digest(&m, "aws/www/public/a"));
    let command = format!("{AWAIT_REQUEST}; sleep 1; rm aws/www/public/a; ! test -e out");
    after(&m, &command, &format!("{{sources: {{'@/out': {source}}}}}")).boot("").exits(0);
    m.sh("cmp out/wanted wanted").exits(0);
}

#[test]
fn a_try_that_fails_is_dropped_without_a_word() {
    for fault in ["403", "404", "503", "reset", "truncate", "corrupt", "hang", "stall"] {
        let m = Machine::new();
        let entry = pinned(&m, 1_000_000);
        m.write("aws/faults", &format!("/public/a 1 {fault}"));
        let ran = after(&m, &format!("{AWAIT_REQUEST}; sleep 0.3"), &format!("{{files: {{'@/a': {entry}}}}}")).boot("");
        let said = ran.exits(0).stderr + &log(&m);
        assert!(!said.contains("/public/a") && !said.contains("waiting"), "{fault}: {said}");
        m.sh("cmp a wanted").exits(0);
        assert_eq!(m.requests("/public/a").len(), 2, "{fault}");
    }
}

#[test]
fn a_command_may_put_the_right_file_there() {
    for body in ["{files: {'@/out/wanted': PINNED}}", "{sources: {'@/out': PINNED}}"] {
        let m = Machine::new();
        pinned(&m, 500_000);
        m.sh(if body.contains("sources") { "tar cf new wanted" } else { "cp wanted new" }).exits(0);
        let body = body.replace("PINNED", &format!("{{source: '@aws/public/a', sha256: '{}'}}", digest(&m, "new")));
        m.write("aws/www/public/a", "the old version");
        after(&m, &format!("{AWAIT_REQUEST}; sleep 0.3; mv new aws/www/public/a"), &body).boot("").exits(0);
        m.sh("cmp out/wanted wanted").exits(0);
        assert!(!log(&m).contains("sha256"));
    }
}

#[test]
fn a_wrong_digest_still_fails_the_step() {
    let m = Machine::new();
    let entry = pinned(&m, 500_000);
    m.write("aws/www/public/a", "other");
    after(&m, AWAIT_REQUEST, &format!("{{files: {{'@/a': {entry}}}}}")).boot("").exits(1).says("its sha256 is");
    assert!(!m.has("a"));
}

#[test]
fn the_step_uses_the_credentials_that_a_command_has_set_up() {
    let m = Machine::new();
    let entry = pinned(&m, 100).replace("@aws/public", "s3://private");
    m.write("aws/role", "yes").write("aws/faults", "/private/a 1 403").sh("mv aws/www/public aws/www/private");
    let keys = r"printf '[default]\naws_access_key_id=keys\naws_secret_access_key=secret\n' >credentials";
    after(&m, &format!("{AWAIT_REQUEST}; {keys}"), &format!("{{files: {{'@/a': {entry}}}}}"));
    m.sh("AWS_SHARED_CREDENTIALS_FILE=$PWD/credentials cfn-boot run --stack web --resource Server").exits(0);
    assert_eq!(m.requests("/private/a"), ["GET /private/a role", "GET /private/a keys"]);
}

#[test]
fn a_failure_does_not_wait_for_it() {
    let m = Machine::new();
    let entry = pinned(&m, 1_000_000);
    m.write("aws/faults", "/public/a 9 trickle");
    after(&m, &format!("{AWAIT_REQUEST}; exit 7"), &format!("{{files: {{'@/a': {entry}}}}}"));
    m.boot("--timeout 15s").exits(7).never_says("/public/a");
    assert_eq!((m.signals(), m.has("a")), (vec![FAILURE.to_owned()], false));
}

#[test]
fn nothing_starts_before_a_reboot_or_a_command_that_needs_its_server_or_the_disk() {
    let command = |text: &str| format!("commands: {{a: {{command: '{text}; sleep 0.5; exit 1'}}}}");
    for first in [
        "commands: {a: {command: 'sleep 0.5', waitAfterCompletion: forever}}".to_owned(),
        command(": curl @web/x"),
        command(": fallocate -l 4G swap"),
        format!("files: {{'@/harden.sh': {{content: ': umount /var/tmp'}}}}, {}", command("sh harden.sh")),
    ] {
        let m = Machine::new();
        let entry = pinned(&m, 100).replace("@aws", "@web");
        configs(&m, &[&format!("{{{first}}}"), &format!("{{files: {{'@/a': {entry}}}}}")]).boot("");
        assert!(log(&m).contains("Running config c0") && m.requests("/public").is_empty(), "{first}: {}", log(&m));
    }
}

#[test]
fn nothing_is_signed_early_over_plain_http() {
    let m = Machine::new();
    let entry = pinned(&m, 100);
    m.write("aws/role", "yes").metadata(&format!(
        "AWS::CloudFormation::Authentication: {{a: {{type: S3, buckets: [public], roleName: role}}}}\n\
         AWS::CloudFormation::Init:\n  configSets: {{default: [a, b]}}\n  \
         a: {{commands: {{a: {{command: 'sleep 0.5; exit 7'}}}}}}\n  b: {{files: {{'@/a': {entry}}}}}"
    ));
    m.boot("").exits(7);
    assert!(m.requests("/public").is_empty());
}

#[test]
fn what_it_waits_for_is_not_blamed_for_a_timeout() {
    let m = Machine::new();
    let entry = pinned(&m, 100).replace("@aws/public", "s3://private");
    m.write("aws/role", "yes").write("aws/faults", "security-credentials 999 500");
    after(&m, "sleep 60", &format!("{{files: {{'@/a': {entry}}}}}")).boot("--timeout 3s").exits(124).never_says("IMDS");
    assert!(!m.requests("security-credentials").is_empty());
}

#[test]
fn waiting_downloads_leave_open_files_to_the_steps() {
    let m = Machine::new();
    let entry = pinned(&m, 100_000);
    let files: Vec<_> = (0..150).map(|number| format!("'@/out/{number}': {entry}")).collect();
    let commands = "{commands: {a: {command: sleep 2}, b: {command: 'true'}}}";
    configs(&m, &[commands, &format!("{{files: {{{}}}}}", files.join(", "))]);
    m.sh("ulimit -n 128; cfn-boot run --stack web --resource Server").exits(0);
}

#[test]
fn after_a_short_outage_the_step_still_gets_its_ranges() {
    // At the low speed, the step takes over before the try has come to the ranges that failed.
    for speed in ["100000000", "400000"] {
        let m = Machine::new();
        let entry = pinned(&m, 20_000_000);
        m.write("aws/faults", "# 999 503").write("aws/bytes-per-second", speed);
        let command = format!("{AWAIT_REQUEST}; sleep 2; rm aws/faults aws/bytes-per-second; : >aws/ranges");
        after(&m, &command, &format!("{{files: {{'@/a': {entry}}}}}")).boot("").exits(0);
        let log = log(&m);
        assert!(m.lines("aws/ranges").len() > 4 && !log.contains("Resuming"), "{speed}: {log}");
    }
}

#[test]
fn it_gives_way_to_the_download_of_the_running_step() {
    /// Ends a body once the file exists.
    struct EndsWith(PathBuf);
    impl Read for EndsWith {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            eventually("the end of the first download", || self.0.exists());
            b"x".as_slice().read(buffer)
        }
    }
    let m = Machine::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, go) = (format!("http://{}", listener.local_addr().unwrap()), m.path("go"));
    std::thread::spawn(move || {
        server::serve(&listener, |_| {
            let body = Box::new(io::repeat(b'x').take(999).chain(EndsWith(go.clone()).take(1)));
            Outgoing { length: 1000, body, ..Outgoing::new(200, "") }
        })
    });
    // With a step before it, the first download is in the queue before the early one starts.
    let first = format!("'@/0': {{content: x}}, '@/first': {{source: '{url}/first'}}");
    let [first, later] =
        [first, format!("'@/a': {}", pinned(&m, 20_000_000))].map(|entry| format!("{{files: {{{entry}}}}}"));
    let mut run = configs(&m, &[&first, "{commands: {a: {command: 'true'}}}", &later]).spawn(RUN);
    eventually("the early request", || !m.requests("/public/a").is_empty());
    std::thread::sleep(Duration::from_secs(1));
    assert_eq!(m.read("aws/ranges"), "");
    m.write("go", "");
    assert_eq!(run.code(), 0);
    assert!(m.lines("aws/ranges").len() > 4);
}

#[test]
fn it_is_dropped_for_a_step_that_waits_behind_it_at_its_server() {
    /// Keeps the server busy for as long as its client reads.
    struct Endless(Arc<AtomicBool>);
    impl Read for Endless {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            std::thread::sleep(Duration::from_millis(10));
            io::repeat(b'x').take(100).read(buffer)
        }
    }
    impl Drop for Endless {
        fn drop(&mut self) {
            self.0.store(false, SeqCst);
        }
    }
    let m = Machine::new();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, marker) = (format!("http://{}", listener.local_addr().unwrap()), Mutex::new(Some(m.path("asked"))));
    let is_busy = Arc::new(AtomicBool::new(false));
    std::thread::spawn(move || {
        server::serve(&listener, |_| {
            let Some(marker) = marker.lock().unwrap().take() else {
                eventually("the end of the first answer", || !is_busy.load(SeqCst));
                return Outgoing::new(200, "x");
            };
            is_busy.store(true, SeqCst);
            std::fs::write(marker, "").unwrap();
            Outgoing { length: 9_000_000, body: Box::new(Endless(is_busy.clone())), ..Outgoing::new(200, "") }
        })
    });
    let entry = format!("{{source: '{url}/a', sha256: '{}'}}", digest(m.write("wanted", "x"), "wanted"));
    let await_request = "{commands: {a: {command: 'until test -e asked; do sleep 0.05; done'}}}";
    let [plain, pinned] = [format!("'@/b': {{source: '{url}/b'}}"), format!("'@/a': {entry}")]
        .map(|entry| format!("{{files: {{{entry}}}}}"));
    configs(&m, &[await_request, &plain, await_request, &pinned]).boot("--timeout 60s").exits(0).never_says("waiting");
    assert_eq!([m.read("a"), m.read("b")], ["x"; 2]);
}
