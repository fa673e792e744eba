//! yum, dnf and dnf5.

use std::path::{Path, PathBuf};

use super::rpm_database::{self, RpmDatabase};
use super::tool::{LastLines, Symptom, refresh, run_when_unlocked};
use super::{Package, StepContext, highest_version, verify};
use crate::host::programs;
use crate::journal::StepResult;
use cfn_boot_runtime::{Failure, Result, log};
use cfn_boot_template::model::Packages;

const NAMES: [&str; 3] = ["yum", "dnf", "dnf5"];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Generation {
    Yum3,
    Dnf4,
    Dnf5,
}

impl Generation {
    /// `yum` and `dnf` are links to whichever the machine has.
    fn of(program: &Path) -> Self {
        match program.canonicalize().is_ok_and(|real| real.ends_with("dnf5")) {
            true => Self::Dnf5,
            false if programs::find("dnf").is_some() => Self::Dnf4,
            false => Self::Yum3,
        }
    }

    /// Makes a name that cannot be installed an error, whatever the machine's configuration says. dnf also renews its
    /// metadata, which takes a call of its own with yum 3.
    fn options(self) -> &'static [&'static str] {
        match self {
            Self::Yum3 => &["--setopt=skip_missing_names_on_install=False"],
            Self::Dnf4 => &["--refresh", "--setopt=strict=True"],
            Self::Dnf5 => &["--refresh", "--setopt=skip_unavailable=False", "--setopt=skip_broken=False"],
        }
    }
}

struct YumTool {
    program: PathBuf,
    generation: Generation,
}

pub fn missing(wanted: &Packages) -> Result<Vec<Package<'_>>> {
    programs::require(&NAMES)?;
    rpm_database::absent(highest_version(wanted))
}

pub fn install(missing: &[Package], context: &mut StepContext) -> Result<StepResult> {
    let program = programs::require(&NAMES)?;
    let tool = YumTool { generation: Generation::of(&program), program };
    verify::install::<RpmDatabase>(missing, context, |context| {
        if tool.generation == Generation::Yum3 {
            refresh(context, &tool.program, || programs::command(&tool.program, ["clean", "expire-cache"]))?;
        }
        let output = tool.run("install", missing, context)?;
        // `dnf install` downgrades to a pinned version. `yum install` says that there is nothing to do.
        let too_new = if tool.generation == Generation::Yum3 { at_another_version(missing)? } else { Vec::new() };
        if too_new.is_empty() { Ok(output) } else { tool.run("downgrade", &too_new, context) }
    })
}

fn at_another_version<'a>(packages: &[Package<'a>]) -> Result<Vec<Package<'a>>> {
    let is_pinned =
        |package: &Package| package.rpm_file().is_none() && package.version.is_some_and(|pin| !pin.contains('*'));
    let unmet = rpm_database::absent(packages.iter().copied().filter(is_pinned))?;
    let absent = rpm_database::absent(unmet.iter().map(|package| Package { version: None, ..*package }))?;
    Ok(unmet.into_iter().filter(|package| absent.iter().all(|other| other.name != package.name)).collect())
}

impl YumTool {
    fn run(&self, verb: &str, packages: &[Package], context: &mut StepContext) -> Result<LastLines> {
        let command = |options: &[&str]| {
            let mut command = programs::command(&self.program, self.generation.options());
            command.args(options).args(["-y", verb]).args(packages.iter().map(|package| package.rpm_argument("-")));
            command
        };
        let mut attempt = run_when_unlocked(context, || command(&[]))?;
        let options: &[&str] =
            if attempt.failed_with(Symptom::BrokenRepository) { &["--setopt=*.skip_if_unavailable=True"] } else { &[] };
        if !options.is_empty() {
            log::warn("not every repository could be read, so the install is tried with the others");
            attempt = run_when_unlocked(context, || command(options))?;
        }
        if attempt.failed_with(Symptom::CacheCleaned) {
            attempt = run_when_unlocked(context, || command(options))?;
        }
        let has_skipped_file = attempt.symptoms.contains(&Symptom::FileSkipped);
        let output = attempt.into_result(&self.program)?;
        if has_skipped_file {
            let failure = Failure::new("yum could not open a package file").advise("check its path or URL");
            return Err(Failure { output, ..failure });
        }
        Ok(output)
    }
}
