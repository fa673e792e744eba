//! `cfn-hup.conf` and the hooks.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::ini::Ini;
use cfn_boot_runtime::aws::Access;
use cfn_boot_runtime::failure::{Failure, OrFail, Result};
use cfn_boot_runtime::log;

const DEFAULT_INTERVAL: Duration = Duration::from_mins(15);

pub struct Config {
    directory: PathBuf,
    pub stack: String,
    pub access: Access,
    pub interval: Duration,
    pub verbose: bool,
    pub umask: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Add,
    Update,
    Remove,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Watched {
    LastUpdated,
    PhysicalId,
    /// With an optional dotted path into it.
    Metadata(Option<String>),
}

pub struct Hook {
    pub name: String,
    pub path: String,
    pub resource: String,
    pub watched: Watched,
    pub triggers: Vec<Trigger>,
    pub action: String,
    pub run_as: Option<String>,
}

impl Config {
    pub fn read(directory: &Path) -> Result<Self> {
        let directory = std::path::absolute(directory).or_fail(|| "--config")?;
        let path = directory.join("cfn-hup.conf");
        let ini = read_files(std::slice::from_ref(&path))?;
        let value = |key| ini.get("main", key).map(|value| value.trim_matches(['"', '\'']).to_owned());
        let invalid = |what: &str| Failure::new(format!("{}: [main] needs {what}", path.display()));
        let minutes =
            |text: String| Duration::try_from_secs_f64(text.parse::<f64>().ok()?.clamp(1.0 / 60.0, 1e6) * 60.0).ok();
        let octal = |text: String| u32::from_str_radix(text.trim_start_matches("0o"), 8).ok();
        let role = value("role");
        Ok(Self {
            stack: value("stack").ok_or_else(|| invalid("a line stack=NAME"))?,
            access: Access {
                region: value("region"),
                url: value("url"),
                credential_file: value("credential-file").filter(|_| role.is_none()).map(PathBuf::from),
                role,
                ..Access::default()
            },
            interval: value("interval")
                .map_or(Some(DEFAULT_INTERVAL), minutes)
                .ok_or_else(|| invalid("its interval in minutes"))?,
            verbose: value("verbose")
                .is_some_and(|flag| ["true", "yes", "on", "1"].contains(&flag.to_lowercase().as_str())),
            umask: value("umask").map_or(Some(0o022), octal).ok_or_else(|| invalid("its umask in octal"))?,
            directory,
        })
    }

    /// Read for each poll, so that a hook which cfn-init has just written takes effect.
    pub fn hooks(&self) -> Result<Vec<Hook>> {
        let listed = fs::read_dir(self.directory.join("hooks.d")).into_iter().flatten().flatten();
        // cfn-init keeps a changed hook as NAME.bak, which would sort after it and win.
        let is_live = |name: &str| !name.starts_with('.') && !name.ends_with(".bak") && !name.ends_with('~');
        let mut files: Vec<_> =
            listed.filter(|entry| is_live(&entry.file_name().to_string_lossy())).map(|entry| entry.path()).collect();
        files.sort();
        files.insert(0, self.directory.join("hooks.conf"));
        files.retain(|file| file.is_file());
        if files.is_empty() {
            return Err(Failure::new(format!(
                "there are no hooks in {}; add hooks.conf, or a file in hooks.d",
                self.directory.display()
            )));
        }
        let ini = read_files(&files)?;
        let read =
            |name| hook(&ini, name).inspect_err(|why| log::warn(format!("the hook {name} is ignored: {why}"))).ok();
        Ok(ini.sections().filter_map(read).collect())
    }
}

fn read_files(paths: &[PathBuf]) -> Result<Ini> {
    let mut ini = Ini::default();
    for path in paths {
        let bytes = fs::read(path).or_fail(|| format!("cannot read {}", path.display()))?;
        let failure = |line, why: &str| Failure::new(format!("{}:{line}: {why}", path.display()));
        let text =
            cfn_boot_template::decode(&bytes).map_err(|finding| failure(finding.position.line, &finding.message))?;
        ini.read(&text).map_err(|(line, why)| failure(line, why))?;
    }
    Ok(ini)
}

fn hook(ini: &Ini, name: &str) -> Result<Hook, String> {
    let required = |key| ini.get(name, key).ok_or_else(|| format!("it has no {key}"));
    let path = required("path")?;
    let (resource, watched) = match path.splitn(4, '.').collect::<Vec<_>>()[..] {
        ["Resources", resource] => (resource, Watched::LastUpdated),
        ["Resources", resource, "PhysicalResourceId"] => (resource, Watched::PhysicalId),
        ["Resources", resource, "Metadata"] => (resource, Watched::Metadata(None)),
        ["Resources", resource, "Metadata", keys] => (resource, Watched::Metadata(Some(keys.to_owned()))),
        _ => {
            return Err(
                "its path must be Resources.NAME, optionally followed by .PhysicalResourceId or .Metadata[.KEY]"
                    .to_owned(),
            );
        }
    };
    let triggers = required("triggers")?.split(',').map(str::trim).filter(|word| !word.is_empty()).filter_map(|word| match word {
        "post.add" => Some(Trigger::Add),
        "post.update" => Some(Trigger::Update),
        "post.remove" => Some(Trigger::Remove),
        _ => {
            log::warn(format!("the hook {name} has the trigger {word}, which never fires; use post.add, post.update or post.remove"));
            None
        }
    });
    Ok(Hook {
        name: name.to_owned(),
        path: path.to_owned(),
        resource: resource.to_owned(),
        watched,
        triggers: triggers.collect(),
        action: required("action")?.to_owned(),
        run_as: ini.get(name, "runas").map(str::to_owned),
    })
}
