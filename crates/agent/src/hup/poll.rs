//! One poll of the stack, and the hooks that it triggers.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;

use super::config::{HupConfig, HupHook};
use super::initial::Initial;
use super::state::{Failing, HupState, Prior, SeenByHook};
use super::value::{bare, value_of};
use crate::applied::{self, Snapshot};
use crate::apply::Listener;
use crate::host::machine::MachineId;
use crate::host::process::{Options, Runner};
use crate::host::{accounts, programs, signals};
use crate::journal::pending::{self, PendingWork};
use crate::journal::{self, Lock};
use crate::wiring::Wiring;
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::aws::cloudformation::{self, Detail, Resource};
use cfn_boot_runtime::http::{self, RetryLimit};
use cfn_boot_runtime::{Failure, Layout, OrFail, Result, log};
use cfn_boot_template::hup::{HookTrigger, Watched};

/// The kernel refuses to start a program with a variable of 128 KiB.
const MAX_VARIABLE_BYTES: usize = 120 << 10;
/// An action that is interrupted this often may itself restart cfn-hup, or the machine.
const REPEATED_INTERRUPTIONS: u32 = 2;

/// A hook that cannot be checked or run is logged, and tried again at the next poll.
pub fn poll(config: &HupConfig, wiring: &Wiring) -> Result<()> {
    let layout = &wiring.layout;
    let (is_in_action, is_stopping) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
    handle_signals(is_in_action.clone(), is_stopping.clone()).or_fail(|| "cannot handle signals")?;
    let mut poll = Poll {
        config,
        layout,
        listener: (wiring.listener)(),
        echoes_hooks: wiring.echoes_hooks,
        state: HupState::open(layout)?,
        aws: Aws::through(wiring.transport.clone(), config.access.clone()),
        details: HashMap::new(),
        is_in_action: &is_in_action,
        is_stopping: &is_stopping,
    };
    let hooks = config.hooks()?;
    // Before any action, whose cfn-init would replace the record of the boot.
    hooks.iter().for_each(|hook| poll.set_initial_value(hook));
    if poll.would_be_undone() {
        log::notice("no hook runs until the run that a reboot has interrupted is over; cfn-boot resume continues it");
        return Ok(());
    }
    for hook in hooks.iter().take_while(|_| !is_stopping.load(Ordering::SeqCst)) {
        if let Err(failure) = poll.consider(hook) {
            log::error(failure.during(format!("hook {}", hook.name)));
        }
        is_in_action.store(false, Ordering::SeqCst);
    }
    Ok(())
}

fn handle_signals(is_in_action: Arc<AtomicBool>, is_stopping: Arc<AtomicBool>) -> std::io::Result<()> {
    signals::handle(is_stopping.clone(), move |signal| {
        is_stopping.store(true, Ordering::SeqCst);
        if !is_in_action.load(Ordering::SeqCst) {
            std::process::exit(cfn_boot_runtime::exit::for_signal(signal as i32).into());
        }
    })
}

struct Poll<'a> {
    config: &'a HupConfig,
    layout: &'a Layout,
    listener: Box<dyn Listener>,
    echoes_hooks: bool,
    state: HupState,
    aws: Arc<Aws>,
    /// `None` for a resource that does not exist.
    details: HashMap<String, http::Result<Option<Detail>>>,
    is_in_action: &'a AtomicBool,
    is_stopping: &'a AtomicBool,
}

impl Poll<'_> {
    fn key(&self, hook: &HupHook) -> String {
        format!("{}|{}|{}", self.config.stack, hook.name, hook.path)
    }

    /// Whether a run is about to go on with the metadata from before its reboot, and would undo an update.
    fn would_be_undone(&self) -> bool {
        journal::read(self.layout).ok().flatten().is_some_and(|run| {
            let is_resumed = run.outcome.is_none() && run.boot_id != run.header.boot_id && Lock::is_held(self.layout);
            (run.awaits_resume() || is_resumed) && !MachineId::own(&self.aws).differs_from(&run.machine())
        })
    }

    /// Stores what a new hook compares with: the resource as it was applied, or else as this poll finds it.
    fn set_initial_value(&mut self, hook: &HupHook) {
        let key = self.key(hook);
        if self.state.has(&key) {
            return;
        }
        let Ok(now) = self.describe(&hook.resource).map(Option::unwrap_or_default) else { return };
        let resource = Resource { stack: self.config.stack.clone(), name: hook.resource.clone() };
        let mut snapshots = applied::snapshots_of(&resource, self.layout, &MachineId::own(&self.aws));
        // The other hooks have dealt with the updates so far, and need not have applied every config set.
        if self.state.prior == Prior::Hooks {
            snapshots.drain(..snapshots.len().saturating_sub(1));
        }
        if snapshots.is_empty() && self.state.prior != Prior::Damage {
            snapshots.push(Snapshot::of(&now));
        }
        let initial = Initial::choose(&snapshots, &now, &hook.watched, self.layout).unwrap_or_else(Initial::lost);
        let seen = SeenByHook { initial: Some(initial), ..SeenByHook::default() };
        self.state.set(&key, seen).unwrap_or_else(log::error);
    }

    fn consider(&mut self, hook: &HupHook) -> Result<()> {
        let HupHook { name, resource, path, .. } = hook;
        let detail = self.describe(resource)?.unwrap_or_else(|| {
            let problem = format!("the stack {} has no resource {resource}", self.config.stack);
            log::warn(format!("hook {name}: {problem}; check the logical id in the hook's path"));
            Detail::default()
        });
        if detail.status.ends_with("_IN_PROGRESS") {
            log::debug(format!("Skipping {name}: {resource} is {}", detail.status));
            return Ok(());
        }
        let key = self.key(hook);
        let (mut old, new) = (self.state.get(&key), value_of(&detail, &hook.watched)?);
        // As with AWS's tools, the first value that a hook sees has been added. One run of the action is enough.
        let fires_as_added = hook.triggers.contains(&HookTrigger::Add) && !new.is_null();
        if let Some(initial) = old.initial.take().filter(|_| !fires_as_added) {
            old.value = initial.into_old_value(&detail, &new, &hook.watched);
        }
        if let Some(failed) = old.failing.take_if(|failed| failed.value != new || failed.action != hook.action) {
            old.interruptions = 0;
            // The action may have applied part of its value, so a rollback to the value before is a change too.
            if old.value == new {
                old.value = failed.value;
            }
        }
        let trigger = match (old.value.is_null(), new.is_null()) {
            _ if old.value == new => None,
            (true, _) => Some(HookTrigger::Add),
            (_, true) => Some(HookTrigger::Remove),
            _ => Some(HookTrigger::Update),
        };
        if !trigger.is_some_and(|trigger| hook.triggers.contains(&trigger)) {
            log::debug(format!("No change in path {path} for hook {name}"));
        } else if old.interruptions > 0 && Lock::is_held(self.layout) {
            log::info(format!("The action for {name} was interrupted; it waits for the run in progress"));
            return Ok(());
        } else if old.interruptions >= REPEATED_INTERRUPTIONS
            && old.started.is_some_and(|at| self.has_applied_since(at))
        {
            let what = format!(
                "the action for {name} was interrupted again, perhaps because it restarts cfn-hup or the machine"
            );
            log::warn(format!("{what}; the run that it started has succeeded, so it is not repeated"));
        } else if let Some(failing) = old.failing.as_mut().filter(|failing| failing.polls_to_skip > 0) {
            failing.polls_to_skip -= 1;
            log::warn(format!("hook {name}: its action is not run at this poll; {}", next_try(failing)));
            return self.state.set(&key, old);
        } else {
            self.attempt(hook, old, &new)?;
        }
        self.state.set(&key, SeenByHook { value: new, ..SeenByHook::default() })
    }

    /// The action is stored as interrupted before it starts, and stays so unless it ends by itself.
    fn attempt(&mut self, hook: &HupHook, old: SeenByHook, new: &Value) -> Result<()> {
        self.is_in_action.store(true, Ordering::SeqCst);
        let (key, failing) = (self.key(hook), Failing::after(old.failing.as_ref(), new, &hook.action));
        let interruptions = old.interruptions.saturating_add(1);
        // Each restart of cfn-hup polls at once, and systemd gives up on a unit that starts five times in a row.
        let polls_to_skip = failing.polls_to_skip.max((interruptions > REPEATED_INTERRUPTIONS).into());
        let (started, skipping) = (Some(journal::now()), Failing { polls_to_skip, ..failing.clone() });
        let interrupted = SeenByHook { interruptions, started, failing: Some(skipping), ..old.clone() };
        // If the disk is full, the action may be what frees space.
        _ = self.state.set(&key, interrupted);
        let acted = self.act(hook, &old.value, new);
        if acted.is_err() {
            // A stop signal may reach the action first.
            std::thread::sleep(Duration::from_millis(50));
        }
        if self.is_stopping.load(Ordering::SeqCst) {
            // It may have caught the signal, and exited with 0 halfway.
            return Err(Failure::new("cfn-hup was stopped during its action, which does not count as done"));
        }
        let Err(failure) = acted else {
            log::info(format!("Action for {} succeeded", hook.name));
            return Ok(());
        };
        let failure = failure.during(next_try(&failing));
        let failed = SeenByHook { value: old.value, failing: Some(failing), ..SeenByHook::default() };
        self.state.set(&key, failed).unwrap_or_else(log::error);
        Err(failure)
    }

    /// Whether a `run` or a `cfn-init` has started since that time, and succeeded.
    fn has_applied_since(&self, time: f64) -> bool {
        let run = journal::read(self.layout).ok().flatten();
        let has_init_succeeded = |work: PendingWork| {
            work.last_init.is_some_and(|init| init.at >= time) && work.updates.iter().all(|update| update.at < time)
        };
        run.is_some_and(|run| run.header.at >= time && run.exit_code() == Some(0))
            || pending::read(self.layout).is_ok_and(has_init_succeeded)
    }

    fn describe(&mut self, name: &str) -> http::Result<Option<Detail>> {
        let resource = Resource { stack: self.config.stack.clone(), name: name.to_owned() };
        let describe = || cloudformation::describe(&self.aws, &resource);
        let ask = || match http::block_on(http::retrying("CloudFormation", RetryLimit::Bounded, describe)) {
            Err(error) if error.message.contains(&format!("Resource {name} does not exist")) => Ok(None),
            described => described.map(|detail| Some(detail).filter(|detail| detail.status != "DELETE_COMPLETE")),
        };
        self.details.entry(name.to_owned()).or_insert_with(ask).clone()
    }

    fn act(&self, hook: &HupHook, old: &Value, new: &Value) -> Result<()> {
        log::notice(format!("Running action for {}", hook.name));
        let mut command = match &hook.run_as {
            Some(user) => accounts::shell_as(user, &hook.action)?,
            None => programs::command("/bin/sh", ["-c", &hook.action]),
        };
        let suffix = match hook.watched {
            Watched::LastUpdated => "LAST_UPDATED",
            Watched::PhysicalId => "PHYSICAL_RESOURCE_ID",
            Watched::Metadata(_) => "METADATA",
        };
        for (age, value) in [("OLD", old), ("NEW", new)] {
            let (name, mut text) = (format!("CFN_{age}_{suffix}"), bare(value));
            if text.len() > MAX_VARIABLE_BYTES || text.contains('\0') {
                let why = "as the value does not fit in the environment";
                log::warn(format!("{name} is left empty, {why}; use cfn-get-metadata"));
                text.clear();
            }
            command.env(name, text);
        }
        let (mut runner, title) = (Runner::new(self.layout, Box::new(drop)), format!("Hook {}", hook.name));
        self.listener.action_started(&title);
        let options = Options { echo: self.echoes_hooks, ..Options::default() };
        let ended = runner.run(command, &title, options).and_then(|it| it.into_result("its action"));
        self.listener.action_ended(&title, ended.as_ref().err());
        ended
    }
}

fn next_try(failing: &Failing) -> String {
    let (failures, polls) = (failing.failures, failing.polls_to_skip.saturating_add(1));
    if polls == 1 {
        return "it will be tried again at the next poll".to_owned();
    }
    format!(
        "it has failed {failures} times in a row, so it will be tried again in {polls} polls, or at the next change"
    )
}
