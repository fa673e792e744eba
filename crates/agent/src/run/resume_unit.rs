//! The systemd unit that calls `cfn-boot resume`.

use std::time::Duration;

use crate::host::units::RESUME;
use crate::host::{fork, programs};
use cfn_boot_runtime::{Failure, Result, log};

const ENABLE_TIMEOUT: Duration = Duration::from_secs(5);

/// Enables it in a child, which is left to finish by itself if the disk is slow.
pub fn enable() {
    let enable = || {
        if let Err(error) = RESUME.enable() {
            log::warn(format!("cannot install {} ({error}); a reboot would fail this run", RESUME.name));
        }
        0
    };
    match fork::child(enable) {
        Ok(child) => _ = fork::exit_code_within(ENABLE_TIMEOUT, child),
        Err(_) => _ = enable(),
    }
}

/// Runs systemctl on it, and returns what that prints.
pub fn systemctl(timeout: Duration, arguments: &[&str]) -> Result<String> {
    let program = programs::require(&["systemctl"])?;
    let answer = programs::ask_within(timeout, &program, arguments.iter().chain([&RESUME.name]))?;
    if answer.succeeded() { Ok(answer.text) } else { Err(Failure::new(answer.stderr)) }
}
