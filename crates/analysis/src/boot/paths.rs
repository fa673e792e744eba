//! Paths as text. Nothing here looks at a disk.

pub fn absolute(path: &str, directory: Option<&str>) -> String {
    match directory {
        Some(directory) if !path.starts_with(['/', '~', '<']) => normal(&format!("{directory}/{path}")),
        _ => path.to_owned(),
    }
}

pub fn normal(path: &str) -> String {
    let mut parts = Vec::new();
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." { _ = parts.pop() } else { parts.push(part) }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, parts.join("/"))
}

pub fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// The path, or the directory above its first part that is not known.
pub fn fixed_directory(path: &str) -> String {
    match path.split_once(['<', '{', '*', '?']) {
        Some((start, _)) => normal(&format!("/{}", parent(start))),
        None => normal(path),
    }
}
