//! What the calls of cfn-init and `cfn-boot run` in user data select: a resource, config sets, and a last command.

mod callers;
mod choice;
mod trailing;

pub use callers::Callers;
pub use choice::choose_user_data;
pub use trailing::{TrailingCommand, trailing_command};

use cfn_boot_runtime::flags::{Call, Flag};
use cfn_boot_runtime::origin::user_data::calls;
use cfn_boot_runtime::origin::{Found, Selection, Text};
use cfn_boot_template::plan::DEFAULT_SET;
use cfn_boot_template::shell::is_known;

/// `given`, with the resource and the config sets that an instance's calls apply where it names none.
/// In an Auto Scaling group, the metadata is seldom on the instance's own resource.
pub fn selection_of(calls: &[Call], mut given: Selection) -> Selection {
    let resource = calls.first().and_then(|call| call.text(Flag::Resource));
    given.resource = given.resource.or(resource.filter(|name| is_known(name)).map(str::to_owned));
    if given.config_sets.is_empty() {
        given.config_sets = Call::sets_run_by(calls.iter().filter(|call| call.text(Flag::Resource) == resource));
        given.config_sets.retain(|set| is_known(set));
    }
    given
}

/// The value for `-c` that selects what user data runs, if that includes a config set that is not selected.
pub fn other_config_sets(found: &Found) -> Option<String> {
    let (loaded, document) = (&found.loaded, found.loaded.document.as_ref()?);
    let is_selected = |set: &String| match &loaded.config_sets[..] {
        [] => set == DEFAULT_SET,
        selected => selected.contains(set),
    };
    let if_other = |sets: Vec<String>| {
        (sets.iter().all(|set| is_known(set)) && !sets.iter().all(is_selected)).then(|| sets.join(","))
    };
    let is_object = |text: &&Text| text.terraform.as_ref().is_some_and(|resource| resource.location().is_some());
    if let Some(object) = found.text.as_ref().filter(is_object).filter(|text| text.user_data.is_some()) {
        return if_other(Call::sets_run_by(object.calls(document, None).iter().flatten()));
    }
    let resource = loaded.resource.as_deref()?;
    document.user_data().iter().find_map(|user_data| {
        let calls = calls(user_data.script().as_bytes());
        let applies_it = |call: &&Call| {
            let named = call.text(Flag::Resource).filter(|name| is_known(name));
            !call.has_document() && named.unwrap_or(&user_data.owner.key) == resource
        };
        if_other(Call::sets_run_by(calls.iter().filter(applies_it)))
    })
}
