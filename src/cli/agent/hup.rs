//! `cfn-boot hup`, which is cfn-hup.

use nix::sys::stat::{Mode, umask};

use crate::cli::flags::hup::HupFlags;
use cfn_boot_agent::hup::{self, HupConfig};
use cfn_boot_agent::wiring::Wiring;
use cfn_boot_runtime::{Result, log};

pub fn main(flags: &HupFlags, wiring: &Wiring) -> Result<u8> {
    let config = HupConfig::read(&flags.config);
    log::start(&wiring.layout, "cfn-hup.log", flags.verbose || config.as_ref().is_ok_and(|config| config.verbose));
    let config = config?;
    umask(Mode::from_bits_truncate(config.umask));
    if flags.no_daemon {
        hup::poll(&config, wiring)?;
    } else {
        // Report a mistake before the fork, while the caller can still see it.
        config.hooks()?;
        hup::serve(&config, flags.foreground, wiring)?;
    }
    Ok(0)
}
