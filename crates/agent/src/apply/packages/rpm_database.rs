//! What rpm has installed, which yum, dnf and zypper share.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::Package;
use super::verify::{Database, PackageState};
use crate::host::programs;
use cfn_boot_runtime::{Failure, Result};

const ID: &str = "%{NAME}-%{VERSION}-%{RELEASE}.%{ARCH}";

/// Those that are not installed under their own name. One that another package provides is among them,
/// because only the repositories can tell whether a real package has that name.
pub fn absent<'a>(packages: impl Iterator<Item = Package<'a>>) -> Result<Vec<Package<'a>>> {
    let packages: Vec<_> = packages.collect();
    let Some(rpm) = programs::find("rpm") else { return Ok(packages) };
    let names = packages.iter().filter(|package| package.rpm_file().is_none()).map(|package| package.spec("-"));
    let installed = installed_among(&rpm, names.filter(|spec| !spec.contains(['*', '?', '@'])).collect())?;
    let is_installed = |package: &Package| match package.rpm_file() {
        Some(file) => is_file_installed(&rpm, file),
        None => installed.contains(&package.spec("-")),
    };
    Ok(packages.into_iter().filter(|package| !is_installed(package)).collect())
}

/// The specs that are installed. rpm matches `name-version[-release][.arch]`, and exactly: 1.0 is not 1.0.5.
fn installed_among(rpm: &Path, mut specs: Vec<String>) -> Result<Vec<String>> {
    if specs.is_empty() {
        return Ok(specs);
    }
    let answer = programs::ask(rpm, ["-q"].into_iter().chain(specs.iter().map(String::as_str)))?;
    let named = answer.text.lines().filter_map(|line| line.strip_prefix("package "));
    let absent: Vec<_> = named.filter_map(|rest| rest.strip_suffix(" is not installed")).collect();
    // rpm exits with the number of queries that failed. If it does not name them all, nothing is known to be there.
    let is_explained =
        answer.succeeded() || answer.code.is_some_and(|code| (1..=absent.len()).contains(&(code as usize)));
    specs.retain(|spec| is_explained && !absent.contains(&spec.as_str()));
    Ok(specs)
}

/// `query_file` in a form that is safe for a plan.
/// rpm expands macros in a file name, and `%(...)` runs a shell; a manifest is a list of such names.
pub fn is_file_installed(rpm: &Path, place: &str) -> bool {
    is_plain_path(place) && query_file(rpm, &["--nomanifest"], Path::new(place)).unwrap_or(false)
}

fn is_plain_path(place: &str) -> bool {
    !place.contains("://") && !place.contains('%')
}

/// Whether the package in a file is installed.
pub fn query_file(rpm: &Path, options: &[&str], file: &Path) -> Result<bool> {
    let ids = ids_in_file(rpm, options, file)?;
    Ok(!ids.is_empty() && installed_among(rpm, ids.clone())? == ids)
}

fn ids_in_file(rpm: &Path, options: &[&str], file: &Path) -> Result<Vec<String>> {
    let format = format!("{ID}\n");
    let query = [&["-qp", "--nosignature"], options, &["--queryformat", &format, "--"]].concat();
    let answer = programs::ask(rpm, query.into_iter().map(Path::new).chain([file]))?;
    let ids = answer.text.lines().map(str::to_owned).collect();
    if answer.succeeded() { Ok(ids) } else { Err(Failure::new(answer.stderr)) }
}

pub struct RpmDatabase {
    rpm: PathBuf,
    /// A line for each package: its id, and then what it provides or obsoletes, separated by tabs.
    listing: String,
}

impl RpmDatabase {
    fn query(&self, arguments: &[&str]) -> Result<Vec<String>> {
        let format = format!("{ID}\n");
        let answer = programs::ask(&self.rpm, [&["-q", "--queryformat", &format], arguments].concat())?;
        Ok(answer.text.lines().filter(|_| answer.succeeded()).map(str::to_owned).collect())
    }

    /// The packages that a tool may install in place of `name`.
    fn substitutes(&self, name: &str) -> Result<Vec<String>> {
        let lines = self.listing.lines().filter_map(|line| line.split_once('\t'));
        let providers = lines.filter(|(_, names)| names.split('\t').any(|other| other.eq_ignore_ascii_case(name)));
        let ids: Vec<_> = providers.map(|(id, _)| id.to_owned()).collect();
        if !ids.is_empty() {
            return Ok(ids);
        }
        // A path stands for the package that has it, and to dnf5 so does the name of a program.
        let paths = ["/usr/bin", "/usr/sbin"].map(|directory| Path::new(directory).join(name));
        let path = paths.iter().find(|path| path.symlink_metadata().is_ok()).and_then(|path| path.to_str());
        path.map_or(Ok(Vec::new()), |path| self.query(&["--whatprovides", path]))
    }
}

impl Database for RpmDatabase {
    fn read() -> Result<Option<Self>> {
        let Some(rpm) = programs::find("rpm") else { return Ok(None) };
        let format = format!("{ID}\t[%{{PROVIDENAME}}\t][%{{OBSOLETENAME}}\t]\n");
        let answer = programs::ask(&rpm, ["-qa", "--nosignature", "--nodigest", "--queryformat", &format])?;
        Ok(answer.succeeded().then_some(Self { rpm, listing: answer.text }))
    }

    fn ids(&self) -> BTreeSet<&str> {
        self.listing.lines().filter_map(|line| line.split('\t').next()).collect()
    }

    fn find(&self, package: &Package) -> Result<PackageState> {
        let spec = package.spec("-");
        let ids = match package.rpm_file() {
            Some(file) if !is_plain_path(file) => return Ok(PackageState::Unknown),
            Some(file) => {
                let Ok(mut ids) = ids_in_file(&self.rpm, &[], Path::new(file)) else {
                    return Ok(PackageState::Nothing);
                };
                // A tool may keep a newer version, so the name is enough.
                ids.iter_mut().for_each(|id| id.truncate(id.rmatch_indices('-').nth(1).map_or(id.len(), |(at, _)| at)));
                self.query(&ids.iter().map(String::as_str).collect::<Vec<_>>())?
            }
            None if !is_literal(&spec) => return Ok(PackageState::Unknown),
            None => match self.query(&[&spec])? {
                ids if !ids.is_empty() => ids,
                // Another version of the package is no substitute for the pinned one.
                _ if package.version.is_some() && !self.query(&[package.name])?.is_empty() => {
                    self.substitutes(&spec)?
                }
                _ => [self.substitutes(&spec)?, self.substitutes(package.name)?].concat(),
            },
        };
        Ok(if ids.is_empty() { PackageState::Nothing } else { PackageState::Packages(ids) })
    }
}

/// Whether it is no glob, `@group`, `pattern:lamp` or `name >= 1`, and has no epoch, which older rpm cannot look up.
fn is_literal(spec: &str) -> bool {
    let name = spec.split_once('(').map_or(spec, |(name, _)| name);
    name.starts_with(|first: char| first.is_ascii_alphanumeric() || "/_".contains(first))
        && !name.contains(':')
        && !spec.contains(['*', '?', '[', '<', '>', '=', '%', ' '])
}
