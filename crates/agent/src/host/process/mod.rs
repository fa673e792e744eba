//! Runs a step's processes: in a group of their own, with their output logged, and never waiting for a daemon.

mod output;
pub mod relay;
pub mod shared_masks;
mod stop;
mod terminal;

use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp};

use super::tree::Mark;
use cfn_boot_runtime::log::{self, Level, LogFile};
use cfn_boot_runtime::{Failure, Layout, Result, exit};
use output::StepOutput;
pub use stop::{end_steps_on_signal, pause_if_stopping, set_step_mark};
use terminal::Terminal;

/// How soon an exit is noticed while a daemon keeps the output open.
const POLL: Duration = Duration::from_millis(20);
/// How long a failed command's output may take to end, as when it goes through `tee`. It is likely to name the cause.
const LATE_OUTPUT: Duration = Duration::from_secs(2);
const LOG_MODE: u32 = 0o600;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Killed(Signal),
    TimedOut(Duration),
    /// The process is gone and its status with it, as after a real-time signal.
    Lost,
}

/// What the observer of a process is told.
#[derive(Debug, Clone, Copy)]
pub enum Sign {
    /// Many times a second.
    Running,
    /// It has stopped itself with SIGSTOP, and goes on when the observer returns.
    Paused,
}

#[derive(Clone)]
pub struct Finished {
    pub exit: Exit,
    pub last_lines: Vec<String>,
}

#[derive(Default)]
pub struct Options<'a> {
    pub timeout: Option<Duration>,
    /// Copies the output to this process's stdout as well.
    pub echo: bool,
    /// Takes the place of the log for stdout.
    pub stdout: Option<std::fs::File>,
    pub observer: Option<&'a mut dyn FnMut(Sign)>,
}

impl Finished {
    pub fn succeeded(&self) -> bool {
        self.exit == Exit::Code(0)
    }

    /// Whether a signal ended it. A shell reports a child's death by signal as 128 and up.
    pub fn was_killed(&self) -> bool {
        matches!(self.exit, Exit::Killed(_) | Exit::Lost | Exit::Code(129..=159))
    }

    /// `subject` is the start of the sentence, such as `useradd`.
    pub fn into_result(self, subject: &str) -> Result<()> {
        let (exit_code, predicate) = match self.exit {
            Exit::Code(0) => return Ok(()),
            Exit::Code(code) => (code, format!("exited with {code}")),
            Exit::Killed(Signal::SIGKILL) => {
                (exit::for_signal(9), "was killed by SIGKILL, perhaps for lack of memory".to_owned())
            }
            Exit::Killed(signal) => (exit::for_signal(signal as i32), format!("was killed by {signal}")),
            Exit::Lost => (exit::FAILURE, "was killed by a signal".to_owned()),
            Exit::TimedOut(limit) => {
                (exit::TIMED_OUT, format!("ran past its timeout of {}", log::format_duration(limit)))
            }
        };
        Err(Failure { output: self.last_lines, ..Failure::with_code(exit_code, format!("{subject} {predicate}")) })
    }
}

pub struct Runner {
    file: LogFile,
    /// Called with the last lines of output when they change.
    on_output: Box<dyn FnMut(Vec<String>)>,
}

impl Runner {
    pub fn new(layout: &Layout, on_output: Box<dyn FnMut(Vec<String>)>) -> Self {
        Self { file: LogFile::new(layout, log::COMMAND_LOG, LOG_MODE), on_output }
    }

    pub fn note(&mut self, message: &str) {
        self.file.line(&format!("P{} ", std::process::id()), Level::Info, message);
    }

    /// Takes the place of the last lines of output, which are shown if the step is cut short.
    pub fn report(&mut self, lines: Vec<String>) {
        (self.on_output)(lines);
    }

    /// Runs one of the machine's tools, which must succeed.
    pub fn require(&mut self, command: Command) -> Result<()> {
        let name = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.tool(command, &mut |_| ())?.into_result(&name)
    }

    /// `on_lines` gets all of the output, masked, a few whole lines at a time.
    pub fn tool(&mut self, command: Command, on_lines: &mut dyn FnMut(&[u8])) -> Result<Finished> {
        let words: Vec<_> =
            [command.get_program()].into_iter().chain(command.get_args()).map(|word| word.to_string_lossy()).collect();
        let title = words.join(" ");
        log::waiting_for(&title);
        self.run_with(command, &title, Options::default(), on_lines)
    }

    pub fn run(&mut self, command: Command, title: &str, options: Options) -> Result<Finished> {
        self.run_with(command, title, options, &mut |_| ())
    }

    fn run_with(
        &mut self,
        mut command: Command,
        title: &str,
        options: Options,
        on_lines: &mut dyn FnMut(&[u8]),
    ) -> Result<Finished> {
        self.note(title);
        let program = command.get_program().to_string_lossy().into_owned();
        let cannot_start = |error: io::Error| Failure::new(format!("cannot start {program}: {error}"));
        let (pipe, writer) = io::pipe().map_err(cannot_start)?;
        let stdout = options.stdout.map_or_else(|| writer.try_clone().map(Stdio::from), |file| Ok(file.into()));
        command.stdout(stdout.map_err(cannot_start)?).stderr(writer).process_group(0);
        let terminal = Terminal::for_command(&mut command);
        // The command may call cfn-init, which looks for this file.
        shared_masks::file();
        log::flush();
        reap_orphans();
        let born_after = Mark::now();
        let child = {
            let mut running = stop::running();
            let id = command.spawn().map_err(cannot_start)?.id();
            *running.group.insert(Pid::from_raw(id.cast_signed()))
        };
        // The command holds our copies of the pipe's writing end.
        drop(command);
        let (output, echo) = (StepOutput::default(), options.echo);
        let mut watch = Watch { runner: self, pipe: Some(pipe), output, echo, on_lines, unreported_since: None };
        let exit = watch.until_exit(child, options.timeout, terminal.as_ref(), options.observer);
        let was_stopped = stop::has_reached_step();
        // A Ctrl-C that reached only the step was meant for the whole run.
        if terminal.is_some_and(|terminal| terminal.take_back(child)) && exit == Exit::Killed(Signal::SIGINT) {
            _ = killpg(getpgrp(), Signal::SIGINT);
        }
        // Any other end spares its daemons: a SIGPIPE, or a `pkill -f` that also hits its own shell, is often ignored.
        if matches!(exit, Exit::Killed(Signal::SIGKILL) | Exit::TimedOut(_)) {
            watch.report();
            stop::end_processes(born_after, Some(child));
        }
        watch.read_late_output(match exit {
            Exit::Code(0) if options.echo => LATE_OUTPUT / 10,
            Exit::Code(0) | Exit::TimedOut(_) => Duration::ZERO,
            _ => LATE_OUTPUT,
        });
        let finished = Finished { exit, last_lines: watch.finish() };
        self.note(&match exit {
            Exit::Code(0) if was_stopped => "Exited with 0 after it was told to stop".to_owned(),
            Exit::Code(0) => "Completed successfully.".to_owned(),
            Exit::Code(code) => format!("Exited with error code {code}"),
            Exit::Killed(signal) => format!("Killed by {signal}"),
            Exit::Lost => "Killed by a signal".to_owned(),
            Exit::TimedOut(_) => "Timed out".to_owned(),
        });
        // A process that was stopped has given no answer, so this waits for the end. One that has done its work
        // all the same must reach the journal, or it would run again.
        if !(finished.succeeded() && !was_stopped && stop::is_requested()) {
            stop::running().group = None;
        }
        Ok(finished)
    }
}

struct Watch<'a> {
    runner: &'a mut Runner,
    /// `None` once every writer has closed it.
    pipe: Option<PipeReader>,
    output: StepOutput,
    echo: bool,
    on_lines: &'a mut dyn FnMut(&[u8]),
    unreported_since: Option<Instant>,
}

impl Watch<'_> {
    fn until_exit(
        &mut self,
        child: Pid,
        timeout: Option<Duration>,
        terminal: Option<&Terminal>,
        mut observer: Option<&mut dyn FnMut(Sign)>,
    ) -> Exit {
        let (started, is_watched) = (Instant::now(), timeout.is_some() || observer.is_some());
        let mut stopped_by = None;
        loop {
            if self.pipe.is_some() {
                self.read(POLL);
            } else if is_watched || stopped_by.is_some() {
                std::thread::sleep(POLL / 10);
            }
            if self.unreported_since.is_some_and(|since| self.pipe.is_none() || since.elapsed() >= POLL) {
                self.report();
            }
            let may_block = self.pipe.is_none() && !is_watched && stopped_by.is_none();
            match (reap(child, if may_block { WaitPidFlag::empty() } else { WaitPidFlag::WNOHANG }), &mut observer) {
                (ChildStatus::Ended(exit), _) => return exit,
                // At the end of a shutdown, systemd stops all processes while it sends them TERM.
                (ChildStatus::Stopped(Signal::SIGSTOP), Some(observer)) if !stop::is_requested() => {
                    observer(Sign::Paused);
                    _ = kill(child, Signal::SIGCONT);
                }
                (ChildStatus::Stopped(signal), _) => stopped_by = Some(signal),
                (ChildStatus::Running, Some(observer)) => observer(Sign::Running),
                (ChildStatus::Running, None) => {}
            }
            stopped_by.take_if(|signal| terminal.is_none_or(|terminal| terminal.resume(child, *signal)));
            if let Some(limit) = timeout.filter(|limit| started.elapsed() >= *limit) {
                return Exit::TimedOut(limit);
            }
        }
    }

    /// Returns whether there was anything to read.
    fn read(&mut self, timeout: Duration) -> bool {
        let Some(pipe) = &mut self.pipe else { return false };
        let timeout = PollTimeout::try_from(timeout).unwrap_or(PollTimeout::ZERO);
        if poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], timeout) != Ok(1) {
            return false;
        }
        let mut buffer = [0; 64 << 10];
        match pipe.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => self.pipe = None,
            Ok(length) => {
                let lines = self.output.take(&buffer[..length], &self.runner.file);
                self.show(&lines);
                self.unreported_since.get_or_insert_with(Instant::now);
            }
        }
        true
    }

    fn show(&mut self, lines: &[u8]) {
        (self.on_lines)(lines);
        if self.echo && !lines.is_empty() {
            log::print(lines);
        }
    }

    fn report(&mut self) {
        if self.unreported_since.take().is_some() {
            let lines = self.output.last_lines();
            log::waiting_for(format!("it to end; its last output is {:?}", lines.last().map_or("", String::as_str)));
            (self.runner.on_output)(lines);
        }
    }

    fn read_late_output(&mut self, timeout: Duration) {
        let until = Instant::now() + timeout;
        while self.pipe.is_some() && Instant::now() < until {
            if !self.read(POLL) {
                self.report();
            }
        }
    }

    fn finish(mut self) -> Vec<String> {
        // Bounded, because a daemon may write without pause. A pipe holds less than this.
        const MOST_READS: usize = 32;
        for _ in 0..MOST_READS {
            if !self.read(Duration::ZERO) {
                break;
            }
        }
        let rest = match self.pipe.take() {
            Some(pipe) => {
                // The relay's lines must come after ours.
                log::flush();
                relay::hand_over(pipe, &self.output.stream, &self.runner.file);
                self.output.stream.unfinished_line()
            }
            None => self.output.finish(&self.runner.file),
        };
        self.show(&rest);
        self.report();
        self.output.last_lines()
    }
}

enum ChildStatus {
    Running,
    Stopped(Signal),
    Ended(Exit),
}

/// Collects the adopted daemons that have died, and says whether there were any. Until then, each is a zombie, which
/// looks alive to `kill -0` and to an init script. Call it only while no child of our own is awaited.
pub fn reap_orphans() -> bool {
    let reaped = || waitpid(None, Some(WaitPidFlag::WNOHANG)).ok()?.pid();
    std::iter::from_fn(reaped).count() > 0
}

/// The child's status. Orphans are reaped too, since a script may wait for a daemon to stop.
fn reap(child: Pid, flags: WaitPidFlag) -> ChildStatus {
    loop {
        let exit = match waitpid(None, Some(flags | WaitPidFlag::WUNTRACED)) {
            Ok(WaitStatus::Exited(pid, code)) if pid == child => Exit::Code(code.try_into().unwrap_or(exit::FAILURE)),
            Ok(WaitStatus::Signaled(pid, signal, _)) if pid == child => Exit::Killed(signal),
            Ok(WaitStatus::Stopped(pid, signal)) if pid == child => return ChildStatus::Stopped(signal),
            Ok(WaitStatus::StillAlive) => return ChildStatus::Running,
            Err(nix::Error::ECHILD) => Exit::Lost,
            Err(nix::Error::EINVAL) if kill(child, None).is_err() => Exit::Lost,
            _ => continue,
        };
        return ChildStatus::Ended(exit);
    }
}
