//! `cfn-hup.conf` and the hooks.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use cfn_boot_runtime::aws::Access;
use cfn_boot_runtime::{Failure, OrFail, Result, log};
use cfn_boot_template::Position;
use cfn_boot_template::hup::{self, HookTrigger, Watched};
use cfn_boot_template::ini::{Dialect, Ini};

pub struct HupConfig {
    directory: PathBuf,
    pub stack: String,
    pub access: Access,
    pub interval: Duration,
    pub verbose: bool,
    pub umask: u32,
}

pub struct HupHook {
    pub name: String,
    pub path: String,
    pub resource: String,
    pub watched: Watched,
    pub triggers: Vec<HookTrigger>,
    pub action: String,
    pub run_as: Option<String>,
}

impl HupConfig {
    pub fn read(directory: &Path) -> Result<Self> {
        let directory = std::path::absolute(directory).or_fail(|| "--config")?;
        let path = directory.join("cfn-hup.conf");
        let ini = read_files(std::slice::from_ref(&path))?;
        let value = |key| hup::main_value(&ini, key).map(str::to_owned);
        let invalid = |why: &str| Failure::new(format!("{}: {why}", path.display()));
        hup::first_refusal(&ini, |_| true).map_or(Ok(()), |why| Err(invalid(why)))?;
        let role = value("role");
        Ok(Self {
            stack: value("stack").ok_or_else(|| invalid("[main] needs a line stack=NAME"))?,
            access: Access {
                region: value("region"),
                url: value("url"),
                credential_file: value("credential-file").filter(|_| role.is_none()).map(PathBuf::from),
                role,
                ..Access::default()
            },
            interval: hup::interval(value("interval").as_deref()).unwrap_or_default(),
            verbose: value("verbose")
                .is_some_and(|flag| ["true", "yes", "on", "1"].contains(&flag.to_lowercase().as_str())),
            umask: hup::umask(value("umask").as_deref()).unwrap_or_default(),
            directory,
        })
    }

    /// The hooks, which are read for each poll so that a hook which cfn-init has just written takes effect.
    pub fn hooks(&self) -> Result<Vec<HupHook>> {
        let listed = fs::read_dir(self.directory.join("hooks.d")).into_iter().flatten().flatten();
        let hook_files = listed.filter(|entry| hup::is_hook_file_name(&entry.file_name().to_string_lossy()));
        let mut files: Vec<_> = hook_files.map(|entry| entry.path()).collect();
        files.sort();
        files.insert(0, self.directory.join("hooks.conf"));
        files.retain(|file| file.is_file());
        if files.is_empty() {
            let directory = self.directory.display();
            return Err(Failure::new(format!(
                "there are no hooks in {directory}; add hooks.conf, or a file in hooks.d"
            )));
        }
        let ini = read_files(&files)?;
        let read =
            |name| hook(&ini, name).inspect_err(|why| log::warn(format!("the hook {name} is ignored: {why}"))).ok();
        Ok(ini.names().filter_map(read).collect())
    }
}

fn read_files(paths: &[PathBuf]) -> Result<Ini> {
    let mut ini = Ini::default();
    for path in paths {
        let bytes = fs::read(path).or_fail(|| format!("cannot read {}", path.display()))?;
        let failure = |line, why: &str| Failure::new(format!("{}:{line}: {why}", path.display()));
        let text =
            cfn_boot_template::decode(&bytes).map_err(|finding| failure(finding.position.line, &finding.message))?;
        ini.read(&text, Dialect::Python);
        if let Some(offset) = ini.unreadable_lines.first() {
            return Err(failure(Position::after(&text[..*offset]).line, "expected key=value, under a [section]"));
        }
    }
    Ok(ini)
}

fn hook(ini: &Ini, name: &str) -> Result<HupHook, String> {
    let required = |key| ini.get(name, key).ok_or_else(|| format!("it has no {key}"));
    let path = required("path")?;
    let (resource, watched) = Watched::by(path).ok_or_else(|| format!("its path must be {}", hup::PATH_FORM))?;
    let triggers = HookTrigger::listed(required("triggers")?).filter_map(|(word, trigger)| {
        if trigger.is_none() {
            let advice = "use post.add, post.update or post.remove";
            log::warn(format!("the hook {name} has the trigger {word}, which never fires; {advice}"));
        }
        trigger
    });
    Ok(HupHook {
        name: name.to_owned(),
        path: path.to_owned(),
        resource: resource.to_owned(),
        watched,
        triggers: triggers.collect(),
        action: required("action")?.to_owned(),
        run_as: ini.get(name, "runas").map(str::to_owned),
    })
}
