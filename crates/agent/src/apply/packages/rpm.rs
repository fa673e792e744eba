//! Package files, by path or URL.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::{Package, StepContext, announce, every_version, rpm_database, tool};
use crate::host::programs;
use crate::journal::StepResult;
use cfn_boot_runtime::{Failure, OrFail, Result, log};
use cfn_boot_template::model::{Download, Location, Packages};

/// The package at a URL is not known until it is downloaded, so it counts as missing here.
pub fn missing(wanted: &Packages) -> Result<Vec<Package<'_>>> {
    let rpm = programs::require(&["rpm"])?;
    let is_missing = |place| !rpm_database::is_file_installed(&rpm, place);
    Ok(every_version(wanted).filter(|package| package.version.is_some_and(is_missing)).collect())
}

pub fn install(candidates: &[Package], context: &mut StepContext) -> Result<StepResult> {
    let rpm = programs::require(&["rpm"])?;
    // A package from a private bucket may hold secrets.
    let mut private = tempfile::Builder::new();
    private.permissions(Permissions::from_mode(0o700));
    let downloads = private.tempdir_in("/var/tmp").or_else(|_| private.tempdir());
    let downloads = downloads.or_fail(|| "cannot make a directory for downloads")?;
    let (mut missing, mut files) = (Vec::new(), Vec::new());
    for (index, package) in candidates.iter().enumerate() {
        let place = package.version.unwrap_or_default();
        let file = local_copy(place, downloads.path().join(format!("{index}.rpm")), context)?;
        let unreadable = |failure: Failure| failure.during(format!("cannot read the package {}", log::masked(place)));
        if !rpm_database::query_file(&rpm, &[], &file).map_err(unreadable)? {
            missing.push(*package);
            files.push(file);
        }
    }
    if missing.is_empty() {
        return Ok(StepResult::Unchanged);
    }
    announce(&missing, context);
    let options = ["-U", "--quiet", "--nosignature", "--replacepkgs", "--oldpackage", "--"];
    let arguments = [options.map(PathBuf::from).into(), files].concat();
    let attempt = tool::run_when_unlocked(context, || programs::command(&rpm, &arguments))?;
    attempt.into_result(&rpm).map(|_| StepResult::Changed)
}

/// Downloads the package, with retries and authentication. Other schemes, such as ftp, are left to rpm.
fn local_copy(place: &str, copy: PathBuf, context: &StepContext) -> Result<PathBuf> {
    match Location::parse(place) {
        Ok(Location::Local(path)) => Ok(path),
        Ok(location) => {
            let download = Download { location, authentication: None, sha256: None };
            let create = |_: Option<&File>| {
                File::options().read(true).write(true).create(true).truncate(true).open(&copy).map(Box::new)
            };
            context.fetcher.save(&download, None, create)?;
            Ok(copy)
        }
        Err(_) => Ok(place.into()),
    }
}
