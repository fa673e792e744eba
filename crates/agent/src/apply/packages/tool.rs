//! Running a package manager, and recognising from its output why it failed.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::StepContext;
use crate::host::process::Finished;
use cfn_boot_runtime::{Result, log};

/// How long to wait for the lock. At first boot, unattended upgrades and cloud-init hold it for minutes.
const LOCK_TIMEOUT: Duration = Duration::from_mins(15);

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    Locked,
    DpkgInterrupted,
    BrokenRepository,
    /// Another process cleaned dnf's cache between the download and the install.
    CacheCleaned,
    /// yum could not open a package file, and went on without it.
    FileSkipped,
    ExternallyManaged,
}

const PHRASES: &[(Symptom, &str)] = &[
    (Symptom::Locked, "Could not get lock"),                    // apt
    (Symptom::Locked, "lock was locked by"),                    // dpkg
    (Symptom::Locked, "is locked by another process"),          // older dpkg
    (Symptom::Locked, "(Resource temporarily unavailable)"),    // rpm, also under yum and dnf
    (Symptom::Locked, "Failed to obtain rpm transaction lock"), // dnf5
    (Symptom::Locked, "already locked by"),                     // dnf with exit_on_lock
    (Symptom::Locked, "currently holding the yum lock"),        // yum with exit_on_lock
    (Symptom::Locked, "System management is locked"),           // zypper
    (Symptom::DpkgInterrupted, "dpkg --configure -a"),
    (Symptom::BrokenRepository, "repomd.xml"),
    (Symptom::BrokenRepository, "download metadata"),
    (Symptom::BrokenRepository, "valid baseurl"),
    (Symptom::BrokenRepository, "Cannot retrieve"),
    (Symptom::BrokenRepository, "synchronize cache"),
    (Symptom::BrokenRepository, "Usable URL not found"), // dnf5
    (Symptom::CacheCleaned, "No such file or directory: '/var/cache/dnf/"),
    (Symptom::FileSkipped, ".rpm. Skipping."),
    (Symptom::ExternallyManaged, "externally-managed-environment"),
];

pub type LastLines = Vec<String>;

pub struct ToolAttempt {
    pub finished: Finished,
    /// From the whole output: dnf follows its line about a lock with two more for each package.
    pub symptoms: BTreeSet<Symptom>,
}

impl ToolAttempt {
    pub fn failed_with(&self, symptom: Symptom) -> bool {
        !self.finished.succeeded() && self.symptoms.contains(&symptom)
    }

    pub fn into_result(self, program: &Path) -> Result<LastLines> {
        let output = self.finished.last_lines.clone();
        self.finished.into_result(&program.file_name().unwrap_or_default().to_string_lossy()).map(|()| output)
    }
}

pub fn run(mut command: Command, context: &mut StepContext) -> Result<ToolAttempt> {
    // The phrases are English.
    command.env("LANGUAGE", "C");
    let mut symptoms = BTreeSet::new();
    let finished = context.runner.tool(command, &mut |lines| {
        let text = String::from_utf8_lossy(lines);
        symptoms.extend(PHRASES.iter().filter(|(_, phrase)| text.contains(phrase)).map(|(symptom, _)| *symptom));
    })?;
    Ok(ToolAttempt { finished, symptoms })
}

/// Renews a tool's list of packages, so that what was published since it last looked is found. One broken repository
/// fails that, but the install may still work.
pub fn refresh(context: &mut StepContext, program: &Path, command: impl Fn() -> Command) -> Result<()> {
    let attempt = run_when_unlocked(context, command)?;
    let was_killed = attempt.finished.was_killed();
    match attempt.into_result(program) {
        Err(failure) if was_killed => return Err(failure),
        Err(failure) => log::warn(format!("not every repository could be read: {}", failure.message)),
        Ok(_) => {}
    }
    Ok(())
}

/// Runs a tool again for as long as it says that another process holds its lock.
pub fn run_when_unlocked(context: &mut StepContext, command: impl Fn() -> Command) -> Result<ToolAttempt> {
    let started = Instant::now();
    loop {
        let attempt = run(command(), context)?;
        if !attempt.failed_with(Symptom::Locked) || started.elapsed() > LOCK_TIMEOUT {
            return Ok(attempt);
        }
        log::waiting_for("another process to release the package lock");
        std::thread::sleep(Duration::from_secs(1));
    }
}
