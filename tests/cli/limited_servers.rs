//! Whatever plain requests, one after another, would fetch must arrive: from servers with limits, and through links
//! that work only once.

use std::collections::HashSet;
use std::io::{self, Cursor, Read};
use std::net::TcpListener;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use cfn_boot_fake_aws::{Incoming, Outgoing, server};

use crate::machine::{Machine, eventually};

/// A server that takes one request on each connection. Returns its URL.
fn serve(answer: impl Fn(Incoming) -> Outgoing + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || server::serve(&listener, |request| answer(request).with("Connection", "close")));
    url
}

/// A response that calls `pause` once it has sent so many bytes of its body.
fn interrupted(body: &str, sent: usize, pause: impl Fn() + 'static) -> Outgoing {
    struct Pause<F>(F);
    impl<F: Fn()> Read for Pause<F> {
        fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
            self.0();
            Ok(0)
        }
    }
    let [start, rest] = [&body[..sent], &body[sent..]].map(|part| Cursor::new(part.to_owned()));
    Outgoing { body: Box::new(start.chain(Pause(pause)).chain(rest)), ..Outgoing::new(200, body) }
}

/// Long enough to be spooled to disk ahead of its turn.
fn content(path: &str) -> String {
    path.repeat(200_000)
}

#[track_caller]
fn fetches(url: &str, count: usize) -> String {
    let (m, names) = (Machine::new(), (0..count).map(|number| format!("/{number:02}")));
    let files: Vec<_> = names.clone().map(|name| format!("'@{name}': {{source: '{url}{name}'}}")).collect();
    let ran = m.config(&format!("files: {{{}}}", files.join(", "))).boot("").exits(0);
    names.for_each(|name| assert!(m.read(&name[1..]) == content(&name), "{name}"));
    ran.stderr
}

#[test]
fn each_file_costs_one_request() {
    let used = Mutex::new(HashSet::new());
    let url = serve(move |request| {
        let is_new = used.lock().unwrap().insert(request.path());
        if is_new { Outgoing::new(200, content(&request.path())) } else { Outgoing::new(410, "") }
    });
    fetches(&url, 40);
}

#[test]
fn a_step_waits_for_the_only_connection_and_no_link_is_used_twice() {
    for status in [403, 429, 503] {
        let used = Mutex::new(HashSet::new());
        let (refusals, is_busy) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        let url = serve(move |request| {
            // A later step's download gets the connection first, and keeps it until all the others have been refused.
            if request.path() == "/00" {
                eventually("another download", || !used.lock().unwrap().is_empty());
            }
            if is_busy.swap(true, SeqCst) {
                refusals.fetch_add(1, SeqCst);
                return Outgoing::new(status, "");
            }
            if !used.lock().unwrap().insert(request.path()) {
                is_busy.store(false, SeqCst);
                return Outgoing::new(410, "");
            }
            let (refusals, is_busy) = (refusals.clone(), is_busy.clone());
            interrupted(&content(&request.path()), 1, move || {
                eventually("the refusals", || refusals.load(SeqCst) > 0);
                std::thread::sleep(Duration::from_millis(100));
                is_busy.store(false, SeqCst);
            })
        });
        fetches(&url, 4);
    }
}

#[test]
fn retry_after_is_honoured_and_named_on_stderr() {
    for (status, wait) in [(429, "2"), (403, "2"), (503, "Thu, 01 Jan 2026 00:00:02 GMT")] {
        let refused_at = Mutex::new(None);
        let url = serve(move |request| {
            let mut refused_at = refused_at.lock().unwrap();
            // The second file is requested ahead of its turn. A request that comes too soon is refused for good.
            match *refused_at {
                None if request.path() == "/01" => {
                    *refused_at = Some(Instant::now());
                    Outgoing::new(status, "").with("Retry-After", wait).with("Date", "Thu, 01 Jan 2026 00:00:00 GMT")
                }
                Some(time) if request.path() == "/01" && time.elapsed() < Duration::from_secs(2) => {
                    Outgoing::new(410, "")
                }
                _ => Outgoing::new(200, content(&request.path())),
            }
        });
        let stderr = fetches(&url, 2);
        assert!(
            stderr.contains(&format!("Retrying {url}/01 in ")) && stderr.contains(&format!("HTTP {status}")),
            "{stderr}"
        );
    }
}

#[test]
fn a_call_to_aws_honours_retry_after_too() {
    for credentials in ["", "--access-key keys --secret-key secret"] {
        let (m, refused_at) = (Machine::new(), Mutex::new(None::<Instant>));
        let url = serve(move |_| match refused_at.lock().unwrap().replace(Instant::now()) {
            None => Outgoing::new(503, "").with("Retry-After", "1"),
            Some(time) => Outgoing::new(if time.elapsed() < Duration::from_secs(1) { 410 } else { 418 }, ""),
        });
        let ran = m.sh(&format!("cfn-signal --stack web --resource Server --url {url} {credentials}"));
        ran.exits(1).says("the server's limit").says("HTTP 418");
    }
}

#[test]
fn a_cookie_follows_a_redirect() {
    let url = serve(|request| match request.path().strip_prefix("/files") {
        None => Outgoing::new(302, "").with("Location", "/files/00").with("Set-Cookie", "token=1; Path=/files"),
        Some(name) if request.header("cookie") == Some("token=1") => Outgoing::new(200, content(name)),
        Some(_) => Outgoing::new(403, ""),
    });
    fetches(&url, 1);
}

#[test]
fn a_part_of_a_file_is_not_taken_for_the_whole() {
    let requests = AtomicUsize::new(0);
    let url = serve(move |request| match requests.fetch_add(1, SeqCst) {
        0 => Outgoing::new(206, "/0").with("Content-Range", "bytes 0-1/600000"),
        _ => Outgoing::new(200, content(&request.path())),
    });
    fetches(&url, 1);
}

#[test]
fn a_silent_connection_is_given_up_only_if_the_link_works_again() {
    let case = |sent_at_once: usize, works_again: bool| {
        let requests = Arc::new(AtomicUsize::new(0));
        let url = serve(move |request| {
            let body = content(&request.path());
            if requests.fetch_add(1, SeqCst) > 0 {
                return if works_again { Outgoing::new(200, body) } else { Outgoing::new(410, "") };
            }
            let requests = requests.clone();
            let pause = move || eventually("a second request", || requests.load(SeqCst) > usize::from(works_again) + 1);
            if sent_at_once > 0 {
                return interrupted(&body, sent_at_once, pause);
            }
            pause();
            Outgoing::new(200, body)
        });
        assert!(fetches(&url, 1).contains("waiting for an answer from 127.0.0.1"));
    };
    std::thread::scope(|scope| {
        for (sent_at_once, works_again) in [(0, false), (1000, false), (1000, true)] {
            scope.spawn(move || case(sent_at_once, works_again));
        }
    });
}

#[test]
fn retry_after_holds_a_check_back_until_its_last_try() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let url = serve(move |_| {
        counted.fetch_add(1, SeqCst);
        Outgoing::new(429, "").with("Retry-After", "3600")
    });
    let m = Machine::new();
    m.config(&format!("waitFor: {{up: {{url: '{url}', timeout: 3s}}}}")).boot("").exits(124).says("HTTP 429");
    assert_eq!(requests.load(SeqCst), 2);
}
