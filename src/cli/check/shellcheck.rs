//! Runs ShellCheck. A script may hold secrets, so it goes through a pipe, and never into a file or a command line.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::unistd::{AccessFlags, access};
use serde_json::Value;

use cfn_boot_template::{Document, Finding, Position, Rule, Severity};
use cfn_boot_tools::check::{HandedScripts, ShellCheckComment};

/// For the scripts of one template.
const TIME_LIMIT: Duration = Duration::from_secs(10);
/// ShellCheck's time and memory grow faster than its input, so a template with more than this is not given to it.
const MOST_BYTES: usize = 256 * 1024;
const MOST_SCRIPTS: usize = 500;
/// Each takes two descriptors, and macOS allows 256.
const SCRIPTS_IN_A_PROCESS: usize = 100;

pub enum ShellCheck {
    Installed(PathBuf),
    /// And no note has said so yet.
    Missing,
    Off,
}

impl ShellCheck {
    /// A relative directory on PATH is skipped, since it would run a program of the project that is being checked.
    pub fn find() -> Self {
        let path = env::var_os("PATH").unwrap_or_default();
        let mut candidates = env::split_paths(&path).map(|directory| directory.join("shellcheck"));
        let found =
            candidates.find(|file| file.is_absolute() && file.is_file() && access(file, AccessFlags::X_OK).is_ok());
        found.map_or(Self::Missing, Self::Installed)
    }

    /// What it finds in a document that has this number of scripts, besides the findings in `own`.
    pub fn findings(&mut self, document: &Document, source: &str, scripts: usize, own: &[Finding]) -> Vec<Finding> {
        let problem = match self {
            Self::Off => return Vec::new(),
            Self::Missing => {
                *self = Self::Off;
                "ShellCheck is not installed, so the scripts got only cfn-boot's own checks; put shellcheck on PATH"
                    .to_owned()
            }
            Self::Installed(_) if scripts > MOST_SCRIPTS => {
                format!("ShellCheck did not check the scripts of this file: there are more than {MOST_SCRIPTS}")
            }
            Self::Installed(program) => {
                let scripts = HandedScripts::of(document, source);
                match comments(program, &scripts.texts()) {
                    Ok(comments) => return scripts.findings(&comments, own, document, source),
                    Err(why) => format!("ShellCheck did not check the scripts of this file: {why}"),
                }
            }
        };
        vec![Finding { severity: Severity::Note, ..Finding::new(Rule::ShellCheck, Position::START, problem) }]
    }
}

/// A list for each script.
fn comments(program: &Path, scripts: &[&str]) -> io::Result<Vec<Vec<ShellCheckComment>>> {
    if scripts.len() > MOST_SCRIPTS || scripts.iter().map(|script| script.len()).sum::<usize>() > MOST_BYTES {
        return Err(io::Error::other(format!("there are more than {MOST_SCRIPTS}, or {} KB", MOST_BYTES / 1024)));
    }
    let (deadline, mut all) = (Instant::now() + TIME_LIMIT, Vec::new());
    for batch in scripts.chunks(SCRIPTS_IN_A_PROCESS) {
        let (names, printed) = run(program, batch, deadline)?;
        let printed: Value = serde_json::from_slice(&printed).unwrap_or_default();
        let listed = printed["comments"].as_array();
        let listed = listed.ok_or_else(|| io::Error::other("it printed no report; version 0.7 or later is needed"))?;
        for name in names {
            all.push(listed.iter().filter(|each| each["file"] == *name).filter_map(comment).collect());
        }
    }
    Ok(all)
}

fn comment(json: &Value) -> Option<ShellCheckComment> {
    Some(ShellCheckComment {
        line: json["line"].as_u64()?.try_into().ok()?,
        column: json["column"].as_u64()?.try_into().ok()?,
        code: json["code"].as_u64()?.try_into().ok()?,
        message: json["message"].as_str()?.to_owned(),
    })
}

/// The name under which it got each script, and what it printed.
fn run(program: &Path, scripts: &[&str], deadline: Instant) -> io::Result<(Vec<String>, Vec<u8>)> {
    let (mut readers, mut writers) = (Vec::new(), Vec::new());
    for script in scripts {
        let (reader, writer) = io::pipe()?;
        fcntl(&reader, FcntlArg::F_SETFD(FdFlag::empty()))?;
        readers.push(reader);
        writers.push((writer, (*script).to_owned()));
    }
    let names: Vec<_> = readers.iter().map(|reader| format!("/dev/fd/{}", reader.as_raw_fd())).collect();
    // What dash lacks has a rule of its own, which knows the image.
    let mut child = Command::new(program)
        .args(["--norc", "--shell=bash", "--format=json1"])
        .args(&names)
        .env_remove("SHELLCHECK_OPTS")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    drop(readers);
    let (mut stdout, (sender, receiver)) = (child.stdout.take().ok_or(ErrorKind::BrokenPipe)?, mpsc::channel());
    // It reads the scripts in order, and prints only after the last. If it ends early, its exit code says so.
    let talk = thread::Builder::new().spawn(move || {
        writers.into_iter().for_each(|(mut writer, script)| _ = writer.write_all(script.as_bytes()));
        let mut printed = Vec::new();
        _ = sender.send(stdout.read_to_end(&mut printed).map(|_| printed));
    });
    let too_slow = |_| io::Error::other(format!("it took more than {} s", TIME_LIMIT.as_secs()));
    let left = deadline.saturating_duration_since(Instant::now());
    let printed = talk.and_then(|_| receiver.recv_timeout(left).map_err(too_slow)?);
    if printed.is_err() {
        _ = child.kill();
    }
    let (status, printed) = (child.wait()?, printed?);
    // It exits with 1 if it has comments.
    match status.code() {
        Some(0 | 1) => Ok((names, printed)),
        _ => Err(io::Error::other(format!("it ended with {status}"))),
    }
}
