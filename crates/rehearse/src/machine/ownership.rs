//! Without root, files owned by the real root cannot be changed, even in an overlay. So the directories that a boot
//! usually writes to, and the files in /etc, are first copied to the upper layer, where this user owns them.

use std::fs;
use std::path::{Path, PathBuf};

/// Each directory, with the number of levels to copy below it.
const WRITABLE: [(&str, usize); 10] = [
    ("/etc", 8),
    ("/var", 3),
    ("/opt", 3),
    ("/srv", 3),
    ("/usr", 1),
    ("/usr/local", 3),
    ("/usr/lib/systemd", 2),
    ("/usr/share", 1),
    ("/home", 1),
    ("/root", 0),
];
const LARGEST_COPY: u64 = 1 << 20;
const MOST_IN_A_DIRECTORY: usize = 500;

/// `mounted_at` is where `lower` is in the sandbox.
pub fn adopt(mounted_at: &Path, lower: &Path, upper: &Path, planned: &[PathBuf]) {
    let wanted = WRITABLE.iter().map(|(path, depth)| (Path::new(path), *depth, *path == "/etc"));
    let named = planned.iter().map(|path| (path.as_path(), 1, true));
    for (path, depth, with_files) in wanted.chain(named) {
        let Ok(relative) = path.strip_prefix(mounted_at) else { continue };
        let directories: Vec<_> = relative.ancestors().skip(1).collect();
        // Stop at a symbolic link. Its target is copied only if it is listed under its own path.
        if directories.iter().rev().all(|directory| copy(&lower.join(directory), &upper.join(directory), 0, false)) {
            copy(&lower.join(relative), &upper.join(relative), depth, with_files);
        }
    }
}

/// Returns whether it is a directory.
fn copy(from: &Path, to: &Path, depth: usize, with_files: bool) -> bool {
    let Ok(found) = from.symlink_metadata() else { return false };
    if found.is_dir() {
        _ = fs::create_dir(to).and_then(|()| fs::set_permissions(to, found.permissions()));
        let most = if depth > 0 { MOST_IN_A_DIRECTORY } else { 0 };
        for entry in fs::read_dir(from).into_iter().flatten().flatten().take(most) {
            copy(&entry.path(), &to.join(entry.file_name()), depth - 1, with_files);
        }
    } else if with_files && found.is_symlink() {
        _ = fs::read_link(from).and_then(|target| std::os::unix::fs::symlink(target, to));
    } else if with_files && found.is_file() && found.len() <= LARGEST_COPY && to.symlink_metadata().is_err() {
        // What cannot be read, such as /etc/shadow, starts empty.
        let copied = fs::copy(from, to).map(drop).or_else(|_| fs::write(to, ""));
        _ = copied.and_then(|()| fs::set_permissions(to, found.permissions()));
    }
    found.is_dir()
}
