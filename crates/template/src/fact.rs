//! Yes, no or unknown.

/// What the template shows about a question. The order makes `min` "and", and `max` "or".
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub enum Fact {
    No,
    #[default]
    Unknown,
    Yes,
}

impl From<bool> for Fact {
    fn from(holds: bool) -> Self {
        if holds { Self::Yes } else { Self::No }
    }
}

impl std::ops::Not for Fact {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Unknown => Self::Unknown,
            Self::Yes => Self::No,
        }
    }
}
