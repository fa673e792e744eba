//! The way out of the sandbox: pasta or slirp4netns, which make its connections from this machine as any program would.
//!
//! Neither forwards a port, or maps an address to this machine's loopback. Both carry IPv4 only, so that no route leads
//! to the IPv6 addresses of IMDS. They end with the rehearsal's pid namespace.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use cfn_boot_agent::host::programs;
use cfn_boot_runtime::log;

const TUN: &str = "/dev/net/tun";
/// With an address and a gateway, pasta copies no route of this machine. As root, it would otherwise become nobody.
const PASTA: &str = "--quiet --runas 0:0 --config-net --ipv4-only --ns-ifname eth0 --address 10.0.2.100 --netmask 24 \
    --gateway 10.0.2.2 --no-map-gw -t none -u none -T none -U none --no-netns-quit --netns";
const SLIRP: &str = "--configure --mtu=65520 --disable-host-loopback --disable-dns --ready-fd=1 --netns-type=path";

/// Connects the network namespace at this path. The error says why that is not possible, and what to do.
pub fn start(namespace: &Path) -> Result<(), String> {
    type Start = fn(Command, &Path) -> Result<(), String>;
    let known: [(&str, Start); 2] = [("pasta", pasta), ("slirp4netns", slirp)];
    let installed = Vec::from_iter(known.iter().filter_map(|(name, start)| Some((name, programs::find(name)?, start))));
    if installed.is_empty() {
        return Err("install the package passt or slirp4netns".to_owned());
    }
    if let Err(error) = File::options().read(true).write(true).open(TUN) {
        return Err(format!("passt and slirp4netns need {TUN} ({error}); make it available"));
    }
    let mut errors = Vec::new();
    for (name, program, start) in installed {
        match start(programs::command(program, [""; 0]), namespace) {
            Ok(()) => return Ok(()),
            Err(error) => errors.push(format!("{name} failed ({})", log::one_line(error.trim()))),
        }
    }
    Err(format!("{}; install a passt or slirp4netns that works here", errors.join(", and ")))
}

/// It goes to the background once the interface is ready.
fn pasta(mut command: Command, namespace: &Path) -> Result<(), String> {
    let log = namespace.with_extension("log");
    let output = File::create(&log).map_err(|error| error.to_string())?;
    command.args(PASTA.split_whitespace()).arg(namespace).stdout(Stdio::null()).stderr(output);
    if command.status().map_err(|error| error.to_string())?.success() { Ok(()) } else { Err(last_lines(&log)) }
}

/// It writes one byte once the interface is ready, and stays in the foreground.
fn slirp(mut command: Command, namespace: &Path) -> Result<(), String> {
    let log = namespace.with_extension("log");
    let output = File::create(&log).map_err(|error| error.to_string())?;
    command.args(SLIRP.split_whitespace()).arg(namespace).arg("eth0").stdout(Stdio::piped()).stderr(output);
    let mut child = command.spawn().map_err(|error| error.to_string())?;
    let is_ready = child.stdout.take().is_some_and(|mut ready| ready.read_exact(&mut [0]).is_ok());
    if is_ready { Ok(()) } else { Err(last_lines(&log)) }
}

fn last_lines(log: &Path) -> String {
    let text = std::fs::read_to_string(log).unwrap_or_default();
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(2)..].join("; ")
}
