//! The flags of `cfn-boot hup`.

use std::path::PathBuf;

use clap::Args;

/// Run hooks when a resource or its metadata changes, as cfn-hup does
#[derive(Args)]
#[command(after_long_help = "Example:\n  cfn-boot hup --no-daemon --verbose")]
pub struct HupFlags {
    /// The directory with cfn-hup.conf, and with hooks.conf or hooks.d
    #[arg(short, long, value_name = "DIR", default_value = "/etc/cfn")]
    pub config: PathBuf,
    /// Poll once, and exit
    #[arg(long)]
    pub no_daemon: bool,
    /// Keep polling in the foreground, for use in a systemd unit
    #[arg(long, conflicts_with = "no_daemon")]
    pub foreground: bool,
    /// Log more to cfn-hup.log
    #[arg(short, long)]
    pub verbose: bool,
}
