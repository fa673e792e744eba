//! Which of a template's user data a resource boots with.

use crate::read::Stack;
use cfn_boot_runtime::flags::Flag;
use cfn_boot_runtime::origin::Text;
use cfn_boot_runtime::origin::user_data::calls;
use cfn_boot_runtime::{Failure, Result};
use cfn_boot_template::{Document, UserData, construct_path};

/// `resource` can have the user data, have the metadata that it applies, or be the group that launches it.
pub fn choose_user_data<'a>(
    template: &'a Document,
    text: &Text,
    all: &'a [UserData<'a>],
    resource: Option<&str>,
) -> Result<&'a UserData<'a>> {
    let named = resource
        .map(|name| template.choose(Some(name)))
        .transpose()
        .map_err(|finding| text.failure(&finding))?
        .flatten();
    let stack = Stack::new(template, Vec::new());
    let having = |test: &dyn Fn(&UserData<'a>) -> bool| {
        all.iter().filter(|each| !template.is_left_out(each.owner) && test(each)).collect::<Vec<_>>()
    };
    let choices = match named {
        Some(named) => [
            having(&|each| each.owner.key == named.key),
            having(&|each| {
                stack.launched_from(each.owner).iter().any(|launcher| launcher.key == named.key)
                    || calls(each.script().as_bytes()).iter().any(|call| call.text(Flag::Resource) == Some(&named.key))
            }),
        ],
        None => [having(&|each| each.script().contains("cfn-")), having(&|_| true)],
    };
    match choices.into_iter().find(|choices| !choices.is_empty()).as_deref() {
        Some([only]) => Ok(only),
        Some(several) => {
            let names: Vec<_> = several
                .iter()
                .map(|each| match construct_path(each.owner) {
                    Some(path) => format!("{} ({path})", each.owner.key),
                    None => each.owner.key.to_string(),
                })
                .collect();
            Err(Failure::new(format!("several resources have user data; choose one with -r: {}", names.join(", "))))
        }
        None => {
            let subject = named.map_or(&*text.name, |named| &named.key);
            Err(Failure::new(format!("{subject} has no user data"))
                .advise("without --full, the steps of its metadata are rehearsed"))
        }
    }
}
