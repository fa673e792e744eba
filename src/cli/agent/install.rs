//! `cfn-boot install` and `cfn-boot uninstall`.

use std::path::Path;

use crate::cli::flags::{InstallFlags, RootFlag};
use cfn_boot_agent::host::{programs, systemd};
use cfn_boot_agent::install::{self, FirstBoot};
use cfn_boot_runtime::{Failure, Result, log};

pub fn install(flags: &InstallFlags) -> Result<u8> {
    if !cfg!(target_feature = "crt-static") {
        log::warn(
            "this binary is dynamically linked, and may not start on another system; build it in a checkout to get a static one",
        );
    }
    let first_boot = if flags.first_boot { FirstBoot::Enabled } else { FirstBoot::AsItIs };
    flags.root.change(|root| install::install(root, first_boot))
}

pub fn uninstall(root: &RootFlag) -> Result<u8> {
    root.change(install::uninstall)
}

impl RootFlag {
    fn change(&self, work: impl FnOnce(&Path) -> Result<()>) -> Result<u8> {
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
