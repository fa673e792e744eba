//! `cfn-boot status`.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::cli::flags::StatusFlags;
use cfn_boot_agent::host::machine::MachineId;
use cfn_boot_agent::host::systemd::{self, UnitStatus};
use cfn_boot_agent::host::units::RESUME;
use cfn_boot_agent::journal::pending::{self, PendingUpdate, PendingWork};
use cfn_boot_agent::journal::{self, Lock, Receipt, Run, RunStatus, StepResult, StepStatus};
use cfn_boot_runtime::{Failure, Layout, Result, exit, log};

const SLOWEST_SHOWN: usize = 3;
/// How long `--wait` gives the resume unit to start, as after a reboot.
const START_TIMEOUT: Duration = Duration::from_secs(10);

pub fn main(flags: &StatusFlags, layout: &Layout) -> Result<u8> {
    if flags.wait {
        await_end(layout)?;
    }
    let (run, work) = (journal::read(layout)?, pending::read_or_warn(layout));
    let failures = work.failures_after(run.as_ref(), layout);
    let Some(run) = run else {
        let advice = if nix::unistd::geteuid().is_root() { "" } else { "; a boot's run is shown to root only" };
        let lines: String = failures.iter().map(|failed| format!("\n{}", describe_failure(failed))).collect();
        return Err(Failure::new(format!("no run is recorded in {}{advice}{lines}", layout.state().display())));
    };
    let is_copied = MachineId::here(None).surely_differs_from(&run.machine());
    if let Some(theirs) = run.header.hardware_id.as_ref().filter(|_| is_copied) {
        let message = format!("no run is recorded for this instance, only that of {theirs}, from its image");
        return Err(Failure::new(message));
    }
    let status = RunStatus::of(&run);
    let text = if flags.json {
        let mut json = json!(status);
        json["later_failures"] = failures.iter().map(failure_as_json).collect();
        format!("{json:#}")
    } else {
        let mut lines = describe(&run, &status, Lock::is_held(layout));
        if !failures.is_empty() {
            lines[0] += "; a later cfn-init failed";
        }
        lines.extend(describe_pending(&work, status.exit_code.is_some()));
        lines.extend(failures.iter().map(describe_failure));
        log::fit_to_show(&lines.join("\n"))
    };
    log::print(text + "\n");
    Ok(match status.exit_code {
        Some(0) if !failures.is_empty() => exit::FAILURE,
        code => code.unwrap_or(exit::STILL_RUNNING),
    })
}

fn describe_failure((update, failure): &(&PendingUpdate, Failure)) -> String {
    let sets = update.scope.config_sets.join(",");
    format!("error: cfn-init failed at {}, with config set {sets}: {failure}", journal::timestamp(update.at))
}

fn failure_as_json((update, failure): &(&PendingUpdate, Failure)) -> serde_json::Value {
    let (at, sets) = (journal::timestamp(update.at), &update.scope.config_sets);
    json!({"at": at, "config_sets": sets, "message": failure.message, "output": failure.output})
}

fn describe_pending(work: &PendingWork, has_ended: bool) -> Vec<String> {
    let mut lines = Vec::new();
    for run in work.unsignalled_runs() {
        let status = RunStatus::of(&run);
        let pending = status.signals.iter().filter(|signal| signal.receipt == Receipt::Pending);
        lines.extend(pending.map(|signal| {
            format!("signal: {} of the run started {} is pending for {}", status.outcome, status.started, signal.target)
        }));
    }
    if has_ended && work.next_launch.is_some() {
        lines.push("warm pool: cfn-boot resume completes the hook again if this instance leaves one".to_owned());
    }
    lines
}

fn await_end(layout: &Layout) -> Result<()> {
    let mut last_seen_alive = Instant::now();
    loop {
        if Lock::is_held(layout) {
            last_seen_alive = Instant::now();
        } else {
            let run = journal::read(layout)?;
            let may_go_on = run.as_ref().is_none_or(|run| run.outcome.is_none())
                && (last_seen_alive.elapsed() < START_TIMEOUT || is_resuming(layout));
            if !may_go_on && !run.is_some_and(|run| run.awaits_its_unit()) {
                return Ok(());
            }
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Whether the resume unit has started. It may wait for IMDS before it takes the lock.
fn is_resuming(layout: &Layout) -> bool {
    let is_active = |unit: UnitStatus| ["active", "activating"].contains(&unit.state.as_str());
    matches!(layout, Layout::System) && systemd::is_running() && UnitStatus::ask(RESUME.name).is_ok_and(is_active)
}

fn describe(run: &Run, status: &RunStatus, is_alive: bool) -> Vec<String> {
    let format_duration = |seconds| log::format_duration(Duration::try_from_secs_f64(seconds).unwrap_or_default());
    let state = match status.exit_code {
        Some(code) => format!("exit code {code}, after {}", format_duration(status.seconds)),
        None if is_alive => format!("for {}", format_duration(status.seconds)),
        None => "but interrupted; cfn-boot resume continues it".to_owned(),
    };
    let mut lines = vec![format!("{}, {state} (started {})", status.outcome, status.started), String::new()];
    lines.extend(status.steps.iter().enumerate().map(|(index, step)| {
        let result =
            if status.running.is_some() && run.current == Some(index) { "running" } else { step.result.word() };
        step.label.line(result, (step.result != StepResult::NotRun).then_some(step.seconds))
    }));
    let mut slowest: Vec<_> = status.steps.iter().filter(|step| step.result != StepResult::NotRun).collect();
    slowest.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    if !slowest.is_empty() {
        let with_time = |StepStatus { label, seconds, .. }: &StepStatus| {
            format!("{} {} ({})", label.section.noun(), label.name, format_duration(*seconds))
        };
        let listed: Vec<_> = slowest.into_iter().take(SLOWEST_SHOWN).map(with_time).collect();
        lines.push(format!("\nslowest: {}", log::one_line(&listed.join(", "))));
    }
    let suspension = run.suspension.as_ref().filter(|_| run.outcome.is_none());
    lines.extend(suspension.map(|failure| format!("suspended: {failure}")));
    lines.extend(run.failure().map(|failure| format!("error: {failure}")));
    lines.extend(status.signals.iter().map(|signal| match signal.receipt {
        Receipt::Delivered => format!("signal: delivered to {}", signal.detail),
        Receipt::NobodyWaiting => format!("signal: {} was not waiting ({})", signal.target, signal.detail),
        Receipt::Pending => format!("signal: pending for {} ({})", signal.target, signal.detail),
    }));
    lines.extend(status.signals.is_empty().then(|| "signal: none was asked for".to_owned()));
    lines
}
