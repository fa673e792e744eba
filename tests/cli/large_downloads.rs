//! Downloads from S3 in parallel ranges, and what happens when those fail.

use std::fs;

use crate::machine::{Machine, RUN};

const MIB: usize = 1 << 20;
const LENGTH: usize = 20 * MIB + 123;
/// The first connection trickles until so many parts have been requested.
const UNTIL_PARALLEL: &str = "2";

/// No two pages of it are alike, so a part in the wrong place shows.
fn content(seed: u8, length: usize) -> Vec<u8> {
    let mut bytes = vec![seed; length];
    for (index, page) in bytes.chunks_exact_mut(512).enumerate() {
        page[..4].copy_from_slice(&(index as u32).to_le_bytes());
    }
    bytes
}

fn serving(settings: &[(&str, &str)]) -> Machine {
    let m = Machine::new();
    m.write_bytes("aws/www/public/a", &content(1, LENGTH)).write("aws/slow-until-ranges", UNTIL_PARALLEL);
    for (name, value) in settings {
        m.write(&format!("aws/{name}"), value);
    }
    m
}

/// A large object's ETag is no MD5, so nothing else would catch a mixture.
#[track_caller]
fn downloads(m: &Machine, source: &str, seed: u8) {
    m.config(&format!("files: {{'@/a': {{source: '{source}'}}}}")).boot("").exits(0);
    assert!(fs::read(m.path("a")).unwrap() == content(seed, LENGTH), "{}", log(m));
}

fn log(m: &Machine) -> String {
    m.sh("find state -name cfn-init.log -exec cat {} +").stdout
}

/// Whether the ranges were dropped, and the first request delivered the rest without a retry.
fn fell_back(m: &Machine) -> bool {
    log(m).contains("Continuing without ranges") && !log(m).contains("Retrying")
}

fn digest(m: &Machine, program: &str) -> String {
    m.sh(&format!("{program} aws/www/public/a")).exits(0).stdout.split(' ').next().unwrap().to_owned()
}

#[test]
fn a_large_file_comes_in_parts_and_the_log_gives_its_rate() {
    let m = serving(&[]);
    downloads(&m, "@aws/public/a", 1);
    assert!(m.lines("aws/ranges").len() > 4, "{:?}", m.lines("aws/ranges"));
    let log = log(&m);
    assert!(log.lines().any(|line| line.contains("/public/a: 21.0 MB in ") && line.ends_with("B/s")), "{log}");
}

#[test]
fn a_file_takes_long_ranges_and_an_archive_short_ones() {
    let m = serving(&[]);
    m.write_bytes("aws/www/public/a", &content(1, 60 * MIB)).sh("cd aws/www/public && tar cf a.tar a").exits(0);
    m.config("files: {'@/a': {source: '@aws/public/a'}}").boot("").exits(0);
    let starts: Vec<usize> = m.lines("aws/ranges").iter().map(|start| start.parse().unwrap()).collect();
    assert!((14..20).contains(&starts.len()) && starts.iter().any(|start| *start > 55 * MIB), "{starts:?}");
    m.write("aws/ranges", "").config("sources: {'@/out': '@aws/public/a.tar'}").boot("").exits(0);
    assert!(m.lines("aws/ranges").len() >= 40);
    m.sh("cmp a aws/www/public/a && cmp a out/a").exits(0);
}

#[test]
fn a_program_that_came_in_parts_can_be_run_at_once() {
    let m = serving(&[("faults", "# 4 none\n# 1 hang\n# 1 403")]);
    m.sh("cat /bin/true aws/www/public/a >aws/www/public/program").exits(0);
    m.config(
        "files: {'@/a': {source: '@aws/public/program', mode: '000755', validate: '%s'}, \
         '@/b': {source: '@aws/public/program', mode: '000755', validate: '%s'}}\n\
         commands: {a: {command: '@/a && @/b'}}",
    );
    m.boot("").exits(0);
}

#[test]
fn a_small_file_costs_one_request() {
    let m = Machine::new();
    m.write_bytes("aws/www/public/a", &content(1, 8 * MIB)).write("aws/bytes-per-second", "20000000");
    m.config("files: {'@/a': {source: '@aws/public/a'}}").boot("").exits(0);
    assert_eq!(m.requests("/public").len(), 1);
}

#[test]
fn another_server_gets_one_request() {
    let m = serving(&[("slow-until-ranges", "0")]);
    downloads(&m, "@web/public/a", 1);
    assert_eq!(m.requests("/public").len(), 1);
}

#[test]
fn a_part_that_fails_is_retried_by_itself() {
    for fault in ["truncate", "reset", "500", "503", "hang", "stall", "trickle"] {
        let m = serving(&[("faults", &format!("# 1 none\n# 2 {fault}"))]);
        downloads(&m, "@aws/public/a", 1);
        assert_eq!(m.read("aws/faults"), format!("# 0 none\n# 0 {fault}\n"));
        let log = log(&m);
        assert!(
            log.contains("Resuming") && !log.contains("without ranges") && !log.contains("Retrying"),
            "{fault}: {log}"
        );
    }
}

#[test]
fn the_first_request_delivers_the_rest_if_ranges_are_refused_or_wrong() {
    let from_the_start = format!("Content-Range=bytes+0-1572863/{LENGTH}");
    let headers = [&from_the_start, "Content-Range=bytes+*/*", "Content-Range=bytes+9-1/0", "ETag=other"];
    for (fault, good) in
        ["403", "412", "429", "500", "reset"].into_iter().chain(headers).zip([0, 5].into_iter().cycle())
    {
        let m = serving(&[("faults", &format!("# {good} none\n# 999 {fault}")), ("slow-until-ranges", "0")]);
        downloads(&m, "@aws/public/a", 1);
        assert!(fell_back(&m), "{fault}: {}", log(&m));
    }
    for setting in [("no-ranges", ""), ("most-downloads", "1")] {
        let m = serving(&[setting, ("bytes-per-second", "30000000")]);
        downloads(&m, "@aws/public/a", 1);
        assert!(!log(&m).contains("Retrying"), "{setting:?}: {}", log(&m));
    }
}

#[test]
fn a_file_that_changes_midway_is_never_mixed() {
    for setting in ["none", "no-if-match"] {
        let m = serving(&[(setting, ""), ("faults", "# 3 none\n# 1 replace")]);
        m.write_bytes("aws/www/public/a.new", &content(2, LENGTH));
        downloads(&m, "@aws/public/a", 1);
        assert!(fell_back(&m), "{setting}");
    }
}

#[test]
fn if_the_first_request_has_broken_too_the_download_starts_again() {
    let m = serving(&[("faults", "# 999 412\n/public 1 truncate"), ("slow-until-ranges", "0")]);
    downloads(&m, "@aws/public/a", 1);
    assert_eq!(log(&m).matches("Continuing without ranges").count(), 1, "the second start uses none");
}

#[test]
fn a_damaged_part_fails_the_etag_or_the_digest() {
    let faults = ("faults", "# 3 none\n# 1 corrupt");
    let m = serving(&[faults]);
    m.write("aws/www/public/a.etag", &format!("\"{}\"", digest(&m, "md5sum")));
    downloads(&m, "@aws/public/a", 1);
    assert!(log(&m).contains("does not match its ETag"));

    let m = serving(&[faults]);
    m.config(&format!("files: {{'@/a': {{source: '@aws/public/a', sha256: '{}'}}}}", digest(&m, "sha256sum")));
    m.boot("").exits(1).says("its sha256 is");
    assert!(!m.has("a"));
}

#[test]
fn without_a_strong_etag_or_with_an_encoding_no_range_is_requested() {
    for setting in [("www/public/a.etag", ""), ("www/public/a.etag", "W/\"1\""), ("content-encoding", "br")] {
        let m = serving(&[setting, ("slow-until-ranges", "0"), ("bytes-per-second", "40000000")]);
        downloads(&m, "@aws/public/a", 1);
        assert_eq!(m.requests("/public").len(), 1, "{setting:?}");
    }
}

#[test]
fn a_signed_url_that_expires_midway_is_finished_on_the_first_connection() {
    for uses in [1, 8] {
        let m = serving(&[("slow-until-ranges", "0")]);
        downloads(&m, &format!("@aws/public/a?until={uses}"), 1);
        assert!(m.lines("aws/ranges").len() == uses - 1 && fell_back(&m));
    }
    let m = serving(&[]);
    downloads(&m, "@aws/public/a?until=999", 1);
    assert!(m.lines("aws/ranges").len() > 4 && !fell_back(&m));
}

#[test]
fn ranges_never_go_to_a_server_that_redirects_to_s3() {
    for fault in ["none", "403"] {
        let m = serving(&[("faults", &format!("# 4 none\n# 999 {fault}"))]);
        downloads(&m, &format!("@web/to/127.0.0.1:{}/public/a", m.port), 1);
        assert!(m.requests("/to/").len() == 1 && m.lines("aws/ranges").len() >= 4);
    }
}

#[test]
fn a_broken_download_follows_the_redirect_again_if_its_target_has_expired() {
    let m =
        serving(&[("url-uses", "1"), ("slow-until-ranges", "0"), ("faults", "/expiring 1 none\n/public 1 truncate")]);
    downloads(&m, "@web/expiring/public/a", 1);
    assert_eq!((m.requests("/expiring").len(), m.lines("aws/ranges").len()), (2, 1));
}

#[test]
fn a_step_takes_over_a_download_that_started_ahead_of_it() {
    let m = serving(&[("bytes-per-second", "2000000")]);
    m.write("aws/www/public/a.etag", &format!("\"{}\"", digest(&m, "md5sum")));
    m.write_bytes("aws/www/first", &content(2, 500_000));
    m.config("files: {'@/0': {source: '@web/first'}, '@/a': {source: '@aws/public/a'}}").boot("").exits(0);
    m.sh("cmp a aws/www/public/a").exits(0);
    assert_eq!(m.requests("/public").len(), 1 + m.lines("aws/ranges").len());
}

#[test]
fn parts_are_signed_for_the_region_that_the_first_request_found() {
    let m = serving(&[("role", "yes")]);
    m.sh("mkdir -p aws/www/private/far; mv aws/www/public/a aws/www/private/far").exits(0);
    downloads(&m, "s3://private/far/a", 1);
    let ranges = m.lines("aws/ranges").len();
    assert!(ranges > 4);
    assert_eq!(m.requests("/private"), vec!["GET /private/far/a role"; ranges + 2]);
}

#[test]
fn an_archive_gets_its_parts_in_order() {
    let m = serving(&[("faults", "# 1 none\n# 1 truncate")]);
    m.sh("tar cf aws/www/public/a.tar -C aws/www/public a").exits(0);
    m.config("sources: {'@/out': '@aws/public/a.tar'}").boot("").exits(0);
    assert!(fs::read(m.path("out/a")).unwrap() == content(1, LENGTH) && m.lines("aws/ranges").len() > 4);
}

#[test]
fn one_large_download_at_a_time_uses_ranges() {
    let peak_kib = |length| -> usize {
        let m = serving(&[]);
        m.write_bytes("aws/www/public/a", &content(1, length));
        let files = ["a", "b", "c", "d"].map(|name| format!("'@/{name}': {{source: '@aws/public/a'}}")).join(", ");
        m.config(&format!("files: {{{files}}}\ncommands: {{a: {{command: 'grep VmHWM /proc/$PPID/status >@/peak'}}}}"));
        m.boot("").exits(0);
        m.sh("for name in a b c d; do cmp $name aws/www/public/a || exit; done").exits(0);
        m.read("peak").split_whitespace().nth(1).unwrap().parse().unwrap()
    };
    // The connections of one download have about 20 MiB in buffers. Those of all four would exceed this.
    let (small, large) = (peak_kib(1000), peak_kib(40 * MIB));
    assert!(large < small + 40 * 1024, "{small} KiB, then {large} KiB");
}

#[test]
fn a_long_download_shows_its_progress_in_lines_or_as_a_bar() {
    let slow = |config| {
        let m = Machine::new();
        m.write_bytes("aws/www/a", &content(1, 3_000_000)).write("aws/bytes-per-second", "1000000").config(config);
        m
    };
    // The second is started ahead of its step.
    for config in ["files: {'@/a': {source: '@web/a'}}", "files: {'@/0': {content: x}, '@/a': {source: '@web/a'}}"] {
        let m = slow(config);
        m.boot("").exits(0).says("Downloading http://").says(" of 3.0 MB (").says("/a: 3.0 MB in ").never_says("\r");
        assert!(log(&m).contains(" of 3.0 MB ("));
    }
    let m = slow("files: {'@/a': {source: '@web/a'}}");
    let shown = m.sh(&format!("script -qec '{RUN}' /dev/null")).exits(0).says("#-").never_says("Downloading").stdout;
    let after_the_last_erasure = shown.rsplit("\r\x1b[K").next().unwrap();
    assert!(!after_the_last_erasure.contains("B/s") && after_the_last_erasure.contains("changed"), "{shown:?}");
    assert!(log(&m).contains(" of 3.0 MB ("));
}
