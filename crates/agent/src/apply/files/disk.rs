//! Answers an inspection's questions about this machine.

use std::ffi::{OsStr, OsString};
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::unistd::{getegid, geteuid};

use crate::host::accounts;
use crate::host::files::directory::Directory;
use crate::host::files::{self, FileSystem, resolve};
use cfn_boot_runtime::fetch::read_bounded;
use cfn_boot_template::plan::backup;
use cfn_boot_template::plan::file_change::{
    Account, AccountKind, Disk, Existing, FileAccess, FileKind, FilePlace, NewContent, SET_GROUP_ID,
};
use cfn_boot_template::plan::link_mode::LinkTarget;

/// Where a link may give another directory a name under which it is loaded or served, as with /var/www -> /data/site.
const LINK_HOLDERS: &str = "/etc /etc/nginx /etc/apache2 /etc/httpd /srv /srv/www /usr/share/nginx /var /var/www";
/// One of these shows that a directory is served, whatever its name.
const INDEX_PAGES: [&str; 2] = ["index.html", "index.php"];
/// An index page in one of these is a stray download, which says nothing of the directories below.
const NEVER_SITES: [&str; 8] = ["/", "/etc", "/home", "/opt", "/root", "/tmp", "/usr", "/var"];

#[derive(Default)]
pub struct LocalDisk(pub Arc<FileSystem>);

impl Disk for LocalDisk {
    fn place(&self, path: &Path) -> Box<dyn FilePlace> {
        let opened = resolve::nearest(&self.0, files::directory_of(path)).and_then(|(directory, missing)| {
            Ok(if missing.as_os_str().is_empty() {
                Box::new(LocalPlace::new(directory, path.file_name().unwrap_or_default())?) as Box<dyn FilePlace>
            } else {
                Box::new(Unopened { existing: Existing::Nothing, ancestor: Some(directory), umask: self.0.umask() })
            })
        });
        opened.unwrap_or_else(|error| {
            // An earlier step may replace a file that is in the way, or make the target of a dangling link.
            let is_absent = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory);
            let existing = if is_absent { Existing::Nothing } else { Existing::Unknown(error.to_string()) };
            Box::new(Unopened { existing, ancestor: None, umask: self.0.umask() })
        })
    }

    fn id(&self, kind: AccountKind, name: &str) -> Option<u32> {
        match kind {
            AccountKind::User => accounts::user(name).map(|user| user.uid),
            AccountKind::Group => accounts::group(name).map(|group| group.gid),
        }
    }

    fn name(&self, kind: AccountKind, id: u32) -> Option<String> {
        let database = if kind == AccountKind::User { "passwd" } else { "group" };
        accounts::local_ids(database).into_iter().filter(|(_, found)| *found == id).map(|(name, _)| name).min()
    }
}

/// A name in an open directory, with what it was at the time of the inspection.
pub struct LocalPlace {
    pub directory: Directory,
    pub name: OsString,
    pub found: Option<Metadata>,
    link_target: Option<PathBuf>,
}

impl LocalPlace {
    pub fn new(directory: Directory, name: &OsStr) -> io::Result<Self> {
        let found = directory.find(name)?;
        let link_target =
            found.as_ref().filter(|found| found.is_symlink()).and_then(|_| directory.read_link(name).ok());
        Ok(Self { directory, name: name.to_owned(), found, link_target })
    }

    pub fn open(&self) -> io::Result<fs::File> {
        self.directory.reopen(&self.name, self.found.as_ref().ok_or(io::ErrorKind::NotFound)?)
    }
}

impl FilePlace for LocalPlace {
    fn existing(&self) -> Existing {
        let Some(found) = &self.found else { return Existing::Nothing };
        let kind = match &self.link_target {
            Some(target) => FileKind::Link(target.clone()),
            None if found.is_dir() => FileKind::Directory,
            None if found.is_file() => FileKind::File,
            None => FileKind::Special,
        };
        Existing::Found(kind, access_of(found))
    }

    fn default_access(&self) -> FileAccess {
        default_access(Some(&self.directory), self.directory.file_system().umask())
    }

    fn has_content(&self, content: &NewContent) -> Option<bool> {
        content.equals(self.found.as_ref()?.len(), || self.open())
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        read_bounded(&mut self.open()?)
    }

    fn resolves_like(&self, target: &Path) -> bool {
        let end = |path: &Path| resolve::follow(&self.directory, path).ok().map(|end| end.path());
        self.link_target.as_deref().and_then(end).is_some_and(|found| Some(found) == end(target))
    }

    fn declare_link(&self, target: &Path) {
        self.directory.file_system().links.declare(self.directory.path().join(&self.name), target.to_owned());
    }

    fn linked_access(&self) -> Option<FileAccess> {
        let target = resolve::follow(&self.directory, self.name.as_ref()).ok()?;
        target.metadata.is_file().then(|| access_of(&target.metadata))
    }

    fn link_target(&self, target: &Path) -> Option<LinkTarget> {
        link_target_of(&resolve::follow(&self.directory, target).ok()?.metadata)
    }

    fn backup(&self) -> Existing {
        let backup = Self::new(self.directory.clone(), backup::path_for(&self.name).as_os_str());
        backup.map_or_else(|error| Existing::Unknown(error.to_string()), |backup| backup.existing())
    }

    fn is_exposed(&self) -> bool {
        let directory = self.directory.path();
        backup::is_exposed_directory(directory)
            || INDEX_PAGES.iter().any(|page| self.directory.metadata(page).is_ok())
            || directory.ancestors().skip(1).any(is_site)
            || exposed_through_links().any(|exposed| directory.starts_with(exposed))
    }
}

fn is_site(directory: &Path) -> bool {
    !NEVER_SITES.iter().any(|never| directory == Path::new(never))
        && INDEX_PAGES.iter().any(|page| directory.join(page).symlink_metadata().is_ok())
}

fn exposed_through_links() -> impl Iterator<Item = PathBuf> {
    let entries = LINK_HOLDERS.split(' ').filter_map(|holder| fs::read_dir(holder).ok()).flatten().flatten();
    let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink())).map(|link| link.path());
    links.filter(|link| backup::is_exposed_directory(link)).filter_map(|link| link.canonicalize().ok())
}

/// A path whose directory is missing, or cannot be opened.
struct Unopened {
    existing: Existing,
    /// The deepest directory that exists. A new directory inherits its set-group-id bit.
    ancestor: Option<Directory>,
    umask: u32,
}

impl FilePlace for Unopened {
    fn existing(&self) -> Existing {
        self.existing.clone()
    }

    fn default_access(&self) -> FileAccess {
        default_access(self.ancestor.as_ref(), self.umask)
    }

    fn has_content(&self, _content: &NewContent) -> Option<bool> {
        None
    }

    fn read(&self) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn link_target(&self, target: &Path) -> Option<LinkTarget> {
        let start = self.ancestor.as_ref().filter(|_| target.is_absolute())?;
        link_target_of(&resolve::follow(start, target).ok()?.metadata)
    }
}

fn default_access(directory: Option<&Directory>, umask: u32) -> FileAccess {
    let directory = directory.and_then(|directory| directory.own_metadata().ok());
    let inherited = directory.filter(|directory| directory.mode() & SET_GROUP_ID != 0).map(|found| found.gid());
    let gid = inherited.unwrap_or_else(|| getegid().as_raw());
    FileAccess { mode: 0o664 & !umask, user: Account::Id(geteuid().as_raw()), group: Account::Id(gid) }
}

pub fn access_of(found: &Metadata) -> FileAccess {
    FileAccess { mode: found.mode() & 0o7777, user: Account::Id(found.uid()), group: Account::Id(found.gid()) }
}

/// `None` for a device, a pipe or a socket.
pub fn link_target_of(found: &Metadata) -> Option<LinkTarget> {
    (found.is_file() || found.is_dir())
        .then(|| LinkTarget { mode: found.mode() & 0o7777, is_directory: found.is_dir() })
}

pub fn id(account: &Account) -> Option<u32> {
    if let Account::Id(id) = account { Some(*id) } else { None }
}
