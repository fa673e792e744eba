//! Puts the binary, the old names and the units into a machine or an image, and removes them again.

pub mod record;

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::host::units::{self, INSTALLED_BINARY, Unit, WANTED_UNITS};
use crate::host::{ecs, files, root};
use cfn_boot_runtime::layout::OLD_NAMES;
use cfn_boot_runtime::{OrFail, Result, log};
use record::{Before, InstallRecord, InstalledPath};

/// The directory for our units. In /etc, a unit would override the one that a template writes.
const UNITS: &str = "/usr/lib/systemd/system";
/// Every version of each of our units has this.
const UNIT_MARK: &str = "\nDocumentation=man:cfn-boot-";
const SET_ASIDE: &str = "before-cfn-boot";

enum Installable {
    File(Vec<u8>, u32),
    Link(PathBuf),
}

impl Installable {
    fn is_at(&self, place: &Path) -> bool {
        match self {
            Self::File(bytes, _) => !place.is_symlink() && fs::read(place).is_ok_and(|found| found == *bytes),
            Self::Link(target) => fs::read_link(place).is_ok_and(|found| found == *target),
        }
    }
}

/// `say` is told of each change.
pub fn install(root: &Path, enables_first_boot: bool, say: fn(String)) -> Result<()> {
    let mut record = InstallRecord::open(root)?;
    for (path, piece) in pieces(root, enables_first_boot)? {
        put(root, &path, &piece, &mut record, say)
            .or_fail(|| format!("cannot install {}", root::place(root, &path).display()))?;
    }
    Ok(())
}

fn pieces(root: &Path, enables_first_boot: bool) -> Result<Vec<(PathBuf, Installable)>> {
    let binary = units::own_binary().or_fail(|| "cannot read this program")?;
    let mut pieces = vec![(INSTALLED_BINARY.into(), Installable::File(binary, 0o755))];
    for name in OLD_NAMES {
        let mut paths = vec![Path::new("/opt/aws/bin").join(name), Path::new("/usr/bin").join(name)];
        // pip puts AWS's tools in /usr/local/bin, which comes first on PATH.
        paths.extend(Some(Path::new("/usr/local/bin").join(name)).filter(|path| exists(&root::place(root, path))));
        pieces.extend(paths.into_iter().map(|path| (path, Installable::Link(INSTALLED_BINARY.into()))));
    }
    let file_of = |unit: &Unit| Path::new(UNITS).join(unit.name);
    for unit in [units::RESUME, units::FIRST_BOOT, units::NOTICE, units::HUP] {
        pieces.push((file_of(&unit), Installable::File(unit.text.into(), 0o644)));
    }
    let enabling = |unit: Unit| (Path::new(WANTED_UNITS).join(unit.name), Installable::Link(file_of(&unit)));
    pieces.push(enabling(units::RESUME));
    pieces.extend(enables_first_boot.then(|| enabling(units::FIRST_BOOT)));
    // That unit starts after the ECS agent would, too late to hold it back itself.
    if enables_first_boot && root::resolve(root, &Path::new(UNITS).join("ecs.service")).exists() {
        pieces.push((ecs::DROP_IN.into(), Installable::File(ecs::DROP_IN_TEXT.into(), 0o644)));
    }
    Ok(pieces)
}

fn backup_of(place: &Path) -> PathBuf {
    place.with_added_extension(SET_ASIDE)
}

fn exists(place: &Path) -> bool {
    place.symlink_metadata().is_ok()
}

fn is_directory(place: &Path) -> bool {
    place.symlink_metadata().is_ok_and(|found| found.is_dir())
}

/// Installs one piece. The record is written before each change, so that an install that is killed can still be undone.
fn put(root: &Path, path: &Path, piece: &Installable, record: &mut InstallRecord, say: fn(String)) -> io::Result<()> {
    let place = root::place(root, path);
    if piece.is_at(&place) {
        return Ok(());
    }
    let link = if let Installable::Link(target) = piece { Some(target.clone()) } else { None };
    record.make_directories(files::directory_of(path))?;
    // A file of ours may be an older version, and is overwritten.
    if exists(&place) && !record.entry(path).is_some_and(|entry| is_ours(&place, entry)) {
        // What was installed over ours since is the newer original. The older one is kept too.
        let backup = backup_of(&place);
        let mut numbered = (1..u32::MAX).map(|number| backup.with_added_extension(number.to_string()));
        if let Some(older) = numbered.find(|older| !exists(older)).filter(|_| exists(&backup)) {
            fs::rename(&backup, &older)?;
            say(format!("moved {} to {}", backup.display(), older.display()));
        }
        record.add(path, link, Before::SetAside)?;
        fs::rename(&place, backup_of(&place))?;
        say(format!("set aside {} as {}.{SET_ASIDE}", path.display(), path.display()));
    } else if record.entry(path).is_none() {
        record.add(path, link, Before::Nothing)?;
    }
    match piece {
        Installable::File(bytes, mode) => files::write_durably(&place, bytes, *mode),
        Installable::Link(target) => symlink(target, &place),
    }?;
    say(format!("installed {}", path.display()));
    Ok(())
}

/// Whether what is at `place` was put there by `install`.
fn is_ours(place: &Path, entry: &InstalledPath) -> bool {
    let has_mark = || fs::read_to_string(place).is_ok_and(|unit| unit.contains(UNIT_MARK));
    match &entry.link {
        Some(target) => Installable::Link(target.clone()).is_at(place),
        // A template may have written its own cfn-hup.service there.
        None if entry.path.starts_with(UNITS) && !has_mark() => false,
        // Without its backup, the original has not been moved yet, or has been restored.
        None => exists(place) && !is_directory(place) && (entry.before == Before::Nothing || exists(&backup_of(place))),
    }
}

/// The files that `install` has written and that nothing has replaced since, and those that it has set aside.
pub fn own_files(root: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in InstallRecord::open(root).map(|record| record.entries).unwrap_or_default() {
        let place = root::place(root, &entry.path);
        files.extend((entry.before == Before::SetAside).then(|| backup_of(&place)));
        files.extend(is_ours(&place, &entry).then_some(place));
    }
    files
}

/// Only removes and renames, so it works on a full disk. Each step can be repeated, so the record needs no update.
pub fn uninstall(root: &Path) -> Result<()> {
    let record = InstallRecord::open(root)?;
    if record.entries.is_empty() {
        log::say("there is nothing to remove: cfn-boot install has not been run here");
    }
    for entry in record.entries.iter().rev() {
        let place = root::place(root, &entry.path);
        undo(&place, entry).or_fail(|| format!("cannot remove {}", place.display()))?;
    }
    record.close().or_fail(|| "cannot remove the install record")
}

fn undo(place: &Path, entry: &InstalledPath) -> io::Result<()> {
    files::remove_abandoned_beside(place);
    let backup = Some(backup_of(place)).filter(|backup| entry.before == Before::SetAside && exists(backup));
    if exists(place) && !is_ours(place, entry) {
        if backup.is_some() || entry.before == Before::Nothing {
            log::warn(format!("{} has been replaced since, and is left as it is", entry.path.display()));
        }
    } else if let Some(backup) = backup {
        // A directory cannot be renamed over a file.
        if is_directory(&backup) && exists(place) {
            fs::remove_file(place)?;
        }
        fs::rename(backup, place)?;
        log::say(format!("restored {}", entry.path.display()));
    } else if exists(place) {
        fs::remove_file(place)?;
        log::say(format!("removed {}", entry.path.display()));
    }
    Ok(())
}
