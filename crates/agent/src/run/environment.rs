//! The environment, directory and umask that steps inherit, which must be the same after a reboot.

use std::env;

use nix::sys::stat::{Mode, umask};

use crate::host::files;
use crate::journal::StepEnvironment;

/// Variables that describe one start of one systemd unit.
const PER_START: [&str; 7] = [
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "NOTIFY_SOCKET",
    "SYSTEMD_EXEC_PID",
    "MEMORY_PRESSURE_WATCH",
    "LISTEN_FDS",
    "CFN_BOOT_BOOT_ID",
];

pub fn current() -> StepEnvironment {
    let directory = env::current_dir().ok().filter(|directory| directory.to_str().is_some());
    let variables =
        env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    StepEnvironment {
        variables: variables.filter(|(name, _)| !PER_START.contains(&name.as_str())).collect(),
        directory: directory.unwrap_or_else(|| "/".into()),
        umask: files::umask(),
    }
}

/// AWS's variables and our own keep their current values, if they are set.
pub(super) fn restore(stored: &StepEnvironment) {
    let is_settable =
        |name: &str, value: &str| !name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0');
    let is_settled =
        |name: &str| (name.starts_with("AWS_") || name.starts_with("CFN_BOOT_")) && env::var_os(name).is_some();
    for (name, value) in stored.variables.iter().filter(|(name, value)| is_settable(name, value) && !is_settled(name)) {
        if !cfn_boot_runtime::threads::have_started() {
            // SAFETY: there is no other thread that could be reading the environment.
            unsafe { env::set_var(name, value) };
        }
    }
    _ = env::set_current_dir(&stored.directory);
    umask(Mode::from_bits_truncate(stored.umask));
}
