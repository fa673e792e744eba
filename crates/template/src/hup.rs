//! What the settings of cfn-hup mean.

use std::time::Duration;

pub const PATH_FORM: &str = "Resources.NAME, optionally followed by .PhysicalResourceId or .Metadata[.KEY]";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HookTrigger {
    Add,
    Update,
    Remove,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Watched {
    LastUpdated,
    PhysicalId,
    /// With an optional dotted path into it.
    Metadata(Option<String>),
}

impl HookTrigger {
    /// Each word of `triggers`, with `None` for one that never fires.
    pub fn listed(triggers: &str) -> impl Iterator<Item = (&str, Option<Self>)> {
        let named = |word| match word {
            "post.add" => Some(Self::Add),
            "post.update" => Some(Self::Update),
            "post.remove" => Some(Self::Remove),
            _ => None,
        };
        triggers.split(',').map(str::trim).filter(|word| !word.is_empty()).map(move |word| (word, named(word)))
    }
}

impl Watched {
    /// The resource that a hook's `path` names, and what it watches there.
    pub fn by(path: &str) -> Option<(&str, Self)> {
        Some(match path.splitn(4, '.').collect::<Vec<_>>()[..] {
            ["Resources", resource] => (resource, Self::LastUpdated),
            ["Resources", resource, "PhysicalResourceId"] => (resource, Self::PhysicalId),
            ["Resources", resource, "Metadata"] => (resource, Self::Metadata(None)),
            ["Resources", resource, "Metadata", keys] => (resource, Self::Metadata(Some(keys.to_owned()))),
            _ => return None,
        })
    }
}

/// The time between two polls, from the value of `interval`. `None` if that is not a number.
pub fn interval(minutes: Option<&str>) -> Option<Duration> {
    let minutes: f64 = minutes.map_or(Ok(15.0), str::parse).ok()?;
    Duration::try_from_secs_f64(minutes.clamp(1.0 / 60.0, 1e6) * 60.0).ok()
}

/// Whether a file in hooks.d is read. cfn-init keeps a changed hook as NAME.bak, which would sort after it and win.
pub fn is_hook_file_name(name: &str) -> bool {
    !name.starts_with('.') && !name.ends_with(".bak") && !name.ends_with('~')
}
