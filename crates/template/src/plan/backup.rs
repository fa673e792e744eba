//! Decides where the backup of a replaced file goes, and how open it may be.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::file_change::{Account, Existing, FileAccess, FileChange, FileKind, FilePlace, Operation};
use crate::model::{Backup, Content, File};

/// A directory whose name ends like this is one that a program reads whole.
const LOADED_ENDINGS: [&str; 5] = [".d", ".wants", ".requires", "-enabled", "hooks"];
const LOADED_DIRECTORIES: &str =
    "cron crontabs periodic plugins vhosts certs manifests anchors per-boot per-instance per-once";
const SERVED_DIRECTORIES: &str =
    "www wwwroot webroot docroot html htdocs httpdocs public public_html cgi-bin webapps WEB-INF";
/// The extensions of files that a web server runs or guards. It hands out their source once they end in `.bak`.
const SERVED_EXTENSIONS: &str = "php phtml inc jsp jspx asp aspx cfm cgi";

/// Where a backup is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Site {
    /// As `NAME.bak`, like AWS's tools.
    Beside,
    /// In a private directory.
    Away(BackupReason),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum BackupReason {
    Exposed,
    /// `NAME.bak` is a directory, which is never deleted.
    Taken,
}

impl BackupReason {
    pub fn describe(self, path: &Path) -> String {
        let backup = path_for(path.file_name().unwrap_or_default());
        match self {
            Self::Exposed => format!("{} could be loaded or served", backup.display()),
            Self::Taken => format!("{} is a directory", backup.display()),
        }
    }
}

pub fn path_for(path: impl AsRef<Path>) -> PathBuf {
    path.as_ref().with_added_extension("bak")
}

pub fn site(path: &Path, place: &dyn FilePlace) -> Site {
    if is_exposed(path) || place.is_exposed() {
        Site::Away(BackupReason::Exposed)
    } else if matches!(place.backup(), Existing::Found(FileKind::Directory, _)) {
        Site::Away(BackupReason::Taken)
    } else {
        Site::Beside
    }
}

/// Whether its path says that a program could load or serve the backup of a file. A wrong yes only moves the backup.
pub fn is_exposed(path: &Path) -> bool {
    let extension = path.extension().and_then(OsStr::to_str).unwrap_or_default();
    is_listed(extension.trim_end_matches(|c: char| c.is_ascii_digit()), SERVED_EXTENSIONS)
        || path.parent().is_some_and(is_exposed_directory)
}

pub fn is_exposed_directory(directory: &Path) -> bool {
    directory.starts_with("/srv/http")
        || directory.iter().filter_map(OsStr::to_str).any(|name| {
            LOADED_ENDINGS.iter().any(|ending| name.ends_with(ending))
                || name.starts_with("cron.")
                || is_listed(name, LOADED_DIRECTORIES)
                || is_listed(name, SERVED_DIRECTORIES)
        })
}

fn is_listed(word: &str, list: &str) -> bool {
    list.split(' ').any(|each| each.eq_ignore_ascii_case(word))
}

/// The most that a backup keeps of its access: nobody may do more with it than with the file, and it has no set-id bit.
pub fn limited(backup: &FileAccess, file: &FileAccess) -> FileAccess {
    // The members of another group are others to the file.
    let for_group = if backup.group == file.group { file.mode & 0o070 } else { (file.mode & 0o007) << 3 };
    // Not the file's new owner, who was never meant to see the old content.
    let user = if backup.user == file.user { backup.user.clone() } else { Account::Id(0) };
    FileAccess { mode: backup.mode & file.mode & (0o707 | for_group), user, group: backup.group.clone() }
}

/// What a plan says about backups. The usual `NAME.bak` of a file goes without saying.
pub fn describe(file: &File, change: &FileChange, place: &dyn FilePlace) -> Vec<String> {
    let name = path_for(file.path.file_name().unwrap_or_default());
    let is_replaced = matches!(change.operation, Operation::Replace | Operation::ReplaceUncompared);
    let is_directory = matches!(change.existing, Existing::Found(FileKind::Directory, _));
    let is_kept = is_replaced && (is_directory || file.backup == Backup::Keep);
    let kept = is_kept.then(|| site(&file.path, place)).and_then(|site| match site {
        Site::Beside => is_directory.then(|| format!("the directory is kept as {}", name.display())),
        Site::Away(why) => Some(format!("the backup goes to a private directory, since {}", why.describe(&file.path))),
    });
    let live =
        || if matches!(file.content, Content::Link(_)) { place.linked_access() } else { Some(change.wanted.clone()) };
    let earlier = match place.backup() {
        Existing::Found(FileKind::Directory, _) | Existing::Nothing | Existing::Unknown(_) => None,
        Existing::Found(..) if is_replaced && !is_kept => Some("is removed"),
        Existing::Found(..) if site(&file.path, place) != Site::Beside => Some("is moved to a private directory"),
        Existing::Found(FileKind::File, old)
            if !is_replaced && live().is_some_and(|live| limited(&old, &live) != old) =>
        {
            Some("is restricted to the permissions of the file")
        }
        Existing::Found(..) => None,
    };
    kept.into_iter().chain(earlier.map(|fate| format!("the existing {} {fate}", name.display()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_tells_whether_a_backup_is_exposed() {
        let exposed = "/etc/cron.d/a /etc/cron.daily/a /var/spool/cron/root /etc/sudoers.d/a /etc/rc.d/init.d/a \
            /etc/nginx/sites-enabled/a /etc/systemd/system/multi-user.target.wants/a.service /var/www/a/b/.env \
            /usr/share/nginx/html/a /home/a/public_html/b /opt/tomcat/webapps/a.war /opt/a/config.php /opt/a/B.PHP5 \
            /etc/letsencrypt/renewal-hooks/deploy/a /etc/munin/plugins/a /etc/nginx/vhosts/a /etc/haproxy/certs/a \
            /srv/http/a";
        let ordinary = "/etc/a.conf /etc/crontab /etc/nginx/nginx.conf /etc/nginx/sites-available/a /var/www \
            /etc/cron.d /opt/d/a.py /opt/a/b.1 /srv/data /usr/bin/php";
        for (paths, expected) in [(exposed, true), (ordinary, false)] {
            paths.split(' ').for_each(|path| assert_eq!(is_exposed(path.as_ref()), expected, "{path}"));
        }
    }

    #[test]
    fn a_backup_gives_nobody_more_than_the_file_does() {
        let access = |mode, user, group| FileAccess { mode, user: Account::Id(user), group: Account::Id(group) };
        for (backup, file, expected) in [
            (access(0o644, 0, 0), access(0o644, 0, 0), access(0o644, 0, 0)),
            (access(0o644, 0, 0), access(0o600, 0, 0), access(0o600, 0, 0)),
            (access(0o600, 0, 0), access(0o644, 7, 7), access(0o600, 0, 0)),
            (access(0o6755, 0, 0), access(0o6755, 0, 0), access(0o755, 0, 0)),
            (access(0o640, 7, 7), access(0o640, 8, 8), access(0o600, 0, 7)),
            (access(0o664, 7, 7), access(0o664, 7, 8), access(0o644, 7, 7)),
        ] {
            assert_eq!(limited(&backup, &file), expected);
        }
    }
}
