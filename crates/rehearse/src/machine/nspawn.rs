//! Boots the sandbox's own systemd through systemd-nspawn, as far as basic.target.

use std::fs::{self, File};
use std::io;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::mount::{MsFlags, mount};
use nix::sched::CloneFlags;
use nix::unistd::{Pid, geteuid};

use super::mounts::{NONE, make_mounts_private, tmpfs};
use super::{Cgroup, Sandbox, SandboxInit};
use crate::shared::{DIRECTORY, SandboxSettings, last_lines};
use cfn_boot_agent::host::{fork, programs, root};
use cfn_boot_runtime::{Failure, OrFail, Result, exit, log};

/// What systemd-nspawn exits with when the machine asks for a reboot.
pub const REBOOTED: u8 = 133;
const BOOT_TIMEOUT: Duration = Duration::from_secs(90);
/// The units that must not start. They would configure or wait for a network that is not theirs, ask IMDS,
/// prompt, or start jobs of the real machine.
const MASKED: &str = "timers.target networking.service ifupdown-wait-online.service NetworkManager.service \
    NetworkManager-wait-online.service systemd-networkd.service systemd-networkd.socket \
    systemd-networkd-wait-online.service systemd-resolved.service systemd-timesyncd.service systemd-firstboot.service \
    cloud-init-local.service cloud-init-main.service cloud-init-network.service cloud-init.service \
    cloud-init-hotplugd.socket";

/// Names all that is missing at once. `source` is the directory that will be copied.
pub fn check_requirements(source: &Path) -> Result<()> {
    let in_sandbox = |what| format!("{what} in {}", source.display());
    let has_nspawn = programs::find("systemd-nspawn").is_some();
    let requirements = [
        (geteuid().is_root(), "root (use sudo)".to_owned()),
        (has_nspawn, "systemd-nspawn (install the package systemd-container)".to_owned()),
        (has_systemd(source), in_sandbox("systemd")),
        (has(source, ["/etc/os-release", "/usr/lib/os-release"]), in_sandbox("/etc/os-release")),
    ];
    let missing: Vec<_> = requirements.into_iter().filter(|(is_met, _)| !is_met).map(|(_, what)| what).collect();
    if missing.is_empty() { Ok(()) } else { Err(Failure::new(format!("--systemd needs {}", missing.join(", and ")))) }
}

pub fn has_systemd(source: &Path) -> bool {
    has(source, ["/usr/lib/systemd/systemd", "/lib/systemd/systemd"])
}

fn has(source: &Path, paths: [&str; 2]) -> bool {
    paths.iter().any(|path| root::resolve(source, Path::new(path)).exists())
}

pub fn boot(sandbox: &Sandbox, cgroup: &Cgroup, settings: &SandboxSettings) -> Result<SandboxInit> {
    let [socket, console] = ["notify", "console"].map(|name| sandbox.shared.with_file_name(name));
    _ = fs::remove_file(&socket);
    let notices = UnixDatagram::bind(&socket).or_fail(|| "cannot listen to systemd-nspawn")?;
    let output = File::create(&console).or_fail(|| "cannot create a console")?;
    let mut command = command(programs::require(&["systemd-nspawn"])?, sandbox, settings);
    let errors = output.try_clone().or_fail(|| "cannot create a console")?;
    command.env("NOTIFY_SOCKET", &socket).stdout(output).stderr(errors);
    let parent = fork::child(|| {
        let error = prepare_mounts(cgroup, sandbox).err().unwrap_or_else(|| command.exec());
        _ = fs::write(&console, format!("cannot start systemd-nspawn: {error}"));
        exit::FAILURE
    })?;
    let init =
        await_ready(&notices, parent).map_err(|failure| Failure { output: last_lines(&console, 15), ..failure })?;
    // This signal starts halt.target.
    Ok(SandboxInit { init, parent, shutdown_signal: nix::libc::SIGRTMIN() + 3, exit_code: None })
}

fn command(program: PathBuf, sandbox: &Sandbox, settings: &SandboxSettings) -> Command {
    let flags = "--boot --quiet --register=no --keep-unit --settings=no --resolv-conf=off --timezone=off \
        --link-journal=no --console=pipe --notify-ready=yes --machine=rehearsal";
    let mut command = programs::command(program, flags.split_whitespace());
    command.arg("--directory").arg(&sandbox.top).arg(format!("--bind={}:{DIRECTORY}", sandbox.shared.display()));
    command.args(["--", "systemd.unit=basic.target", "fstab=no"]);
    command.args(MASKED.split_whitespace().map(|unit| format!("systemd.mask={unit}")));
    command.args(settings.environment().iter().map(|(name, value)| format!("systemd.setenv={name}={value}")));
    // The sandbox keeps its /tmp, where the files under test may be.
    command.env_clear().envs([("SYSTEMD_NSPAWN_TMPFS_TMP", "0"), ("SYSTEMD_NSPAWN_LOCK", "0")]);
    command.env("PATH", programs::search_path()).process_group(0);
    command
}

/// Makes the mounts in which systemd-nspawn sees no cgroup but its own, and cannot write to the real /run.
fn prepare_mounts(cgroup: &Cgroup, sandbox: &Sandbox) -> io::Result<()> {
    const GROUPS: &str = "/sys/fs/cgroup";
    cgroup.join_new()?;
    sandbox.join_network()?;
    make_mounts_private(CloneFlags::CLONE_NEWCGROUP)?;
    if !Path::new(GROUPS).exists() {
        mount(Some("sysfs"), "/sys", Some("sysfs"), MsFlags::MS_RDONLY, NONE)?;
    }
    // A file system cannot be mounted directly on itself.
    tmpfs(Path::new(GROUPS), "mode=755")?;
    mount(Some("cgroup2"), GROUPS, Some("cgroup2"), MsFlags::empty(), NONE)?;
    // It takes the group of pid 1 for the root, and the real pid 1 is outside this namespace.
    mount(Some("/proc/self/cgroup"), "/proc/1/cgroup", NONE, MsFlags::MS_BIND, NONE)?;
    if sandbox.top.starts_with("/run") { Ok(()) } else { tmpfs(Path::new("/run"), "mode=755") }
}

/// Returns the pid of systemd.
fn await_ready(notices: &UnixDatagram, nspawn: Pid) -> Result<Pid> {
    let (deadline, mut init, mut buffer) = (Instant::now() + BOOT_TIMEOUT, None, [0; 4096]);
    notices.set_read_timeout(Some(Duration::from_millis(50))).or_fail(|| "cannot listen to systemd-nspawn")?;
    while Instant::now() < deadline {
        let length = notices.recv(&mut buffer).unwrap_or(0);
        let notice = String::from_utf8_lossy(&buffer[..length]);
        init = init.or_else(|| notice.lines().find_map(|line| line.strip_prefix("X_NSPAWN_LEADER_PID=")?.parse().ok()));
        if let Some(init) = init.filter(|_| notice.lines().any(|line| line == "READY=1")) {
            return Ok(Pid::from_raw(init));
        }
        if let Some(code) = fork::exit_code_within(Duration::ZERO, nspawn) {
            return Err(Failure::new(format!("the sandbox's systemd did not boot: systemd-nspawn exited with {code}")));
        }
    }
    let timeout = log::format_duration(BOOT_TIMEOUT);
    Err(Failure::new(format!("the sandbox's systemd did not reach basic.target within {timeout}")))
}

/// Whether systemd writes there on its own, and differently in each boot.
pub fn is_state_of_systemd(path: &Path) -> bool {
    let is_private = path.iter().any(|name| name.to_string_lossy().starts_with("systemd-private-"));
    is_private || ["/var/log/journal", "/var/lib/systemd/linger"].iter().any(|directory| path.starts_with(directory))
}
