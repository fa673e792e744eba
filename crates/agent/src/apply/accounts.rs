//! The `groups` and `users` sections.

use std::collections::BTreeSet;

use super::context::StepContext;
use crate::host::{accounts, programs};
use crate::journal::StepResult;
use cfn_boot_runtime::{Failure, Result};
use cfn_boot_template::model::{Group, User};
pub use cfn_boot_template::plan::change::AccountChange;

pub fn inspect_group(wanted: &Group) -> Result<AccountChange<'_>> {
    match accounts::group(&wanted.name) {
        Some(found) => same_id("gid", found.gid, wanted.gid).map(|()| AccountChange::None),
        None => Ok(AccountChange::AddGroup(wanted)),
    }
}

pub fn inspect_user(wanted: &User) -> Result<AccountChange<'_>> {
    let Some(found) = accounts::user(&wanted.name) else { return Ok(AccountChange::AddUser(wanted)) };
    same_id("uid", found.uid, wanted.uid)?;
    // Membership of the user's primary group is ignored.
    let is_secondary = |gid: &Option<u32>| *gid != Some(found.gid);
    let memberships = accounts::local_groups().into_iter().filter(|group| group.members.contains(&wanted.name));
    let has: BTreeSet<_> = memberships.map(|group| Some(group.gid)).filter(is_secondary).collect();
    let should_have: BTreeSet<_> = wanted.groups.iter().map(|name| gid_of(name)).filter(is_secondary).collect();
    let groups = Some(&wanted.groups[..]).filter(|groups| !groups.is_empty() && has != should_have);
    let home = wanted.home.as_deref().filter(|home| *home != found.home);
    let is_as_wanted = groups.is_none() && home.is_none();
    Ok(if is_as_wanted { AccountChange::None } else { AccountChange::AlterUser { name: &wanted.name, groups, home } })
}

fn gid_of(group: &str) -> Option<u32> {
    accounts::group(group).map(|group| group.gid).or_else(|| group.parse().ok())
}

fn same_id(kind: &str, found: u32, wanted: Option<u32>) -> Result<()> {
    let Some(wanted) = wanted.filter(|wanted| *wanted != found) else { return Ok(()) };
    Err(Failure::new(format!("it exists with {kind} {found}, not {wanted}; use that {kind}, or leave {kind} out")))
}

pub(super) fn perform(change: AccountChange, context: &mut StepContext) -> Result<StepResult> {
    let (tool, fixed, options, name): (_, &[&str], _, &str) = match change {
        AccountChange::None => return Ok(StepResult::Unchanged),
        AccountChange::AddGroup(group) => {
            ("groupadd", &["-r"], vec![("-g", group.gid.map(|gid| gid.to_string()))], &group.name)
        }
        AccountChange::AddUser(user) => {
            // useradd refuses to make a private group whose name is taken.
            let own_group = accounts::group(&user.name).map(|group| group.name);
            let options = vec![
                ("-d", user.home.clone()),
                ("-u", user.uid.map(|uid| uid.to_string())),
                ("-g", own_group),
                ("-G", listed(&user.groups)?),
            ];
            ("useradd", &["-M", "-r", "--shell", "/sbin/nologin"], options, &user.name)
        }
        AccountChange::AlterUser { name, groups, home } => {
            ("usermod", &[], vec![("-G", listed(groups.unwrap_or_default())?), ("-d", home.map(str::to_owned))], name)
        }
    };
    let mut command = programs::command(programs::require(&[tool])?, fixed);
    command.args(options.iter().filter_map(|(flag, value)| Some([*flag, value.as_deref()?])).flatten()).arg(name);
    context.about_to_change(&[]);
    context.runner.require(command).map(|()| StepResult::Changed)
}

fn listed(groups: &[String]) -> Result<Option<String>> {
    match groups.iter().find(|name| gid_of(name).is_none()) {
        Some(missing) => Err(Failure::new(format!("there is no group {missing:?}; declare it under groups"))),
        None => Ok((!groups.is_empty()).then(|| groups.join(","))),
    }
}
