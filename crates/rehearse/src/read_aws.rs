//! `--read-aws`: fetches what the metadata names with the caller's credentials, before the sandbox exists. The stand-in
//! then serves it as it serves a stub, so no step gets a key, and no request of a step is ever signed.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::time::Instant;

use nix::unistd::alarm;

use crate::RehearsalOptions;
use crate::scenario::Scenario;
use crate::stubs::{Stubs, normalised};
use cfn_boot_agent::host::fork;
use cfn_boot_runtime::aws::Aws;
use cfn_boot_runtime::fetch::Fetcher;
use cfn_boot_runtime::{Failure, OrFail, Result, exit, log};
use cfn_boot_template::model::{Download, Location, SecretReference};

/// What cannot be fetched is only reported, since it may belong to a config that does not run.
pub fn add_to<'a>(
    stubs: &mut Stubs,
    scenarios: impl Iterator<Item = &'a Scenario>,
    options: &RehearsalOptions,
) -> Result<()> {
    let mut wanted: Vec<(Location, File)> = Vec::new();
    for scenario in scenarios {
        let sources = scenario.sources(&options.skip);
        for location in sources.into_iter().filter(|source| !stubs.has(source)).filter_map(to_fetch) {
            let is_known = stubs.has_whole(&location) || wanted.iter().any(|(other, _)| *other == location);
            let text = location.to_string();
            if let Some((name, _)) = scenario.stack.invented.iter().find(|(_, value)| has_part(&text, value)) {
                log::say(format!("--read-aws leaves out {location}, which has the invented value of {name}; pass -p."));
            } else if !is_known && !scenario.stack.has_made_up(&location) {
                wanted.push((location, tempfile::tempfile().or_fail(|| "cannot create a temporary file")?));
            }
        }
    }
    let started = Instant::now();
    // Fetching starts threads.
    let fetched: Vec<Result<Vec<u8>>> = fork::ask(|| {
        if let Some(timeout) = options.timeout {
            alarm::set(timeout.as_secs_f64().ceil() as u32);
        }
        let fetcher = Fetcher::new(Aws::for_query(None, options.access.clone()), &[]);
        Ok(wanted.iter().map(|(location, file)| fetch(&fetcher, location, file).map_err(log::masked_failure)).collect())
    })
    .map_err(|failure| match options.timeout.filter(|timeout| started.elapsed() >= *timeout) {
        Some(timeout) => {
            let message = format!("--read-aws ran past the timeout of {}", log::format_duration(timeout));
            Failure::with_code(exit::TIMED_OUT, message)
        }
        None => failure,
    })?;
    for ((location, file), fetched) in wanted.into_iter().zip(fetched) {
        match fetched {
            Ok(value) => stubs.add_real(location, value, file),
            Err(failure) => log::warn(failure.during("--read-aws")),
        }
    }
    Ok(())
}

/// Whether the value, or an item of it, stands in the text, and not just inside a word.
fn has_part(text: &str, value: &str) -> bool {
    let mut found = value.split(',').filter(|item| !item.is_empty()).flat_map(|item| text.match_indices(item));
    found.any(|(at, item)| {
        !text[..at].ends_with(char::is_alphanumeric) && !text[at + item.len()..].starts_with(char::is_alphanumeric)
    })
}

/// The object, parameter or whole secret that a source needs. A URL with a query is signed already, or names a version
/// that the plain key would not give.
fn to_fetch(source: Location) -> Option<Location> {
    match source {
        Location::Web(url) if url.contains('?') => None,
        Location::Secret(text) => {
            let SecretReference { id, stage, version, .. } = SecretReference::parse(&text).ok()?;
            Some(Location::Secret(match (stage, version) {
                (None, None) => id.to_owned(),
                _ => format!("{id}:SecretString::{}:{}", stage.unwrap_or_default(), version.unwrap_or_default()),
            }))
        }
        other => Some(normalised(other)).filter(|it| matches!(it, Location::S3 { .. } | Location::Parameter(_))),
    }
}

/// Returns the value of a secret or a parameter, which stays off the disk. An object goes to `file`.
fn fetch(fetcher: &Fetcher, location: &Location, mut file: &File) -> Result<Vec<u8>, Failure> {
    let download = Download::from(location.clone());
    if location.is_secret() {
        return fetcher.read_all(&download, None);
    }
    let store = |content: &mut dyn Read| {
        file.set_len(0).and_then(|()| file.rewind()).and_then(|()| io::copy(content, &mut file))
    };
    fetcher.read(&download, None, "store", store).map(|_| Vec::new())
}
