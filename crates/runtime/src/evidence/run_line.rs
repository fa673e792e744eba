//! The lines on the console that say where a run stands, such as `cfn-boot: run 1767603600.250 succeeded`.
//!
//! They are a format, which `docs/reference/formats.md` describes. Each names its run, so that neither another run's line nor a
//! step that prints a copy of one can end it. They hold no text from a template, and so no secret.

use std::fmt;

use crate::log;

/// When a run began, in milliseconds since 1970. It stays the same across reboots.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunId(u64);

impl RunId {
    /// Stands for the run of the first-boot unit until that has begun, which is after cloud-init's last line.
    pub const FIRST_BOOT: Self = Self(0);
    const FIRST_BOOT_NAME: &str = "first-boot";

    pub fn started_at(seconds: f64) -> Self {
        Self((seconds * 1000.0) as u64)
    }

    /// The second in which the run began, which its report gives too.
    pub fn second(self) -> i64 {
        (self.0 / 1000).cast_signed()
    }

    fn parse(word: &str) -> Option<Self> {
        if word == Self::FIRST_BOOT_NAME {
            return Some(Self::FIRST_BOOT);
        }
        let (seconds, milliseconds) = word.split_once('.').filter(|(_, fraction)| fraction.len() == 3)?;
        format!("{seconds}{milliseconds}").parse().ok().map(Self)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::FIRST_BOOT => out.write_str(Self::FIRST_BOOT_NAME),
            Self(time) => write!(out, "{}.{:03}", time / 1000, time % 1000),
        }
    }
}

/// A digest of what a run was asked to do. Two runs of one boot have the same if one is a retry of the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WorkId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunEvent {
    /// It will start once cloud-init has finished.
    Queued,
    Started,
    /// The resume unit has it, or will have. Its caller goes on, so cloud-init may finish first.
    Detached,
    /// It goes on after a reboot.
    Suspended,
    Resumed,
    /// cloud-init has finished, and the run has not. What user data printed may have pushed its other lines out.
    Continues,
    /// It has no outcome and will get none: a new run has taken its place, or there was nothing to do.
    Dropped,
    Succeeded,
    /// With the exit code. The cause is in the `error:` lines before it.
    Failed(u8),
}

const FAILED: &str = "failed with exit code ";

impl RunEvent {
    const WITHOUT_CODE: [Self; 8] = [
        Self::Queued,
        Self::Started,
        Self::Detached,
        Self::Suspended,
        Self::Resumed,
        Self::Continues,
        Self::Dropped,
        Self::Succeeded,
    ];

    /// Whether the run has yet to end after it.
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Dropped | Self::Succeeded | Self::Failed(_))
    }

    fn words(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Started => "started",
            Self::Detached => "detached",
            Self::Suspended => "suspended",
            Self::Resumed => "resumed",
            Self::Continues => "continues",
            Self::Dropped => "dropped",
            Self::Succeeded => "succeeded",
            Self::Failed(_) => FAILED,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RunLine {
    pub run: RunId,
    pub event: RunEvent,
    /// Only the line of the start has it.
    pub work: Option<WorkId>,
}

impl RunLine {
    /// Reads what follows `cfn-boot: `.
    pub fn parse(text: &str) -> Option<Self> {
        let (run, words) = text.trim_end().strip_prefix("run ")?.split_once(' ')?;
        let (run, work) = match run.split_once('/') {
            Some((run, work)) => (run, Some(WorkId(u32::from_str_radix(work, 16).ok()?))),
            None => (run, None),
        };
        let event = match words.strip_prefix(FAILED) {
            Some(code) => RunEvent::Failed(code.parse().ok().filter(|code| *code != 0)?),
            None => RunEvent::WITHOUT_CODE.into_iter().find(|event| event.words() == words)?,
        };
        Some(Self { run: RunId::parse(run)?, event, work })
    }

    pub fn write_to_console(self) {
        log::console_status(&self.to_string());
    }
}

impl fmt::Display for RunLine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let work = self.work.map(|WorkId(digest)| format!("/{digest:08x}")).unwrap_or_default();
        write!(out, "run {}{work} {}", self.run, self.event.words())?;
        match self.event {
            RunEvent::Failed(code) => write!(out, "{code}"),
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_written_form_is_read() {
        let run = RunId::started_at(1_767_603_600.025_5);
        assert_eq!(
            RunLine { run, event: RunEvent::Failed(7), work: None }.to_string(),
            "run 1767603600.025 failed with exit code 7"
        );
        for event in RunEvent::WITHOUT_CODE.into_iter().chain([RunEvent::Failed(124)]) {
            let line = RunLine { run, event, work: None };
            assert_eq!(RunLine::parse(&format!("{line}\r")), Some(line));
        }
        let start = RunLine { run, event: RunEvent::Started, work: Some(WorkId(0xbeef)) };
        assert_eq!(start.to_string(), "run 1767603600.025/0000beef started");
        assert_eq!(RunLine::parse(&start.to_string()), Some(start));
    }

    #[test]
    fn a_line_that_is_only_similar_is_not_read() {
        for text in [
            "run succeeded",
            "run 1.5 succeeded",
            "run 1.500 succeeded, or so",
            "run 1.500 succeed",
            "run 1.500 failed with exit code 0",
            "  | run 1.500 succeeded",
        ] {
            assert_eq!(RunLine::parse(text), None, "{text}");
        }
    }
}
