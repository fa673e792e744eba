//! Linux distributions, and how to recognise them in a name or a description.

use std::collections::BTreeSet;

use super::words::NameWords;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum System {
    AmazonLinux1,
    AmazonLinux2,
    AmazonLinux2023,
    AmazonLinux2027,
    /// Of a version that is not known.
    AmazonLinux,
    Ubuntu,
    Debian,
    /// Or one of its rebuilds.
    RedHat,
    Suse,
    /// Only the package manager is known.
    WithApt,
    WithYum,
}

/// Where a fact holds.
#[derive(Debug, Clone, Copy)]
pub enum Systems {
    /// Even one that is not known.
    All,
    Apt,
    Yum,
    /// With yum or zypper.
    Rpm,
    Amazon,
    /// From this major release on. With 0, the release need not be known.
    From(System, u32),
    /// Only this major release.
    Release(System, u32),
    /// Amazon Linux 2023 and 2027.
    AmazonWithDnf,
}

const NAMES: [(System, &str); 5] = [
    (System::AmazonLinux, "amazonlinux amznlinux amzn alinux"),
    (System::Ubuntu, "ubuntu"),
    (System::Debian, "debian"),
    (System::RedHat, "rhel redhat centos rockylinux almalinux"),
    (System::Suse, "suse opensuse sles"),
];
const CODE_NAMES: [(System, &str, u32); 11] = [
    (System::Ubuntu, "trusty", 14),
    (System::Ubuntu, "xenial", 16),
    (System::Ubuntu, "bionic", 18),
    (System::Ubuntu, "focal", 20),
    (System::Ubuntu, "jammy", 22),
    (System::Ubuntu, "noble", 24),
    (System::Ubuntu, "resolute", 26),
    (System::Debian, "buster", 10),
    (System::Debian, "bullseye", 11),
    (System::Debian, "bookworm", 12),
    (System::Debian, "trixie", 13),
];
/// How many words after a system's name may give its release, as in "Red Hat Enterprise Linux 8 or 9".
const REACH: usize = 6;

impl System {
    /// `None` if the text names none, or several that differ. `|` separates texts that are not read as one.
    pub fn named_in(text: &str) -> Option<Self> {
        let parts: Vec<_> = text.split('|').map(NameWords::of).collect();
        let mut releases: BTreeSet<_> = parts.iter().flat_map(amazon_releases).collect();
        // The name of the first one's image, and the path of its image for ECS.
        let is_first = text.contains("amzn-ami-") || text.contains("/optimized-ami/amazon-linux/");
        releases.extend(is_first.then_some(Self::AmazonLinux1));
        let named = NAMES.iter().filter(|(_, names)| parts.iter().any(|words| words.has(names)));
        let families = named.map(|(system, _)| *system).chain(releases.iter().map(|_| Self::AmazonLinux));
        only(families.collect()).map(|family| only(releases).unwrap_or(family))
    }

    /// The major release that follows its name in a text. `None` if there are several.
    pub fn release_in(self, text: &str) -> Option<u32> {
        let possible = match self {
            Self::Ubuntu => 12..=30,
            Self::Debian => 8..=20,
            Self::RedHat => 6..=12,
            Self::Suse => 12..=20,
            _ => return None,
        };
        let mut releases = BTreeSet::new();
        for words in text.split('|').map(NameWords::of) {
            let by_name = CODE_NAMES.iter().filter(|(system, name, _)| *system == self && words.has(name));
            releases.extend(by_name.map(|(.., release)| *release));
            let names = NAMES.iter().filter(|(system, _)| *system == self).flat_map(|(_, names)| names.split(' '));
            releases.extend(names.flat_map(|name| words.after(name)).flat_map(numbers).map(|number| {
                // Ubuntu's 22.04 is often written 2204.
                if number % 100 == 4 { number / 100 } else { number }
            }));
        }
        releases.retain(|release| possible.contains(release));
        only(releases)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::AmazonLinux1 => "Amazon Linux 1",
            Self::AmazonLinux2 => "Amazon Linux 2",
            Self::AmazonLinux2023 => "Amazon Linux 2023",
            Self::AmazonLinux2027 => "Amazon Linux 2027",
            Self::AmazonLinux => "Amazon Linux",
            Self::Ubuntu => "Ubuntu",
            Self::Debian => "Debian",
            Self::RedHat => "the RHEL family",
            Self::Suse => "SUSE",
            Self::WithApt => "a system with apt",
            Self::WithYum => "a system with yum",
        }
    }

    pub fn is_amazon(self) -> bool {
        matches!(
            self,
            Self::AmazonLinux1 | Self::AmazonLinux2 | Self::AmazonLinux2023 | Self::AmazonLinux2027 | Self::AmazonLinux
        )
    }

    pub fn may_be_amazon(self) -> bool {
        self.is_amazon() || self == Self::WithYum
    }

    pub fn uses_apt(self) -> bool {
        matches!(self, Self::Ubuntu | Self::Debian | Self::WithApt)
    }
}

fn only<T: Ord>(mut all: BTreeSet<T>) -> Option<T> {
    all.pop_first().filter(|_| all.is_empty())
}

/// The first number among the next words, and those that are offered as alternatives to it.
fn numbers(words: &[String]) -> Vec<u32> {
    let near = &words[..words.len().min(REACH)];
    let first = near.iter().find_map(|word| word.parse().ok());
    let others = near.windows(2).filter_map(|pair| match (pair[0].as_str(), pair[1].as_str()) {
        ("or" | "and", number) | (number, "04") => number.parse().ok(),
        _ => None,
    });
    first.into_iter().chain(others).collect()
}

fn amazon_releases(words: &NameWords) -> Vec<System> {
    let names = NAMES[0].1.split(' ').chain(["al", "amazonlinuxami"]);
    let is_numbered = |rest: &&[String]| rest.first().is_some_and(|word| word.parse::<u32>().is_ok());
    let numbers = names.flat_map(|name| words.after(name)).filter(is_numbered).flat_map(numbers);
    let release = |number| match number {
        1 | 2011..=2018 => Some(System::AmazonLinux1),
        2 => Some(System::AmazonLinux2),
        2023 => Some(System::AmazonLinux2023),
        2027 => Some(System::AmazonLinux2027),
        _ => None,
    };
    numbers.filter_map(release).collect()
}

#[cfg(test)]
mod tests {
    use super::System::{self, *};

    #[test]
    fn a_system_is_recognised_by_whole_words() {
        for (text, expected) in [
            ("/aws/service/ami-amazon-linux-latest/amzn-ami-hvm-x86_64-gp2", Some((AmazonLinux1, None))),
            ("/aws/service/ami-amazon-linux-latest/amzn2-ami-kernel-5.10-hvm-arm64-gp2", Some((AmazonLinux2, None))),
            ("/aws/service/ecs/optimized-ami/amazon-linux-2023/recommended", Some((AmazonLinux2023, None))),
            ("/aws/service/ami-amazon-linux-latest/al2027-ami-kernel-default", Some((AmazonLinux2027, None))),
            ("AMZNLINUX2HVM", Some((AmazonLinux2, None))),
            ("AL2Image", Some((AmazonLinux2, None))),
            ("Amazon Linux 2 or 2023", Some((AmazonLinux, None))),
            ("Amazon Linux 2031", Some((AmazonLinux, None))),
            ("AmazonLinuxAmi|2 disks", Some((AmazonLinux, None))),
            ("CentOS7HVM", Some((RedHat, Some(7)))),
            ("Red Hat Enterprise Linux 9.4", Some((RedHat, Some(9)))),
            ("Ubuntu2204Ami", Some((Ubuntu, Some(22)))),
            ("Ubuntu 20.04, 22.04", Some((Ubuntu, None))),
            ("/aws/service/canonical/ubuntu/server/noble/stable", Some((Ubuntu, Some(24)))),
            ("/aws/service/suse/sles/15-sp6/x86_64/latest", Some((Suse, Some(15)))),
            ("Ubuntu or Amazon Linux 2", None),
            ("OtherHelpImage", None),
            ("IslesAmi|for this user", None),
            ("Portal2Ami", None),
        ] {
            assert_eq!(System::named_in(text).map(|system| (system, system.release_in(text))), expected, "{text}");
        }
    }
}
