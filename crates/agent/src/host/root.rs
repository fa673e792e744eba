//! Paths inside another root, such as a mounted image, whose links must not lead out into this machine.

use std::fs;
use std::path::{Component, Path, PathBuf};

const MOST_LINKS: u32 = 40;

/// Resolves `path` inside the root. Links are followed, except in the last component.
pub fn place(root: &Path, path: &Path) -> PathBuf {
    let Some((directory, name)) = path.parent().zip(path.file_name()) else { return resolve(root, path) };
    resolve(root, directory).join(name)
}

/// Resolves `path` inside the root, and follows every link as a system booted from that root would.
pub fn resolve(root: &Path, path: &Path) -> PathBuf {
    let mut inside = PathBuf::new();
    follow(root, path, &mut inside, &mut 0);
    root.join(inside)
}

fn follow(root: &Path, path: &Path, inside: &mut PathBuf, links: &mut u32) {
    for component in path.components() {
        match component {
            Component::RootDir | Component::Prefix(_) => inside.clear(),
            Component::ParentDir => _ = inside.pop(),
            Component::CurDir => {}
            Component::Normal(name) => match fs::read_link(root.join(&inside).join(name)) {
                Ok(target) if *links < MOST_LINKS => {
                    *links += 1;
                    follow(root, &target, inside, links);
                }
                // A loop of links. This name is invalid in a path, so any use of it fails.
                Ok(_) => inside.push("\0"),
                Err(_) => inside.push(name),
            },
        }
    }
}
