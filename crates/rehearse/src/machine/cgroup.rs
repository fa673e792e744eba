//! A control group for the sandbox's systemd. It is the one thing that a rehearsal creates on the real machine.

use std::fs::{self, File};
use std::io::{self, PipeWriter, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::CloneFlags;
use nix::unistd::{Pid, setsid};

use super::mounts::{NONE, make_mounts_private, path_of};
use cfn_boot_agent::host::{fork, signals};
use cfn_boot_runtime::{OrFail, Result};

const REMOVAL_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Cgroup {
    /// The group that this process is in.
    parent: File,
    name: String,
    /// Removes the group when the pipe is closed, so that it goes even after `kill -9`.
    cleaner: (Pid, PipeWriter),
}

impl Cgroup {
    /// Call it before the rehearsal's pid namespace exists, since the cleaner must outlive that.
    pub fn create() -> Result<Self> {
        let parent = open_own_group().or_fail(|| "--systemd needs CAP_SYS_ADMIN and cgroup v2")?;
        let name = format!("cfn-boot-rehearsal-{:08x}", fastrand::u32(..));
        let path = path_of(&parent).join(&name);
        let (mut reader, writer) = io::pipe().or_fail(|| "cannot make a pipe")?;
        let mut writer = Some(writer);
        let cleaner = fork::child(|| {
            signals::hold();
            _ = setsid();
            drop(writer.take());
            _ = reader.read(&mut [0]);
            fork::poll_until(Instant::now() + REMOVAL_TIMEOUT, || (!path.exists() || remove(&path)).then_some(()));
            0
        })?;
        fs::create_dir(&path).or_fail(|| "--systemd needs a cgroup of its own, and cannot create one")?;
        let writer = writer.ok_or("it is closed").or_fail(|| "cannot keep a pipe")?;
        Ok(Self { parent, name, cleaner: (cleaner, writer) })
    }

    /// Moves this process to a new group inside. Each boot needs its own, as no process can join a used one.
    pub(super) fn join_new(&self) -> io::Result<()> {
        let group = path_of(&self.parent).join(&self.name).join(format!("boot-{:08x}", fastrand::u32(..)));
        fs::create_dir(&group)?;
        fs::write(group.join("cgroup.procs"), "0")
    }

    /// Call it when the rehearsal's processes have ended.
    pub fn remove(self) {
        let (cleaner, pipe) = self.cleaner;
        drop(pipe);
        fork::exit_code_of(cleaner);
    }
}

/// Opens this process's group. Without a cgroup namespace, the mount would reset the options of the machine's own.
fn open_own_group() -> io::Result<File> {
    const ANY_DIRECTORY: &str = "/dev";
    make_mounts_private(CloneFlags::CLONE_NEWCGROUP)?;
    mount(Some("cgroup2"), ANY_DIRECTORY, Some("cgroup2"), MsFlags::empty(), NONE)?;
    let group = File::open(ANY_DIRECTORY);
    umount2(ANY_DIRECTORY, MntFlags::MNT_DETACH)?;
    group
}

fn remove(group: &Path) -> bool {
    let entries = fs::read_dir(group).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        remove(&entry.path());
    }
    fs::remove_dir(group).is_ok()
}
