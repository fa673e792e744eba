//! Whether user data applies a resource's metadata with cfn-init, or with `cfn-boot run`, which is stricter.

use std::collections::{BTreeMap, BTreeSet};

use cfn_boot_runtime::flags::{Flag, Tool};
use cfn_boot_runtime::origin::user_data::calls;
use cfn_boot_template::Document;
use cfn_boot_template::shell::is_known;

/// The tool and the config sets of each call.
type Calls = BTreeSet<(Tool, Vec<String>)>;

#[derive(Default)]
pub struct Callers {
    by_resource: BTreeMap<String, Calls>,
    /// The calls that do not spell out their resource.
    unnamed: Calls,
}

impl Callers {
    pub fn of(document: &Document) -> Self {
        let mut callers = Self::default();
        for user_data in document.user_data() {
            for call in calls(user_data.script().as_bytes()) {
                let found = (call.tool, call.known_config_sets());
                let named = call.text(Flag::Resource).filter(|name| is_known(name));
                if named.is_none() {
                    callers.unnamed.insert(found.clone());
                }
                callers.by_resource.entry(named.unwrap_or(&user_data.owner.key).to_owned()).or_default().insert(found);
            }
        }
        callers
    }

    /// The config sets of each `cfn-boot run` that may apply this resource; an empty list stands for the default.
    /// Where nothing shows what applies it, as for a bare document, that may be `cfn-boot run`.
    pub fn runs(&self, resource: Option<&str>) -> Vec<&[String]> {
        let calls = resource.and_then(|name| self.by_resource.get(name)).unwrap_or(&self.unnamed);
        if calls.is_empty() {
            return vec![&[]];
        }
        calls.iter().filter(|(tool, _)| *tool == Tool::Run).map(|(_, sets)| &sets[..]).collect()
    }

    pub fn may_be_run(&self, resource: Option<&str>) -> bool {
        !self.runs(resource).is_empty()
    }
}
