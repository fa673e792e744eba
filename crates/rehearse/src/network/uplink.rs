//! The way out of the sandbox: pasta or slirp4netns, which make its connections from this machine as any program would.
//!
//! Neither forwards a port, or maps an address to this machine's loopback. Both carry IPv4 only, so that no route leads
//! to the IPv6 addresses of IMDS. They end with the rehearsal's pid namespace.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::shared::last_lines;
use cfn_boot_agent::host::programs;

const TUN: &str = "/dev/net/tun";
/// With an address and a gateway, pasta copies no route of this machine. As root, it would otherwise become nobody.
const PASTA: &str = "--quiet --runas 0:0 --config-net --ipv4-only --ns-ifname eth0 --address 10.0.2.100 --netmask 24 \
    --gateway 10.0.2.2 --no-map-gw -t none -u none -T none -U none --no-netns-quit --netns";
const SLIRP: &str = "--configure --mtu=65520 --disable-host-loopback --disable-dns --ready-fd=1 --netns-type=path";

/// Connects the network namespace at this path. The error says why that is not possible, and what to do.
pub fn start(namespace: &Path) -> Result<(), String> {
    type Start = fn(&mut Command, &Path) -> io::Result<bool>;
    let known: [(&str, Start); 2] = [("pasta", pasta), ("slirp4netns", slirp)];
    let installed = Vec::from_iter(known.iter().filter_map(|(name, start)| Some((name, programs::find(name)?, start))));
    if installed.is_empty() {
        return Err("install the package passt or slirp4netns".to_owned());
    }
    if let Err(error) = File::options().read(true).write(true).open(TUN) {
        return Err(format!("passt and slirp4netns need {TUN} ({error}); make it available"));
    }
    let (log, mut errors) = (namespace.with_extension("log"), Vec::new());
    for (name, program, start) in installed {
        let mut command = programs::command(program, [""; 0]);
        let cause = match File::create(&log).and_then(|output| start(command.stderr(output), namespace)) {
            Ok(true) => return Ok(()),
            Ok(false) => last_lines(&log, 2).join("; "),
            Err(error) => error.to_string(),
        };
        errors.push(format!("{name} failed ({})", cause.trim()));
    }
    Err(format!("{}; install a passt or slirp4netns that works here", errors.join(", and ")))
}

/// Returns whether the interface is ready. pasta then goes to the background.
fn pasta(command: &mut Command, namespace: &Path) -> io::Result<bool> {
    Ok(command.args(PASTA.split_whitespace()).arg(namespace).stdout(Stdio::null()).status()?.success())
}

/// The same for slirp4netns, which then writes one byte, and stays in the foreground.
fn slirp(command: &mut Command, namespace: &Path) -> io::Result<bool> {
    let child = command.args(SLIRP.split_whitespace()).arg(namespace).arg("eth0").stdout(Stdio::piped()).spawn()?;
    Ok(child.stdout.is_some_and(|mut ready| ready.read_exact(&mut [0]).is_ok()))
}
