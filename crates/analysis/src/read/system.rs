//! Linux distributions, and how to recognise them in a name or a description.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum System {
    AmazonLinux2,
    AmazonLinux2023,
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
}

const SIGNS: [(System, &[&str]); 7] = [
    (System::AmazonLinux2023, &["al2023", "amazonlinux2023"]),
    (System::AmazonLinux2, &["amzn2", "amazonlinux2"]),
    (System::AmazonLinux, &["amazonlinux", "amznami"]),
    (System::Ubuntu, &["ubuntu"]),
    (System::Debian, &["debian"]),
    (System::RedHat, &["rhel", "redhat", "centos", "rockylinux", "almalinux"]),
    (System::Suse, &["suse", "sles"]),
];
const CODE_NAMES: [(&str, u32); 8] = [
    ("bionic", 18),
    ("focal", 20),
    ("jammy", 22),
    ("noble", 24),
    ("buster", 10),
    ("bullseye", 11),
    ("bookworm", 12),
    ("trixie", 13),
];

impl System {
    /// `None` if the text names none, or several that differ.
    pub fn named_in(text: &str) -> Option<Self> {
        // Other spaces stay, or "this user" would name SUSE.
        let letters =
            text.to_lowercase().replace("amazon linux ", "amazonlinux").replace("amazon linux", "amazonlinux");
        let letters = letters.replace("red hat", "redhat").replace(" linux", "linux").replace(['-', '_'], "");
        let named = SIGNS.iter().filter(|(_, signs)| signs.iter().any(|sign| letters.contains(sign)));
        let mut found = named.map(|(system, _)| *system);
        let first = found.next()?;
        found.all(|other| other.is_amazon() && first.is_amazon()).then_some(first)
    }

    /// The major release that follows its name in a text.
    pub fn release_in(self, text: &str) -> Option<u32> {
        let releases = match self {
            Self::Ubuntu => 12..=40,
            Self::Debian => 8..=20,
            Self::RedHat => 6..=12,
            _ => return None,
        };
        let text = text.to_lowercase();
        let number_after = |(offset, _)| {
            let rest = text[offset..].chars().take(30).take_while(|c| *c != '|');
            let digits = rest.skip_while(|c| !c.is_ascii_digit()).take_while(char::is_ascii_digit).take(2);
            digits.collect::<String>().parse().ok()
        };
        let signs = SIGNS.iter().filter(|(system, _)| *system == self).flat_map(|(_, signs)| *signs);
        let by_name = CODE_NAMES.iter().filter(|(name, _)| text.contains(name)).map(|(_, release)| *release);
        let by_number = signs.flat_map(|sign| text.match_indices(sign)).filter_map(number_after);
        by_name.chain(by_number).find(|release| releases.contains(release))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::AmazonLinux2 => "Amazon Linux 2",
            Self::AmazonLinux2023 => "Amazon Linux 2023",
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
        matches!(self, Self::AmazonLinux2 | Self::AmazonLinux2023 | Self::AmazonLinux)
    }

    pub fn may_be_amazon(self) -> bool {
        self.is_amazon() || self == Self::WithYum
    }

    pub fn uses_apt(self) -> bool {
        matches!(self, Self::Ubuntu | Self::Debian | Self::WithApt)
    }
}
