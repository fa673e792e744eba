//! Compares the config sets that a call of a tool runs with those that the metadata has.

use cfn_boot_runtime::flags::{Call, Flag};
use cfn_boot_runtime::log::MASK;
use cfn_boot_runtime::origin::user_data::ApplyingCall;
use cfn_boot_template::plan::{DEFAULT_SET, SETS_KEY};
use cfn_boot_template::shell::is_known;
use cfn_boot_template::{Document, Entry, Finding, INIT_KEY, Rule};

/// The config sets that a call runs and that the metadata surely lacks.
#[derive(Default)]
pub struct MissingSets {
    pub names: Vec<String>,
    /// What to do about it.
    pub advice: String,
}

impl MissingSets {
    pub fn of(init: &Entry, call: &Call) -> Self {
        let sets = init.node.get(SETS_KEY).filter(|sets| !sets.is_empty());
        let present: Vec<_> =
            sets.map_or(vec![DEFAULT_SET], |sets| sets.entries().iter().map(|set| &*set.key).collect());
        let mut keys = present.iter().copied().chain(init.node.entries().iter().map(|entry| &*entry.key));
        let is_unknown = init.node.is_unknown() || sets.is_some_and(|sets| sets.is_unknown());
        if is_unknown || keys.any(|key| key.starts_with("Fn::")) || !present.iter().all(|name| is_known(name)) {
            return Self::default();
        }
        let default = (!call.has(Flag::ConfigSets) && !call.is_open).then(|| DEFAULT_SET.to_owned());
        let chosen = call.known_config_sets().into_iter().chain(default);
        let names = chosen.filter(|set| !present.contains(&set.as_str())).collect();
        Self { names, advice: format!("choose with -c from: {}", present.join(", ")) }
    }
}

/// For a metadata document, which has no resource whose user data could be checked against it.
pub fn in_document(document: &Document, calls: &[ApplyingCall]) -> Vec<Finding> {
    let written = document.written_metadata(None).filter(|_| !document.is_template());
    let Some(init) = written.and_then(|metadata| metadata.entry(INIT_KEY)) else { return Vec::new() };
    let position = init.node.entry(SETS_KEY).unwrap_or(init).position;
    let mut findings = Vec::new();
    for ApplyingCall { call, address, is_sensitive } in calls {
        let user_data = address.as_ref().map_or("user data".to_owned(), |it| format!("the user data of {it}"));
        let MissingSets { names, advice } = MissingSets::of(init, call);
        for name in &names {
            let name = if *is_sensitive { MASK } else { name };
            let message = format!("there is no config set {name} for {user_data} to run; {advice}");
            findings.push(Finding::new(Rule::ConfigSet, position, message));
        }
    }
    findings.dedup_by(|one, next| one.message == next.message);
    findings
}
