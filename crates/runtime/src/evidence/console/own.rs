//! What cfn-boot writes to the console, and what that says of its runs.
//!
//! It is a format, which `docs/reference/why.md` describes. Instances run older versions than a laptop does, so every
//! form that was released must still be read, such as a failure without its step and exit code.

use std::collections::BTreeMap;

use super::line::{ConsoleLine, LineKind};
use crate::evidence::cause::FailureCause;
use crate::evidence::run_line::{RunEvent, RunId, RunLine, WorkId};
use crate::log::Heartbeat;

pub const PREFIX: &str = "cfn-boot: ";
pub const SUSPENDED: &str = "the run is suspended for a reboot; cfn-boot resume continues it";
const ERROR: &str = "error: ";
const STEP: &str = "  step: ";
const EXIT_CODE: &str = "  exit code: ";
const OUTPUT: &str = "  | ";
const LOG_PATH: &str = "  full output: ";
const INIT_SUCCEEDED: &str = "cfn-init succeeded";

/// On stderr, which is all that shows a hang or a detached run of an early release, or with `--no-console`.
const STILL_RUNNING: &str = " is still running after ";
const DETACHED: [&str; 2] = ["the run continues in cfn-boot-", "the run has not begun: cfn-boot-"];

/// The lines that end a failure on the console.
pub fn trailer(cause: &FailureCause) -> String {
    let step = cause.step.as_ref().map(|step| format!("\n{STEP}{step}"));
    step.into_iter().chain(cause.exit_code.map(|code| format!("\n{EXIT_CODE}{code}"))).collect()
}

/// The line of a cfn-init that has applied these configs, after which their earlier failures no longer count.
pub fn init_succeeded<'a>(configs: impl IntoIterator<Item = &'a str>) -> String {
    let mut configs: Vec<_> = configs.into_iter().map(|name| format!(", config {name:?}")).collect();
    configs.dedup();
    format!("{INIT_SUCCEEDED}{}", configs.concat())
}

pub fn is_part_of_failure(text: &str) -> bool {
    [ERROR, STEP, EXIT_CODE, OUTPUT, LOG_PATH].iter().any(|start| text.starts_with(start))
}

/// Whether the text after `PREFIX` is one of cfn-boot's, and not such as the shell's `cfn-boot: command not found`.
pub fn is_message(text: &str) -> bool {
    is_part_of_failure(text)
        || [Heartbeat::WAITING, INIT_SUCCEEDED, SUSPENDED].iter().any(|start| text.starts_with(start))
        || RunLine::parse(text).is_some()
}

enum Message {
    Error(FailureCause),
    /// With the step that the shutdown interrupted, if it did.
    Suspension(FailureCause),
    Run(RunLine),
    Waiting(String),
    /// With its configs.
    InitSucceeded(String),
    DetachedWithoutId,
}

/// The messages of one boot, each with the index of its first line.
fn messages(lines: &[ConsoleLine]) -> Vec<(usize, Message)> {
    let (mut messages, mut unfinished) = (Vec::new(), None);
    for (index, line) in lines.iter().enumerate() {
        let text = &*line.text;
        let message = if line.is_output() && line.starts_with_any(&DETACHED) {
            Message::DetachedWithoutId
        } else if line.is_output() && is_heartbeat(line) {
            Message::Waiting(text.to_owned())
        } else if line.kind != LineKind::Own {
            continue;
        } else if let Some(message) = text.strip_prefix(ERROR) {
            unfinished = Some(messages.len());
            Message::Error(FailureCause { message: message.to_owned(), ..FailureCause::default() })
        } else if text == SUSPENDED {
            unfinished = Some(messages.len());
            Message::Suspension(FailureCause::default())
        } else if let Some(run_line) = RunLine::parse(text) {
            unfinished = None;
            Message::Run(run_line)
        } else if let Some(waiting) = text.strip_prefix(Heartbeat::WAITING) {
            Message::Waiting(waiting.to_owned())
        } else if let Some(configs) = text.strip_prefix(INIT_SUCCEEDED) {
            unfinished = None;
            Message::InitSucceeded(configs.to_owned())
        } else {
            if unfinished.is_none() && is_part_of_failure(text) {
                // The console begins in the middle of a failure.
                unfinished = Some(messages.len());
                let message = "cfn-boot failed, and the start of its error is no longer on the console".to_owned();
                messages.push((index, Message::Error(FailureCause { message, ..FailureCause::default() })));
            }
            if let Some((_, Message::Error(cause) | Message::Suspension(cause))) =
                unfinished.map(|at| &mut messages[at])
            {
                add_line(cause, text);
            }
            continue;
        };
        messages.push((index, message));
    }
    messages
}

pub fn is_heartbeat(line: &ConsoleLine) -> bool {
    line.text.contains(STILL_RUNNING) && line.starts_with_any(&["config \"", "command \"", "fetching the metadata"])
}

fn add_line(cause: &mut FailureCause, line: &str) {
    if let Some(output) = line.strip_prefix(OUTPUT) {
        cause.output.push(output.to_owned());
    } else if let Some(step) = line.strip_prefix(STEP) {
        cause.step = Some(step.to_owned());
    } else if let Some(code) = line.strip_prefix(EXIT_CODE) {
        cause.exit_code = code.trim().parse().ok();
    } else if !line.starts_with(LOG_PATH) {
        cause.message += if cause.message.is_empty() { "" } else { "\n" };
        cause.message += line;
    }
}

/// The runs that have not ended, which outlive a boot.
#[derive(Default)]
pub struct Runs {
    /// The last event of each, and its boot. An early release gives its run no id.
    open: BTreeMap<Option<RunId>, (RunEvent, usize)>,
    boot: usize,
    pub newest: Option<RunId>,
    /// What the last shutdown interrupted.
    pub interruption: Option<FailureCause>,
    /// A failure that only runs of other work came after. It still stands if one of those is resumed in the next boot.
    outstanding: Option<FailureCause>,
}

/// A failure, with the index of its line.
type Found = (usize, FailureCause);

/// What cfn-boot said in one boot.
#[derive(Default)]
pub struct OwnAccount {
    /// The first failure of a run that no retry got past. Of several tries, the last counts.
    pub run_failure: Option<Found>,
    /// The line of the run that started last.
    current: Option<RunLine>,
    /// The failures of other work than that, while the boot is being read.
    set_aside: Vec<(Option<WorkId>, Found)>,
    /// One that a later run got past. Whoever waited has been told of it all the same.
    pub retried_failure: Option<FailureCause>,
    /// Errors that ended no run, such as those of cfn-init, and that nothing got past.
    errors: Vec<Found>,
    /// The last sign of life, if no outcome has followed it.
    pub waiting: Option<(usize, String)>,
    /// A run began after the last failure of one.
    pub has_begun_again: bool,
    pub has_succeeded: bool,
    /// A run or a cfn-init began or ended, so this boot has run user data or taken its place.
    pub has_outcome: bool,
    /// cfn-boot was there at all.
    pub has_spoken: bool,
}

impl Runs {
    /// Reads the next boot.
    pub fn read(&mut self, lines: &[ConsoleLine]) -> OwnAccount {
        self.boot += 1;
        // The unit says again in each boot that it is queued.
        self.open.retain(|_, (event, _)| *event != RunEvent::Queued);
        let mut account = OwnAccount::default();
        for (index, message) in messages(lines) {
            account.has_spoken = true;
            match message {
                Message::Error(cause) => {
                    if cause.exit_code.is_some() {
                        self.open.remove(&None);
                    }
                    account.add_error(index, cause);
                }
                Message::Suspension(cause) => {
                    self.interruption = Some(cause).filter(|cause| !cause.message.is_empty());
                    self.open_without_id(RunEvent::Suspended);
                }
                Message::DetachedWithoutId => self.open_without_id(RunEvent::Detached),
                Message::Run(line) => {
                    self.take(line);
                    account.take(index, line);
                }
                Message::Waiting(text) => account.waiting = Some((index, text)),
                Message::InitSucceeded(configs) => {
                    account.errors.retain(|(_, error)| config_of(error).is_some_and(|name| !configs.contains(name)));
                    (account.waiting, account.has_outcome) = (None, true);
                }
            }
        }
        let is_only_resumed = account.current.is_none() && account.has_begun_again;
        let carried = self.outstanding.take().filter(|_| is_only_resumed).map(|cause| (0, cause));
        let set_aside = std::mem::take(&mut account.set_aside).into_iter().map(|(_, failure)| failure);
        if let Some(first) = carried.into_iter().chain(set_aside).min_by_key(|(index, _)| *index) {
            self.outstanding = Some(first.1.clone());
            (account.run_failure, account.has_begun_again) = (Some(first), false);
        }
        account
    }

    fn open_without_id(&mut self, event: RunEvent) {
        if self.newest.is_none() {
            self.open.insert(None, (event, self.boot));
        }
    }

    fn take(&mut self, RunLine { run, event, .. }: RunLine) {
        if run != RunId::FIRST_BOOT {
            self.newest = self.newest.max(Some(run));
            self.open.remove(&None);
        }
        if event == RunEvent::Continues {
            self.open.entry(Some(run)).or_insert((RunEvent::Detached, self.boot));
        } else if event.is_open() {
            self.open.insert(Some(run), (event, self.boot));
        } else {
            self.open.remove(&Some(run));
        }
        if event == RunEvent::Resumed {
            self.interruption = None;
        }
    }

    /// The last event of the newest open run. One that a reboot cut off counts as suspended.
    pub fn open_event(&self) -> Option<RunEvent> {
        let is_started = |(event, _): &&(RunEvent, usize)| *event != RunEvent::Queued;
        let (event, boot) = self.open.values().rfind(is_started).or(self.open.values().next())?;
        Some(if *boot < self.boot { RunEvent::Suspended } else { *event })
    }
}

impl OwnAccount {
    fn add_error(&mut self, index: usize, cause: FailureCause) {
        self.waiting = None;
        match &mut self.run_failure {
            _ if cause.exit_code.is_some() => self.fail(index, cause),
            // Such as a signal that could not be sent.
            Some((_, failure)) if !self.has_begun_again => failure.message += &format!("\n{}", cause.message),
            _ => self.errors.push((index, cause)),
        }
    }

    fn fail(&mut self, index: usize, cause: FailureCause) {
        self.errors.clear();
        (self.run_failure, self.has_begun_again, self.has_outcome) = (Some((index, cause)), false, true);
    }

    /// Only a run of the same work is a retry, so the failure of any other is put out of its reach.
    fn start(&mut self, line: RunLine) {
        let before = self.current.replace(line).and_then(|last| last.work);
        self.set_aside.extend(self.run_failure.take().map(|failure| (before, failure)));
        let retried = self.set_aside.iter().position(|(failed, _)| *failed == line.work);
        self.run_failure = retried.map(|at| self.set_aside.remove(at).1);
        self.has_begun_again = true;
    }

    fn take(&mut self, index: usize, line: RunLine) {
        match line.event {
            RunEvent::Queued | RunEvent::Continues => return,
            RunEvent::Dropped | RunEvent::Suspended => {}
            RunEvent::Started => self.start(line),
            RunEvent::Detached | RunEvent::Resumed => self.has_begun_again = true,
            RunEvent::Succeeded => {
                self.errors.clear();
                self.retried_failure = self.run_failure.take().map(|(_, cause)| cause).or(self.retried_failure.take());
                (self.has_succeeded, self.has_outcome) = (true, true);
            }
            RunEvent::Failed(_) if self.run_failure.is_some() && !self.has_begun_again => {}
            RunEvent::Failed(code) => {
                let message = format!("the run failed with exit code {code}, and its cause is not on the console");
                let unknown = (index, FailureCause { message, ..FailureCause::default() });
                let (index, cause) = self.errors.pop().unwrap_or(unknown);
                self.fail(index, FailureCause { exit_code: Some(code), ..cause });
            }
        }
        self.waiting = None;
    }

    /// The first error that ended no run, followed by the later ones.
    pub fn error(&self) -> Option<Found> {
        let ((index, first), later) = self.errors.split_first()?;
        let mut cause = first.clone();
        // The first release and cfn-init write no trailer.
        if let Some((step, rest)) = first.message.split_once(" exited with ") {
            (cause.step, cause.exit_code) = (Some(step.to_owned()), super::leading_number(rest));
        }
        later.iter().for_each(|(_, error)| cause.message += &format!("\n{}", error.message));
        Some((*index, cause))
    }
}

/// As in `config "app"`, if the error is that of a step.
fn config_of(error: &FailureCause) -> Option<&str> {
    let end = error.message.find("\", ").filter(|_| error.message.starts_with("config \""))?;
    Some(&error.message[..=end])
}

/// The step that a sign of life names.
pub fn step_in(waiting: &str) -> Option<&str> {
    waiting.split_once(STILL_RUNNING).map(|(step, _)| step)
}
