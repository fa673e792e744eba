//! The sections of a config, and the rules that depend on the section alone.

use serde::{Deserialize, Serialize};

/// `Ord` is for sorted sets only. A rule about a section is a method with a full `match`, so that a new section must answer it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Section {
    Packages,
    Groups,
    Users,
    Sources,
    Files,
    Commands,
    Services,
    WaitFor,
}

impl Section {
    /// In the order in which they run.
    pub const ALL: [Self; 8] = [
        Self::Packages,
        Self::Groups,
        Self::Users,
        Self::Sources,
        Self::Files,
        Self::Commands,
        Self::Services,
        Self::WaitFor,
    ];

    pub fn key(self) -> &'static str {
        match self {
            Self::Packages => "packages",
            Self::Groups => "groups",
            Self::Users => "users",
            Self::Sources => "sources",
            Self::Files => "files",
            Self::Commands => "commands",
            Self::Services => "services",
            Self::WaitFor => "waitFor",
        }
    }

    /// What one entry is called in a sentence.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Packages => "packages",
            Self::Groups => "group",
            Self::Users => "user",
            Self::Sources => "source",
            Self::Files => "file",
            Self::Commands => "command",
            Self::Services => "service",
            Self::WaitFor => "waitFor check",
        }
    }

    /// Whether a step that was interrupted can run again with no harm.
    pub fn is_safe_to_repeat(self) -> bool {
        match self {
            Self::Sources | Self::Files => true,
            Self::Packages | Self::Groups | Self::Users | Self::Commands | Self::Services | Self::WaitFor => false,
        }
    }

    /// Whether a step can change what a later download returns, so that no download may start ahead of it.
    pub fn can_affect_downloads(self) -> bool {
        match self {
            Self::Commands | Self::Services | Self::WaitFor => true,
            Self::Packages | Self::Groups | Self::Users | Self::Sources | Self::Files => false,
        }
    }

    /// Whether a service can list its entries by name, to be restarted when they change. Packages are listed by manager.
    pub fn is_listed_by_services(self) -> bool {
        match self {
            Self::Groups | Self::Users | Self::Sources | Self::Files | Self::Commands => true,
            Self::Packages | Self::Services | Self::WaitFor => false,
        }
    }

    /// Whether it runs after every section that can restart a service.
    pub fn ends_config(self) -> bool {
        match self {
            Self::Services | Self::WaitFor => true,
            Self::Packages | Self::Groups | Self::Users | Self::Sources | Self::Files | Self::Commands => false,
        }
    }

    /// Whether a rehearsal performs it. The others need a machine that has booted.
    pub fn is_rehearsed(self) -> bool {
        match self {
            Self::Packages | Self::Groups | Self::Users | Self::Sources | Self::Files | Self::Commands => true,
            Self::Services | Self::WaitFor => false,
        }
    }
}
