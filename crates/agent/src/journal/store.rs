//! The files that hold the journal, or the pending work. Each one is complete or is removed, since a stale one would repeat steps.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use nix::fcntl::{FallocateFlags, fallocate};
use nix::libc::off_t;

use crate::host::{durability, files, fstab};
use cfn_boot_runtime::layout::make_private_directory;
use cfn_boot_runtime::log;

const USUAL: usize = 0;
const SPARE: usize = 1;
/// Room for some hundreds of steps on a disk that a step fills.
pub const RESERVED_BYTES: usize = 64 << 10;
const PAGE: usize = 4 << 10;

pub struct Store {
    /// For messages.
    subject: &'static str,
    /// In order of preference.
    places: Vec<PathBuf>,
    bytes: Vec<u8>,
    /// For each place, its open file if it has the content.
    files: Vec<Option<File>>,
    /// Files that a mount has covered. They are kept current, since the mount may not outlive a reboot.
    covered: Vec<File>,
    wants_spare: bool,
    has_warned: bool,
}

impl Store {
    /// Writes nothing yet.
    pub fn new(subject: &'static str, places: Vec<PathBuf>, bytes: Vec<u8>) -> Self {
        let files = places.iter().map(|_| None).collect();
        Self { subject, places, bytes, files, covered: Vec::new(), wants_spare: false, has_warned: false }
    }

    /// Opens what `write_all` has written in another process.
    pub fn adopt(&mut self) {
        let is_whole = |file: &File| file.metadata().is_ok_and(|found| found.len() == self.bytes.len() as u64);
        self.files = self.places.iter().map(|place| open(place).ok().filter(is_whole)).collect();
        self.has_warned = !self.is_in_usual_place();
    }

    pub fn replace(&mut self, bytes: Vec<u8>) {
        (self.bytes, self.wants_spare) = (bytes, false);
        self.write_all();
    }

    pub fn append(&mut self, line: &[u8]) {
        if !self.try_append(line) {
            self.write_all();
        }
    }

    /// Returns whether every file took it. If not, the caller has to write them again.
    pub fn try_append(&mut self, line: &[u8]) -> bool {
        self.bytes.extend(line);
        self.covered.retain_mut(|file| file.write_all(line).inspect_err(|_| _ = file.set_len(0)).is_ok());
        let mut open =
            self.files.iter_mut().zip(&self.places).filter_map(|(file, place)| Some((file.as_mut()?, place)));
        open.all(|(file, place)| is_at(file, place) && file.write_all(line).is_ok())
    }

    /// Syncs each file, and goes back to the usual place if that works again.
    pub fn sync(&mut self) {
        self.covered.iter().for_each(|file| _ = file.sync_data());
        let lacks_spare = matches!(self.files.get(SPARE), Some(None)) && self.needs_spare();
        if lacks_spare || !self.is_in_usual_place() || self.files.iter().flatten().any(|file| file.sync_data().is_err())
        {
            self.write_all();
        }
    }

    /// Keeps a second copy from now on. A step may have copied /var to a volume that is mounted only on the next boot.
    pub fn keep_spare(&mut self) {
        if !std::mem::replace(&mut self.wants_spare, true) {
            self.write_all();
        }
    }

    pub fn is_written(&self) -> bool {
        self.files.iter().any(Option::is_some)
    }

    pub fn remove(&mut self) {
        (0..self.places.len()).for_each(|place| _ = self.remove_from(place));
    }

    pub fn write_all(&mut self) {
        for (file, place) in self.files.iter_mut().zip(&self.places) {
            let is_covered = |file: &File| !is_at(file, place) && file.metadata().is_ok_and(|found| found.nlink() > 0);
            self.covered.extend(file.take().filter(is_covered));
        }
        let mut error = self.write_wanted();
        // The room that the old file frees may be enough.
        if error.is_some() && self.remove_from(USUAL) {
            error = self.write_wanted();
            // A log may have taken some of that room meanwhile, and tmpfs reserves all or nothing.
            if let Some(file) = &self.files[USUAL] {
                _ = (PAGE..=RESERVED_BYTES).rev().step_by(PAGE).any(|room| reserve(file, self.bytes.len(), room));
            }
        }
        for place in (0..self.places.len()).filter(|place| self.files[*place].is_none()) {
            self.remove_from(place);
        }
        for file in &mut self.covered {
            let written = file.set_len(0).and_then(|()| file.write_all(&self.bytes)).and_then(|()| file.sync_data());
            _ = written.or_else(|_| file.set_len(0));
        }
        if let Some(error) = error
            && !std::mem::replace(&mut self.has_warned, true)
        {
            let effect = match self.files.get(SPARE) {
                Some(Some(_)) => format!("it is kept in {} instead", self.places[SPARE].display()),
                _ => "the run continues, but may not survive a reboot".to_owned(),
            };
            log::warn(format!("cannot write {} ({error}); {effect}", self.subject));
        }
    }

    /// Writes the first place that works, and the spare one if it is wanted. Returns the usual place's error.
    fn write_wanted(&mut self) -> Option<String> {
        let (mut error, mut is_written) = (None, false);
        for (index, place) in self.places.iter().enumerate() {
            let is_wanted = !is_written || (index == SPARE && self.needs_spare());
            self.files[index] = match is_wanted.then(|| write(place, &self.bytes)) {
                Some(Err(why)) if index == USUAL => {
                    error = Some(format!("{}: {why}", place.display()));
                    None
                }
                written => written.and_then(Result::ok),
            };
            is_written |= self.files[index].is_some();
        }
        error
    }

    /// Returns whether there was a file.
    fn remove_from(&self, place: usize) -> bool {
        let directory = files::directory_of(&self.places[place]);
        let was_there = fs::remove_file(&self.places[place]).is_ok();
        if was_there {
            _ = File::open(directory).and_then(|directory| durability::sync(&directory));
        }
        if place == SPARE {
            _ = fs::remove_dir(directory);
        }
        was_there
    }

    /// Whether a second copy is needed. That holds for a run that has ended too, or the next boot would resume an old copy.
    fn needs_spare(&self) -> bool {
        self.wants_spare || fstab::will_cover(&self.places[USUAL])
    }

    fn is_in_usual_place(&self) -> bool {
        self.files.get(USUAL).is_none_or(Option::is_some)
    }
}

fn write(place: &Path, bytes: &[u8]) -> io::Result<File> {
    let directory = files::directory_of(place);
    let is_new = !directory.exists();
    make_private_directory(directory)?;
    files::write_durably(place, bytes, 0o600)?;
    if is_new {
        durability::sync(&File::open(files::directory_of(directory))?)?;
    }
    let file = open(place)?;
    reserve(&file, bytes.len(), RESERVED_BYTES);
    Ok(file)
}

fn reserve(file: &File, offset: usize, room: usize) -> bool {
    fallocate(file, FallocateFlags::FALLOC_FL_KEEP_SIZE, offset as off_t, room as off_t).is_ok()
}

fn open(place: &Path) -> io::Result<File> {
    OpenOptions::new().append(true).open(place)
}

fn is_at(file: &File, place: &Path) -> bool {
    let id = |found: io::Result<fs::Metadata>| found.map(|found| (found.dev(), found.ino())).ok();
    id(place.metadata()).is_some_and(|there| Some(there) == id(file.metadata()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn store_in(top: &Path) -> Store {
        let mut store =
            Store::new("it", ["var", "spare", "run"].map(|name| top.join(name).join("j")).into(), b"a".into());
        store.write_all();
        store
    }

    fn contents(top: &Path, names: [&str; 3]) -> [String; 3] {
        names.map(|name| fs::read_to_string(top.join(name).join("j")).unwrap_or_else(|_| "-".to_owned()))
    }

    #[test]
    fn a_moved_directory_and_its_replacement_both_stay_current() {
        let top = tempfile::tempdir().unwrap();
        let (top, mut store) = (top.path(), store_in(top.path()));
        fs::rename(top.join("var"), top.join("old")).unwrap();
        store.append(b"b");
        store.append(b"c");
        assert_eq!(contents(top, ["var", "old", "spare"]), ["abc", "abc", "-"]);
        store.replace(b"z".into());
        assert_eq!(contents(top, ["var", "old", "spare"]), ["z", "z", "-"]);
    }

    #[test]
    fn the_journal_leaves_a_place_that_fails_and_comes_back() {
        let top = tempfile::tempdir().unwrap();
        let (top, mut store) = (top.path(), store_in(top.path()));
        fs::remove_dir_all(top.join("var")).and_then(|()| fs::write(top.join("var"), "")).unwrap();
        store.append(b"b");
        assert_eq!(contents(top, ["var", "spare", "run"]), ["-", "ab", "-"]);
        fs::remove_file(top.join("var")).unwrap();
        store.sync();
        assert_eq!(contents(top, ["var", "spare", "run"]), ["ab", "-", "-"]);
    }

    #[test]
    fn the_spare_copy_lasts_until_the_journal_is_replaced() {
        let top = tempfile::tempdir().unwrap();
        let (top, mut store) = (top.path(), store_in(top.path()));
        store.keep_spare();
        store.append(b"b");
        assert_eq!(contents(top, ["var", "spare", "run"]), ["ab", "ab", "-"]);
        store.replace(b"z".into());
        assert!(!top.join("spare").exists());
    }
}
