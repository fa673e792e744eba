//! Debian's apt.

use std::path::Path;
use std::process::Command;

use super::dpkg_database::{DpkgDatabase, is_pattern};
use super::tool::{LastLines, Symptom, refresh, run_when_unlocked};
use super::{Package, StepContext, highest_version, verify};
use crate::host::programs;
use crate::journal::StepResult;
use cfn_boot_runtime::{Failure, Result};
use cfn_boot_template::model::Packages;

const OPTIONS: [&str; 7] = [
    "-q",
    "-y",
    "--allow-downgrades",
    "-o",
    "Dpkg::Options::=--force-confdef",
    "-o",
    "Dpkg::Options::=--force-confold",
];
/// Keeps apt-get from reading a name that it does not know, such as `g++` or `python3.12`, as a regular expression.
const NAMES_ARE_LITERAL: [&str; 2] = ["-o", "APT::Cmd::Pattern-Only=true"];
const LISTS: &str = "/var/lib/apt/lists";

pub fn missing(wanted: &Packages) -> Result<Vec<Package<'_>>> {
    programs::require(&["apt-get"])?;
    let database = DpkgDatabase::query()?;
    let is_provided = |package: &Package| {
        package.version.is_none() && database.has_provider(package.name) && is_virtual(package.name)
    };
    Ok(highest_version(wanted).filter(|package| !database.has(package) && !is_provided(package)).collect())
}

pub fn install(missing: &[Package], context: &mut StepContext) -> Result<StepResult> {
    if let Some(package) = missing.iter().find(|package| package.spec("=").ends_with('-')) {
        return Err(Failure::new(format!("apt-get would read {} as a request to remove a package", package.spec("=")))
            .advise("correct the name, or remove the package in a command"));
    }
    verify::install::<DpkgDatabase>(missing, context, |context| run_apt(missing, context))
}

/// Whether apt's lists show that no real package has this name. A real one is installed even if another provides it.
fn is_virtual(name: &str) -> bool {
    let is_list = |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().contains("_Packages");
    let has_lists = std::fs::read_dir(LISTS).is_ok_and(|entries| entries.flatten().any(is_list));
    // A plan must not write apt's cache.
    let query = ["-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache=", "pkgnames", name];
    let real_names = || programs::ask_if_installed("apt-cache", &query).filter(programs::ProgramOutput::succeeded);
    has_lists && real_names().is_some_and(|answer| answer.text.lines().all(|real| real != name))
}

fn run_apt(missing: &[Package], context: &mut StepContext) -> Result<LastLines> {
    let apt = programs::require(&["apt-get"])?;
    let has_pattern = missing.iter().any(|package| is_pattern(package.name));
    let install = || {
        let mut command = unattended(&apt, &OPTIONS);
        command.args(if has_pattern { &[][..] } else { &NAMES_ARE_LITERAL });
        command.arg("install").args(missing.iter().map(|package| package.spec("=")));
        command
    };
    refresh(context, &apt, || unattended(&apt, &["-q", "update"]))?;
    let mut attempt = run_when_unlocked(context, install)?;
    if attempt.failed_with(Symptom::DpkgInterrupted) {
        let dpkg = programs::require(&["dpkg"])?;
        run_when_unlocked(context, || unattended(&dpkg, &["--configure", "-a", "--force-confdef", "--force-confold"]))?;
        attempt = run_when_unlocked(context, install)?;
    }
    attempt.into_result(&apt)
}

fn unattended(program: &Path, arguments: &[&str]) -> Command {
    let mut command = programs::command(program, arguments);
    // dpkg refuses to work without the sbin directories.
    command.env("DEBIAN_FRONTEND", "noninteractive").env("PATH", programs::search_path());
    command
}
