//! What happened in a rehearsal, gathered from the files that its processes wrote.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::cloud_init::Actions;
use super::cloud_init::run::{self, ScriptEvent};
use super::programs;
use super::service::{self, AwsEvent};
use crate::shared::{NOTES, Note, read};
use cfn_boot_agent::journal::{self, StepResult};
use cfn_boot_agent::signal::TargetKind;
use cfn_boot_analysis::read::Waiter;
use cfn_boot_runtime::Failure;
use cfn_boot_template::plan::Label;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(u8),
    TimedOut(Duration),
    PoweredOff,
    /// The signal was sent, and user data had not ended this much later.
    StillRunning(Duration),
    /// With the number of boots.
    KeptRebooting(usize),
    /// The machine did not come up after a reboot.
    DidNotBoot,
}

impl Ending {
    pub fn leaves_it_running(self) -> bool {
        matches!(self, Self::Exited(_) | Self::StillRunning(_))
    }
}

pub struct ObservedStep {
    pub label: Label,
    pub result: StepResult,
    pub seconds: f64,
    /// Whether a shutdown came before its end.
    was_cut_off: bool,
}

pub struct ObservedScript {
    /// Its name, with the line at which it ended if that is known.
    pub place: String,
    pub failure: Option<Failure>,
    pub has_ended: bool,
    /// The places of the commands that failed without the script looking at that, with their exit codes.
    pub unchecked: Vec<(String, u8)>,
}

pub struct Observed {
    /// Seconds since 1970.
    pub started: f64,
    pub finished: f64,
    pub ending: Ending,
    /// Those of all plans, in the order in which the plans began.
    pub steps: Vec<ObservedStep>,
    /// The last step that failed, by its place in `steps`.
    pub failed: Option<(usize, Failure)>,
    pub omitted_steps: Vec<(Label, String)>,
    pub owners_not_set: usize,
    pub scripts: Vec<ObservedScript>,
    pub calls: Vec<String>,
    pub requests: Vec<AwsEvent>,
    /// Those that are not about steps.
    pub notes: Vec<Note>,
    pub unknown_services: BTreeSet<String>,
    /// With its name.
    pub dead_service: Option<(String, Failure)>,
    /// What the supervisor found in the sandbox afterwards.
    pub warnings: Vec<String>,
    /// The files of `cfn-boot install` that it found there.
    pub installed: Vec<PathBuf>,
}

impl Observed {
    /// The files that it is read from.
    pub const FILES: [&str; 4] = [programs::CALLS, service::EVENTS, run::EVENTS, NOTES];

    /// `shared` is the rehearsal's directory.
    pub fn read(shared: &Path, ending: Ending, actions: Option<&Actions>, started: f64) -> Self {
        let mut observed = Self {
            started,
            finished: journal::now(),
            ending,
            steps: Vec::new(),
            failed: None,
            omitted_steps: Vec::new(),
            owners_not_set: 0,
            scripts: scripts(shared, actions),
            calls: programs::calls(shared),
            requests: read(&shared.join(service::EVENTS)),
            notes: Vec::new(),
            unknown_services: BTreeSet::new(),
            dead_service: None,
            warnings: Vec::new(),
            installed: Vec::new(),
        };
        let mut starts = HashMap::new();
        read(&shared.join(NOTES)).into_iter().for_each(|note| observed.take(note, &mut starts));
        observed
    }

    /// `starts` has, for each process, the place in `steps` at which its plan begins.
    fn take(&mut self, note: Note, starts: &mut HashMap<u32, usize>) {
        let place = |process, step: usize| starts.get(&process).map(|start| start + step);
        match note {
            Note::PlanBegan { process, steps, first } => {
                let is_same = |known: &[ObservedStep]| known.iter().map(|step| &step.label).eq(&steps);
                let resumed = (first > 0).then(|| self.steps.windows(steps.len().max(1)).rposition(is_same)).flatten();
                let start = resumed.unwrap_or(self.steps.len());
                if resumed.is_none() {
                    let not_run =
                        |label| ObservedStep { label, result: StepResult::NotRun, seconds: 0.0, was_cut_off: false };
                    self.steps.extend(steps.into_iter().map(not_run));
                }
                // The step that started the reboot may have had no time to end.
                let done = self.steps.iter_mut().skip(start).take(first);
                done.filter(|step| matches!(step.result, StepResult::NotRun | StepResult::Failed))
                    .for_each(|step| step.result = StepResult::Changed);
                self.failed.take_if(|(step, _)| resumed.is_some() && *step >= start);
                starts.insert(process, start);
                // From here on, its steps say how it went.
                self.notes.push(Note::InitEnded { process, failure: None });
            }
            Note::ShuttingDown => {
                self.steps.iter_mut().for_each(|step| step.was_cut_off |= step.result == StepResult::NotRun);
            }
            Note::StepFinished { process, step, result, seconds } => {
                if let Some(step) = place(process, step).and_then(|place| self.steps.get_mut(place)) {
                    (step.result, step.seconds) = (result, seconds);
                }
            }
            Note::StepFailed { process, step, failure } => {
                if let Some(place) = place(process, step).filter(|place| *place < self.steps.len()) {
                    self.steps[place].result = StepResult::Failed;
                    self.failed = Some((place, failure));
                }
            }
            Note::Omitted { label, what } => self.omitted_steps.push((label, what)),
            Note::NoSuchService(name) => _ = self.unknown_services.insert(name),
            Note::DeadService { name, failure } => self.dead_service = Some((name, failure)),
            Note::OwnerNotSet => self.owners_not_set += 1,
            other => self.notes.push(other),
        }
    }

    pub fn signals_to(&self, kind: TargetKind, name: &str) -> usize {
        self.signals().filter(|signal| signal.kind == kind && signal.name == name).count()
    }

    /// A handle that is not a plain `Ref` may be any that got a signal.
    pub fn has_signalled(&self, condition: &Waiter) -> bool {
        let is_for_it = |name: &String| condition.handle.as_ref().is_none_or(|handle| handle == name);
        self.signals().any(|signal| signal.kind == TargetKind::WaitHandle && is_for_it(&signal.name))
    }

    /// Those that `--region` has named inside the sandbox.
    pub fn regions_other_than<'a>(&'a self, own: &'a str) -> impl Iterator<Item = &'a str> {
        let regions =
            self.notes.iter().filter_map(|note| if let Note::Region(name) = note { Some(&**name) } else { None });
        regions.filter(move |region| *region != own)
    }

    pub fn has_run(&self, action: &str) -> bool {
        self.notes.iter().any(|note| matches!(note, Note::ActionBegan(name) if name == action))
    }

    /// The steps with this result that no later attempt has got past, with their places in `steps`.
    pub fn left_as(&self, result: StepResult) -> impl DoubleEndedIterator<Item = (usize, &Label)> {
        let steps = self.steps.iter().enumerate().filter(move |(index, step)| {
            let is_done = |later: &ObservedStep| match later.result {
                StepResult::Failed | StepResult::NotRun => false,
                // Its test may only have found what the failed attempt left behind.
                StepResult::Skipped => result != StepResult::Failed || step.was_cut_off,
                StepResult::Changed | StepResult::Unchanged | StepResult::Ignored => true,
            };
            step.result == result
                && !self.steps[*index..].iter().any(|later| later.label == step.label && is_done(later))
        });
        steps.map(|(index, step)| (index, &step.label))
    }

    /// Why a cfn-init did not get to its steps, unless the same command line did so later.
    pub fn failed_init(&self) -> Option<Failure> {
        let mut early: Vec<(u32, u64, Failure)> = Vec::new();
        for note in &self.notes {
            match note {
                Note::InitBegan { process, call } => {
                    early.retain(|(_, other, _)| other != call);
                    early.push((*process, *call, Failure::new("it was stopped before its first step")));
                }
                Note::InitEnded { process, failure } => {
                    match (early.iter().rposition(|it| it.0 == *process), failure) {
                        (Some(index), Some(failure)) => early[index].2 = failure.clone(),
                        (Some(index), None) => _ = early.remove(index),
                        (None, _) => {}
                    }
                }
                _ => {}
            }
        }
        early.pop().map(|(.., failure)| failure.during("cfn-init"))
    }

    pub fn failed_step(&self) -> Option<&Label> {
        self.failed.as_ref().map(|(step, _)| &self.steps[*step].label)
    }

    /// The services that faked calls would have started.
    pub fn services(&self) -> BTreeSet<String> {
        self.calls.iter().flat_map(|call| programs::services_in(call)).map(str::to_owned).collect()
    }

    pub fn signals(&self) -> impl Iterator<Item = &service::ReceivedSignal> {
        self.requests.iter().filter_map(|event| if let AwsEvent::Signal(signal) = event { Some(signal) } else { None })
    }
}

fn scripts(shared: &Path, actions: Option<&Actions>) -> Vec<ObservedScript> {
    let all = || actions.into_iter().flat_map(|it| [&it.early, &it.per_boot, &it.scripts]).flatten();
    let (mut scripts, mut current) = (Vec::<ObservedScript>::new(), None);
    for event in read(&shared.join(run::EVENTS)) {
        match event {
            ScriptEvent::Began(place) => {
                current = all().find(|script| script.name == place);
                scripts.push(ObservedScript { place, failure: None, has_ended: false, unchecked: Vec::new() });
            }
            ScriptEvent::Ended { place, failure } => {
                let unchecked = scripts.pop_if(|last| !last.has_ended).map(|last| last.unchecked).unwrap_or_default();
                scripts.push(ObservedScript { place, failure, has_ended: true, unchecked });
            }
            ScriptEvent::Unchecked { line, exit_code } => {
                if let Some((last, script)) = scripts.last_mut().zip(current) {
                    last.unchecked.push((run::place_at(script, Some(line)), exit_code));
                }
            }
        }
    }
    if let Some((last, script)) = scripts.last_mut().filter(|last| !last.has_ended).zip(current) {
        last.place = run::place_in(script, shared);
    }
    scripts
}
