//! The process that fetches and applies. Whatever happens to it, the supervisor still signals.

use std::io::{PipeReader, Read};
use std::sync::Arc;

use nix::sys::signal::Signal;
use nix::unistd::{Pid, getppid};

use super::channel::{EventSender, WorkerEvent};
use super::remote_log::RemoteLog;
use super::warm_pool;
use crate::applied;
use crate::apply::{self, Caller, End, Listener};
use crate::host::process;
use crate::host::tree::Mark;
use crate::journal::pending::Keeper;
use crate::journal::{Journal, Planned, Record, Request, Run, StackTarget};
use crate::signal::TargetKind;
use crate::wiring::Wiring;
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::imds::Need;
use cfn_boot_runtime::http::{self, Cause};
use cfn_boot_runtime::log::{self, Heartbeat};
use cfn_boot_runtime::origin::{Finder, Found, Origin};
use cfn_boot_runtime::{Failure, Result, diagnosis, exit};
use cfn_boot_template::plan::Plan;

/// It writes the journal itself, so that a record does not wait on another process.
struct Worker<'a> {
    request: &'a Request,
    aws: &'a Arc<Aws>,
    wiring: &'a Wiring,
    journal: &'a mut Journal,
    supervisor: EventSender,
    /// The run as it stands, which the supervisor's copy follows.
    run: Run,
}

impl Listener for Worker<'_> {
    fn record(&mut self, mut record: Record) {
        if let Some(fingerprints) = log::unsaved_masks() {
            let masks = Record::Masks { fingerprints };
            self.journal.append(&masks);
            self.run.take(masks);
        }
        let may_repeat = |step| self.run.label(step).is_some_and(|label| label.section.is_safe_to_repeat());
        match record {
            Record::StepStarted { step } | Record::StepFinished { step, .. } if may_repeat(step) => {
                self.journal.append_soon(&record)
            }
            _ => self.journal.append(&record),
        }
        self.run.take(record.clone());
        match &mut record {
            Record::Planned(planned) => planned.metadata = None,
            Record::StepFinished { step, result, seconds } => {
                self.run.label(*step).into_iter().for_each(|label| apply::show_step(label, *result, *seconds))
            }
            _ => {}
        }
        self.supervisor.send(&WorkerEvent::Recorded(record));
    }

    fn sync(&mut self) {
        self.journal.sync();
    }

    fn step_marked(&mut self, mark: Mark) {
        self.supervisor.send(&WorkerEvent::Marked(mark));
    }

    fn output_handler(&self) -> Box<dyn FnMut(Vec<String>)> {
        let supervisor = self.supervisor.clone();
        Box::new(move |lines| supervisor.send(&WorkerEvent::Output(lines)))
    }
}

/// The worker's ties to its supervisor.
pub struct Parent {
    pub pid: Pid,
    pub events: EventSender,
    /// Is closed once the supervisor holds all that it needs to signal.
    pub ready: PipeReader,
}

pub fn work(run: &Run, journal: &mut Journal, wiring: &Wiring, parent: Parent) -> u8 {
    let Parent { pid: parent, events: supervisor, ready } = parent;
    _ = nix::sys::prctl::set_pdeathsig(Signal::SIGTERM);
    let Some(request) = run.request().filter(|_| getppid() == parent) else { return exit::FAILURE };
    if RemoteLog::is_wanted(request) {
        let supervisor = supervisor.clone();
        log::tap(move |text| supervisor.send(&WorkerEvent::Logged(text)));
    }
    let on_panic = supervisor.clone();
    std::panic::set_hook(Box::new(move |panic| {
        let message = log::masked(&format!("cfn-boot has a bug; please report it: {panic}"));
        on_panic.send(&WorkerEvent::Ended(Err(Failure::new(message))));
        std::process::exit(exit::FAILURE.into());
    }));
    let on_waiting = supervisor.clone();
    Heartbeat::listen(move |what| on_waiting.send(&WorkerEvent::WaitingFor(what)));
    let aws = Aws::through(wiring.transport.clone(), request.access.clone());
    let mut worker = Worker { request, aws: &aws, wiring, journal, supervisor: supervisor.clone(), run: run.clone() };
    let ended = process::end_steps_on_signal().and_then(|()| perform(run, &mut worker, ready));
    journal.flush();
    let ended = ended.map_err(|failure| log::masked_failure(diagnosis::explained(failure, &aws)));
    supervisor.send(&WorkerEvent::Ended(ended));
    0
}

fn perform(run: &Run, worker: &mut Worker, mut ready: PipeReader) -> Result<End> {
    let Worker { request, aws, wiring, .. } = *worker;
    let layout = &wiring.layout;
    run.masks.iter().for_each(|fingerprints| log::load_masks(fingerprints));
    apply::banner("Starting build");
    let mut applied = applied::Recorder::new(layout);
    let plan = match &run.planned {
        Some(planned) => stored_plan(planned, request)?,
        None => new_plan(worker, &mut applied)?,
    };
    let start = run.starting_point();
    if start.step > 0 {
        log::notice(format!("resuming after {} of {} steps", start.step, plan.steps.len()));
    }
    _ = ready.read_to_end(&mut Vec::new());
    let update = warm_pool::record::begin(aws, &worker.run, request, &plan, layout)?;
    warm_pool::recheck::before_steps(run, &plan, layout)?;
    let keeper = Keeper::new(layout);
    let ended = apply::run_and_record(&plan, &start, aws, applied, worker, Caller::Run, wiring);
    drop(keeper);
    let end = ended.map_err(|failed| failed.failure)?;
    if end == End::Completed {
        warm_pool::recheck::after_steps(run, aws, wiring)?;
        warm_pool::record::succeeded(aws, &worker.run, request, &plan, update, layout);
        apply::ecs::require_no_hold(request, layout)?;
    }
    Ok(end)
}

fn new_plan(worker: &mut Worker, applied: &mut applied::Recorder) -> Result<Plan> {
    let Worker { request, aws, wiring, .. } = *worker;
    let _heartbeat = Heartbeat::start("fetching the metadata");
    let targets = request.targets();
    let uses_instance =
        !targets.is_empty() || matches!(request.origin, Origin::Automatic | Origin::Stack | Origin::UserData);
    if matches!(request.origin, Origin::Automatic | Origin::Stack) {
        // While IMDS is asked. Without the thread, the first connection reads the certificates.
        _ = cfn_boot_runtime::threads::spawn(http::trust::preload);
    }
    let instance = uses_instance.then(|| http::block_on(aws.imds.instance(Need::Optional)).ok()).flatten();
    if let Some(instance) = instance {
        worker.record(Record::Identified { instance_id: instance.id.clone() });
    }
    // A command alone needs no stack, unless the stack is to be signalled.
    let is_stack_optional =
        request.origin == Origin::Automatic && !request.command.is_empty() && !targets.contains(&TargetKind::Stack);
    let finder = Finder::new(aws, request.stack.as_deref(), &request.selection);
    let finder = if is_stack_optional { finder } else { finder.waiting(request.lag_timeout()) };
    let found = finder.find(&request.origin);
    if let Some(found_later) = aws.imds.identity().instance.filter(|_| instance.is_none()) {
        worker.record(Record::Identified { instance_id: found_later.id });
    }
    worker.supervisor.send(&WorkerEvent::Identity(aws.imds.identity()));
    if let Some(resource) = finder.takes_no_signal() {
        worker.supervisor.send(&WorkerEvent::TakesNoSignal(resource.clone()));
    }

    let in_document = found.as_ref().ok().and_then(|found| found.loaded.resource.as_deref());
    let target = match StackTarget::of(request) {
        StackTarget::Unknown => http::block_on(StackTarget::resolve(request, &finder, in_document)),
        known => Ok(known),
    };
    match &target {
        Ok(target) => target.to_record().into_iter().for_each(|record| worker.record(record)),
        Err(error) if error.cause == Cause::Final => {
            worker.supervisor.send(&WorkerEvent::Unresolvable(log::masked(&error.message)))
        }
        Err(_) => {}
    }
    let has_no_stack = || {
        http::block_on(finder.reads_stack(&request.origin))
            .map_or(true, |reads| reads && http::block_on(finder.own()).is_err())
    };
    let found = match found {
        Err(failure) if is_stack_optional && has_no_stack() => {
            log::notice(format!("no metadata is applied, only the command: {failure}"));
            Found::delivered(None, None, &[])
        }
        found => found?,
    };
    target?;
    if request.command.is_empty() {
        found.require_metadata()?;
    }
    let mut plan = apply::checked_plan(&found, Caller::Run, &mut |finding, line| wiring.warn(finding, line))?;
    plan.add_command_line(&request.command);
    applied.set_origin(&found);
    apply::keep_metadata_copy(&found.loaded.resolved.metadata, Caller::Run, &wiring.layout);
    worker.record(Record::Planned(Planned::of(&plan, found.loaded)));
    Ok(plan)
}

/// The plan in the journal. The metadata is not fetched again: it may have changed since the finished steps ran.
fn stored_plan(planned: &Planned, request: &Request) -> Result<Plan> {
    if request.command_has_input {
        // It would read nothing, and a shell would call that success.
        let why = "the run was interrupted, and the input of the command after -- is gone; give it a script file";
        return Err(Failure::new(why));
    }
    planned.to_plan(&request.command)
}
