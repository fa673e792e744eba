//! A directory that acts as an instance, with its own stand-in for AWS.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::stand_in::service;

pub const BINARY: &str = env!("CARGO_BIN_EXE_cfn-boot");
pub const RUN: &str = "cfn-boot run --stack web --resource Server";
pub const SUCCESS: &str = "SUCCESS web/Server i-1";
pub const FAILURE: &str = "FAILURE web/Server i-1";

pub struct Machine {
    directory: tempfile::TempDir,
    pub port: u16,
}

pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Machine {
    pub fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let port = service::start(&directory.path().join("aws"), 0).unwrap();
        fs::create_dir(directory.path().join("bin")).unwrap();
        for name in ["boot", "init", "signal", "get-metadata", "hup"] {
            symlink(BINARY, directory.path().join(format!("bin/cfn-{name}"))).unwrap();
        }
        Self { directory, port }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// `@/` is the machine's directory, `@web` a web server, and `@aws` the same server as S3.
    pub fn expand(&self, text: &str) -> String {
        let text = text
            .replace("@web", &format!("http://localhost:{}", self.port))
            .replace("@aws", &format!("http://127.0.0.1:{}", self.port));
        text.replace("@/", &format!("{}/", self.directory.path().display()))
    }

    pub fn write(&self, name: &str, text: &str) -> &Self {
        self.write_bytes(name, self.expand(text).as_bytes())
    }

    /// A file under `aws/` is replaced in one step, since the stand-in may be reading or updating it.
    pub fn write_bytes(&self, name: &str, bytes: &[u8]) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        if name.starts_with("aws/") {
            let draft = self.path("aws/draft");
            fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, self.path(name))).unwrap();
        } else {
            fs::write(self.path(name), bytes).unwrap();
        }
        self
    }

    /// A program on PATH. A shell writes it, since a file that this process has open for writing can leak into another test's child.
    pub fn stub(&self, name: &str, script: &str) -> &Self {
        self.write("stub", &format!("#!/bin/sh\n{script}\n")).sh(&format!("install stub bin/{name}")).exits(0);
        self
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    pub fn lines(&self, name: &str) -> Vec<String> {
        self.read(name).lines().map(str::to_owned).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).symlink_metadata().is_ok()
    }

    pub fn mode(&self, name: &str) -> u32 {
        self.path(name).metadata().unwrap().permissions().mode() & 0o7777
    }

    pub fn signals(&self) -> Vec<String> {
        self.lines("aws/signals")
    }

    pub fn requests(&self, about: &str) -> Vec<String> {
        self.lines("aws/requests").into_iter().filter(|line| line.contains(about)).collect()
    }

    /// Sets the Server's metadata, with every scalar a string, as CloudFormation delivers it.
    pub fn metadata(&self, yaml: &str) -> &Self {
        self.write("aws/metadata/Server", &stringified(serde_yaml::from_str(&self.expand(yaml)).unwrap()).to_string())
    }

    /// The same for the body of one config, which is also written to `init.yaml`.
    pub fn config(&self, body: &str) -> &Self {
        let document = format!("AWS::CloudFormation::Init:\n  config:\n    {}\n", body.replace('\n', "\n    "));
        self.write("init.yaml", &document).metadata(&document)
    }

    fn command(&self, script: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", &format!("umask 022; {}", self.expand(script))])
            .current_dir(self.directory.path())
            .stdin(Stdio::null())
            .env_clear();
        let variables = [
            ("PATH", "@/bin:/usr/bin:/bin"),
            ("HOME", "@/"),
            ("CFN_BOOT_STATE_DIR", "@/state"),
            ("AWS_ENDPOINT_URL", "@aws"),
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", "@aws"),
        ];
        command.envs(variables.map(|(name, value)| (name, self.expand(value))));
        command
    }

    pub fn sh(&self, script: &str) -> Ran {
        let output = self.command(script).output().unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Ran { code: output.status.code().unwrap_or(-1), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    pub fn boot(&self, flags: &str) -> Ran {
        self.sh(&format!("{RUN} {flags}"))
    }

    /// Starts a program in a process group of its own, with its stderr in the file `stderr`.
    pub fn spawn(&self, line: &str) -> Background {
        Background(
            self.command(&format!("exec {line} 2>stderr")).process_group(0).stdout(Stdio::null()).spawn().unwrap(),
        )
    }

    pub fn await_file(&self, name: &str) {
        eventually(name, || !self.read(name).is_empty());
    }

    /// Waits until the process whose id is in this file has ended.
    pub fn await_death(&self, pid_file: &str) {
        let stat = format!("/proc/{}/stat", self.read(pid_file).trim().parse::<u32>().unwrap());
        eventually("the end of a process", || fs::read_to_string(&stat).map_or(true, |stat| stat.contains(") Z")));
    }
}

pub struct Background(Child);

impl Background {
    pub fn id(&self) -> Pid {
        Pid::from_raw(self.0.id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.id(), signal).unwrap();
    }

    /// Kills the supervisor and the worker at once, as a power loss does.
    pub fn cut_off(mut self) {
        _ = nix::sys::signal::killpg(self.id(), Signal::SIGKILL);
        self.0.wait().unwrap();
    }

    pub fn code(&mut self) -> i32 {
        let status = self.0.wait().unwrap();
        status.code().or(status.signal().map(|signal| -signal)).unwrap()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        _ = (self.0.kill(), self.0.wait());
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(
            self.stdout.contains(words) || self.stderr.contains(words),
            "no {words:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(
            !self.stdout.contains(words) && !self.stderr.contains(words),
            "{words:?} in:\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }

    /// `NAME:FIELD` for each step in the JSON.
    #[track_caller]
    pub fn steps(&self, field: &str) -> Vec<String> {
        let describe = |step: &Value| {
            format!("{}:{}", step["name"].as_str().unwrap().rsplit('/').next().unwrap(), step[field].as_str().unwrap())
        };
        self.json()["steps"].as_array().unwrap().iter().map(describe).collect()
    }
}

/// The timeout is reached only if the test has failed.
#[track_caller]
pub fn eventually(what: &str, condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "timed out waiting for: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn fixture(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)).unwrap()
}

fn stringified(value: Value) -> Value {
    match value {
        Value::Object(fields) => fields.into_iter().map(|(key, field)| (key, stringified(field))).collect(),
        Value::Array(items) => items.into_iter().map(stringified).collect(),
        Value::Number(_) | Value::Bool(_) => value.to_string().into(),
        other => other,
    }
}
