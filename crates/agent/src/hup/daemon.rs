//! The process that waits between polls. Each poll is a child, so that waiting takes little memory,
//! and so that a hook can restart the daemon and still run to completion.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{self, Pid};

use super::{HupConfig, poll};
use crate::host::signals::{self, Inbox};
use crate::host::{fork, programs, systemd};
use crate::wiring::Wiring;
use cfn_boot_runtime::{OrFail, Result, log};

pub fn serve(config: &HupConfig, in_foreground: bool, wiring: &Wiring) -> Result<()> {
    let layout = &wiring.layout;
    let path = layout.hup_pid_file();
    let cannot_write = || format!("cannot write {}", path.display());
    let stays = in_foreground || is_main_process_of_unit();
    let Some(mut pid_file) = layout.prepare().and_then(|()| claim(&path, stays)).or_fail(cannot_write)? else {
        log::notice("cfn-hup is already running");
        return Ok(());
    };
    let inbox = Inbox::open().or_fail(|| "cannot handle signals")?;
    if stays {
        writeln!(pid_file, "{}", Pid::this()).or_fail(cannot_write)?;
        keep_polling(config, &inbox, pid_file, wiring);
        return Ok(());
    }
    let held = pid_file.try_clone().or_fail(cannot_write)?;
    let mut ours = Some(pid_file);
    let daemon = fork::child(|| {
        drop(ours.take());
        detach();
        keep_polling(config, &inbox, held, wiring);
        0
    })?;
    // Written here, so that it is there when an init script or a forking unit looks for it.
    ours.map_or(Ok(()), |mut pid_file| writeln!(pid_file, "{daemon}")).or_fail(cannot_write)
}

/// The locked, empty pid file, or `None` if a daemon has it. Under a service manager it waits for the lock instead.
fn claim(path: &Path, waits: bool) -> io::Result<Option<File>> {
    loop {
        let file = OpenOptions::new().append(true).create(true).open(path)?;
        if waits {
            file.lock()?;
        } else if file.try_lock().is_err() {
            return Ok(None);
        }
        // The previous daemon removes the file when it exits.
        if std::os::unix::fs::MetadataExt::nlink(&file.metadata()?) > 0 {
            return file.set_len(0).map(|()| Some(file));
        }
    }
}

/// Whether this process is a unit of Type=simple, as many templates write it. A fork would end such a service.
fn is_main_process_of_unit() -> bool {
    let answer = || {
        let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
        let unit = groups.lines().flat_map(|line| line.rsplit('/')).find(|part| part.ends_with(".service"))?;
        programs::ask(&programs::find("systemctl")?, ["show", "-p", "Type", "-p", "MainPID", "--", unit]).ok()
    };
    let Some(answer) = systemd::is_running().then(answer).flatten() else { return false };
    let has = |wanted: &str| answer.text.lines().any(|line| line == wanted);
    has(&format!("MainPID={}", Pid::this())) && ["Type=simple", "Type=exec", "Type=idle"].into_iter().any(has)
}

fn detach() {
    _ = (unistd::setsid(), std::env::set_current_dir("/"));
    if let Ok(null) = OpenOptions::new().read(true).write(true).open("/dev/null") {
        _ = (unistd::dup2_stdin(&null), unistd::dup2_stdout(&null), unistd::dup2_stderr(&null));
    }
}

fn keep_polling(config: &HupConfig, inbox: &Inbox, pid_file: File, wiring: &Wiring) {
    let interval = log::format_duration(config.interval);
    log::info(format!("cfn-hup is watching the stack {} every {interval}", config.stack));
    let (mut pid_file, mut polling, mut due) = (Some(pid_file), None, Instant::now());
    loop {
        match inbox.next(polling.is_none().then(|| due.saturating_duration_since(Instant::now()))) {
            Some(Signal::SIGCHLD) => {
                let has_ended = |child| waitpid(child, Some(WaitPidFlag::WNOHANG)) != Ok(WaitStatus::StillAlive);
                polling.take_if(|child: &mut Pid| has_ended(*child));
            }
            // The hooks are read for each poll anyway, so this only starts the next poll early.
            Some(Signal::SIGHUP) => due = Instant::now(),
            Some(_) => break,
            None if polling.is_some() || Instant::now() < due => {}
            None => {
                // Instances that booted together must not poll together for ever.
                due = Instant::now() + config.interval.mul_f64(1.0 - fastrand::f64() / 10.0);
                let child = fork::child(|| {
                    drop(pid_file.take());
                    signals::release();
                    u8::from(poll(config, wiring).inspect_err(|failure| log::error(failure)).is_err())
                });
                polling = child.inspect_err(|failure| log::error(failure)).ok();
            }
        }
    }
    log::info("cfn-hup is stopping");
    _ = fs::remove_file(wiring.layout.hup_pid_file());
}
