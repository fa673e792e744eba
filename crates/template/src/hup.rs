//! What the settings of cfn-hup mean.

use std::time::Duration;

use super::ini::Ini;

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

/// From the value of `umask`. `None` if that is not octal.
pub fn umask(octal: Option<&str>) -> Option<u32> {
    octal.map_or(Some(0o022), |text| u32::from_str_radix(text.trim_start_matches("0o"), 8).ok())
}

/// A value in `[main]`, without its quotes.
pub fn main_value<'a>(settings: &'a Ini, key: &str) -> Option<&'a str> {
    settings.get("main", key).map(|value| value.trim_matches(['"', '\'']))
}

/// Why cfn-hup cannot work with this value in `[main]`.
pub fn refusal(key: &str, value: &str) -> Option<&'static str> {
    let is_label = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    Some(match key {
        "interval" if interval(Some(value)).is_none() => "the interval is not a number of minutes, with no unit",
        "umask" if umask(Some(value)).is_none() => "the umask is not an octal number, such as 022",
        "region" if !is_label => "the region is not a name such as us-west-2, alone on its line",
        "stack" if value.contains(char::is_whitespace) => "the stack is not a name or an ARN, alone on its line",
        "role" if value.contains(char::is_whitespace) => "the role is not a name, alone on its line",
        _ => return None,
    })
}

/// The first such reason, among the values that `is_final` accepts.
pub fn first_refusal(settings: &Ini, is_final: fn(&str) -> bool) -> Option<&'static str> {
    let value = |key| main_value(settings, key).filter(|value| is_final(value));
    settings.all().find_map(|setting| refusal(&setting.key, value(&setting.key)?))
}

/// Whether a file in hooks.d is read. cfn-init keeps a changed hook as NAME.bak, which would sort after it and win.
pub fn is_hook_file_name(name: &str) -> bool {
    !name.starts_with('.') && !name.ends_with(".bak") && !name.ends_with('~')
}
