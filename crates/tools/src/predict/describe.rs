//! Describes what an entry asks for, whatever the state of the machine.

use super::assets::asset_hash;
use cfn_boot_runtime::log;
use cfn_boot_template::model::{Command, Download, Secrets};

pub fn command(command: &Command) -> Vec<String> {
    let script = command.program.as_ref().map(|program| program.script()).unwrap_or_default();
    let script =
        script.lines().enumerate().map(|(index, line)| format!("{} {line}", if index == 0 { "$" } else { " " }));
    let names: Vec<_> = command.env.keys().map(String::as_str).collect();
    let retries = command.retries.filter(|retries| *retries > 0);
    let facts = [
        command.test.as_ref().map(|test| format!("only if this succeeds: {}", test.script().trim_end())),
        command.defaults.as_ref().map(|defaults| format!("with defaults from: {}", defaults.script().trim_end())),
        command.cwd.as_ref().map(|cwd| format!("in {cwd}")),
        command.run_as.as_ref().map(|user| format!("as {user}")),
        (!names.is_empty()).then(|| format!("with only {} in its environment", names.join(", "))),
        (!command.secrets.is_empty()).then(|| secrets(&command.secrets)),
        command.timeout.map(|timeout| format!("with a timeout of {}", log::format_duration(timeout))),
        retries.map(|retries| format!("with up to {} attempts", retries.saturating_add(1))),
        (command.ignore_errors == Some(true)).then(|| "a failure is ignored".to_owned()),
        (command.reboots == Some(true)).then(|| "then the run waits for a reboot".to_owned()),
    ];
    script.chain(facts.into_iter().flatten()).collect()
}

/// The start of a digest is enough to tell two versions apart.
pub fn download(download: &Download) -> String {
    match download.sha256.filter(|digest| Some(*digest) != asset_hash(&download.location)) {
        Some([a, b, c, d, ..]) => {
            format!("{}, with sha256 {:08x}...", download.location, u32::from_be_bytes([a, b, c, d]))
        }
        None => download.location.to_string(),
    }
}

pub fn secrets(secrets: &Secrets) -> String {
    let listed: Vec<_> = secrets.iter().map(|(name, location)| format!("{name} from {location}")).collect();
    format!("with {}", listed.join(", "))
}
