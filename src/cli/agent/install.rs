//! `cfn-boot install` and `cfn-boot uninstall`.

use std::path::Path;

use crate::cli::flags::{InstallFlags, RootFlag};
use cfn_boot_agent::host::{programs, systemd};
use cfn_boot_agent::install;
use cfn_boot_runtime::{Failure, Result, log};

pub fn install(flags: &InstallFlags) -> Result<u8> {
    if !cfg!(target_feature = "crt-static") {
        let advice = "build it in a checkout to get a static one";
        log::warn(format!("this binary is dynamically linked, and may not start on another system; {advice}"));
    }
    // In a rehearsal, these lines would bury the template's own steps.
    let say: fn(String) = if cfn_boot_rehearse::is_in_sandbox() { drop } else { log::say };
    flags.root.change(|root| install::install(root, flags.first_boot, say))
}

impl RootFlag {
    pub(super) fn change(&self, work: impl FnOnce(&Path) -> Result<()>) -> Result<u8> {
        let is_this_machine = self.root == Path::new("/");
        if is_this_machine && !nix::unistd::geteuid().is_root() {
            return Err(Failure::new("this needs root; use sudo, or --root DIR for an image"));
        }
        work(&self.root)?;
        if is_this_machine && systemd::is_running() {
            programs::ask(&programs::require(&["systemctl"])?, ["daemon-reload"])?;
        }
        Ok(0)
    }
}
