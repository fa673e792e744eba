//! What the next boot will mount.

use std::fs;
use std::path::Path;

/// Whether /etc/fstab or a mount unit names a directory above `path` that is not mounted now.
pub fn will_cover(path: &Path) -> bool {
    let fstab = fs::read_to_string("/etc/fstab").unwrap_or_default();
    let is_planned = |directory: &&Path| {
        let unit = format!("/etc/systemd/system/{}.mount", directory.to_string_lossy()[1..].replace('/', "-"));
        lists(&fstab, directory) || Path::new(&unit).exists()
    };
    let above = path.ancestors().skip(1).filter(|directory| directory.is_absolute() && directory.parent().is_some());
    let mut planned = above.filter(is_planned);
    planned.any(|directory| !lists(&fs::read_to_string("/proc/self/mounts").unwrap_or_default(), directory))
}

fn lists(table: &str, directory: &Path) -> bool {
    let entries = table.lines().filter(|line| !line.trim_start().starts_with('#'));
    entries.filter_map(|line| line.split_whitespace().nth(1)).any(|mount_point| Path::new(mount_point) == directory)
}
