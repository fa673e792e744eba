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
    flags.root.change(|root| install::install(root, flags.first_boot))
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
