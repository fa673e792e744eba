//! The caller's home directories. The sandbox has an empty directory in place of each, as a new instance would.
//! Only the caller's own test command gets back the parts that it needs.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use nix::errno::Errno;
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use nix::unistd::{Uid, User, getuid};

use cfn_boot_agent::host::{files, programs};

/// The directories that are never emptied, although a service account can have one as its home.
const SYSTEM: [&str; 12] =
    ["/bin", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/sys", "/usr/bin", "/usr/lib", "/usr/sbin", "/var/lib"];
const KEY_DIRECTORIES: [&str; 3] = [".aws", ".ssh", ".kube"];
/// The variables that name files with keys, which can be anywhere.
const KEY_VARIABLES: [&str; 7] = [
    "AWS_CONFIG_FILE",
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CREDENTIAL_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "BOTO_CONFIG",
    "KUBECONFIG",
];

/// What of this machine the sandbox must not have. The paths have no links in them.
pub struct PrivatePaths {
    pub homes: BTreeSet<PathBuf>,
    /// Files and directories with keys, outside `homes`.
    pub keys: Vec<PathBuf>,
}

impl PrivatePaths {
    /// Call it outside the user namespace, in which every caller is root. `named` is a further file with keys.
    pub fn of_caller(named: Option<&Path>) -> Self {
        let before_sudo = env::var("SUDO_UID").ok().and_then(|id| id.parse().ok()).map(Uid::from_raw);
        let users = [getuid()].into_iter().chain(before_sudo).filter_map(|id| User::from_uid(id).ok().flatten());
        let by_name =
            ["SUDO_USER", "DOAS_USER"].iter().filter_map(|name| User::from_name(&env::var(name).ok()?).ok()?);
        let of_variables = ["HOME", "SUDO_HOME"].iter().filter_map(env::var_os).map(PathBuf::from);
        let all = users.chain(by_name).map(|user| user.dir).chain(of_variables).chain(["/root".into()]);
        let (system, homes): (BTreeSet<_>, BTreeSet<_>) = (all.filter_map(|home| home.canonicalize().ok()))
            .partition(|home| SYSTEM.iter().any(|directory| Path::new(directory).starts_with(home)));

        let others = fs::read_dir("/home").into_iter().flatten().flatten().map(|entry| entry.path());
        // One of these can be a link that leads out of a home.
        let in_homes = others.chain(system).chain(homes.clone());
        let in_homes = in_homes.flat_map(|home| KEY_DIRECTORIES.map(|name| home.join(name)));
        // So can a file in one of them.
        let in_homes = in_homes.flat_map(|directory| {
            let entries = fs::read_dir(&directory).into_iter().flatten().flatten().map(|entry| entry.path());
            entries.filter(|path| path.is_symlink() && path.is_file()).chain([directory])
        });
        let elsewhere =
            KEY_VARIABLES.iter().filter_map(env::var_os).flat_map(|paths| Vec::from_iter(env::split_paths(&paths)));
        let elsewhere = elsewhere.chain(named.map(Path::to_owned)).filter(|path| path.is_file());
        let keys = in_homes.chain(elsewhere).filter_map(|path| path.canonicalize().ok());
        Self { keys: keys.filter(|key| !homes.iter().any(|home| key.starts_with(home))).collect(), homes }
    }

    /// Those below `root`, by their paths in a sandbox that is made from it.
    pub fn below(self, root: &Path) -> Self {
        let root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
        let inside = |path: PathBuf| Some(Path::new("/").join(path.strip_prefix(&root).ok()?)).filter(|_| path != root);
        Self {
            homes: self.homes.into_iter().filter_map(inside).collect(),
            keys: self.keys.into_iter().filter_map(inside).collect(),
        }
    }

    /// Call it in the sandbox.
    pub fn remove_keys(&self) {
        self.keys.iter().for_each(|key| _ = fs::remove_file(key).or_else(|_| fs::remove_dir_all(key)));
    }
}

/// A home directory of the sandbox, with what its empty one covers.
pub struct CoveredHome {
    pub path: PathBuf,
    pub content: File,
}

/// The working directory, and the directories of the files that `command` names. An absolute path into the system, as
/// in `test -e /etc/app.conf`, is a question about the sandbox.
pub fn directories_of(command: &[String]) -> BTreeSet<PathBuf> {
    let is_of_system =
        |path: &Path| SYSTEM.iter().chain(&["/lib64", "/opt", "/usr", "/var"]).any(|it| path.starts_with(it));
    let named = command.iter().map(Path::new).filter(|path| path.is_file() && !is_of_system(path));
    let directories = named.filter_map(|path| Some(path.canonicalize().ok()?.parent()?.to_owned()));
    directories.chain(env::current_dir()).filter(|directory| directory.parent().is_some()).collect()
}

/// Parts of the covered homes, as mounts that are not attached anywhere yet.
pub struct LentFiles(Vec<(PathBuf, OwnedFd)>);

impl LentFiles {
    /// The working directory, and what `command` names. Of a home directory itself, the hidden files are left out.
    pub fn for_command(command: &[String], directory: &Path, homes: &[CoveredHome]) -> Self {
        let is_home = homes.iter().any(|home| home.path == directory);
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let visible = entries.filter(|entry| is_home && !entry.file_name().as_bytes().starts_with(b"."));
        let named = command.iter().map(PathBuf::from).chain(command.first().and_then(|name| programs::find(name)));
        let named =
            named.filter_map(|path| Some([path.canonicalize().ok()?, std::path::absolute(path).ok()?])).flatten();
        let wanted: BTreeSet<_> = visible.map(|entry| entry.path()).chain([directory.into()]).chain(named).collect();
        let lend = |path: PathBuf| {
            let (home, inner) = homes.iter().find_map(|home| Some((home, path.strip_prefix(&home.path).ok()?)))?;
            let mount = clone_mount(&home.content, inner).ok()?;
            Some((path, mount))
        };
        Self(wanted.into_iter().filter_map(lend).collect())
    }

    /// Call it in the sandbox. Only this process and its children see them, and they hide nothing that a step made.
    pub fn attach(&self) -> io::Result<()> {
        unshare(CloneFlags::CLONE_NEWNS)?;
        for (path, mount) in self.0.iter().filter(|(path, _)| path.symlink_metadata().is_err()) {
            fs::create_dir_all(files::directory_of(path))?;
            let is_directory = File::from(mount.try_clone()?).metadata()?.is_dir();
            if is_directory { fs::create_dir(path) } else { File::create(path).map(drop) }?;
            let (path, flags) = (CString::new(path.as_os_str().as_bytes())?, libc::MOVE_MOUNT_F_EMPTY_PATH);
            let (from, to) = (mount.as_raw_fd(), path.as_ptr());
            // SAFETY: the descriptor is open, and both strings outlive the call.
            Errno::result(unsafe {
                libc::syscall(libc::SYS_move_mount, from, c"".as_ptr(), libc::AT_FDCWD, to, flags)
            })?;
        }
        Ok(())
    }
}

/// A detached copy of the mounts at `path`. It fails for an empty path, so a whole home is never lent.
fn clone_mount(directory: &File, path: &Path) -> io::Result<OwnedFd> {
    let path = CString::new(path.as_os_str().as_bytes())?;
    let flags = libc::OPEN_TREE_CLONE | libc::OPEN_TREE_CLOEXEC | libc::AT_RECURSIVE as u32;
    // SAFETY: the descriptor is open, and the string outlives the call.
    let mount =
        Errno::result(unsafe { libc::syscall(libc::SYS_open_tree, directory.as_raw_fd(), path.as_ptr(), flags) })?;
    // SAFETY: the call has returned a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(mount as i32) })
}
