//! `run --detach`: hands a run to the resume unit, and makes sure that the unit has it.

use std::time::{Duration, Instant};

use super::console;
use super::resume_unit::systemctl;
use super::start::{begin, complete, fail, refuse_to_replace, start, take_lock};
use super::supervisor::Ran;
use crate::host::units::{self, RESUME};
use crate::host::{fork, machine};
use crate::journal::{self, Journal, Lock, Record, Request, Run};
use crate::wiring::Wiring;
use cfn_boot_runtime::evidence::run_line::RunEvent;
use cfn_boot_runtime::origin::{Origin, Text};
use cfn_boot_runtime::{Failure, Layout, Result, log};

const SYSTEMCTL_TIMEOUT: Duration = Duration::from_secs(5);
const TAKEOVER_TIMEOUT: Duration = Duration::from_secs(10);

enum Handover {
    Confirmed,
    /// The unit comes after a part of the boot that may be waiting for our caller, so we cannot wait for it.
    Queued,
}

/// Hands the run over. Where that fails, it runs in this process, so that the signal is still sent.
pub fn detach(mut request: Request, wiring: &Wiring) -> Result<Ran> {
    let layout = &wiring.layout;
    if !units::can_resume(layout) || request.command_has_input {
        log::warn("--detach needs root, systemd, and a command that reads no input; running in the foreground");
        return start(request, wiring);
    }
    if request.origin == Origin::Stdin {
        match Text::from_stdin() {
            Ok(text) => request.origin = Origin::Inline(text_to_store(text)),
            Err(failure) => return fail(request, failure, wiring),
        }
    }
    let (lock, earlier) = take_lock(&request, layout)?;
    if let Some(refused) = refuse_to_replace(earlier, &request, wiring) {
        return Ok(refused);
    }
    let (mut run, _) = begin(request, wiring, &[Record::Detached]);
    // Before the unit can have it, so that this line never follows the run's last.
    console::announce(&run, RunEvent::Detached, layout);
    drop(lock);
    let handover = match hand_over(&run, layout) {
        Ok(handover) => handover,
        Err(failure) => {
            let lock = Lock::acquire(layout, Duration::from_millis(300));
            if let Some(lock) = lock.filter(|_| !is_taken_over(&run, layout)) {
                log::warn(format!("cannot detach, so running in the foreground: {failure}"));
                let resumed = Record::Resumed { boot_id: machine::boot_id() };
                let journal = Journal::reopen(layout, std::slice::from_ref(&resumed));
                run.take(resumed);
                console::announce(&run, RunEvent::Resumed, layout);
                return Ok(complete(run, journal, lock, wiring));
            }
            // The unit was only slow.
            Handover::Confirmed
        }
    };
    let state = match handover {
        Handover::Confirmed => format!("the run continues in {}", RESUME.name),
        Handover::Queued => format!("the run continues in {} after the rest of the boot", RESUME.name),
    };
    log::notice(format!("{state}; follow it with cfn-boot status --wait"));
    Ok(Ran { exit_code: 0, run: Some(run) })
}

/// What the unit reads in place of standard input. Of a MIME message it gets all, since a script may name config sets.
fn text_to_store(text: Text) -> String {
    let message = text.user_data.as_deref().map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    // The journal holds UTF-8, and replacing other bytes must not change the document.
    let has_same_document =
        |message: &String| Text::new(&text.name, message.as_bytes()).is_ok_and(|again| again.source == text.source);
    message.filter(has_same_document).unwrap_or(text.source)
}

fn hand_over(run: &Run, layout: &Layout) -> Result<Handover> {
    stored(run, layout).ok_or_else(|| Failure::new("the journal cannot be written"))?;
    systemctl(SYSTEMCTL_TIMEOUT, &["restart", "--no-block"])?;
    let started = Instant::now();
    let look = || {
        // The unit's state is read first, since a short run can be over before the journal is read.
        let state = systemctl(SYSTEMCTL_TIMEOUT, &["show", "--property=ActiveState,Job"]).unwrap_or_default();
        let has = |line: &str| state.lines().any(|each| each == line);
        let has_job = state.lines().any(|line| line.strip_prefix("Job=").is_some_and(|id| !["", "0"].contains(&id)));
        if is_taken_over(run, layout) {
            Some(Ok(Handover::Confirmed))
        } else if has_job {
            (has("ActiveState=inactive") && started.elapsed() >= Duration::from_secs(1)).then_some(Ok(Handover::Queued))
        } else {
            let advice = format!("it ended without continuing the run; see systemctl status {}", RESUME.name);
            (has("ActiveState=failed") || has("ActiveState=inactive")).then(|| Err(Failure::new(advice)))
        }
    };
    let limit = log::format_duration(TAKEOVER_TIMEOUT);
    let late = || Err(Failure::new(format!("it has not continued the run after {limit}")));
    fork::poll_until(started + TAKEOVER_TIMEOUT, look)
        .unwrap_or_else(late)
        .map_err(|failure| failure.during(RESUME.name))
}

fn stored(run: &Run, layout: &Layout) -> Option<Run> {
    journal::read(layout).ok().flatten().filter(|stored| stored.header.at == run.header.at)
}

fn is_taken_over(run: &Run, layout: &Layout) -> bool {
    stored(run, layout).is_some_and(|stored| !stored.is_detached)
}

#[test]
fn a_detached_mime_message_keeps_its_script() {
    let message = "Content-Type: multipart/mixed; boundary=B\n\n\
                   --B\nContent-Type: text/x-shellscript\n\n#!/bin/sh\ncfn-boot run -c web\n\
                   --B\nContent-Type: text/x-cfn-init\n\nAWS::CloudFormation::Init: {}\n--B--\n";
    assert_eq!(text_to_store(Text::new("<stdin>", message.as_bytes()).unwrap()), message);
}
