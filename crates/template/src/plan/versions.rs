//! Which of the listed versions of a package are installed.

use std::cmp::Ordering;

use super::change::Package;
use crate::model::{PackageManager, Packages};

/// What the manager installs on a machine that has none of these packages.
pub fn requested(wanted: &Packages) -> Vec<Package<'_>> {
    match wanted.manager {
        PackageManager::Rpm => every_version(wanted).filter(|package| package.version.is_some()).collect(),
        PackageManager::Rubygems => every_version(wanted).collect(),
        PackageManager::Apt | PackageManager::Yum | PackageManager::Zypper | PackageManager::Python => {
            highest_version(wanted).collect()
        }
    }
}

/// Each listed version, or the name alone.
pub fn every_version(wanted: &Packages) -> impl Iterator<Item = Package<'_>> {
    wanted.wanted.iter().flat_map(|(name, versions)| {
        let unpinned = versions.is_empty().then_some(None);
        let listed = versions.iter().map(|version| Some(version.as_str()));
        listed.chain(unpinned).map(move |version| Package { name, version })
    })
}

/// The highest listed version of each package, for managers that hold one version at a time.
pub fn highest_version(wanted: &Packages) -> impl Iterator<Item = Package<'_>> {
    wanted.wanted.iter().map(|(name, versions)| Package {
        name,
        version: versions.iter().map(String::as_str).max_by(|a, b| compare(a, b)),
    })
}

/// Orders versions as rpm does. Digits compare as numbers and sort after letters; `~` sorts before everything.
fn compare(left: &str, right: &str) -> Ordering {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum VersionPart<'a> {
        Tilde,
        End,
        Letters(&'a [u8]),
        Digits(usize, &'a [u8]),
    }
    fn parts(version: &str) -> Vec<VersionPart<'_>> {
        let (epoch, rest) = version.split_once(':').unwrap_or(("0", version));
        let runs = [epoch, rest].into_iter().flat_map(|text| {
            text.as_bytes().chunk_by(|a, b| {
                (a.is_ascii_digit() && b.is_ascii_digit()) || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
            })
        });
        let parts = runs.filter_map(|run| match run {
            [b'~'] => Some(VersionPart::Tilde),
            [b'0'..=b'9', ..] => {
                let digits = &run[run.iter().take_while(|digit| **digit == b'0').count()..];
                Some(VersionPart::Digits(digits.len(), digits))
            }
            _ => run.iter().all(u8::is_ascii_alphabetic).then_some(VersionPart::Letters(run)),
        });
        parts.chain([VersionPart::End]).collect()
    }
    parts(left).cmp(&parts(right))
}

#[cfg(test)]
mod tests {
    #[test]
    fn versions_are_ordered_as_by_rpm() {
        let rising = ["1.0~rc1", "1.0", "1.0a", "1.0.5", "1.9", "1.010", "2", "1:0.1"];
        assert!(rising.windows(2).all(|pair| super::compare(pair[0], pair[1]).is_lt()));
    }
}
