//! What a disk holds. Whatever is not known to be blank, or to be a file system, is an error.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use super::{BlockDevice, blank, marker};
use crate::host::programs::{self, ProgramOutput};
use cfn_boot_runtime::{Failure, OrFail, Result};

/// blkid's exit codes. It also gives the first for a device that it cannot read.
const NOTHING_FOUND: i32 = 2;
const AMBIVALENT: i32 = 8;

#[derive(Debug, Clone, PartialEq)]
pub struct Superblock {
    pub kind: String,
    pub uuid: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum DiskContents {
    Blank,
    /// cfn-boot was cut off before mkfs had written a signature.
    Marked,
    /// cfn-boot was cut off later than that. Someone may have used the file system since.
    Unfinished(Superblock),
    FileSystem(Superblock),
}

pub fn probe(device: &BlockDevice) -> Result<DiskContents> {
    probe_within(programs::TIMEOUT, device)
}

pub fn probe_within(timeout: Duration, device: &BlockDevice) -> Result<DiskContents> {
    let unreadable = || format!("cannot read {device}, so it is left untouched");
    let disk = device.open().or_fail(unreadable)?;
    let answer = blkid(timeout, &["-p", "-o", "export"], Some(&device.path));
    let answer = answer.map_err(|failure| failure.during(unreadable()))?;
    if let Some(found) = interpret(&answer).map_err(|why| Failure::new(format!("{device} {why}")))? {
        return Ok(found);
    } else if marker::is_being_formatted(device).or_fail(unreadable)? {
        return Ok(DiskContents::Marked);
    }
    match device.size().and_then(|size| blank::first_data(&disk, size, device.hardware())).or_fail(unreadable)? {
        None => Ok(DiskContents::Blank),
        Some(offset) => Err(Failure::new(format!(
            "{device} has no file system, but is not blank: it holds data near byte {offset}, and is left untouched; \
             use a new volume, or format this one in a command if its data is not needed"
        ))),
    }
}

fn blkid(timeout: Duration, flags: &[&str], device: Option<&Path>) -> Result<ProgramOutput> {
    let arguments = flags.iter().map(OsStr::new).chain(device.map(Path::as_os_str));
    programs::ask_within(timeout, &programs::require(&["blkid"])?, arguments)
}

/// `None` if there is no signature. The error continues a sentence that starts with the device.
pub fn interpret(answer: &ProgramOutput) -> Result<Option<DiskContents>, String> {
    let value = |key| answer.text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    let refuse = |what: &str, advice: &str| Err(format!("holds {what}, and is left untouched; {advice}"));
    let other_disk = "check that this is the disk that you mean";
    match answer.code {
        Some(0) if !answer.text.is_empty() => {}
        Some(NOTHING_FOUND) if answer.stderr.is_empty() => return Ok(None),
        Some(AMBIVALENT) => return refuse("several signatures", "wipefs --no-act lists them"),
        code => {
            let end = code.map_or("was killed".to_owned(), |code| format!("exited with {code}"));
            return Err(format!("cannot be probed, so it is left untouched: blkid {end}. {}", answer.stderr)
                .trim()
                .into());
        }
    }
    if let Some(table) = value("PTTYPE") {
        return refuse(&format!("a partition table ({table})"), "name one of its partitions, as in device: /dev/sdf1");
    }
    // Of a blank partition, blkid gives the entry in its disk's table.
    let Some(kind) = value("TYPE") else { return Ok(None) };
    if value("USAGE") != Some("filesystem") || kind.ends_with("_member") {
        let what = match kind {
            "swap" => "swap space".to_owned(),
            "LVM2_member" => format!("an LVM physical volume ({kind})"),
            "crypto_LUKS" => format!("a LUKS encrypted volume ({kind})"),
            _ if kind.ends_with("raid_member") => format!("a member of a RAID array ({kind})"),
            _ => format!("the signature {kind}"),
        };
        return refuse(&what, other_disk);
    }
    let Some(uuid) = value("UUID") else {
        return refuse(&format!("a {kind} file system that has no UUID for /etc/fstab"), "mount it in a command");
    };
    let found = Superblock { kind: kind.to_owned(), uuid: uuid.to_owned() };
    let is_unfinished = value("LABEL") == Some(marker::UNFINISHED_LABEL);
    Ok(Some(if is_unfinished { DiskContents::Unfinished(found) } else { DiskContents::FileSystem(found) }))
}

/// Fails if another device has the same UUID, as a volume from a snapshot of it has. A boot could mount either.
pub fn require_unique(device: &BlockDevice, found: &Superblock) -> Result<()> {
    let Superblock { kind, uuid } = found;
    let listed =
        blkid(programs::TIMEOUT, &["-c", "/dev/null", "-o", "device", "-t", &format!("UUID={uuid}")], None)?.text;
    let mut devices = listed.lines().filter_map(|path| BlockDevice::at(path.as_ref()).ok()?);
    let Some(twin) = devices.find(|other| other.number != device.number) else { return Ok(()) };
    let tool = if kind == "xfs" { "xfs_admin -U generate" } else { "tune2fs -U random" };
    Err(Failure::new(format!(
        "{device} and {twin} have the same UUID, {uuid}, so a boot could mount the wrong one; \
         detach one, or give the copy its own UUID with {tool} in an earlier config"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(code: Option<i32>, words: &str, stderr: &str) -> Result<Option<DiskContents>, String> {
        interpret(&ProgramOutput { code, text: words.replace(' ', "\n"), stderr: stderr.to_owned() })
    }

    #[test]
    fn only_a_clean_answer_means_no_signature() {
        assert_eq!(read(Some(2), "", ""), Ok(None));
        assert_eq!(read(Some(0), "DEVNAME=/dev/sdf1 PART_ENTRY_TYPE=0x83 PART_ENTRY_UUID=1-01", ""), Ok(None));
        for (code, stderr) in [(Some(2), "error: I/O"), (Some(0), ""), (Some(4), ""), (Some(8), ""), (None, "")] {
            assert!(read(code, "", stderr).unwrap_err().contains("untouched"), "{code:?}");
        }
    }

    #[test]
    fn other_signatures_are_named() {
        for (words, named) in [
            ("UUID=1 TYPE=LVM2_member USAGE=raid", "LVM"),
            ("UUID=1 TYPE=linux_raid_member USAGE=raid", "RAID"),
            ("UUID=1 TYPE=crypto_LUKS USAGE=crypto", "LUKS"),
            ("UUID=1 TYPE=zfs_member USAGE=filesystem", "zfs_member"),
            ("UUID=1 TYPE=jbd USAGE=other", "jbd"),
            ("UUID=1 TYPE=ext4 USAGE=filesystem PTTYPE=gpt", "partition table (gpt)"),
            ("TYPE=squashfs USAGE=filesystem", "no UUID"),
        ] {
            assert!(read(Some(0), words, "").unwrap_err().contains(named), "{words}");
        }
    }
}
