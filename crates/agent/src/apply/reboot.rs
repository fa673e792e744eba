//! Tells whether a command with `waitAfterCompletion: forever` has asked for its reboot. Only then is it done
//! without an exit code; a power loss, or a reboot that someone else started, makes it run again.

use std::collections::{BTreeMap, BTreeSet};
use std::process;
use std::time::{Duration, Instant};

use super::context::{Listener, StepContext};
use super::scripts::{self, ScriptFile};
use crate::host::process::{Finished, Options, Sign};
use crate::host::shutdown::ShutdownWatch;
use crate::journal::Record;
use cfn_boot_runtime::Result;
use cfn_boot_template::model::{Command, Program};
use cfn_boot_template::shell::{Invocation, When};

/// Goes before a request. It expands to no word, and stops the shell until the journal has the request.
const PAUSE: &str = "$(kill -STOP $$) ";
const POLL: Duration = Duration::from_millis(500);

/// What shows that the command has asked.
#[derive(Debug, PartialEq)]
enum RebootEvidence {
    /// The shell pauses just before it asks, since it runs this in place of the command's text.
    Pause(Program),
    /// A shutdown begins while it runs. The request is where no pause can be put, as in a script file.
    Shutdown,
    /// Another boot follows. Such a request is forced, and so leaves no other trace.
    NextBoot,
    /// Nothing in its text asks, so only its exit code counts.
    None,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum RebootRequest {
    Reboot,
    ForcedReboot,
    PowerOff,
    /// `shutdown` with a time. The command may have work left to do until then.
    Scheduled,
}

/// Keeps the journal's record of the request up to date while the command runs.
pub struct RebootWatch {
    step: usize,
    evidence: RebootEvidence,
    has_asked: bool,
    looked_at: Instant,
}

impl RebootWatch {
    pub fn new(command: &Command, step: usize) -> Self {
        Self { step, evidence: evidence_for(command), has_asked: false, looked_at: Instant::now() }
    }

    /// What to run in place of `written`.
    pub fn program<'a>(&'a self, written: &'a Program) -> &'a Program {
        if let RebootEvidence::Pause(program) = &self.evidence { program } else { written }
    }

    /// One try of the command.
    pub fn run(
        &mut self,
        process: process::Command,
        title: &str,
        options: Options,
        context: &mut StepContext,
    ) -> Result<Finished> {
        match self.evidence {
            RebootEvidence::NextBoot => self.record_request(context.listener),
            RebootEvidence::Shutdown => context.listener.record(Record::MayReboot { step: self.step }),
            RebootEvidence::Pause(_) | RebootEvidence::None => {}
        }
        let mut observer = |sign| self.observe(sign, &context.shutdown, context.listener);
        let options = Options { observer: Some(&mut observer), ..options };
        let finished = context.runner.run(process, title, options);
        if !finished.as_ref().is_ok_and(|finished| finished.succeeded() || finished.was_killed()) {
            self.withdraw(context.listener);
        }
        finished
    }

    fn observe(&mut self, sign: Sign, shutdown: &ShutdownWatch, listener: &mut dyn Listener) {
        match (&self.evidence, sign) {
            (RebootEvidence::Pause(_), Sign::Paused) => self.record_request(listener),
            // Under cloud-init, the shutdown sends no signal until its very end.
            (RebootEvidence::Shutdown, Sign::Running) if !self.has_asked && self.looked_at.elapsed() >= POLL => {
                if shutdown.has_begun() {
                    self.record_request(listener);
                }
                self.looked_at = Instant::now();
            }
            _ => {}
        }
    }

    pub fn record_request(&mut self, listener: &mut dyn Listener) {
        if !std::mem::replace(&mut self.has_asked, true) {
            listener.record(Record::Rebooting { step: self.step });
            listener.sync();
        }
    }

    /// Takes back the request of a try that has failed by itself, so that no later reboot makes it count as done.
    fn withdraw(&mut self, listener: &mut dyn Listener) {
        self.has_asked = false;
        listener.record(Record::StepStarted { step: self.step });
        listener.sync();
    }
}

pub fn asks_for_power_off(command: &Command) -> bool {
    scripts::of(command).iter().flat_map(requests_in).any(|(_, request)| request == RebootRequest::PowerOff)
}

fn evidence_for(command: &Command) -> RebootEvidence {
    let scripts = scripts::of(command);
    // Under `runas`, the shell is not this process's child.
    let is_own_shell = matches!(command.program, Some(Program::Shell(_))) && command.run_as.is_none();
    if let Some(text) = scripts.first().filter(|_| is_own_shell).and_then(with_pauses) {
        RebootEvidence::Pause(Program::Shell(text))
    } else if scripts.iter().flat_map(requests_in).any(|(_, request)| request == RebootRequest::ForcedReboot) {
        RebootEvidence::NextBoot
    } else if scripts.iter().any(may_ask) {
        RebootEvidence::Shutdown
    } else {
        RebootEvidence::None
    }
}

fn may_ask(script: &ScriptFile) -> bool {
    const WORDS: [&str; 4] = ["reboot", "Reboot", "shutdown", "kexec"];
    /// These only talk of a reboot, as in a message or in the name of a file.
    const HARMLESS: [&str; 10] = ["echo", "printf", "logger", "[", "[[", "test", "touch", "rm", "cat", "grep"];
    let count =
        |text: &str| text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| WORDS.contains(word)).count();
    let harmless: BTreeMap<_, usize> = (script.invocations.iter())
        .filter(|invocation| HARMLESS.contains(&invocation.program()))
        .map(|invocation| (invocation.offset(), invocation.words.iter().map(|word| count(&word.text)).sum()))
        .collect();
    let mentions: usize = script.text.lines().filter(|line| !line.trim_start().starts_with('#')).map(count).sum();
    requests_in(script).next().is_some() || mentions > harmless.values().sum()
}

/// The text with a pause before each request. `None` if there is none, or one that the shell does not itself wait for.
fn with_pauses(script: &ScriptFile) -> Option<String> {
    let place = |(invocation, request): (&Invocation, RebootRequest)| {
        let is_elsewhere = invocation.is_in_subshell || invocation.is_background || invocation.has_input;
        let (before, rest) = script.text.split_at_checked(invocation.offset())?;
        let is_as_written = rest.starts_with(&invocation.words.first()?.text)
            && before.chars().next_back().is_none_or(|last| " \t\n;&|)".contains(last));
        (request != RebootRequest::Scheduled && invocation.when != When::InTrap && !is_elsewhere && is_as_written)
            .then_some(before.len())
    };
    let places: BTreeSet<_> = requests_in(script).map(place).collect::<Option<_>>()?;
    let mut text = script.text.clone();
    places.iter().rev().for_each(|place| text.insert_str(*place, PAUSE));
    (!places.is_empty()).then_some(text)
}

fn requests_in(script: &ScriptFile) -> impl Iterator<Item = (&Invocation, RebootRequest)> {
    script.invocations.iter().filter_map(|invocation| Some((invocation, request_of(invocation)?)))
}

fn request_of(invocation: &Invocation) -> Option<RebootRequest> {
    let has = |letter, flag| invocation.has_short(letter) || invocation.has(&[flag]);
    let reboot = if has('f', "--force") { RebootRequest::ForcedReboot } else { RebootRequest::Reboot };
    let mut paths = invocation.outputs.iter().map(|output| &output.path).chain(invocation.operands());
    match (invocation.program(), invocation.operand(0)) {
        _ if invocation.is_function => None,
        ("reboot", _) | ("systemctl", "reboot" | "kexec") | ("init" | "telinit", "6") => Some(reboot),
        ("systemctl", "start" | "isolate") if invocation.has(&["reboot.target"]) => Some(reboot),
        ("poweroff" | "halt", _) | ("systemctl", "poweroff" | "halt") | ("init" | "telinit", "0") => {
            Some(RebootRequest::PowerOff)
        }
        ("shutdown", _) if has('c', "--show") || has('k', "--help") => None,
        ("shutdown", _) if !invocation.has(&["now", "+0", "0"]) => Some(RebootRequest::Scheduled),
        ("shutdown", _) => Some(if has('r', "--reboot") { RebootRequest::Reboot } else { RebootRequest::PowerOff }),
        ("kexec", _) if has('e', "--exec") => Some(RebootRequest::ForcedReboot),
        // The other letters sync or remount, and often come first.
        ("echo" | "printf", letter) if letter != "b" => None,
        _ => paths.any(|path| path.text == "/proc/sysrq-trigger").then_some(RebootRequest::ForcedReboot),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn evidence(script: &str) -> RebootEvidence {
        evidence_for(&Command { program: Some(Program::Shell(script.to_owned())), ..Command::default() })
    }

    #[test]
    fn the_shell_pauses_before_each_request_of_its_own() {
        for marked in [
            "yum -y update && ^reboot",
            "sudo ^/sbin/shutdown -r now 'for the kernel'",
            "if true; then ^systemctl reboot -ff; else A=1 ^init 6; fi",
            "again() { ^reboot; }; again; again",
            "echo s >/proc/sysrq-trigger; ^echo b >/proc/sysrq-trigger",
        ] {
            let paused = Program::Shell(marked.replace('^', PAUSE));
            assert_eq!(evidence(&marked.replace('^', "")), RebootEvidence::Pause(paused));
        }
    }

    #[test]
    fn other_requests_are_known_by_what_follows_them() {
        for (script, expected) in [
            ("(sleep 1; reboot) & sleep 60", RebootEvidence::Shutdown),
            ("bash -c 'true; reboot'", RebootEvidence::Shutdown),
            ("shutdown -r +1; sleep 90", RebootEvidence::Shutdown),
            ("python3 -c 'import os; os.system(\"reboot\")'", RebootEvidence::Shutdown),
            ("bash -c 'sync; reboot -f'", RebootEvidence::NextBoot),
            ("echo b | tee /proc/sysrq-trigger", RebootEvidence::NextBoot),
            ("# reboot\necho a reboot follows; test -e /run/reboot-required; upgrade", RebootEvidence::None),
            ("rm -f /tmp/a; yum -y update", RebootEvidence::None),
        ] {
            assert_eq!(evidence(script), expected, "{script}");
        }
    }
}
