//! The ECS agent in a sandbox. As on an instance, it starts only after user data has ended.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::cloud_init::run::WhichBoot;
use crate::shared::SandboxSettings;
use cfn_boot_agent::host::{ecs, files, fork, systemd};
use cfn_boot_analysis::read::{Edition, Image, Stack, is_of_type};
use cfn_boot_runtime::{OrFail, Result};
use cfn_boot_template::Entry;
use cfn_boot_template::ecs::{AGENT, awaits_agent};
use cfn_boot_template::model::{Action, Probe, Program, WaitFor};

/// An image with the agent has this directory, and user data writes to it without making it.
pub const CONFIG_DIRECTORY: &str = "/etc/ecs";
/// Exists while user data runs.
const IN_USER_DATA: &str = "/run/cfn-boot-user-data";
pub const CLOUD_FINAL: &str = "cloud-final";
/// It comes before /etc, so that the real unit cannot start in its place.
const CLOUD_FINAL_FILE: &str = "/run/systemd/system.control/cloud-final.service";
/// Like cloud-init's own, it is starting for as long as user data runs, and holds up the units that come after it.
const CLOUD_FINAL_TEXT: &str = "[Unit]\nDefaultDependencies=no\n[Service]\nType=oneshot\nExecStart=-/bin/sleep infinity\nKillSignal=SIGKILL\nSuccessExitStatus=SIGKILL\n";

/// Whether the image that `owner` launches has the agent. One of the user's own is taken to have it, in a stack with a cluster.
pub fn is_in_image_of(owner: &Entry, stack: &Stack) -> bool {
    let image = Image::of(owner, stack);
    let has_cluster = || stack.document.resources().iter().any(|each| is_of_type(each, "AWS::ECS::Cluster"));
    image.edition == Edition::Ecs
        || stack.batch_environments_of(owner).next().is_some()
        || (!image.is_stock && has_cluster())
}

/// Runs `user_data` at its place in the order of a boot.
pub fn around_user_data(boot: WhichBoot, settings: &SandboxSettings, user_data: impl FnOnce()) -> Result<()> {
    let is_first = boot == WhichBoot::First;
    let plays_unit = is_first && settings.has_systemd && (ecs::is_installed() || settings.names_cloud_final);
    if plays_unit {
        fs::create_dir_all(files::directory_of(Path::new(CLOUD_FINAL_FILE)))
            .and_then(|()| fs::write(CLOUD_FINAL_FILE, CLOUD_FINAL_TEXT))
            .or_fail(|| format!("cannot write {CLOUD_FINAL_FILE}"))?;
        systemd::require(&["daemon-reload"])?;
        systemd::require(&["start", "--no-block", CLOUD_FINAL])?;
    }
    if settings.has_systemd && ecs::is_installed() && systemd::require(&["is-enabled", AGENT]).is_ok() {
        ecs::start()?;
    }
    // A template that names the unit may take the agent out of that order.
    if is_first && !settings.names_cloud_final {
        fs::write(IN_USER_DATA, "").or_fail(|| "cannot write to /run")?;
    }
    user_data();
    _ = fs::remove_file(IN_USER_DATA);
    if plays_unit {
        // It fails only in a shutdown.
        _ = systemd::require(&["stop", CLOUD_FINAL]);
    }
    Ok(())
}

/// Whether it is a check of an agent that the sandbox lacks.
pub fn lacks_agent_for(action: &Action) -> bool {
    matches!(action, Action::WaitFor(_)) && awaits_agent(action) && !ecs::is_installed()
}

/// For a step that is left out: a check that fails in its place, if on an instance the step would wait for ever.
pub fn deadlock_of(action: &Action, settings: &SandboxSettings) -> Option<Action> {
    let is_detached = crate::wiring::is_resume();
    // A run in the background outlives user data.
    let has_ended = || (!Path::new(IN_USER_DATA).exists()).then_some(());
    if is_detached || !awaits_agent(action) || fork::poll_until(Instant::now() + settings.grace, has_ended).is_some() {
        return None;
    }
    let script = "echo 'the ECS agent starts only after user data has ended; use cfn-boot run --detach'; exit 1";
    Some(Action::WaitFor(WaitFor { probe: Probe::Command(Program::Shell(script.to_owned())), timeout: Duration::ZERO }))
}
