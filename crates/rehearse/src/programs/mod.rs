//! Replaces programs in the sandbox: those that would affect the real machine, those that `--fake` names, and AWS's tools.

use std::collections::BTreeSet;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::shared::{DIRECTORY, SandboxSettings};
use cfn_boot_agent::host::{files, programs, systemd, units};
use cfn_boot_runtime::layout::OLD_NAMES;

/// In the rehearsal's directory: the calls that were only recorded, each ended by a zero byte.
pub const CALLS: &str = "calls";
/// In the same directory: the program that `rewrite` puts before a command that installs AWS's tools.
pub const KEEP_TOOLS: &str = "keep-tools";

const SERVICE_TOOLS: [&str; 3] = ["systemctl", "service", "systemd-run"];
const SYSTEM_TOOLS: [&str; 10] =
    ["hostnamectl", "timedatectl", "reboot", "shutdown", "poweroff", "halt", "telinit", "sysctl", "modprobe", "swapon"];
/// A package that is installed later replaces the fake in /usr/bin or /usr/sbin, but not the one before it on PATH.
const FAKE_DIRECTORIES: [&str; 3] = ["/usr/local/bin", "/usr/sbin", "/usr/bin"];
const OWN_DIRECTORIES: [&str; 3] = ["/usr/bin", "/usr/local/bin", "/opt/aws/bin"];
const FAKE: &str = include_str!("fake.sh");
const POLICY: &str = "/usr/sbin/policy-rc.d";

/// Call it inside the sandbox.
pub fn install(settings: &SandboxSettings) -> io::Result<()> {
    let shared = Path::new(DIRECTORY);
    write(&shared.join(KEEP_TOOLS), include_str!("keep-tools.sh"), 0o755)?;
    write(&shared.join("cfn-hup.init"), units::HUP_SCRIPT, 0o755)?;
    for name in SERVICE_TOOLS.into_iter().filter(|_| !settings.has_systemd).chain(SYSTEM_TOOLS) {
        let all = places(name, &["/usr/bin", "/usr/sbin"]);
        all.iter().try_for_each(|place| write(place, include_str!("system.sh"), 0o755))?;
    }
    for name in OLD_NAMES {
        for place in places(name, &OWN_DIRECTORIES) {
            files::replace_with(&place, |link| symlink(shared.join("cfn-boot"), link)).or_else(ignore_denied)?;
        }
    }
    // Not a link, since user data may download cfn-boot to this path.
    let launcher = format!("#!/bin/sh\nexec {DIRECTORY}/cfn-boot \"$@\"\n");
    places("cfn-boot", &OWN_DIRECTORIES).iter().try_for_each(|place| write(place, &launcher, 0o755))?;
    // These are faked already, by a script that also answers cfn-boot's own questions.
    let is_new = |name: &&String| settings.has_systemd || !SERVICE_TOOLS.contains(&name.as_str());
    for name in settings.fakes.iter().filter(is_new) {
        let all = if name.contains('/') { BTreeSet::from([name.into()]) } else { places(name, &FAKE_DIRECTORIES) };
        for place in all {
            fs::create_dir_all(files::directory_of(&place))?;
            write(&place, FAKE, 0o755)?;
        }
    }
    // Otherwise a run would write them, with a copy of the binary.
    for unit in [units::RESUME, units::HUP].iter().filter(|unit| systemd::unit_file(unit.name).is_none()) {
        let directory = Path::new("/usr/local/lib/systemd/system");
        fs::create_dir_all(directory)
            .and_then(|()| write(&directory.join(unit.name), unit.text, 0o644))
            .or_else(ignore_denied)?;
    }
    // Debian's packages start their daemons unless this script forbids it, as it does in container images.
    if settings.has_systemd {
        _ = fs::remove_file(POLICY);
    } else if Path::new("/usr/sbin/invoke-rc.d").exists() {
        write(Path::new(POLICY), "#!/bin/sh\nexit 101\n", 0o755)?;
    }
    Ok(())
}

/// Call it inside the sandbox. Returns the fakes that something has overwritten, or hidden behind another program.
pub fn lost_fakes(settings: &SandboxSettings) -> Vec<String> {
    let is_lost = |name: &&String| {
        let place = if name.contains('/') { Some(name.into()) } else { programs::find(name) };
        place.is_some_and(|place| fs::read(place).is_ok_and(|content| content != FAKE.as_bytes()))
    };
    settings.fakes.iter().filter(|name| !SERVICE_TOOLS.contains(&name.as_str())).filter(is_lost).cloned().collect()
}

/// `shared` is the rehearsal's directory.
pub fn calls(shared: &Path) -> Vec<String> {
    let bytes = fs::read(shared.join(CALLS)).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(|call| call.trim_end().to_owned()).collect()
}

/// The services that a recorded call starts or enables.
pub fn services_in(call: &str) -> Vec<&str> {
    let words: Vec<_> = call.split_whitespace().filter(|word| !word.starts_with('-')).collect();
    let starts = |verb: &str| ["start", "restart", "reload", "reload-or-restart", "enable"].contains(&verb);
    match &words[..] {
        ["systemctl", verb, names @ ..] if starts(verb) => {
            names.iter().copied().filter(|name| !name.contains('/')).collect()
        }
        ["service", name, verb] if starts(verb) => vec![name],
        _ => Vec::new(),
    }
}

/// Wherever the program is on PATH, and where scripts expect it even if this machine lacks it.
fn places(name: &str, always: &[&str]) -> BTreeSet<PathBuf> {
    let present = search_directories().into_iter().filter(|directory| directory.join(name).symlink_metadata().is_ok());
    let expected = always.iter().filter(|directory| fs::create_dir_all(directory).is_ok()).map(PathBuf::from);
    present.chain(expected).map(|directory| directory.join(name)).collect()
}

fn search_directories() -> BTreeSet<PathBuf> {
    let path = format!("{}:/opt/aws/bin", programs::search_path());
    let absolute = std::env::split_paths(&path).filter(|directory| directory.is_absolute());
    absolute.filter_map(|directory| directory.canonicalize().ok()).collect()
}

pub fn write(place: &Path, text: &str, mode: u32) -> io::Result<()> {
    let make = |draft: &Path| {
        fs::write(draft, text).and_then(|()| fs::set_permissions(draft, fs::Permissions::from_mode(mode)))
    };
    files::replace_with(place, make).or_else(ignore_denied)
}

/// Without root, some directories are not writable. The programs in them cannot reach the real machine's services either.
fn ignore_denied(error: io::Error) -> io::Result<()> {
    let is_denied = matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem)
        || error.raw_os_error() == Some(nix::libc::EOVERFLOW);
    if is_denied { Ok(()) } else { Err(error) }
}

/// Every path that `install` may replace, as the real machine resolves it.
pub fn possible_places(fakes: &[String]) -> Vec<PathBuf> {
    let own = SERVICE_TOOLS.into_iter().chain(SYSTEM_TOOLS).chain(OLD_NAMES).chain(["cfn-boot", "policy-rc.d"]);
    let names: Vec<_> = own.chain(fakes.iter().map(String::as_str)).collect();
    search_directories().iter().flat_map(|directory| names.iter().map(|name| directory.join(name))).collect()
}
