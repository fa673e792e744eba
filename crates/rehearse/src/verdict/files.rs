//! The changed files, as a list for people.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::machine::changes::PathChange;
use cfn_boot_runtime::log;

/// More changes than this in a directory are summarised.
const MOST_LISTED: usize = 12;
/// Below this depth, a directory with many changes is summarised as a whole.
const DEEPEST_SPLIT: usize = 3;
/// What cfn-boot writes for itself in any boot. Listed, it would bury what the template did.
const OWN: [&str; 10] = [
    "/etc/needrestart/conf.d/cfn-boot.conf",
    "/etc/systemd/system/cfn-boot-resume.service",
    "/etc/systemd/system/multi-user.target.wants/cfn-boot-resume.service",
    "/usr/local/libexec/cfn-boot",
    "/var/lib/cfn-boot",
    "/var/lib/cfn-hup",
    "/var/lib/cfn-init",
    "/var/log/cfn-hup.log",
    "/var/log/cfn-init-cmd.log",
    "/var/log/cfn-init.log",
];

/// `installed` is what `cfn-boot install` has written. `when` ends the title.
pub fn describe(all: &[(PathBuf, PathChange)], installed: &[PathBuf], when: &str) -> Vec<String> {
    let changes = without_own(all, installed);
    let but_own = if changes.len() < all.len() { ", besides cfn-boot's own" } else { "" };
    if changes.is_empty() {
        return vec![format!("No file changed{when}{but_own}.")];
    }
    let mut lines = vec![format!("Files{when} ({}{but_own}):", totals(&changes))];
    summarise(Path::new("/"), &changes, &mut lines);
    lines
}

/// Also without the directories that were added only for those.
fn without_own(all: &[(PathBuf, PathChange)], installed: &[PathBuf]) -> Vec<(PathBuf, PathChange)> {
    let is_own = |path: &Path| OWN.iter().any(|own| path.starts_with(own)) || installed.iter().any(|own| own == path);
    let (own, others): (Vec<_>, Vec<_>) = all.iter().partition(|(path, _)| is_own(path));
    let mut only_above_own: HashSet<_> = own.iter().flat_map(|(path, _)| path.ancestors()).collect();
    let rest: Vec<_> = others.iter().filter(|(path, _)| !only_above_own.contains(path.as_path())).collect();
    rest.iter().flat_map(|(path, _)| path.ancestors()).for_each(|above| _ = only_above_own.remove(above));
    let is_listed =
        |(path, change): &&(PathBuf, PathChange)| *change != PathChange::Added || !only_above_own.contains(&**path);
    others.into_iter().filter(is_listed).cloned().collect()
}

/// `changes` are sorted, and all at or below `directory`.
fn summarise(directory: &Path, changes: &[(PathBuf, PathChange)], lines: &mut Vec<String>) {
    let depth = directory.components().count();
    let line =
        |(path, change): &(PathBuf, PathChange)| log::one_line(&format!("  {:<8} {}", change.word(), path.display()));
    let summary = |changes: &[_]| log::one_line(&format!("  {:<8} {}: {}", "in", directory.display(), totals(changes)));
    if changes.len() <= MOST_LISTED {
        return lines.extend(changes.iter().map(line));
    } else if depth > DEEPEST_SPLIT || changes[0] == (directory.to_owned(), PathChange::Added) {
        return lines.push(summary(changes));
    }
    let groups = changes.chunk_by(|(a, _), (b, _)| a.components().nth(depth) == b.components().nth(depth));
    let (single, nested): (Vec<_>, Vec<_>) =
        groups.partition(|group| group.len() == 1 && group[0].0.components().count() <= depth + 1);
    let single = single.concat();
    if single.len() <= 2 * MOST_LISTED {
        lines.extend(single.iter().map(line))
    } else {
        lines.push(summary(&single))
    }
    for group in nested {
        summarise(&group[0].0.components().take(depth + 1).collect::<PathBuf>(), group, lines);
    }
}

fn totals(changes: &[(PathBuf, PathChange)]) -> String {
    let count = |kind| changes.iter().filter(|(_, change)| *change == kind).count();
    let kinds =
        [PathChange::Added, PathChange::Changed, PathChange::Removed].into_iter().filter(|kind| count(*kind) > 0);
    kinds.map(|kind| format!("{} {}", count(kind), kind.word())).collect::<Vec<_>>().join(", ")
}

#[test]
fn own_files_and_their_new_directories_are_not_listed() {
    let added = |paths: &str| Vec::from_iter(paths.split(' ').map(|path| (PathBuf::from(path), PathChange::Added)));
    let all = added(
        "/etc/needrestart /etc/needrestart/app.conf /etc/needrestart/conf.d /etc/needrestart/conf.d/cfn-boot.conf \
        /var/lib/cfn-boot /var/lib/cfn-boot/journal.jsonl /var/lib/cfn-boots",
    );
    assert_eq!(without_own(&all, &[]), added("/etc/needrestart /etc/needrestart/app.conf /var/lib/cfn-boots"));
    let own = added("/opt/aws /opt/aws/cfn-init /var/log/cfn-hup.log /var/log/cfn-init.log");
    assert_eq!(describe(&own, &["/opt/aws/cfn-init".into()], ""), ["No file changed, besides cfn-boot's own."]);
}
